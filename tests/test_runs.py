import io
import json
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from conftest import contents
from examples import SOLVED, random_network
from hand_built import fourier_network
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from grok_core import GrokError, Task, open_run, report, train
from grok_core.runs.folder import zipped
from grok_core.runs.paper_layout import KEYS
from grok_core.runs.record import percent

LAST_WEIGHTS = "weights-0000030.safetensors"


def test_a_run_of_format_1_opens_whole_and_resumes(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "stored_runs" / "format-1", tmp_path / "run")
    run = open_run(folder)
    assert (run.task, run.steps) == (Task(7, "random", seed=3), (0, 10, 13))
    for step in run.steps:  # so the labels and the split are still the ones it was trained with
        logged = run.curves["test_loss"][run.curves["step"] == step].item()
        assert run.at(step).scores[~run.training_pairs].loss == pytest.approx(logged, rel=1e-5)
    assert train(run.record.settings, folder, resume=True).steps == 20


def test_a_download_unpacks_to_the_same_run(small_run, tmp_path):
    zipfile.ZipFile(io.BytesIO(zipped(small_run, "mine"))).extractall(tmp_path)
    assert contents(tmp_path / "mine") | {".lock": b""} == contents(small_run) | {".lock": b""}


def rewrite(change):
    def damage(folder):
        record = json.loads((folder / "run.json").read_text())
        change(record)
        (folder / "run.json").write_text(json.dumps(record))

    return damage


def retype(path):
    path.write_bytes(path.read_bytes().replace(b"F32", b"I32", 1))


def flip_last_bit(path):
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda run: (run / "run.json").write_text("{"), "run.json is damaged"),
        (lambda run: (run / "run.json").write_text("[]"), "run.json is damaged"),
        (lambda run: (run / "run.json").unlink(), "has no run.json"),
        (rewrite(lambda r: r.update(format_version=2)), "format version 2"),
        (rewrite(lambda r: r.update(steps="many")), "damaged at steps"),
        (rewrite(lambda r: r.update(checkpoints=[])), "checkpoints"),
        (rewrite(lambda r: r.update(status="diverged")), "diverged_step"),
        (rewrite(lambda r: r["settings"].update(p=1)), "modulus must be"),
        (rewrite(lambda r: r["settings"].update(p=13)), "does not have the sizes"),
        (rewrite(lambda r: r["settings"].pop("seed")), "settings.seed"),
        (lambda run: (run / "curves.safetensors").unlink(), "curves.safetensors is missing"),
        (lambda run: shutil.copy(run / LAST_WEIGHTS, run / "curves.safetensors"), "a run's curves"),
        (lambda run: shutil.copy(run / "curves.safetensors", run / LAST_WEIGHTS), "lacks W_E"),
        (lambda run: (run / LAST_WEIGHTS).unlink(), f"{LAST_WEIGHTS} is missing"),
        (lambda run: (run / LAST_WEIGHTS).write_bytes(b"x" * 99), "cut short"),
        (lambda run: flip_last_bit(run / LAST_WEIGHTS), "checksum"),
        (lambda run: retype(run / "curves.safetensors"), "not floating-point"),
    ],
)
def test_a_damaged_run_names_its_fault(small_run, damage, cause):
    damage(small_run)
    with pytest.raises(GrokError, match=cause):
        open_run(small_run).at()


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["run.json", "curves.safetensors", LAST_WEIGHTS]),
    st.integers(0, 900),
    st.binary(max_size=3),
    st.booleans(),
)
def test_any_damage_gives_a_report_or_one_clear_line(small_run, name, place, junk, cut):
    path = small_run / name
    whole = path.read_bytes()
    path.write_bytes(whole[:place] + junk + (b"" if cut else whole[place + len(junk) :]))
    try:
        assert report(open_run(small_run))["p"] == 11
    except GrokError as error:
        assert "cannot be opened" in str(error)
    finally:
        path.write_bytes(whole)


def test_an_unknown_run_or_step_lists_what_there_is(small_run):
    with pytest.raises(GrokError, match=r"called 'mainlin'\. Bundled runs: mainline"):
        open_run("mainlin")
    with pytest.raises(GrokError, match=r"no checkpoint at step 7\. It has 0, 10, 20"):
        open_run(small_run).at(7)


def state_dict(network):
    return {key: getattr(network.weights, name) for key, name in KEYS.items()}


@pytest.mark.parametrize(("task", "frequencies"), SOLVED, ids=str)
def test_the_papers_layout_opens_and_its_operation_is_found(tmp_path, task, frequencies):
    network = fourier_network(task, frequencies)
    state = state_dict(network) | {"blocks.0.attn.mask": torch.ones(3, 3).tril()}
    torch.save({"model": state, "epoch": 77}, tmp_path / "wrapped.pth")
    torch.save({key: tensor.double() for key, tensor in state.items()}, tmp_path / "bare.pth")
    for name, step in {"wrapped.pth": 77, "bare.pth": 0}.items():
        run = open_run(tmp_path / name)
        assert (run.task, run.steps, run.training_pairs) == (task, (step,), None)
        assert torch.equal(run.at().logits, network.logits)


def test_an_untrained_file_needs_its_operation_named(tmp_path):
    torch.save(state_dict(random_network(Task(23))), tmp_path / "new.pth")
    with pytest.raises(GrokError, match="--operation"):
        open_run(tmp_path / "new.pth")
    assert open_run(tmp_path / "new.pth", "sub").task == Task(23, "sub")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s: s | {"blocks.1.mlp.W_in": torch.ones(2)}, "'blocks.1.mlp.W_in'"),
        (lambda s: s | {"ln.w_ln": torch.ones(2)}, "without LayerNorm"),
        (lambda s: s | {"unembed.W_U": s["unembed.W_U"] * torch.nan}, "W_U holds NaN"),
        (lambda s: s | {"pos_embed.W_pos": s["pos_embed.W_pos"][:2]}, "W_pos has shape"),
        (lambda s: s | {"embed.W_E": "text"}, "not plain tensors"),
        (lambda s: {"model": s, "config": {"act_type": "GeLU"}}, "activation is 'GeLU'"),
        (lambda s: {"train_losses": [1.0]}, "no weights"),
        (lambda s: [s], "no state dict"),
    ],
)
def test_another_kind_of_network_is_refused_not_misread(tmp_path, change, cause):
    torch.save(change(state_dict(fourier_network(*SOLVED[0]))), tmp_path / "other.pth")
    with pytest.raises(GrokError, match=cause):
        open_run(tmp_path / "other.pth")


def test_a_file_never_runs_code(tmp_path):
    class MakesFile:
        def __reduce__(self):
            return Path.touch, (tmp_path / "made",)

    torch.save({"model": MakesFile()}, tmp_path / "pickled.pth")
    with pytest.raises(GrokError, match="pickled Python objects"):
        open_run(tmp_path / "pickled.pth")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("length", [0, 10, 2000])
def test_a_file_that_is_cut_short(tmp_path, length):
    path = tmp_path / "cut.pth"
    torch.save(state_dict(random_network(Task(23))), path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(GrokError, match="cut short"):
        open_run(path)


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (1, "100 %"),
        (0.99996, "99.9 %"),
        (0.98996, "98.9 %"),
        (0.99, "99 %"),
        (0.305, "30.5 %"),
        (0, "0 %"),
    ],
)
def test_percentages_never_round_up_to_success(share, text):
    assert percent(share) == text
