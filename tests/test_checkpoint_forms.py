"""Checkpoints as training scripts save them: wrappers, other objects, logs, folders and damage."""

import argparse
import collections
import datetime
import errno
import functools
import gzip
import os
import pickle
import random
import shutil
import types
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from example_files import open_usual, saved, state_dict
from examples import random_network

import grok_core as grok
from grok_core import GrokError, Task

NETWORKS = [random_network(Task(7), seed) for seed in range(4)]
STATES = [state_dict(network) for network in NETWORKS]
STATE = STATES[0]
NAN_STATE = STATE | {"unembed.W_U": STATE["unembed.W_U"] * torch.nan}


def opened(tmp_path, content, **options):
    return open_usual(saved(tmp_path, content, **options), "add")


def holds(run, networks):
    """Whether a run has exactly these of NETWORKS, given by step."""
    return run.steps == tuple(networks) and all(
        run.at(step).logits.equal(NETWORKS[index].logits) for step, index in networks.items()
    )


def renamed(name, state=STATE):
    return {name(key): value for key, value in state.items()}


WRAPPINGS = {
    "any key": {"my_network": STATE},
    "nested": {"trainer": {"modules": argparse.Namespace(net=STATE)}},
    "a tuple": (STATE, {"state": {}}, 5),
    "any prefix": {"state_dict": renamed("lit.transformer.{}".format)},
    "a prefix without a dot": renamed("net/{}".format),
    "compiled blocks": renamed(lambda key: key.replace("blocks.0.", "blocks.0._orig_mod.")),
    "an alias": STATE | {"tok": STATE["embed.W_E"], "blocks.0.b": STATE["blocks.0.mlp.b_in"]},
    "a transposed copy": STATE | {"lm_head.weight": STATE["unembed.W_U"].T.clone()},
    "an average first": {"ema": STATES[1], "best_model": STATES[2], "network": STATE},
    "an average's prefix": renamed("ema.{}".format, STATES[1]) | renamed("net.{}".format),
    "a wrapper's counter": renamed("net.{}".format) | {"seen": torch.tensor(5)},
    "flat": STATE | {"lr": 0.1, "norm": [35.2], "train_loss": torch.tensor(2.0)},
    "arrays": {key: value.numpy() for key, value in STATE.items()},
}


@pytest.mark.parametrize("name", WRAPPINGS)
def test_the_weights_are_found(tmp_path, name):
    run = opened(tmp_path, WRAPPINGS[name])
    assert holds(run, {0: 0})
    assert ("several networks" in " ".join(run.notes)) == name.startswith("an average")


def test_the_alias_that_safetensors_kept_stands_for_the_one_that_it_dropped(tmp_path):
    kept = renamed(lambda key: key.replace("embed.W_E", "a_table"))
    safetensors.torch.save_file(kept, tmp_path / "tied", {"embed.W_E": "a_table"})
    assert holds(open_usual(tmp_path / "tied", "add"), {0: 0})


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (STATE | renamed(lambda key: key.replace("s.0", "s.2")), "blocks.2.W_"),
        (renamed("net.{}".format) | {"scale": torch.tensor(2.0)}, "unknown weight .'scale'"),
        (STATE | {"extra.bias": STATE["blocks.0.mlp.b_in"].clone()}, "unknown weight"),
        (STATE | {"blocks.0.attn.rotary_sin": torch.ones(3)}, "another kind of positions"),
        ({k: v for k, v in STATE.items() if "attn" not in k}, "it has no attention"),
        (torch.nn.GRU(2, 2).state_dict() | {"fc.bias": torch.ones(2)}, "'fc.bias'.* are not those"),
    ],
)
def test_a_weight_that_is_no_alias_is_refused(tmp_path, state, cause):
    with pytest.raises(GrokError, match=cause):
        opened(tmp_path, state)


def test_a_block_that_equals_another_is_a_layer_and_no_alias(tmp_path):
    run = opened(tmp_path, STATE | renamed(lambda key: key.replace("s.0", "s.1")))
    assert len(run.at().model.layers) == 2


class Tracker:
    def __init__(self):
        self.itself, self.losses = self, collections.deque([1.0], 5)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_harmless_objects_block_nothing(tmp_path, protocol, zipped):
    objects = [
        argparse.Namespace(out=Path("runs"), act=torch.relu),
        types.SimpleNamespace(version=torch.__version__, id=uuid.UUID(int=1)),
        datetime.datetime.now(datetime.UTC),
        collections.defaultdict(list, a=[1]),
        functools.partial(max, 1),
        (Tracker(), range(3), frozenset([1]), os.stat_result(range(10)), b""),
        (random.getstate(), np.random.RandomState(0), np.random.default_rng(0)),
        (np.array([{}, None]), np.str_(""), np.datetime64("2020"), np.zeros((0, 2))),
    ]
    content = {"model": STATE, "objects": objects, "args": objects[0], "tracker": Tracker()}
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": zipped}
    assert holds(opened(tmp_path, content, **options), {0: 0})


TRAIN, TEST = [1.5, 1.0, 0.5, 0.25], [3.0, 2.5, 2.0, 1.75]
STEPS = [20, 40, 60, 80]
ROWS = list(zip(STEPS, TRAIN, TEST, strict=True))
LOGS = {
    "arrays": {
        "train_losses": np.array(TRAIN, ">f4"),
        "val_losses": np.array(TEST),
        "steps": STEPS,
    },
    "tensors": {"train_loss": torch.tensor(TRAIN), "valLoss": torch.tensor(TEST), "epochs": STEPS},
    "a history": {"history": {"loss": TRAIN, "val_loss": TEST, "step": np.array(STEPS)}},
    "by part": {"losses": {"train": TRAIN, "test": TEST}, "log_steps": STEPS},
    "rows": {"log": [{"step": n, "train/loss": a, "eval_loss": b} for n, a, b in ROWS]},
    "pairs": {"loss_train": [row[:2] for row in ROWS], "loss_test": {n: b for n, _, b in ROWS}},
    "the last step": {"train_loss_history": TRAIN, "test_loss_history": TEST, "global_step": 80},
    "the config": {"train_losses": TRAIN, "test_losses": TEST, "n_epochs": 80, "log_every": 20},
    "a total": {"train_losses": TRAIN, "test_losses": TEST, "steps": 80},
    "an epoch too": {"train_losses": TRAIN, "test_losses": TEST, "epoch": 4, "global_step": 80},
    "rows with epochs": {
        "log": [{"epoch": n // 50, "_step": n, "loss": a, "val_loss": b} for n, a, b in ROWS]
    },
    "rows by step": {"log": {n: {"loss": a, "val_loss": b} for n, a, b in ROWS}},
    "two columns": {"train_losses": np.array(ROWS)[:, :2], "test_losses": np.array(ROWS)[:, ::2]},
}


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("name", LOGS)
def test_curves_are_read_at_their_true_steps(tmp_path, name, protocol):
    decoys = {"best_val_loss": [9.0] * 4, "excluded_losses": [9.0] * 4}
    run = opened(tmp_path, {"model": STATE, **decoys, **LOGS[name]}, pickle_protocol=protocol)
    curves = {name: curve.tolist() for name, curve in run.curves.items()}
    assert curves == {"step": STEPS, "train_loss": TRAIN, "test_loss": TEST}
    assert run.steps == (80,)


def test_a_log_that_starts_untrained_starts_at_step_0_and_keeps_its_accuracies(tmp_path):
    log = {"train_losses": TEST, "test_losses": TEST, "test_accs": [10, 20, 50, 100], "step": 80}
    curves = opened(tmp_path, {"model": STATE, **log}).curves
    assert curves["step"].tolist() == [0, 20, 40, 60]
    assert curves["test_accuracy"].tolist() == [0.1, 0.2, 0.5, 1]


@pytest.mark.parametrize(
    ("log", "steps"),
    [
        ({"train_losses": TEST, "test_losses": TEST, "epoch": 299}, [0, 100, 200, 299]),
        ({"train_losses": TRAIN, "test_losses": TEST, "epoch": 79}, [19, 39, 59, 79]),
        ({"train_losses": TEST, "test_losses": TEST, "eval_every": 30}, [0, 30, 60, 90]),
        (
            {"train_losses": TRAIN + [0] * 9, "test_losses": TEST + [0] * 9, "epoch": 3},
            [0, 1, 2, 3],
        ),
        ({"train_losses": TRAIN, "test_losses": [None, 2.0, None, 1.0]}, [1, 3]),
        ({"train_losses": sorted(TRAIN * 8)[::-1], "test_losses": TEST, "epoch": 3}, [0, 1, 2, 3]),
    ],
)
def test_the_usual_logging_loops_give_their_own_steps(tmp_path, log, steps):
    curves = opened(tmp_path, {"model": STATE, **log}).curves
    assert curves["step"].tolist() == steps
    assert curves["train_loss"][-1] in (TRAIN[-1], TEST[-1])


def test_a_log_whose_steps_cannot_be_known_is_not_drawn(tmp_path):
    run = opened(tmp_path, {"model": STATE, "train_losses": TRAIN, "val_losses": TEST, "step": 120})
    assert not run.curves
    assert "steps are unknown" in run.notes[-1]


@pytest.mark.parametrize(
    "history",
    [
        {"snapshots": STATES[:2], "snapshot_steps": np.array([10, 20])},
        {"saved": {20: STATES[1], 10: STATES[0]}},
        {"step_10": STATES[0], "step_20": {"net": STATES[1]}},
        {"checkpoints": [(10, STATES[0]), (20, STATES[1])]},
        [{"epoch": 0, "step": 10, "net": STATES[0]}, {"epoch": 0, "step": 20, "net": STATES[1]}],
        [{"epoch": 10, "net": STATES[0]}, {"epoch": 20, "net": STATES[1]}],
    ],
)
def test_a_history_is_found_under_any_key(tmp_path, history):
    assert holds(opened(tmp_path, history), {10: 0, 20: 1})


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (NAN_STATE, "W_U holds NaN"),
        (None, "holds no network"),
        (STATE | {"embed.W_E": 1}, "not plain"),
    ],
)
def test_a_damaged_step_is_named_and_the_others_open(tmp_path, place, state, cause):
    states = [*STATES[:place], state, *STATES[place + 1 : 3]]
    run = opened(tmp_path, {"state_dicts": states, "epochs": [0, 1, 2]})
    assert holds(run, {step: step for step in range(3) if step != place})
    assert cause in run.damaged[place]
    assert run.notes[0] == run.warnings[0]
    with pytest.raises(GrokError, match=f"Step {place} .* is damaged: .*{cause}"):
        run.at(place)
    assert run.notes[0].startswith(f"Step {place} is damaged")


def test_a_step_that_fails_its_checksum_is_named(tmp_path):
    def with_changed_bytes(content, tensor):
        whole = saved(tmp_path, content).read_bytes()
        (tmp_path / "file.pth").write_bytes(
            whole.replace(bytes(tensor.numpy()), bytes(tensor.nbytes))
        )
        return open_usual(tmp_path / "file.pth", "add")

    run = with_changed_bytes({"state_dicts": STATES[:2], "epochs": [0, 1]}, STATES[1]["embed.W_E"])
    assert holds(run, {0: 0})
    assert "W_E does not match its checksum" in run.damaged[1]
    with pytest.raises(GrokError, match="does not match its checksum"):
        with_changed_bytes({"model": STATE, "train_indices": torch.arange(9)}, torch.arange(9))


def folder_of(tmp_path, files):
    for name, content in files.items():
        (path := tmp_path / "run" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    return tmp_path / "run"


@pytest.mark.parametrize(
    "name",
    [
        "{}.pth",
        "p7_d16_{:06}_seed0.pt",
        "epoch=0-step={}.ckpt",
        "ckpt_{0}_loss0.{0}1.pt",
        "checkpoint-{}/pytorch_model.bin",
    ],
)
def test_a_folder_with_a_file_for_each_step_is_one_run(tmp_path, name):
    files = {name.format(step): state for step, state in zip((5, 20, 100), STATES, strict=False)}
    folder = folder_of(tmp_path, files | {"notes.txt": b"", "optimizer.pt": {"state": {}}})
    assert holds(open_usual(folder, "add"), {5: 0, 20: 1, 100: 2})


def at(step, state):
    return {"model": STATES[state], "epoch": step // 10, "global_step": step}


@pytest.mark.parametrize(
    ("files", "steps"),
    [
        ({"1.ckpt": at(10, 0), "2.ckpt": at(20, 1), "last.ckpt": at(10, 0)}, {10: 0, 20: 1}),
        ({"20240101_1200.pt": at(10, 0), "20240102_0900.pt": at(20, 1)}, {10: 0, 20: 1}),
        ({"m_500.pt": STATES[0], "m_1.5k.pt": STATES[1]}, {500: 0, 1500: 1}),
        ({"ep10_acc52.pt": STATES[0], "ep20_acc100.pt": STATES[1]}, {10: 0, 20: 1}),
        ({"s5/m.pt": STATES[0], "Final/m.pt": STATES[1], "p29.pt": {}}, {5: 0, 6: 1}),
        ({"s5/m.pt": STATES[0], "s7/m.pt": STATES[1], "m.pt": STATES[2]}, {5: 0, 7: 1, 8: 2}),
    ],
)
def test_a_folder_ends_with_its_latest_network(tmp_path, files, steps):
    assert holds(open_usual(folder_of(tmp_path, files), "add"), steps)


def test_neighbours_of_the_model_neither_block_it_nor_take_its_place(tmp_path):
    neighbours = {"criterion.weight": torch.ones(3), "ema_decay": torch.tensor(0.9)}
    content = {
        "shadow": STATES[1],
        "network": {f"model.{key}": w for key, w in STATE.items()} | neighbours,
        "args": argparse.Namespace(norm=2),
        "cache": {"activation": {"mlp": torch.ones(2)}},
    }
    assert holds(opened(tmp_path, content), {0: 0})


def test_the_papers_folder_opens_with_its_curves_also_as_a_zip_file(tmp_path):
    files = {
        "init.pth": {"model": STATES[0]},
        **{
            f"{n}.pth": {"model": STATES[n // 10], "train_loss": 1 / n, "test_loss": n, "epoch": n}
            for n in (10, 20)
        },
        "30.pth": saved(tmp_path, STATE).read_bytes()[:999],
        "final.pth": {"model": STATES[3], "epoch": 35},
        "best.pth": STATES[2],
        "config.json": b'{"act_type": "ReLU"}',
    }
    folder = folder_of(tmp_path, files)
    for source in (folder, shutil.make_archive(folder, "zip", tmp_path, "run")):
        run = grok.open_run(source, "add")
        assert holds(run, {0: 0, 10: 1, 20: 2, 35: 3})
        assert run.damaged == {
            30: f"it is cut short or damaged ({'run/' * (source != folder)}30.pth)"
        }
        assert "best.pth is left out" in " ".join(run.notes)
        assert run.curves["step"].tolist() == run.curves["test_loss"].tolist() == [10, 20]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({f"seed{n}.pth": {"model": STATES[n], "step": n} for n in range(2)}, "give no steps"),
        ({"relu.pth": STATES[0], "wide.pth": STATES[1]}, "give no steps"),
        ({"wd_1.pt": STATES[0], "wd_3.pt": STATES[1]}, "give no steps"),
        ({"1.pt": STATES[0], "config.json": b'{"act_'}, "config.json cannot be read"),
        ({f"seed{n}_step5.pth": STATES[n] for n in range(2)}, "both at step 5"),
        ({"1.pth": b"", "2.pth": b""}, r"none of its files opens .1\.pth: it is empty"),
        ({"notes.txt": b""}, "no run.json, and no other tool's checkpoint files"),
    ],
)
def test_a_folder_that_is_not_one_run_is_refused(tmp_path, files, cause):
    with pytest.raises(GrokError, match=cause):
        open_usual(folder_of(tmp_path, files), "add")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"step,loss\n0,1\n", "is no PyTorch or safetensors checkpoint"),
        (b"<!DOCTYPE html>", "a web page"),
        (gzip.compress(b"0"), "compressed"),
        (b"\x89HDF", "an HDF5 file"),
        (pickle.dumps(STATE), "a plain pickle"),
        ({"m/data.pkl": b"", "m/constants.pkl": b""}, "TorchScript"),
        ({"a.npy": b""}, "zip file that holds no run and no checkpoint"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_sound_file_of_another_kind_is_not_called_damaged(tmp_path, content, cause):
    if isinstance(content, bytes):
        (tmp_path / "file").write_bytes(content)
    else:
        with zipfile.ZipFile(tmp_path / "file", "w") as archive:
            for name, part in content.items():
                archive.writestr(name, part)
    with pytest.raises(GrokError, match=cause) as refusal:
        open_usual(tmp_path / "file")
    assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize("save", [torch.save, safetensors.torch.save_file])
def test_a_file_can_be_overwritten_once_it_is_open(tmp_path, save):
    (folder := tmp_path / "run").mkdir()
    save(STATE, path := folder / "0.pth")
    runs = [open_usual(source, "add") for source in (path, folder)]
    path.write_bytes(b"")  # a tensor that was mapped from it would now end the process
    assert all(holds(run, {0: 0}) for run in runs)


def test_a_failed_write_leaves_no_part_of_a_file_and_keeps_the_earlier_one(
    lab, tmp_path, monkeypatch
):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    grok.export(NETWORKS[0], "paper", path := tmp_path / "file.pth")
    (tmp_path / "report.html").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    monkeypatch.setattr("grok_app.cli.report.html_report", lambda *_: "later")
    with pytest.raises(GrokError, match="No space left"):
        grok.export(NETWORKS[0], "paper", tmp_path / "out.pth")
    error = lab("report", path, "--operation", "add", "--html", tmp_path / "report.html")[2]
    assert "No space left" in error
    assert sorted(each.name for each in tmp_path.iterdir()) == ["file.pth", "report.html"]
    assert (tmp_path / "report.html").read_text() == "earlier"
