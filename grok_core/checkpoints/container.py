"""From a file to the dictionary that was saved in it, without running anything that it names.

The messages here complete "FILE cannot be opened: ...".
"""

import io
import re
import threading
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open

from grok_core.checkpoints import legacy_format, pickles
from grok_core.checkpoints.pickles import DAMAGED, StandIn
from grok_core.errors import GrokError

MOST_MEGABYTES = 2000  # of a file, and of what it unpacks to
MOST_PICKLE_MEGABYTES = 50  # everything but the tensors, which is read slowly

_UNSUPPORTED = re.compile(r"Unsupported global: GLOBAL (\S+)")
_MOST_STAND_INS = 8
_NUMPY_SCALARS = [
    np.dtype,
    *(
        (np.float64(0).__reduce__()[0], f"numpy.{core}.multiarray.scalar")
        for core in ("core", "_core")
    ),
    *{type(np.dtype(code)) for code in "?bhilqBHILQefdU"},
]
_LOADING = threading.Lock()  # torch keeps one list of allowed classes for all threads


def unpacked_names(path: Path, megabytes: int) -> list[str] | None:
    """What a zip file holds, or None if it is none. Refuses one that unpacks to too much."""
    if path.stat().st_size > megabytes * 10**6:
        raise GrokError(f"it is larger than the limit of {megabytes:,} MB")
    with path.open("rb") as file:
        if file.read(4) != b"PK\x03\x04":
            return None
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
    except Exception as error:  # zipfile raises many kinds, by where the damage is
        raise GrokError(DAMAGED) from error
    if sum(entry.file_size for entry in entries) > megabytes * 10**6:
        raise GrokError(f"it unpacks to more than the limit of {megabytes:,} MB")
    return [entry.filename for entry in entries]


def load(path: Path, megabytes: int, pickle_megabytes: int) -> Mapping[Any, Any]:
    """Tensors stay on disk where they can, so a long history takes no memory until it is read."""
    names = unpacked_names(path, megabytes)
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        raise GrokError("it is a Git LFS pointer, not the checkpoint. Fetch that with git lfs pull")
    if not start:
        raise GrokError("it is empty, so it was cut short")
    if names is None and start[8:9] == b"{":
        return _safetensors(path)
    if names is None:
        saved = legacy_format.load(path, pickle_megabytes)
    elif any(name.endswith("data.pkl") for name in names):
        entries = _checked_entries(path, pickle_megabytes)
        # torch would map compressed bytes as if they were numbers.
        saved = _unpickled(path, mapped=all(e.compress_type == zipfile.ZIP_STORED for e in entries))
    else:
        raise GrokError("it is a zip file that holds no run. Unzip it and open the checkpoint")
    if not isinstance(saved, Mapping):
        raise GrokError("it holds no state dict")
    return saved


def _checked_entries(path: Path, pickle_megabytes: int) -> list[zipfile.ZipInfo]:
    """The parts of a zip file, after the checks of checksums and pickles that torch leaves out."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            pickled = [entry for entry in entries if entry.filename.lower().endswith("data.pkl")]
            if sum(entry.file_size for entry in pickled) > pickle_megabytes * 10**6:
                raise pickles.size_error(pickle_megabytes)
            if not any(entry.CRC for entry in entries):  # torch can be told to leave them at zero
                for entry in entries:
                    del entry.CRC  # zipfile then checks none
            elif archive.testzip():
                raise GrokError("it is damaged: a part of it does not match its checksum")
            for entry in pickled:
                pickles.require_modest(io.BytesIO(archive.read(entry)))
    except GrokError:
        raise
    except Exception as error:
        raise GrokError(DAMAGED) from error
    return entries


def _safetensors(path: Path) -> Mapping[str, Any]:
    try:
        with safe_open(path, framework="pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, RuntimeError, ValueError) as error:
        raise GrokError(DAMAGED) from error
    return tensors


def _unpickled(path: Path, mapped: bool) -> object:
    stand_ins: list[str] = []
    while True:
        allowed: list[Any] = [*_NUMPY_SCALARS, *((StandIn, name) for name in stand_ins)]
        try:
            with (
                _LOADING,
                torch.serialization.safe_globals(allowed),
                warnings.catch_warnings(action="ignore"),
            ):
                # torch would take a path with that ending for safetensors.
                if mapped and path.suffix != ".safetensors":
                    return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
                with path.open("rb") as file:
                    return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # torch raises many kinds, by where in the file it fails
            if not (found := _UNSUPPORTED.search(str(error))):
                raise GrokError(DAMAGED) from error
            if not pickles.has_stand_in(found[1]) or len(stand_ins) == _MOST_STAND_INS:
                raise pickles.unsafe_object_error(found[1]) from error
            stand_ins.append(found[1])
