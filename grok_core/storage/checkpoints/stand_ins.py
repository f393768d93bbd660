"""Inert replacements for the objects in a pickle, and the plain data that can be read from them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any, Self, TypeGuard

import numpy as np
import torch
from torch import Tensor

_NUMPY_CODE = re.compile(r"[<>|][biufU]\d{1,2}")
_QUANTIZATION_TYPE = re.compile(r"torch\.(q|bits|float4|float8_e8|u?int[1-7]$)")
_MOST_NUMBERS = 10**7


class StandIn:
    """Takes the place of a pickled object, and only keeps the data that it is given.

    The unpickler makes a subclass for each name in a file.
    """

    name = ""
    arguments: tuple[Any, ...] = ()
    attributes: Any = None
    entries: dict[Any, Any] | None = None  # of a subclass of dict
    elements: list[Any] | None = None  # of a subclass of list, or a deque

    def __new__(cls, *arguments: object) -> Self:  # pickle skips __init__ for most objects
        instance = super().__new__(cls)
        instance.arguments = arguments
        return instance

    def __setstate__(self, state: object) -> None:
        self.attributes = state

    def __setitem__(self, key: object, value: object) -> None:
        self.entries = self.entries or {}
        self.entries[key] = value

    def append(self, element: object) -> None:
        self.elements = self.elements or []
        self.elements.append(element)


class NumpyType(StandIn):
    """A NumPy dtype as text, since NumPy trusts the state that a pickle gives to a real one."""

    def read(self, content: bytes) -> np.ndarray | None:
        """Return the values in `content`, if this is a type of numbers or short texts."""
        code = self.attributes[1] + self.arguments[0]
        return np.frombuffer(content, code) if _NUMPY_CODE.fullmatch(code) else None


class NumpyArray(StandIn):
    """A NumPy array, which is built only when it is needed."""

    def tensor(self) -> Tensor | None:
        with suppress(AttributeError, TypeError, ValueError, LookupError, OverflowError):
            if self.attributes is None:  # pickle protocol 5
                content, dtype, shape, order = self.arguments[:4]
            else:
                _, shape, dtype, fortran, content = self.attributes
                order = "F" if fortran else "C"
            array = dtype.read(content).reshape(shape, order=order)
            return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))
        return None


class DamagedTensor(StandIn):
    """A tensor whose bytes do not match their checksum."""


def key_text(key: object) -> str:
    """Return a key from a file as text. Writing out any other kind could take unbounded memory."""
    return key if isinstance(key, str) else f"<{type(key).__name__}>"


def mappings_of(value: object) -> list[Mapping[Any, Any]]:
    """Return the dictionaries that a value is made of: itself, its entries and its attributes."""
    parts = [value, getattr(value, "entries", None)] if not isinstance(value, type) else []
    attributes = getattr(value, "attributes", None) if parts else None
    # A class with __slots__ has two dictionaries.
    parts += attributes[:2] if isinstance(attributes, tuple) else [attributes]
    return [part for part in parts if isinstance(part, Mapping)]


def elements_of(value: object) -> list[Any] | tuple[Any, ...]:
    """Return the elements of a list, a tuple or a deque, and none for anything else."""
    if isinstance(value, StandIn):
        return value.elements or ()
    return value if isinstance(value, list | tuple) else ()


def is_whole_model(value: object) -> bool:
    """Say whether a value stands in for a `torch.nn.Module`."""
    return isinstance(value, StandIn) and any("_modules" in part for part in mappings_of(value))


def is_plain_tensor(value: object) -> TypeGuard[Tensor]:
    """Say whether it is a dense tensor of real values, of a type that torch can compute with."""
    return (
        isinstance(value, Tensor)
        and not value.is_complex()
        and (value.is_floating_point() or not value.is_neg())
        and not _QUANTIZATION_TYPE.match(str(value.dtype))
    )


def tensor_of(value: object) -> Tensor | None:
    """Return a plain tensor or a NumPy array as a tensor, and None for anything else."""
    tensor = value.tensor() if isinstance(value, NumpyArray) else value
    return tensor if is_plain_tensor(tensor) else None


def number_of(value: object) -> float | None:
    """Return a number, or an array or a tensor of one value, as a float."""
    if isinstance(value, float | int | np.floating | np.integer):
        with suppress(OverflowError):
            return float(value)
    tensor = tensor_of(value)
    return tensor.double().item() if tensor is not None and tensor.numel() == 1 else None


def numbers_of(values: object) -> Tensor:
    """Return a number, or a list, an array or a tensor of numbers, as a flat float64 tensor.

    It is empty for anything else.
    """
    if (tensor := tensor_of(values)) is not None:
        if tensor.numel() < _MOST_NUMBERS and tensor.squeeze().ndim <= 1:
            return tensor.detach().double().flatten()
    else:
        listed = elements_of(values) or [values]
        numbers = (value if type(value) is float else number_of(value) for value in listed)
        if len(found := list(takewhile(lambda number: number is not None, numbers))) == len(listed):
            return torch.tensor(found, dtype=torch.float64)
    return torch.zeros(0, dtype=torch.float64)
