"""torch's older, non-zip format: the same content as the zip one, and no size taken on trust."""

import argparse
import codecs
import collections
import io
import json
import os
import pickle
import pickletools
import shutil
import struct
import tracemalloc
import zipfile
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from conftest import ROOT
from example_files import open_usual, saved, state_dict
from examples import SOLVED
from hand_built import fourier_network
from hypothesis import given, settings
from hypothesis import strategies as st

from grok_core import GrokError, Task, open_run
from grok_core.storage import uploads
from grok_core.storage.checkpoints import container
from grok_core.storage.checkpoints.reading import Limits, Origin
from grok_core.storage.checkpoints.stand_ins import StandIn

STORED_UPLOAD = ROOT / "tests" / "stored_runs" / "import-format-1-legacy"
both_formats = pytest.mark.parametrize("zipped", [True, False])


def legacy_bytes(content, **options):
    torch.save(content, file := io.BytesIO(), _use_new_zipfile_serialization=False, **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def read():
    return lambda content: container.load(io.BytesIO(content), 10, 1).content


class Call:
    """Pickles as a call, followed by `state` and `items` for what it returns."""

    def __init__(self, function, *arguments, state=None, items=None):
        self.parts = function, arguments, state, None, items and iter(items)

    def __reduce__(self):
        return self.parts


@dataclass
class Storage:
    count: object = 4
    view: object = None
    key: object = "k"
    kind: type = torch.FloatStorage


def tensor_of(storage=None, offset=0, shape=(4,), strides=(1,), **after):
    arguments = storage or Storage(), offset, shape, strides, False, None
    return Call(torch._utils._rebuild_tensor_v2, *arguments, **after)


def written_by_hand(content, keys=("k",), count=4, values=(1, 2, 3, 4)):
    class Pickler(pickle.Pickler):
        def persistent_id(self, s):
            if isinstance(s, Storage):
                return "storage", s.kind, s.key, "cuda:0", s.count, s.view

    file = io.BytesIO()
    for part in (torch.serialization.MAGIC_NUMBER, 1001, {}, content, list(keys)):
        Pickler(file, 2).dump(part)
    return file.getvalue() + struct.pack(f"<q{len(values)}f", count, *values) * len(keys)


def test_an_upload_that_torch_2_13_opened_gives_the_same_figures(lab):
    run, expected = (
        open_run(STORED_UPLOAD),
        json.loads((STORED_UPLOAD / "figures.json").read_text()),
    )
    assert (run.name, run.task) == ("older.pth", Task(7, "add"))
    assert list(run.steps) == expected["steps"]
    assert [run.at(s).scores.loss for s in run.steps] == pytest.approx(expected["losses"], rel=1e-5)
    assert run.curves["test_loss"].tolist() == expected["test_losses"]
    assert run.training_pairs.flatten().nonzero().flatten().tolist() == expected["train_indices"]
    assert lab("report", STORED_UPLOAD)[0] == 0


DTYPES = [
    *(torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn),
    *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.uint16, torch.bool),
    *(torch.complex64, torch.complex128),
]
VIEWS = [
    lambda t: t,
    lambda t: t.flatten()[1::2],
    lambda t: t.flatten()[len(t.flatten()) :],
    lambda t: t.transpose(0, -1),
    lambda t: t.expand(3, *t.shape),
    lambda t: t.conj(),
    lambda t: torch.nn.Parameter(t, requires_grad=t.is_floating_point()),
]


@settings(max_examples=200)
@given(
    st.sampled_from(DTYPES),
    st.lists(st.integers(0, 4), max_size=3),
    st.lists(st.sampled_from(VIEWS), min_size=1, max_size=3),
    st.integers(2, 5),
)
def test_any_tensor_and_its_views_come_back_equal(read, dtype, shape, views, protocol):
    values = 9 * torch.rand(
        shape, dtype=torch.complex128, generator=torch.Generator().manual_seed(0)
    )
    whole = (values if dtype.is_complex else values.real).to(dtype)
    tensors = [view(whole) for view in views]
    found = read(legacy_bytes(tensors, pickle_protocol=protocol))
    for mine, theirs in zip(found, tensors, strict=True):
        assert (mine.dtype, mine.shape, mine.tolist()) == (dtype, theirs.shape, theirs.tolist())


def test_a_view_that_is_marked_as_negated_keeps_its_sign(read):
    assert read(legacy_bytes(torch.tensor([1 + 2j]).conj().imag)).tolist() == [-2]


def test_plain_data_and_numpy_scalars_come_back_equal(read):
    content = {
        "plain": [None, True, -3, 2**80, 0.5, "é", b"\xff\x00", (1, [2]), {3: 4}],
        "numpy": [np.float32(0.5), np.int64(-2), np.uint8(7), np.bool_(True), np.str_("relu")],
        "ordered": collections.OrderedDict(b=1, a=2),
    }
    found = read(legacy_bytes(content))
    assert found == content
    assert list(map(type, found["numpy"])) == list(map(type, content["numpy"]))


@both_formats
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_what_a_training_script_keeps_beside_the_weights_blocks_nothing(tmp_path, zipped):
    network, layer = fourier_network(*SOLVED[0]), torch.nn.Linear(2, 2)
    optimizer = torch.optim.AdamW(layer.parameters())
    layer(torch.ones(2)).sum().backward()
    optimizer.step()
    state = {key: tensor.clone() for key, tensor in state_dict(network).items()}
    state["embed.W_E"].note = "a tensor with an attribute is pickled in another way"
    content = {
        "model": state,
        "layer": layer.state_dict(),
        "optimizer": optimizer.state_dict(),
        "scheduler": torch.optim.lr_scheduler.MultiStepLR(optimizer, [3]).state_dict(),
        "generator": torch.get_rng_state(),
        "args": argparse.Namespace(device=torch.device("cuda"), dtype=torch.half, ids={1, 2}),
        "others": [torch.Size([2]), 1j, bytearray(b"a"), torch.strided, np.ones(3)],
        "sparse": torch.eye(2).to_sparse(),
        "meta": torch.ones(2, device="meta"),
        "nested": torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]),
    }
    path = saved(tmp_path, content, _use_new_zipfile_serialization=zipped)
    assert torch.equal(open_usual(path).at().logits, network.logits)


def test_offsets_and_views_of_a_storage_are_followed(read):
    content = [tensor_of(), tensor_of(Storage(view=("v", 1, 3)), 1, (2,))]
    assert [t.tolist() for t in read(written_by_hand(content))] == [[1, 2, 3, 4], [3, 4]]


def test_the_forms_that_early_versions_of_torch_wrote_are_read(read):
    content = Call(collections.OrderedDict, [["w", Call(torch.nn.Parameter, tensor_of(), True)]])
    assert read(written_by_hand(content))["w"].tolist() == [1, 2, 3, 4]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("place", ["train_losses", "weights"])
def test_a_tensor_of_any_type_opens_or_gets_a_clear_error(tmp_path, place):
    state = state_dict(fourier_network(*SOLVED[0]))
    for dtype in {value for value in vars(torch).values() if isinstance(value, torch.dtype)}:
        storage, shape = torch.UntypedStorage(16).fill_(0), state["blocks.0.mlp.b_out"].shape
        odd = Call(torch._utils._rebuild_tensor_v3, storage, 0, shape, (0,), False, None, dtype)
        own = state | {"blocks.0.mlp.b_out": odd} if place == "weights" else state
        content = {"model": own, "state_dicts": [own], "epochs": [0], place: odd}
        (tmp_path / "odd.pth").write_bytes(legacy_bytes(content))
        try:
            assert open_usual(tmp_path / "odd.pth").task == SOLVED[0][0]
        except GrokError as error:
            assert dtype != torch.float32
            assert "\n" not in str(error)


FALSE_CLAIMS = {
    "a storage that is never filled": written_by_hand(tensor_of(), keys=()),
    "one of two never filled": written_by_hand([tensor_of(), Storage(key="l")], keys="kk"),
    "a key without a storage": written_by_hand(tensor_of(), keys="kl"),
    "a storage larger than the file": written_by_hand(Storage(2**40), count=2**40),
    "too few values": written_by_hand(tensor_of(), values=(1, 2, 3)),
    "another count": written_by_hand(tensor_of(), count=3),
    "a negative count": written_by_hand(Storage(-1), count=-1),
    "two sizes for one key": written_by_hand([Storage(), tensor_of(Storage(8), shape=(8,))]),
    "a wider type for one key": written_by_hand([Storage(), Storage(kind=torch.DoubleStorage)]),
    "a view past the end": written_by_hand(Storage(view=("v", 2, 3))),
    "a view before the start": written_by_hand(Storage(view=("v", -1, 3))),
    "a tensor past its view": written_by_hand(tensor_of(Storage(view=("v", 0, 3)))),
    "a shape past the end": written_by_hand(tensor_of(shape=(5,))),
    "an offset past the end": written_by_hand(tensor_of(offset=1)),
    "a negative stride": written_by_hand(tensor_of(offset=3, strides=(-1,))),
    "a stride that overflows": written_by_hand(tensor_of(shape=(5,), strides=(2**62,))),
    "a tensor for a storage": written_by_hand(tensor_of(tensor_of())),
    "a tensor that is resized": written_by_hand(tensor_of(state=(tensor_of(), 0, (9,), (1,)))),
    "a tensor that is written to": written_by_hand(tensor_of(items=[(0, 1.0)])),
    "a function that is changed": written_by_hand(None, keys=()).replace(
        pickle.dumps(None, 2), b"ccollections\nOrderedDict\nq\x00(h\x00)NNtb)R."
    ),
    "a tuple for a parameter": written_by_hand(Call(torch.nn.Parameter, (1,)), keys=()),
    "a list that is copied again and again": written_by_hand(
        [Call(collections.OrderedDict, pairs) for pairs in [[[n, n] for n in range(999)]] * 999],
        keys=(),
    ),
    "another magic number": pickle.dumps(7, 2) + written_by_hand(tensor_of()),
}


@pytest.mark.parametrize("claim", FALSE_CLAIMS)
def test_a_false_size_or_offset_is_refused(read, claim):
    with pytest.raises(GrokError, match="cut short or damaged"):
        read(FALSE_CLAIMS[claim])


SIZES = st.integers(-1, 5) | st.sampled_from([2**31, 2**62, 2**64, 1.0, None])


@settings(max_examples=400)
@given(SIZES, st.lists(st.tuples(SIZES, SIZES), max_size=2), st.none() | st.tuples(SIZES, SIZES))
def test_a_tensor_holds_only_values_from_the_file(read, offset, dimensions, view):
    shape, strides = (tuple(each[part] for each in dimensions) for part in range(2))
    content = tensor_of(Storage(view=view and ("v", *view)), offset, shape, strides)
    try:
        tensor = read(written_by_hand(content))
    except GrokError as error:
        assert "damaged" in str(error)
    else:
        assert tensor.shape == shape
        if tensor.numel():
            first = 1 + offset + (view[0] if view else 0)
            last = first + sum((size - 1) * stride for size, stride in dimensions)
            assert (tensor[(0,) * len(shape)], tensor[(-1,) * len(shape)]) == (first, last)
            assert 1 <= first <= last <= 4


@pytest.mark.parametrize("function", [bytearray, torch.Tensor, torch.FloatTensor, np.ndarray])
def test_a_pickle_cannot_ask_for_memory(read, function):
    assert isinstance(read(written_by_hand(Call(function, 2**40), keys=())), StandIn)


def test_repeated_bytes_are_held_once(read):
    text = "a" * 10**5
    content = written_by_hand([Call(codecs.encode, text, n) for n in range(1000)], keys=())
    tracemalloc.start()
    try:
        assert read(content)[-1] == text.encode()
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


WHOLE = legacy_bytes({"a": torch.arange(6.0).view(2, 3), "b": [torch.ones(2).half(), np.int8(1)]})


def test_a_file_that_is_cut_anywhere_is_refused(read):
    for length in range(len(WHOLE)):
        with pytest.raises(GrokError, match="cut short"):
            read(WHOLE[:length])


OPCODES = st.sampled_from([opcode.code.encode("latin-1") for opcode in pickletools.opcodes])
EDITS = st.tuples(st.integers(0, len(WHOLE)), st.integers(0, 4), OPCODES | st.binary(max_size=4))


@settings(max_examples=1000)
@given(st.lists(EDITS, min_size=1, max_size=3))
def test_a_damaged_file_is_refused_or_holds_no_more_than_its_bytes(read, edits):
    content = bytearray(WHOLE)
    for start, length, junk in edits:
        content[start : start + length] = junk
    try:
        found = [read(content)]
    except GrokError as error:
        assert "\n" not in str(error)
        return
    for item in found:
        if isinstance(item, torch.Tensor):
            assert bytes(item.untyped_storage()) in content
        elif isinstance(item, dict | list):
            found += item.values() if isinstance(item, dict) else item


@pytest.mark.parametrize("function", [shutil.rmtree, eval, torch.load, os.system])
def test_a_file_never_runs_code(read, tmp_path, function):
    call = Call(function, str(tmp_path))
    for content in (legacy_bytes(call), pickle.dumps(call) * 2, written_by_hand(0, keys=[call])):
        with pytest.raises(GrokError, match=f"pickled Python objects .*{function.__name__}"):
            read(content)
    assert tmp_path.exists()


def test_a_class_that_a_file_names_is_never_called(read, tmp_path):
    found = read(legacy_bytes(Call(zipfile.ZipFile, str(tmp_path / "made"), "w")))
    assert isinstance(found, StandIn)
    assert not list(tmp_path.iterdir())


@both_formats
@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: {"model": model}])
def test_a_whole_model_is_refused_with_advice(tmp_path, zipped, wrap):
    path = saved(tmp_path, wrap(torch.nn.Linear(2, 2)), _use_new_zipfile_serialization=zipped)
    with pytest.raises(GrokError, match=r"Linear.*Save model\.state_dict"):
        open_usual(path)


@both_formats
@pytest.mark.parametrize(
    ("level", "cause"),
    [
        (b"\x85", "nested more than 100 levels"),
        (b"q\x000h\x00\x85", "nested more than 100 levels"),  # through the memo
        (b"\x85Nb", "nested more than 100 levels"),  # through a BUILD that does nothing
        (b"q\x00h\x00\x86", "repeat more than 10,000,000 items"),
        (b"2\x86", "repeat more than 10,000,000 items"),
    ],
)
def test_a_key_that_would_crash_or_stall_the_process_is_refused(tmp_path, zipped, level, cause):
    deep, path = b"\x80\x02})" + level * 300_000 + b"Ns.", tmp_path / "deep.pth"
    if zipped:
        with zipfile.ZipFile(saved(tmp_path, {})) as empty, zipfile.ZipFile(path, "w") as archive:
            for name in empty.namelist():
                archive.writestr(name, deep if name.endswith("data.pkl") else empty.read(name))
    else:
        path.write_bytes(written_by_hand(None, keys=()).replace(pickle.dumps(None, 2), deep))
    with pytest.raises(GrokError, match=cause):
        open_usual(path)


@both_formats
def test_the_limit_on_what_is_not_tensors_spares_a_stored_upload(tmp_path, zipped):
    network = fourier_network(*SOLVED[0])
    content = {"model": state_dict(network), "log": "a" * (container.MOST_PICKLE_MEGABYTES * 10**6)}
    path = saved(tmp_path, content, _use_new_zipfile_serialization=zipped)
    with pytest.raises(GrokError, match="over 50 MB that is not tensors"):
        open_usual(path)
    with path.open("rb") as file:
        uploads.keep(
            file, Origin("old", config="usual"), tmp_path / "kept", Limits(pickle_megabytes=60)
        )
    assert torch.equal(open_run(tmp_path / "kept").at().logits, network.logits)
