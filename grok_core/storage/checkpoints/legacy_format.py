"""The older, non-zip format of `torch.save`.

A file is five pickles: a magic number, a version, facts about the machine, the saved object, and
the keys of its storages. Each storage follows as an 8-byte count and its little-endian values.
"""

import io
from typing import IO, Any

import torch
from torch import Tensor

from grok_core.errors import GrokError
from grok_core.storage.checkpoints import pickles
from grok_core.storage.checkpoints.pickles import require_sound
from grok_core.storage.checkpoints.unpickler import Storage, Unpickler

_MAGIC_NUMBER, _VERSION = 0x1950A86A20F9469CFC6C, 1001
_LONGEST_MAGIC_NUMBER = 32  # in bytes, as a pickle


def load(file: IO[bytes], size: int, pickle_megabytes: int) -> object:
    """Return the object that was saved, with all its tensors in memory."""
    limit = pickle_megabytes * 10**6
    pickled = io.BytesIO(file.read(min(size, limit)))
    try:
        magic_number = _next_pickle(pickled)
        if len(magic_number) == size > _LONGEST_MAGIC_NUMBER:
            raise GrokError("it is a plain pickle. Save it with torch.save instead")
        require_sound(Unpickler(magic_number).load() == _MAGIC_NUMBER)
        require_sound(Unpickler(_next_pickle(pickled)).load() == _VERSION)
        _next_pickle(pickled)  # the values are little-endian, whatever the machine was
        first_pass = Unpickler(content := _next_pickle(pickled))
        first_pass.load()
        keys = Unpickler(_next_pickle(pickled)).load()
        file.seek(pickled.tell())
        stored = _read_storages(file, first_pass.storages, keys, size - pickled.tell())
        return Unpickler(content, stored).load()
    except GrokError, OSError:
        raise
    except Exception as error:  # pickle raises many kinds, by where the damage is
        if pickled.tell() == limit < size:
            raise pickles.size_error(pickle_megabytes) from error
        raise GrokError(pickles.DAMAGED) from error


def _next_pickle(file: io.BytesIO) -> bytes:
    start = file.tell()
    pickles.require_modest(file)
    return file.getvalue()[start : file.tell()]


def _read_storages(
    file: Any, storages: dict[str, Storage], keys: Any, bytes_left: int
) -> dict[str, Tensor]:
    """Read each storage's bytes, if the file holds every one of them exactly once."""
    require_sound(len(keys) == len(storages) and set(keys) == storages.keys())
    require_sound(sum(8 + storage.nbytes for storage in storages.values()) <= bytes_left)
    stored = {}
    for key in keys:
        _, dtype, _, nbytes = storages[key]
        require_sound(int.from_bytes(file.read(8), "little") * dtype.itemsize == nbytes)
        stored[key] = torch.empty(nbytes, dtype=torch.uint8, device="cpu")
        require_sound(file.readinto(stored[key].numpy().data) == nbytes)
    return stored
