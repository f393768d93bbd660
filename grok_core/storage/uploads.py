"""Files that people bring, kept as folders beside trained runs (see `docs/run-format.md`)."""

import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import BinaryIO

from grok_core.errors import GrokError, NeedsArgument
from grok_core.runs.run import Run
from grok_core.storage.checkpoints import container
from grok_core.storage.checkpoints.reading import Limits, Origin, opening
from grok_core.storage.file_sources import (
    named_run,
    read_checkpoints,
    read_file,
    run_members,
    unzip,
)
from grok_core.storage.files import write_atomically
from grok_core.storage.uploads_format_1 import read_format_1
from grok_core.storage.uploads_format_3 import Converted, read_converted, write_converted
from grok_core.storage.versioned_json import read_json, write_json

FORMAT_VERSION = 3
IMPORT_FILE, CHECKPOINT_FILE = "import.json", "checkpoint"
_WIDEST = Limits()
# A stored upload always opens, and one in torch's older format may hold a pickle of any size.
_STORED = Limits(pickle_megabytes=_WIDEST.megabytes)


@dataclass(frozen=True)
class _Stored:
    """What every `import.json` holds beside the `Origin`. Format 1 has no `found_operation`."""

    format_version: int
    found_operation: str | None = None


def keep(file: BinaryIO, origin: Origin, folder: Path, limits: Limits = _WIDEST) -> Run:
    """Make a new `folder` from a file's content. If the file is refused, nothing is left."""
    try:
        with opening(origin.name):
            folder.mkdir(parents=True)
            write_atomically(folder / CHECKPOINT_FILE, file)
            with (folder / CHECKPOINT_FILE).open("rb") as copy:
                archive = container.open_zip(copy, limits.megabytes)
                if archive is None or not (members := run_members(archive)):
                    run = read_checkpoints(copy, archive, origin, limits)
                    converted = write_converted(folder, run, limits.megabytes)
                    write_json(folder / IMPORT_FILE, FORMAT_VERSION, asdict(origin) | converted)
                    return run
                unzip(archive, members, folder)
            (folder / CHECKPOINT_FILE).unlink()
        run = named_run(folder, origin.name)
        limits.admit(run.at().model)
        return run
    except BaseException as error:
        if not isinstance(error.__cause__, FileExistsError):
            shutil.rmtree(folder, ignore_errors=True)
        raise


def read_origin(folder: Path) -> Origin:
    """Return an upload's name, and what was said about it when it was stored."""
    return _read_import_file(folder)[0]


def read_import(folder: Path, correction: Origin | None = None) -> Run:
    """Open a stored upload. What a `correction` gives replaces what was said when it was stored."""
    origin, stored = _read_import_file(folder)
    if stored.format_version == FORMAT_VERSION and not _corrects(correction, origin, stored):
        with opening(origin.name):
            converted = read_json(folder / IMPORT_FILE, Converted, [FORMAT_VERSION])
        return read_converted(folder, converted)
    if stored.format_version == FORMAT_VERSION and not (folder / CHECKPOINT_FILE).exists():
        raise GrokError(f"{origin.name} cannot be read with other settings, as its file is gone.")
    changes = asdict(replace(correction, name=origin.name)) if correction else {}
    origin = replace(origin, **{key: value for key, value in changes.items() if value is not None})
    path = folder / CHECKPOINT_FILE
    if stored.format_version == 1 and origin.config is None:
        with opening(origin.name), path.open("rb") as file:
            saved = container.load(file, _STORED.megabytes, _STORED.pickle_megabytes)
            return read_format_1(saved, origin)
    try:
        return read_file(path, origin, _STORED)
    except NeedsArgument:
        # It was admitted once. A check that is stricter or rounds otherwise must not undo that.
        operation = origin.operation or stored.found_operation
        admitted = replace(origin, operation=operation, config=origin.config or "usual")
        return read_file(path, admitted, _STORED)


def _corrects(correction: Origin | None, origin: Origin, stored: _Stored) -> bool:
    """Say whether a caller asks for other settings than those that an upload was read with."""
    return correction is not None and not (
        correction.operation in (None, stored.found_operation)
        and correction.heads in (None, origin.heads)
        and correction.config in (None, "usual", origin.config)
    )


def _read_import_file(folder: Path) -> tuple[Origin, _Stored]:
    path, versions = folder / IMPORT_FILE, (1, 2, FORMAT_VERSION)
    with opening(folder.name):
        return read_json(path, Origin, versions), read_json(path, _Stored, versions)
