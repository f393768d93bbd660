"""A NumPy file of logits as a run, on the command line and as an upload."""

import json

import numpy as np
import pytest
import torch
from examples import SOLVED
from hand_built import fourier_network
from visiting import checked, text, visit

from grok_app.server import run_store
from grok_core import GrokError, Task, open_run
from grok_core.errors import NeedsArgument
from grok_core.storage.checkpoints.reading import Origin

NETWORK = fourier_network(*SOLVED[0])


def written(tmp_path, array):
    np.save(tmp_path / "logits.npy", array)
    return tmp_path / "logits.npy"


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        lambda x: np.asfortranarray(x.astype(">f8")),
        lambda x: np.pad(x, [(0, 0), (0, 0), (0, 2)], constant_values=-np.inf),
    ],
)
def test_logits_open_and_show_their_operation(tmp_path, form):
    run = open_run(written(tmp_path, form(NETWORK.logits.numpy())))
    assert (run.task, run.steps) == (NETWORK.task, (0,))
    assert torch.equal(run.at().logits, NETWORK.logits)


def test_the_report_judges_logits_and_says_what_they_cannot_show(lab, tmp_path):
    code, out, _ = lab("report", written(tmp_path, NETWORK.logits.numpy()), "--json")
    found = json.loads(out)
    assert (code, found["verdict"]["result"], found["clusters"]) == (0, "yes", None)
    assert found["key_frequencies"] == sorted(SOLVED[0][1])
    assert "Only its logits" in found["not_available"]["clusters"]
    table = written(tmp_path, 20 * np.eye(11)[Task(11, "sub").answers])
    assert json.loads(lab("report", table, "--json")[1])["verdict"]["result"] == "cannot tell"
    out = tmp_path / "out.pth"
    assert "Only the paper's" in lab("export", table, "--layout", "paper", "--out", out)[2]


def test_logits_that_match_no_operation_need_one_named(tmp_path):
    path = written(tmp_path, np.random.default_rng(0).normal(size=(23, 23, 23)))
    with pytest.raises(NeedsArgument, match="name its operation"):
        open_run(path)
    assert open_run(path, "mul").task == Task(23, "mul")
    with pytest.raises(GrokError, match="no heads and no config"):
        open_run(path, "mul", config={"act_fn": "gelu"})


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((49, 7)), r"shape is \[49, 7\]"),
        (np.zeros((7, 7, 6)), r"shape is \[7, 7, 6\]"),
        (np.zeros((3, 3, 3)), "modulus is 3"),
        (np.full((7, 7, 7), np.nan), "NaN or infinite"),
        (np.full((7, 7, 7), 1e300), "NaN or infinite"),
        (np.full((7, 7, 7), None), "type object, and not real numbers"),
        (np.zeros((7, 7, 7), complex), "not real numbers"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_an_array_that_is_no_logits_is_refused(tmp_path, array, cause):
    with pytest.raises(GrokError, match=cause):
        open_run(written(tmp_path, array), "add")


def test_a_header_is_checked_before_any_value_is_read(tmp_path):
    with (tmp_path / "huge.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (7, 7, 10**12)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(GrokError, match="it is cut short"):
        open_run(tmp_path / "huge.npy")
    (tmp_path / "huge.npy").write_bytes(b"\x93NUMPY\x01")
    with pytest.raises(GrokError, match="a NumPy array whose header is cut short"):
        open_run(tmp_path / "huge.npy")


def test_untrusted_logits_are_limited(tmp_path, public_folder):
    path = written(tmp_path, np.zeros((212, 212, 212), np.int8))
    with pytest.raises(GrokError, match="limits p to 211"):
        run_store.store_upload(lambda: path.open("rb"), Origin("logits.npy", "add"), "owner")
    assert not list(public_folder.iterdir())


def test_logits_are_an_upload_whose_operation_can_be_corrected(tmp_path, grant):
    grant(tmp_path / "runs")
    path = written(tmp_path, NETWORK.logits.numpy())
    app = checked(visit("your_model").text_input[0].set_value(str(path)).run())
    assert "claims that can be tested hold" in text(app.markdown)
    assert not app.number_input
    assert "For version 4" not in [button.label for button in app.get("download_button")]
    next(each for each in app.selectbox if each.label == "Operation").set_value("sub")
    checked(next(b for b in app.button if b.label == "Open it again with these").click().run())
    assert "not the operation that you named" in text(app.warning)
