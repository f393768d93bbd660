"""Stored uploads of every format, and the forms on the Your model page."""

import json
import shutil

import pytest
import torch
from conftest import ROOT
from example_files import TL_CONFIG, biased, lens_state, saved, state_dict
from examples import SOLVED, random_network
from hand_built import fourier_network
from visiting import checked, text, visit

from grok_app.server import run_store
from grok_core import GrokError, Task, open_run
from grok_core.models.architecture import Architecture
from grok_core.storage.checkpoints.layouts import state_dict_of
from grok_core.storage.checkpoints.reading import Limits, Origin
from grok_core.storage.uploads import keep, read_origin

STORED = ROOT / "tests" / "stored_runs"


def test_an_upload_of_format_1_opens():
    run = open_run(STORED / "import-format-1")
    assert (run.name, run.task, len(run.at().weights.W_Q)) == ("mine.pth", Task(5, "sub"), 2)


def test_an_upload_of_format_2_opens_with_its_config():
    run = open_run(STORED / "import-format-2")
    assert (run.name, run.task, run.steps) == ("steps", Task(5, "sub"), (10, 20))
    assert run.attention_divisor == 1
    assert run.at().scores.loss == pytest.approx(1.805808, rel=1e-5)


def stored(tmp_path, content, **fields):
    saved(tmp_path, content).rename(tmp_path / "checkpoint")
    origin = {"format_version": 1, "name": "old.pth", "operation": "add", "heads": None, **fields}
    (tmp_path / "import.json").write_text(json.dumps(origin))
    return tmp_path


@pytest.mark.parametrize(
    ("more", "warning"),
    [
        ({}, None),
        ({"config": TL_CONFIG | {"clip_qkv": 1.0}}, "although it has clipped queries"),
        ({"model_config": TL_CONFIG | {"use_attn_scale": False}}, "should be divided by 1"),
    ],
)
def test_format_1_keeps_the_network_and_the_steps_that_it_was_stored_with(tmp_path, more, warning):
    log = {"train_losses": [1.0] * 3, "test_losses": [2.0] * 3, "epochs": [20, 40, 60]}
    run = open_run(stored(tmp_path, {"model": lens_state(biased()), **log, **more}))
    assert torch.equal(run.at().logits, biased().logits)
    assert (run.steps, run.curves["step"].tolist()) == ((2,), [0, 1, 2])
    assert warning in run.warnings[0] if warning else not run.warnings


def test_format_1_keeps_a_guessed_operation_and_an_unscaled_attention_until_corrected(tmp_path):
    network = biased()
    state = state_dict_of(network.weights, "transformer-lens-4")
    content = {"model": state, "cfg": {"n_heads": 2, "use_attn_scale": False}}
    run = open_run(stored(tmp_path, content, operation=None))
    torch.testing.assert_close(run.at().weights.W_Q, network.weights.W_Q * 8**0.5)
    assert f"of its answers match {run.task}" in run.warnings[0]
    assert open_run(tmp_path, "add", config="usual").at().logits.equal(network.logits)


def test_format_2_opens_also_if_a_later_check_would_ask(tmp_path):
    fields = {"format_version": 2, "operation": None, "config": None, "found_operation": "sub"}
    assert open_run(stored(tmp_path, lens_state(biased()), **fields)).task == Task(11, "sub")
    with pytest.raises(GrokError, match="format version 4"):
        open_run(stored(tmp_path, {}, format_version=4))


def test_an_upload_of_format_3_opens_without_its_file():
    run = open_run(STORED / "import-format-3")
    assert (run.name, run.task, run.steps) == ("deep.pth", Task(5, "sub"), (10, 30))
    assert (list(run.damaged), run.training_pairs.nonzero().tolist()) == ([20], [[0, 1], [2, 3]])
    assert run.curves["test_loss"].tolist() == [3, 2, 1.5]
    assert run.at().model.architecture == Architecture(5, ("a", "b"), "gelu", "layer")
    assert run.at().scores.loss == pytest.approx(1.729789, rel=1e-5)
    with pytest.raises(GrokError, match="as its file is gone"):
        open_run(STORED / "import-format-3", config={"act_fn": "relu"})


@pytest.mark.parametrize("config", [{"attn_scale": 2}, {"act_fn": "gelu", "attn_scale": 2}])
def test_a_new_upload_opens_as_it_was_read_and_its_file_only_serves_corrections(tmp_path, config):
    early, last = (lens_state(biased()) | {"unembed.b_U": torch.ones(11) * n} for n in (1, 2))
    log = {"train_losses": [3.0, 0.1], "test_losses": [3.0, 2.0], "steps": [5, 9]}
    content = {"checkpoints": [early, last], "train_indices": [1, 30], **log}
    with saved(tmp_path, content).open("rb") as file:
        read = keep(file, Origin("mine.pth", "add", config=config), folder := tmp_path / "kept")
    assert open_run(folder, "sub").task == Task(11, "sub")
    (folder / "checkpoint").write_bytes(b"")
    run = open_run(folder, "add", config="usual")
    for name in ("name", "task", "steps", "notes", "warnings", "damaged", "attention_divisor"):
        assert getattr(run, name) == getattr(read, name)
    torch.testing.assert_close(run.curves, read.curves, rtol=0, atol=0)
    assert run.steps == (5, 9)
    for step in run.steps:
        assert type(run.load_model(step)) is type(read.load_model(step))
        assert torch.equal(run.at(step).logits, read.at(step).logits)


@pytest.mark.parametrize(
    "fields",
    [
        {"steps": []},
        {"train_indices": [25]},
        {"train_indices": []},
        {"architecture": None},
        {"architecture": {"p": 5, "activation": "none"}},
        {"architecture": {"p": 5}},
        {"steps": [10, 40]},
    ],
    ids=str,
)
def test_a_damaged_upload_of_format_3_is_named(tmp_path, fields):
    record = shutil.copytree(STORED / "import-format-3", tmp_path / "copy") / "import.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | fields))
    with pytest.raises(GrokError, match=r"deep\.pth cannot be opened"):
        open_run(record.parent).at()


def test_states_that_repeat_the_same_bytes_cannot_fill_the_disk(tmp_path):
    content = {"checkpoints": [lens_state(biased())] * 1000, "steps": list(range(1000))}
    origin = Origin("mine.pth", "add", config="usual")
    with saved(tmp_path, content).open("rb") as file, pytest.raises(GrokError, match="of 4 MB"):
        keep(file, origin, tmp_path / "kept", Limits(1))
    assert not (tmp_path / "kept").exists()


def press(app, label):
    return checked(next(b for b in app.button if b.label == label).click().run())


def downloads(app):
    return [button.label for button in app.get("download_button")]


def field(app, label):
    return next(each for each in (*app.selectbox, *app.number_input) if each.label == label)


def test_a_visitor_confirms_a_folder_with_one_click_and_then_corrects_it(tmp_path, grant):
    grant(tmp_path / "runs")
    (folder := tmp_path / "steps").mkdir()
    torch.save(state_dict(fourier_network(*SOLVED[0])), folder / "100.pth")
    (folder / "200.pth").write_bytes(b"")
    app = checked(visit("your_model").text_input[0].set_value(str(folder)).run())
    assert "which activation, attention scale, norm or kind" in text(app.warning)
    assert not app.table

    press(app, "Open it with the usual ones")
    assert "Step 200 is damaged" in text(app.warning)
    used = ("Operation", "Modulus", "Attention heads", "Activation")
    assert [field(app, label).value for label in used] == ["add", 31, 2, "ReLU"]

    field(app, "Activation").set_value("Another")
    assert "another activation" in text(press(app, "Open it again with these").error)
    field(app, "Activation").set_value("ReLU")
    field(app, "Attention scores divided by").set_value("1 (not scaled)")
    press(app, "Open it again with these")
    assert not app.error
    configs = [read_origin(each).config for each in (tmp_path / "runs").iterdir()]
    assert sorted(configs, key=str) == ["usual", {"attn_scale": 1}]

    assert "For version 4" in downloads(app)
    field(app, "Activation").set_value("GELU")
    press(app, "Open it again with these")
    assert (field(app, "Activation").value, "For version 4" in downloads(app)) == ("GELU", False)
    for each in (tmp_path / "runs").iterdir():
        run_store.delete(each, "owner")
    assert not list((tmp_path / "runs").iterdir())


def test_the_form_asks_for_the_operation_of_an_untrained_network(tmp_path, grant):
    grant(tmp_path / "runs")
    path = saved(tmp_path, {"model": state_dict(random_network(Task(7))), "act_type": "ReLU"})
    app = checked(visit("your_model").text_input[0].set_value(str(path)).run())
    assert "Pass" not in text(app.warning)
    field(app, "Operation").set_value("mul")
    assert field(press(app, "Open it"), "Modulus").value == 7
    assert open_run(next((tmp_path / "runs").iterdir())).task == Task(7, "mul")
