"""Whatever is wrong with a file, it opens or gets one clear line."""

import pytest
import safetensors.torch
import torch
from example_files import open_usual, saved, state_dict
from examples import random_network
from hypothesis import given, settings
from hypothesis import strategies as st

from grok_core import GrokError, Task
from grok_core.storage.archive import zipped
from grok_core.storage.checkpoints.layouts import LAYOUTS, state_dict_of


@pytest.fixture(scope="module")
def whole_files(tmp_path_factory, _small_run):
    folder, state = tmp_path_factory.mktemp("whole"), state_dict(random_network(Task(7), d_model=4))
    content = {"model": state, "state_dicts": [state], "epochs": [3], "train_losses": [1.0] * 5}
    return folder, [
        saved(folder, content).read_bytes(),
        saved(folder, content, _use_new_zipfile_serialization=False).read_bytes(),
        safetensors.torch.save(state),
        zipped(_small_run, "run"),
    ]


@settings(max_examples=300)
@given(st.integers(0, 3), st.floats(0, 1), st.binary(max_size=8), st.booleans())
def test_a_damaged_file_opens_or_gets_a_clear_error(whole_files, kind, place, junk, cut):
    folder, whole = whole_files[0], whole_files[1][kind]
    start = int(place * len(whole))
    (folder / "damaged").unlink(missing_ok=True)
    (folder / "damaged").write_bytes(
        whole[:start] + junk + (b"" if cut else whole[start + len(junk) :])
    )
    try:
        assert open_usual(folder / "damaged", "add").at().scores.accuracy >= 0
    except GrokError as error:
        assert "\n" not in str(error)


ODD_VALUES = st.sampled_from(
    [
        None,
        "text",
        -1,
        2**80,
        float("nan"),
        [],
        [None],
        [[1]],
        {},
        {1: 2},
        (1.5, 2),
        torch.tensor(3),
    ]
    + [torch.ones(shape) for shape in [(0,), (3,), (2, 2), (2, 2, 2), (1, 1, 1, 1)]]
    + [
        torch.ones(2, 2).to_sparse(),
        torch.ones(3, 4, dtype=torch.long),
        torch.ones(2, device="meta"),
    ]
)


@settings(max_examples=400)
@given(st.sampled_from(LAYOUTS), st.data(), ODD_VALUES)
def test_any_odd_entry_opens_or_gets_a_clear_error(whole_files, layout, data, value):
    state = state_dict_of(random_network(Task(7), d_model=4).weights, layout)
    config = {
        "n_heads": 2,
        "seed": 0,
        "frac_train": 0.5,
        "p": 7,
        "attn_scale": 2.0,
        "act_fn": "relu",
    }
    content = {
        **dict.fromkeys(["train_losses", "test_losses", "train_indices"], (1, 2)),
        **{
            "model": state,
            "config": config,
            "epoch": 9,
            "state_dicts": [dict(state)],
            "epochs": [1],
        },
    }
    places = [
        (part, key) for part in (content, state, config, content["state_dicts"][0]) for key in part
    ]
    part, key = places[data.draw(st.integers(0, len(places) - 1))]
    part[key] = value
    (whole_files[0] / "file.pth").unlink()
    try:
        run = open_usual(saved(whole_files[0], content), "add")
        assert all(run.at(step).scores.accuracy >= 0 for step in run.steps)
    except GrokError as error:
        assert "\n" not in str(error)
