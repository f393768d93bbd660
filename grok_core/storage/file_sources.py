"""Runs from a checkpoint file, from a folder or a zip file of them, and from a downloaded run."""

import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from grok_core.errors import GrokError
from grok_core.runs.record import RECORD_FILE
from grok_core.runs.run import Run
from grok_core.storage.checkpoints import container, step_files, zip_format
from grok_core.storage.checkpoints.contents import contents_of
from grok_core.storage.checkpoints.reading import Limits, Origin, opening, run_of
from grok_core.storage.files import write_atomically
from grok_core.storage.folder import TITLE_FILE, holds_run, read_run
from grok_core.storage.logits_file import holds_array, read_logits

_WIDEST = Limits()


def read_file(path: Path, origin: Origin, limits: Limits = _WIDEST) -> Run:
    """Open a checkpoint, logits, a zip file of checkpoints, or a downloaded run."""
    with opening(origin.name), path.open("rb") as file:
        archive = container.open_zip(file, limits.megabytes)
        if archive is None or not (members := run_members(archive)):
            return read_checkpoints(file, archive, origin, limits)
        scratch = tempfile.TemporaryDirectory(prefix="grokking-lab-")
        unzip(archive, members, Path(scratch.name))
    run = named_run(Path(scratch.name), origin.name)
    # The unpacked folder lasts as long as the run that reads from it.
    return replace(run, load_model=lambda step, _=scratch: run.load_model(step))  # type: ignore[misc]


def step_files_in(folder: Path) -> dict[str, Path]:
    """Return a folder's checkpoints and config, or else those of its subfolders, by their paths."""
    if (folder / "curves.safetensors").exists():  # one of our own runs, which has lost its record
        return {}

    def members(pattern: str) -> dict[str, Path]:
        paths = {path.relative_to(folder).as_posix(): path for path in folder.glob(pattern)}
        return {name: p for name, p in paths.items() if step_files.is_member(name) and p.is_file()}

    files = members("*")
    if len(step_files.steps_in_names(list(files))) < 2:
        files |= {
            name: path
            for name, path in members("*/*").items()
            if any(map(str.isdigit, path.parent.name)) or step_files.ROLE.search(path.parent.name)
            if not holds_run(path.parent)
        }
    return files if any(path.suffix != ".json" for path in files.values()) else {}


def read_step_files(files: Mapping[str, Path], origin: Origin) -> Run:
    """Open the result of `step_files_in` as one run."""
    with opening(origin.name):
        sizes = {name: path.stat().st_size for name, path in files.items()}
        contents = step_files.contents_of_files(
            sizes,
            lambda name: files[name].read_bytes(),
            _WIDEST.megabytes,
            _WIDEST.pickle_megabytes,
        )
        return run_of(contents, origin, _WIDEST)


def open_as_file(path: Path) -> BinaryIO:
    """Open a file to be stored. A folder of checkpoints becomes a temporary zip file."""
    if not path.is_dir():
        return path.open("rb")
    if not (files := step_files_in(path)):
        raise GrokError("it is a folder without checkpoint files")
    container.require_within(sum(p.stat().st_size for p in files.values()), _WIDEST.megabytes)
    file = tempfile.TemporaryFile()  # noqa: SIM115, as the caller closes it
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for name, member in files.items():
            archive.write(member, name)
    file.seek(0)
    return file


def read_checkpoints(
    file: BinaryIO, archive: zipfile.ZipFile | None, origin: Origin, limits: Limits
) -> Run:
    """Open a checkpoint, a zip file with one for each step, or a file of logits."""
    if archive is None and holds_array(file):
        return read_logits(file, origin, limits)
    entries = archive.infolist() if archive and not zip_format.holds_checkpoint(archive) else []
    sizes = {e.filename: e.file_size for e in entries if step_files.is_member(e.filename)}
    if archive is None or not sizes:
        saved = container.load(file, limits.megabytes, limits.pickle_megabytes)
        return run_of(contents_of(saved), origin, limits)

    def read(name: str) -> bytes:
        with container.naming_damage():
            return archive.read(name)

    contents = step_files.contents_of_files(sizes, read, limits.megabytes, limits.pickle_megabytes)
    return run_of(contents, origin, limits)


def named_run(folder: Path, name: str) -> Run:
    """Open an unpacked run under the name of its zip file."""
    try:
        return replace(read_run(folder), name=name)
    except GrokError as error:
        raise GrokError(str(error).replace(folder.resolve().name, name)) from error


def run_members(archive: zipfile.ZipFile) -> list[str]:
    """List the files of the run in a zip file, with its record last. Empty if there is none."""
    names = [PurePosixPath(name) for name in archive.namelist()]
    records = [name for name in names if name.name == RECORD_FILE]
    if len(records) > 1:
        raise GrokError("it holds several runs. Unzip it and open one")
    parts = [name for name in names if name.suffix == ".safetensors" or name.name == TITLE_FILE]
    beside = [name for record in records for name in parts if name.parent == record.parent]
    return [str(name) for name in (*beside, *records) if not name.name.startswith(".")]


def unzip(archive: zipfile.ZipFile, members: list[str], folder: Path) -> None:
    """Write these files of a zip file directly into a folder."""
    for member in members:
        with container.naming_damage():
            content = archive.read(member)
        name = Path(PurePosixPath(member).name).name  # never outside the folder
        write_atomically(folder / name, content)
