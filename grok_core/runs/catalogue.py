"""Finding a run by its name or path."""

from contextlib import suppress
from pathlib import Path

from grok_core.errors import GrokError
from grok_core.runs.folder import holds_run, read_run
from grok_core.runs.imports import IMPORT_FILE, Origin, read_file, read_import
from grok_core.runs.record import RECORD_FILE
from grok_core.runs.run import Run

# A wheel has them inside the package, and a clone beside it.
_PACKAGED = Path(__file__).parents[1] / "weights"
BUNDLED_RUNS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "weights"
MAINLINE = "mainline"


def runs_in(folder: Path) -> dict[str, Path]:
    """The run folders directly inside `folder`, by name."""
    return {record.parent.name: record.parent for record in sorted(folder.glob(f"*/{RECORD_FILE}"))}


def bundled_runs() -> dict[str, Path]:
    """The mainline first, then its other seeds, then the controls."""
    runs = runs_in(BUNDLED_RUNS).items()
    return dict(sorted(runs, key=lambda run: (run[0] != MAINLINE, not run[0].startswith("seed"))))


def imports_in(folder: Path) -> dict[str, Path]:
    return {file.parent.name: file.parent for file in sorted(folder.glob(f"*/{IMPORT_FILE}"))}


def open_run(source: str | Path, operation: str | None = None, heads: int | None = None) -> Run:
    """Open a run folder, a checkpoint file, a downloaded zip file, or a bundled run by name.

    A file's `operation` is found from its answers unless given. Only a TransformerLens 4 file
    without its config needs `heads`.
    """
    run = _found(source, operation, heads)
    if operation not in (None, run.task.operation):
        raise GrokError(f"The run was trained on {run.task.operation}, not on {operation}.")
    return run


def _found(source: str | Path, operation: str | None, heads: int | None) -> Run:
    path, bundled = Path(source), bundled_runs()
    try:
        if path.is_file():
            if holds_run(path.parent) and path.suffix in (".json", ".safetensors"):
                raise GrokError(
                    f"{path.name} is part of a run. Name its folder, and a step with --step."
                )
            return read_file(path, Origin(path.name, operation, heads))
        if (path / IMPORT_FILE).is_file():
            return read_import(path)
        folder = path if holds_run(path) else bundled.get(str(source))
        if folder is None:
            # `is_file` and `exists` hide every other cause too, such as a missing permission.
            with suppress(FileNotFoundError, NotADirectoryError, ValueError):
                (path / RECORD_FILE).stat()
            if path.is_dir():
                raise GrokError(f"The folder {source} is no run: it has no {RECORD_FILE}.")
    except OSError as error:
        raise GrokError(f"{source} cannot be opened: {error.strerror}.") from error
    if folder is None:
        raise GrokError(
            f"There is no run folder, checkpoint file or bundled run called {str(source)!r}. "
            f"Bundled runs: {', '.join(bundled)}."
        )
    return read_run(folder)
