"""An unpickler for both formats of `torch.save`, which builds only tensors and plain data.

Nothing that a pickle names is imported or called. Every other object becomes a `StandIn`.

A pickle is read twice. The first pass builds no tensor, and checks every size and offset. The
second builds tensors on the bytes that the file really holds. torch's own loader allocates whatever
size a pickle claims, and lets the pickle use that memory before it is filled.
"""

import io
import pickle
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from grok_core.errors import GrokError
from grok_core.storage.checkpoints.pickles import DAMAGED, require_sound
from grok_core.storage.checkpoints.stand_ins import (
    DamagedTensor,
    NumpyArray,
    NumpyType,
    StandIn,
    key_text,
)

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
# A stand-in makes these calls as harmless as any other. The file is refused all the same, because
# its owner should know what it would do in another tool.
_SYSTEM_CALL = re.compile(
    r"eval|exec|compile|open|__import__|_?io\.open|torch\.(serialization\.)?load"
    r"|subprocess\.Popen|pathlib\..*Path\.\w+"
    r"|(os|posix|nt|shutil|subprocess|socket|runpy|pty|importlib|_?pickle|marshal)"
    r"\.(?!\w+_result|terminal_size)[a-z]\w*"
)
_MOST_DIMENSIONS, _MOST_NAMES = 64, 1000


class Storage(NamedTuple):
    """A stretch of the bytes under a key. It is a tuple, so that no pickle can change it."""

    key: str
    dtype: torch.dtype
    start: int
    nbytes: int


class Unpickler(pickle.Unpickler):
    """Without `stored` bytes, it only checks the tensors and lists their `storages`."""

    def __init__(self, content: bytes, stored: dict[str, Tensor] | None = None) -> None:
        super().__init__(io.BytesIO(content), encoding="utf-8")  # for Python 2's text
        self.storages: dict[str, Storage] = {}
        self._stored = stored
        self._stand_ins: dict[str, object] = {}
        # A pickle can name the same text or list any number of times, at two bytes each.
        self._encode = cache(lambda text: text.encode("latin-1"))
        self._pairs_left = len(content)

    def find_class(self, module: str, name: str) -> Any:
        """Return what a pickle gets for a name."""
        full_name = name if module in ("builtins", "__builtin__") else f"{module}.{name}"
        if builder := self._builder(full_name):
            return _Function(builder)
        if module in ("torch", "torch.storage", "torch.cuda") and name in _STORAGE_TYPES:
            return _STORAGE_TYPES[name]
        if module == "torch" and isinstance(dtype := vars(torch).get(name), torch.dtype):
            return dtype
        return self._stand_in(full_name)

    def _stand_in(self, name: str) -> object:
        def refuse(*_: object) -> None:
            raise GrokError(
                f"it holds pickled Python objects that would run code ({name[:80]}). Nothing was "
                "run. Save model.state_dict() instead"
            )

        if (name := name[-200:]) not in self._stand_ins:
            if len(self._stand_ins) == _MOST_NAMES:
                raise GrokError(f"it names more than {_MOST_NAMES:,} Python classes")
            refusal = {"__new__": refuse} if _SYSTEM_CALL.fullmatch(name) else {}
            self._stand_ins[name] = type("StandIn", (StandIn,), {"name": name, **refusal})
        return self._stand_ins[name]

    def _builder(self, name: str) -> Callable[..., object] | None:
        # A tensor's fifth and sixth arguments are about gradients.
        match name.removeprefix("torch._utils.").replace("numpy.core.", "numpy._core."):
            case "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *args: self._tensor(args[:4], None, *args[6:])
            case "_rebuild_tensor_v3":
                return lambda *args: self._tensor(args[:4], *args[6:])
            case (
                "_rebuild_parameter"
                | "_rebuild_parameter_with_state"
                | "_rebuild_device_tensor_from_cpu_tensor"
                | "_rebuild_device_tensor_from_numpy"
                | "torch.nn.parameter.Parameter"
            ):
                return _wrapped_tensor
            case "torch._tensor._rebuild_from_type_v2":
                return _tensor_with_attributes
            case "torch.Size":
                return lambda sizes: torch.Size(sizes[: _MOST_DIMENSIONS + 1])
            case "collections.OrderedDict":
                return self._ordered_dict
            case "_codecs.encode":  # how bytes are pickled
                return lambda text, _latin_1: self._encode(text)
            case "getattr":  # how a method, and in some versions an enum's member, is pickled
                return self._attribute
            case "numpy.dtype":
                return NumpyType
            case "numpy._core.multiarray._reconstruct" | "numpy._core.numeric._frombuffer":
                return NumpyArray
            case "numpy._core.multiarray.scalar":
                return _numpy_scalar
        return None

    def _attribute(self, owner: object, name: object) -> object:
        return self._stand_in(f"{getattr(owner, 'name', '')}.{key_text(name)[:200]}")

    def _ordered_dict(self, pairs: Any = ()) -> _PlainDict:
        """Only Python 2 passes the `pairs` here."""
        self._pairs_left -= len(pairs)
        require_sound(self._pairs_left >= 0)
        return _PlainDict(pairs)

    def persistent_load(self, saved_id: Any) -> object:
        if saved_id[0] == "module":  # the older format keeps a model's class with its source
            return saved_id[1]
        kind, dtype, key, _device, count, *view = saved_id[:6]  # only the older format has a view
        _, first, length = (view and view[0]) or (key, 0, count)
        require_sound(kind == "storage" and type(key) is str and type(dtype) is torch.dtype)
        require_sound(_are_sizes(count, first, length) and first + length <= count)
        whole = self.storages.setdefault(key, Storage(key, dtype, 0, count * dtype.itemsize))
        require_sound(whole.nbytes == count * dtype.itemsize)
        return Storage(key, dtype, first * dtype.itemsize, length * dtype.itemsize)

    def _tensor(
        self,
        layout: tuple[Storage, int, tuple[int, ...], tuple[int, ...]],
        dtype: torch.dtype | None,
        flags: dict[str, bool] | None = None,
    ) -> object:
        storage, offset, shape, strides = layout
        require_sound(type(storage) is Storage and len(shape) == len(strides) <= _MOST_DIMENSIONS)
        dtype = dtype or storage.dtype
        require_sound(type(dtype) is torch.dtype and _are_sizes(offset, *shape, *strides))
        last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        require_sound(0 in shape or (last + 1) * dtype.itemsize <= storage.nbytes)
        if self._stored is None:
            return _UnreadTensor()
        if str(dtype).startswith("torch.q"):  # quantized
            return StandIn()
        if 0 in shape:
            return torch.empty(shape, dtype=dtype, device="cpu")
        if storage.key not in self._stored:
            return DamagedTensor()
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
        raise GrokError(DAMAGED)


class _UnreadTensor:
    """A tensor in the first pass. A pickle that does more with it than hold it fails."""

    __slots__ = ()


class _PlainDict(dict[Any, Any]):
    """An `OrderedDict`, whose attributes stay plain data. An export keeps its config there."""

    attributes: object = None

    def __setstate__(self, state: object) -> None:
        self.attributes = state


def _wrapped_tensor(tensor: object, *_: object) -> object:
    require_sound(isinstance(tensor, Tensor | _UnreadTensor | StandIn))
    return tensor


def _tensor_with_attributes(rebuild: Any, _type: object, arguments: Any, _: object) -> object:
    # Only a tuple counts towards the limit on repeated items.
    require_sound(type(arguments) is tuple)
    return rebuild(*arguments)


def _numpy_scalar(dtype: Any, content: bytes) -> object:
    values = dtype.read(content) if content and isinstance(content, bytes) else None
    return StandIn() if values is None else values[0]


def _are_sizes(*values: object) -> bool:
    return all(type(value) is int and 0 <= value < 2**63 for value in values)
