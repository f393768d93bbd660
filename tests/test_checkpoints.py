"""Checkpoint files from other tools, in and out."""

import argparse
import errno
import io
import json
import os
import subprocess
import sys
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from conftest import ROOT
from example_files import biased, open_usual, saved, state_dict
from examples import SOLVED, random_network
from hand_built import fourier_network
from reference import dense_gradient

import grok_core as grok
from grok_core import GrokError, Task, Weights
from grok_core.models.folded_gradient import FullBatchGradient
from grok_core.storage import uploads
from grok_core.storage.archive import zipped
from grok_core.storage.checkpoints.layouts import LAYOUTS, state_dict_of
from grok_core.storage.checkpoints.reading import Limits, Origin
from grok_core.storage.file_sources import read_file


@pytest.mark.parametrize(("task", "frequencies"), SOLVED, ids=str)
def test_the_papers_layout_opens_and_its_operation_is_found(tmp_path, task, frequencies):
    network = fourier_network(task, frequencies)
    state = state_dict(network) | {"blocks.0.attn.mask": torch.ones(3, 3).tril()}
    torch.save({"model": state, "epoch": 77}, tmp_path / "wrapped.pth")
    torch.save({key: tensor.double() for key, tensor in state.items()}, tmp_path / "bare.pth")
    for name, step in {"wrapped.pth": 77, "bare.pth": 0}.items():
        run = open_usual(tmp_path / name)
        assert (run.task, run.steps, run.training_pairs) == (task, (step,), None)
        assert torch.equal(run.at().logits, network.logits)


def test_an_untrained_file_needs_its_operation_named(tmp_path):
    torch.save(state_dict(random_network(Task(23))), tmp_path / "new.pth")
    with pytest.raises(GrokError, match=r"name its operation\. Pass operation="):
        open_usual(tmp_path / "new.pth")
    assert open_usual(tmp_path / "new.pth", "sub").task == Task(23, "sub")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda s: s | {"blocks.1.mlp.W_in": torch.ones(2)},
            "blocks.1.W_in",
        ),
        (lambda s: s | {"ln.w_ln": torch.ones(2)}, "it has a LayerNorm of another kind"),
        (lambda s: s | {"unembed.W_U": s["unembed.W_U"] * torch.nan}, "W_U holds NaN"),
        (
            lambda s: s | {"pos_embed.W_pos": s["pos_embed.W_pos"].repeat(2, 1)},
            "6 positions, so its prompt is unknown",
        ),
        (lambda s: s | {"embed.W_E": "text"}, "not plain tensors"),
        (
            lambda s: {"model": s, "config": {"act_type": "SoLU"}},
            "another activation .act_type = SoLU",
        ),
        (lambda s: {"train_losses": [1.0]}, "only loss curves"),
        (lambda s: [1, 2], "no state dict"),
    ],
)
def test_another_kind_of_network_is_refused_not_misread(tmp_path, change, cause):
    torch.save(change(state_dict(fourier_network(*SOLVED[0]))), tmp_path / "other.pth")
    with pytest.raises(GrokError, match=cause):
        open_usual(tmp_path / "other.pth")


def test_a_file_never_runs_code(tmp_path):
    class MakesFile:
        def __reduce__(self):
            return Path.touch, (tmp_path / "made",)

    torch.save({"model": MakesFile()}, tmp_path / "pickled.pth")
    with pytest.raises(GrokError, match="pickled Python objects"):
        open_usual(tmp_path / "pickled.pth")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("length", [0, 10, 2000])
def test_a_file_that_is_cut_short(tmp_path, length):
    path = tmp_path / "cut.pth"
    torch.save(state_dict(random_network(Task(23))), path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(GrokError, match="cut short"):
        open_usual(path)


@pytest.mark.parametrize("ending", ["pth", "safetensors"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_is_exported_opens_as_the_same_network(tmp_path, layout, ending):
    network = random_network(Task(11)) if layout == "paper" else biased()
    grok.export(network, layout, path := tmp_path / f"out.{ending}")
    assert torch.equal(grok.open_run(path, "add").at().logits, network.logits)
    with pytest.raises(GrokError, match="already exists"):
        grok.export(network, layout, path)


def test_the_papers_layout_refuses_biases_that_it_would_lose(tmp_path):
    with pytest.raises(GrokError, match="no place for"):
        grok.export(biased(), "paper", tmp_path / "out.pth")
    assert not list(tmp_path.iterdir())


REAL_PACKAGE = """
import sys, torch, transformer_lens as tl
folder, config = sys.argv[1], __import__("json").loads(sys.argv[2]) | {"device": "cpu"}
try:
    build = lambda config: tl.HookedTransformer(tl.HookedTransformerConfig(**config))
    model, layout = build(config), "transformer-lens"
except (ImportError, AttributeError):
    from transformer_lens.config import TransformerBridgeConfig
    from transformer_lens.model_bridge import TransformerBridge
    build = lambda config: TransformerBridge.boot_native(TransformerBridgeConfig(**config))
    model, layout = build(config), "transformer-lens-4"
model.load_state_dict(torch.load(f"{folder}/{layout}.pth"), strict=True)
numbers = torch.arange(config["d_vocab"] - 1)
tokens = torch.cartesian_prod(numbers, numbers, numbers[-1:] + 1)
torch.save(model(tokens)[:, -1].detach(), f"{folder}/logits.pt")
torch.save({"model": model.state_dict(), "config": model.cfg}, f"{folder}/theirs.pth")
other = build(config | {"use_attn_scale": False})
other.load_state_dict(model.state_dict())
torch.save(other(tokens)[:, -1].detach(), f"{folder}/unscaled_logits.pt")
torch.save({"model": other.state_dict(), "config": other.cfg}, f"{folder}/unscaled.pth")
"""


@pytest.mark.skipif("TRANSFORMER_LENS_PYTHON" not in os.environ, reason="see docs/architecture.md")
@pytest.mark.parametrize("source", ["mainline", "biased"])
def test_the_real_transformer_lens_loads_an_export_and_gives_the_same_logits(lab, tmp_path, source):
    if source == "biased":
        source = saved(tmp_path, state_dict_of(biased().weights, "transformer-lens"))
    network = open_usual(source, "add").at()
    for layout in LAYOUTS[1:]:
        options = "--layout", layout, "--out", tmp_path / f"{layout}.pth", "--operation", "add"
        options += "--config", "usual"
        config = json.loads(lab("export", source, *options, "--json")[1])["config"]
    python = os.environ["TRANSFORMER_LENS_PYTHON"]
    subprocess.run([python, "-c", REAL_PACKAGE, tmp_path, json.dumps(config)], check=True)
    theirs = torch.load(tmp_path / "logits.pt")[:, : network.task.p].view_as(network.logits)
    torch.testing.assert_close(theirs, network.logits, atol=1e-3, rtol=1e-4)
    assert torch.equal(grok.open_run(tmp_path / "theirs.pth", "add").at().logits, network.logits)
    unscaled = grok.open_run(tmp_path / "unscaled.pth", "add").at().logits
    theirs = torch.load(tmp_path / "unscaled_logits.pt")[:, : network.task.p].view_as(unscaled)
    torch.testing.assert_close(theirs, unscaled, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda s: {"state_dict": {f"model.{key}": value for key, value in s.items()}},
        lambda s: {"model_state_dict": {f"module._orig_mod.{k}": v for k, v in s.items()}},
        lambda s: {"model": s, "args": argparse.Namespace(lr=np.float32(1)), "log": np.ones(3)},
        lambda s: {key: torch.nn.Parameter(value) for key, value in s.items()},
    ],
)
@pytest.mark.parametrize("zipped_format", [True, False])
def test_the_usual_wrappers_open(tmp_path, wrap, zipped_format):
    network = fourier_network(*SOLVED[0])
    path = saved(tmp_path, wrap(state_dict(network)), _use_new_zipfile_serialization=zipped_format)
    assert torch.equal(open_usual(path).at().logits, network.logits)


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16, torch.double, torch.float8_e4m3fn])
def test_any_float_type_opens(tmp_path, dtype):
    state = {key: w.to(dtype) for key, w in state_dict(random_network(Task(7))).items()}
    safetensors.torch.save_file(state, tmp_path / "file.safetensors")
    for path in (saved(tmp_path, state), tmp_path / "file.safetensors"):
        assert torch.equal(open_usual(path, "add").at().weights.W_E, state["embed.W_E"].float())


def test_a_file_that_was_zipped_again_with_compression_opens(tmp_path):
    network = fourier_network(*SOLVED[0])
    with (
        zipfile.ZipFile(saved(tmp_path, state_dict(network))) as stored,
        zipfile.ZipFile(tmp_path / "again.pth", "w", zipfile.ZIP_DEFLATED) as again,
    ):
        for name in stored.namelist():
            again.writestr(name, stored.read(name))
    assert torch.equal(open_usual(tmp_path / "again.pth").at().logits, network.logits)


def test_a_file_that_was_saved_without_checksums_opens(tmp_path, request):
    request.addfinalizer(lambda: torch.serialization.set_crc32_options(True))
    torch.serialization.set_crc32_options(False)
    network = fourier_network(*SOLVED[0])
    with zipfile.ZipFile(path := saved(tmp_path, state_dict(network))) as archive:
        assert not any(entry.CRC for entry in archive.infolist())
    assert torch.equal(open_usual(path).at().logits, network.logits)


def test_a_path_that_cannot_be_looked_at_is_not_called_missing(tmp_path):
    (tmp_path / "loop.pth").symlink_to("loop.pth")
    with pytest.raises(GrokError, match=os.strerror(errno.ELOOP)):
        open_usual(tmp_path / "loop.pth")


def with_config(tmp_path, monkeypatch, module, **attributes):
    """A file with a pickled config object, whose class then cannot be imported."""
    config = type("SomeConfig", (), {"__module__": module})
    instance = config()
    vars(instance).update(attributes)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, module, types.SimpleNamespace(SomeConfig=config))
        state = state_dict_of(biased().weights, "transformer-lens-4")
        return saved(tmp_path, {"model": state, "config": instance})


def test_a_pickled_config_gives_the_heads_and_the_scale(tmp_path, monkeypatch):
    path = with_config(
        tmp_path, monkeypatch, "lens", n_heads=np.int64(2), attn_scale=np.float64(-1)
    )
    assert torch.equal(open_usual(path, "add").at().logits, biased().logits)
    path = with_config(tmp_path, monkeypatch, "other_lens", n_heads=2, attn_scale=1)
    found, own = open_usual(path, "add").at().weights, biased().weights
    torch.testing.assert_close([found.W_Q, found.b_Q], [own.W_Q * 8**0.5, own.b_Q * 8**0.5])


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({}, "number of heads is unknown.*Pass heads="),
        ({"n_heads": 3}, "3 heads cannot share"),
        ({"n_heads": 2, "act_fn": "solu"}, "another activation"),
        ({"n_heads": 2, "normalization_type": "LN"}, "no weights of a norm"),
        ({"n_heads": 2, "parallel_attn_mlp": True}, "attention beside the MLP"),
        ({"n_heads": 2, "positional_embedding_type": "rotary"}, "another kind of positions"),
        ({"n_heads": 2, "p": 12}, "p = 12"),
    ],
)
def test_a_config_that_changes_the_computation_is_named(tmp_path, monkeypatch, config, cause):
    with pytest.raises(GrokError, match=cause):
        open_usual(with_config(tmp_path, monkeypatch, "lens", **config), "add")


@pytest.mark.parametrize("keys", [("state_dicts", "epochs"), ("checkpoints", "checkpoint_epochs")])
def test_every_step_of_a_history_opens(tmp_path, keys):
    networks = [random_network(Task(7), seed) for seed in range(3)]
    *earlier, final = map(state_dict, networks)
    history = dict(zip(keys, (earlier, [0, 100]), strict=True))
    run = open_usual(saved(tmp_path, {**history, "model": final, "epoch": 150}), "add")
    assert run.steps == (0, 100, 150)
    for step, network in zip(run.steps, networks, strict=True):
        assert torch.equal(run.at(step).logits, network.logits)
    assert open_usual(saved(tmp_path, {**history, "model": earlier[1]}), "add").steps == (0, 100)
    earlier[0]["embed.W_E"] = earlier[0]["embed.W_E"] * torch.nan
    run = open_usual(saved(tmp_path, history), "add")
    assert (run.steps, run.damaged) == ((100,), {0: "W_E holds NaN or infinite values"})
    with pytest.raises(GrokError, match=f"2 {keys[0]} but 1 {keys[1]}"):
        open_usual(saved(tmp_path, history | {keys[1]: [5]}), "add")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_a_history_of_500_states_opens_and_is_read_within_1_5_gb(tmp_path, mainline):
    state = state_dict(mainline.at())
    states = [{key: w.clone() for key, w in state.items()} for _ in range(500)]
    path = saved(tmp_path, {"state_dicts": states, "epochs": list(range(0, 50_000, 100))})
    del states
    code = (
        "import sys, grok_core as grok\n"
        "run = grok.open_run(sys.argv[1], config='usual'); grok.report(run)\n"
        "for step in run.steps: run.at(step)\n"
        "print(len(run.steps), open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    steps, kilobytes = subprocess.check_output([sys.executable, "-c", code, path], cwd=ROOT).split()
    assert path.stat().st_size > 450e6
    path.unlink()
    assert int(steps) == 500
    assert int(kilobytes) < 1.5e9 / 1024


def test_a_split_is_used_only_if_it_is_given_or_reproduces_the_logged_losses(tmp_path, mainline):
    network, seen = mainline.at(1000), mainline.training_pairs
    log = {
        f"{n}_losses": [network.scores[s].loss] for n, s in {"train": seen, "test": ~seen}.items()
    }

    def split(**content):
        return open_usual(saved(tmp_path, {"model": state_dict(network), **content})).training_pairs

    indices = seen.flatten().nonzero().flatten()
    assert torch.equal(split(config={"seed": 0, "frac_train": 0.3}, **log), seen)
    assert torch.equal(split(train_indices=indices), seen)
    assert torch.equal(split(train_indices=indices.tolist(), **log), seen)
    assert split(config={"seed": 0, "frac_train": 0.3}) is None
    assert split(config={"seed": 1, "frac_train": 0.3}, **log) is None
    assert split(train_indices=indices[:-1] + 1, **log) is None


def test_a_test_loss_that_is_logged_less_often_keeps_its_steps(tmp_path):
    log = {
        "train_losses": list(map(float, range(25))),
        "test_losses": [torch.tensor(1.0), 2.0, 3.0],
    }
    run = open_usual(saved(tmp_path, {"model": state_dict(random_network(Task(7))), **log}), "add")
    assert run.curves["step"].tolist() == run.curves["train_loss"].tolist() == [0, 10, 20]


@pytest.mark.parametrize("sizes", [{}, {"p": 31, "d_model": 4}])
def test_the_gradient_covers_an_imported_networks_biases(sizes):
    network = biased(**sizes)
    a, b = network.task.training_pairs(0.5, 0).nonzero().T
    inputs = network.weights, a, b, network.task.answers[a, b]
    found = Weights(**{name: 0 * w for name, w in network.weights.tensors().items()})
    FullBatchGradient(*inputs)(network.weights, found)
    expected = dense_gradient(*inputs).tensors()
    torch.testing.assert_close(found.tensors(), expected, atol=1e-5, rtol=1e-4, check_dtype=False)


def test_sizes_past_the_limits_are_refused_without_unpacking(tmp_path):
    state = state_dict(random_network(Task(7)))
    huge = state | {"blocks.0.mlp.W_in": torch.ones(1).expand(10**6, 10**6)}
    with pytest.raises(GrokError, match="beyond the limits"):
        open_usual(saved(tmp_path, huge))
    wide = state | {key: torch.ones(16, 1000) for key in ("embed.W_E", "unembed.W_U")}
    with pytest.raises(GrokError, match="modulus is 999, and the limit is 509"):
        open_usual(saved(tmp_path, wide))
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("run/run.json", bytes(2 * 10**6))
    with pytest.raises(GrokError, match="unpacks to more than the limit of 1 MB"):
        read_file(tmp_path / "bomb.zip", Origin("bomb"), Limits(1))
    os.truncate(tmp_path / "bomb.zip", 2001 * 10**6)
    with pytest.raises(GrokError, match="larger than the limit of 2,000 MB"):
        open_usual(tmp_path / "bomb.zip")


def test_a_git_lfs_pointer_is_named(tmp_path):
    (tmp_path / "file.pth").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    with pytest.raises(GrokError, match="git lfs pull"):
        open_usual(tmp_path / "file.pth")


def test_a_download_opens_as_a_zip_and_can_be_kept(small_run, tmp_path):
    (tmp_path / "mine.zip").write_bytes(content := zipped(small_run, "../mine"))
    kept = uploads.keep(io.BytesIO(content), Origin("mine.zip"), tmp_path / "runs" / "kept")
    for run in (open_usual(tmp_path / "mine.zip"), kept, open_usual(tmp_path / "runs" / "kept")):
        assert run.record == open_usual(small_run).record
        assert torch.equal(run.at(0).logits, open_usual(small_run).at(0).logits)
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["kept"]


def test_a_refused_file_leaves_nothing_behind(tmp_path):
    with pytest.raises(GrokError, match="mine cannot be opened"):
        uploads.keep(io.BytesIO(b"nonsense"), Origin("mine"), tmp_path / "kept")
    assert not list(tmp_path.iterdir())
