"""A reader for the older, non-zip format of `torch.save`, which admits only tensors and plain data.

A file is five pickles: a magic number, a version, facts about the machine, the saved object, and
the keys of its storages. Each storage follows as an 8-byte count and its little-endian values.

torch reads this format only with `weights_only=False`. Its loader allocates whatever size a pickle
claims, lets the pickle use that memory before it is filled, and never fills a storage that the list
of keys leaves out. Here the object is unpickled twice instead. The first pass builds no tensor and
checks every size and offset, and the second builds tensors on the bytes that the file really holds.
"""

import io
import pickle
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from grok_core.checkpoints import pickles
from grok_core.checkpoints.pickles import StandIn
from grok_core.errors import GrokError

_MAGIC_NUMBER, _VERSION = 0x1950A86A20F9469CFC6C, 1001
_STORAGE_TYPES = frozendict(
    DoubleStorage=torch.float64,
    FloatStorage=torch.float32,
    HalfStorage=torch.float16,
    BFloat16Storage=torch.bfloat16,
    LongStorage=torch.int64,
    IntStorage=torch.int32,
    ShortStorage=torch.int16,
    CharStorage=torch.int8,
    ByteStorage=torch.uint8,
    BoolStorage=torch.bool,
    ComplexDoubleStorage=torch.complex128,
    ComplexFloatStorage=torch.complex64,
    # Quantized tensors get a stand-in, so only their size matters.
    QInt32Storage=torch.int32,
    **dict.fromkeys(
        ["UntypedStorage", "QInt8Storage", "QUInt8Storage", "QUInt4x2Storage", "QUInt2x4Storage"],
        torch.uint8,
    ),
)
# What torch admits in its zip format too, and nothing here reads.
_UNUSED = re.compile(
    r"set|bytearray|complex|collections\.Counter"
    r"|torch\.(device|per_\w+|qu?int\w+|(\w+\.)*\w*Tensor|serialization\._get_layout)"
    r"|torch\._utils\._rebuild_\w+|torch\.storage\.TypedStorage"
)
_NUMPY_SCALAR_CODE = re.compile(r"[<>|][biufU]\d{1,2}")
_MOST_DIMENSIONS = 64


def load(path: Path, pickle_megabytes: int) -> object:
    """The object that was saved, with all its tensors in memory."""
    size, limit = path.stat().st_size, pickle_megabytes * 10**6
    with path.open("rb") as file:
        pickled = io.BytesIO(file.read(min(size, limit)))
        try:
            magic_number, version = (_Unpickler(_next_pickle(pickled)).load() for _ in range(2))
            _require((magic_number, version) == (_MAGIC_NUMBER, _VERSION))
            _next_pickle(pickled)  # the values are little-endian, whatever the machine was
            first_pass = _Unpickler(content := _next_pickle(pickled))
            first_pass.load()
            keys = _Unpickler(_next_pickle(pickled)).load()
            file.seek(pickled.tell())
            stored = _read_storages(file, first_pass.storages, keys, size - pickled.tell())
            return _Unpickler(content, stored).load()
        except GrokError, OSError:
            raise
        except Exception as error:  # pickle raises many kinds, by where the damage is
            if pickled.tell() == limit < size:
                raise pickles.size_error(pickle_megabytes) from error
            raise GrokError(pickles.DAMAGED) from error


class _Storage(NamedTuple):
    """A stretch of the bytes under a key. It is a tuple, so that no pickle can change it."""

    key: str
    dtype: torch.dtype
    start: int
    nbytes: int


def _next_pickle(file: io.BytesIO) -> bytes:
    start = file.tell()
    pickles.require_modest(file)
    return file.getvalue()[start : file.tell()]


def _read_storages(
    file: io.BufferedReader, storages: dict[str, _Storage], keys: Any, bytes_left: int
) -> dict[str, Tensor]:
    """Each storage's bytes, if the file holds every one of them exactly once."""
    _require(len(keys) == len(storages) and set(keys) == storages.keys())
    _require(sum(8 + storage.nbytes for storage in storages.values()) <= bytes_left)
    stored = {}
    for key in keys:
        _, dtype, _, nbytes = storages[key]
        _require(int.from_bytes(file.read(8), "little") * dtype.itemsize == nbytes)
        stored[key] = torch.empty(nbytes, dtype=torch.uint8, device="cpu")
        _require(file.readinto(stored[key].numpy().data) == nbytes)
    return stored


class _Unpickler(pickle.Unpickler):
    """Without `stored` bytes, it only checks the tensors and lists their `storages`."""

    def __init__(self, content: bytes, stored: dict[str, Tensor] | None = None) -> None:
        super().__init__(io.BytesIO(content), encoding="utf-8")  # for Python 2's text
        self.storages: dict[str, _Storage] = {}
        self._stored = stored
        # A pickle can name the same text or list any number of times, at two bytes each.
        self._encode = cache(lambda text: text.encode("latin-1"))
        self._pairs_left = len(content)

    def find_class(self, module: str, name: str) -> Any:
        """What a pickle gets for a name. Nothing that it names is imported or called."""
        full_name = name if module in ("builtins", "__builtin__") else f"{module}.{name}"
        if builder := self._builder(full_name):
            return _Function(builder)
        if module in ("torch", "torch.storage", "torch.cuda") and name in _STORAGE_TYPES:
            return _STORAGE_TYPES[name]
        if pickles.has_stand_in(full_name) or _UNUSED.fullmatch(full_name):
            return StandIn
        if module == "torch" and isinstance(dtype := vars(torch).get(name), torch.dtype):
            return dtype
        raise pickles.unsafe_object_error(full_name)

    def _builder(self, name: str) -> Callable[..., object] | None:
        # A tensor's fifth and sixth arguments are about gradients.
        match name.removeprefix("torch._utils."):
            case "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *args: self._tensor(args[:4], None, *args[6:])
            case "_rebuild_tensor_v3":
                return lambda *args: self._tensor(args[:4], *args[6:])
            case (
                "_rebuild_parameter"
                | "_rebuild_parameter_with_state"
                | "torch.nn.parameter.Parameter"
            ):
                return _parameter
            case "torch._tensor._rebuild_from_type_v2":
                return lambda rebuild, _type, arguments, _state: rebuild(*arguments)
            case "torch.Size":
                return lambda sizes: torch.Size(sizes[: _MOST_DIMENSIONS + 1])
            case "collections.OrderedDict":
                return self._ordered_dict
            case "_codecs.encode":  # how bytes are pickled
                return lambda text, _latin_1: self._encode(text)
            case "numpy.dtype":
                return _NumpyType
            case "numpy.core.multiarray.scalar" | "numpy._core.multiarray.scalar":
                return _numpy_scalar
        return None

    def _ordered_dict(self, pairs: Any = ()) -> _PlainDict:
        """Only Python 2 passes the `pairs` here."""
        self._pairs_left -= len(pairs)
        _require(self._pairs_left >= 0)
        return _PlainDict(pairs)

    def persistent_load(self, saved_id: Any) -> _Storage:
        kind, dtype, key, _device, count, view = saved_id
        _, first, length = view or (key, 0, count)
        _require(kind == "storage" and type(key) is str and type(dtype) is torch.dtype)
        _require(_are_sizes(count, first, length) and first + length <= count)
        whole = self.storages.setdefault(key, _Storage(key, dtype, 0, count * dtype.itemsize))
        _require(whole.nbytes == count * dtype.itemsize)
        return _Storage(key, dtype, first * dtype.itemsize, length * dtype.itemsize)

    def _tensor(
        self,
        layout: tuple[_Storage, int, tuple[int, ...], tuple[int, ...]],
        dtype: torch.dtype | None,
        flags: dict[str, bool] | None = None,
    ) -> object:
        storage, offset, shape, strides = layout
        _require(type(storage) is _Storage and len(shape) == len(strides) <= _MOST_DIMENSIONS)
        dtype = dtype or storage.dtype
        _require(type(dtype) is torch.dtype and _are_sizes(offset, *shape, *strides))
        last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        _require(0 in shape or (last + 1) * dtype.itemsize <= storage.nbytes)
        if self._stored is None:
            return _UnreadTensor()
        if 0 in shape:
            return torch.empty(shape, dtype=dtype, device="cpu")
        values = self._stored[storage.key][storage.start : storage.start + storage.nbytes]
        tensor = values.view(dtype)[offset:].as_strided(shape, strides)
        tensor = tensor.conj() if flags and flags.get("conj") else tensor
        return torch._neg_view(tensor) if flags and flags.get("neg") else tensor


class _Function:
    """A function that a pickle can call, but cannot change."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function

    def __call__(self, *arguments: object) -> object:
        return self._function(*arguments)

    def __setstate__(self, _: object) -> None:
        raise GrokError(pickles.DAMAGED)


class _UnreadTensor:
    """A tensor in the first pass. A pickle that does more with it than hold it fails."""

    __slots__ = ()


class _PlainDict(dict[Any, Any]):
    """An `OrderedDict` without the attributes that a state dict carries."""

    def __setstate__(self, _: object) -> None:
        pass


class _NumpyType(StandIn):
    """A NumPy dtype as text, since NumPy trusts the state that a pickle gives to a real one."""

    def __init__(self, code: str, *_: object) -> None:
        self.code = code


def _parameter(tensor: object, *_: object) -> object:
    _require(isinstance(tensor, Tensor | _UnreadTensor | StandIn))
    return tensor


def _numpy_scalar(dtype: Any, content: bytes) -> object:
    code = dtype.attributes[1] + dtype.code
    return np.frombuffer(content, code)[0] if _NUMPY_SCALAR_CODE.fullmatch(code) else StandIn()


def _are_sizes(*values: object) -> bool:
    return all(type(value) is int and 0 <= value < 2**63 for value in values)


def _require(condition: bool) -> None:
    if not condition:
        raise GrokError(pickles.DAMAGED)
