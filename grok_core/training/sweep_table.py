"""A sweep's table, as `docs/run-format.md` describes it: JSON for the app, and CSV for people."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from grok_core.arguments import user_path
from grok_core.errors import GrokError
from grok_core.runs.record import Record
from grok_core.runs.settings import SETTING_NAMES
from grok_core.storage.catalogue import BUNDLED_RUNS
from grok_core.storage.files import write_atomically

FORMAT_VERSION = 1
SWEEP_FILE, CSV_FILE = "sweep.json", "sweep.csv"
BUNDLED_SWEEP = BUNDLED_RUNS / "phase-diagram"

Choices = dict[str, str | int | float]
_RESULTS = (
    "steps",
    "seconds",
    "test_accuracy",
    "test_loss",
    "memorised_step",
    "test_accuracy_when_memorised",
    "grok_step",
)


@dataclass(frozen=True)
class Row:
    """A finished run has a record, and a failed one an error. One whose folder broke has both."""

    name: str
    settings: Choices
    record: Record | None = None
    error: str | None = None

    def summary(self) -> dict[str, object]:
        results = (
            self.record.summary() if self.record else dict.fromkeys(_RESULTS) | {"status": "failed"}
        )
        return {
            "run": self.name,
            **self.settings,
            **results,
            "settings": self.settings,
            "error": self.error,
        }


_ROWS = TypeAdapter(list[Row])


class _DamagedTable(GrokError):
    pass


def open_sweep(folder: str | Path) -> list[Row]:
    """Read the rows of a sweep's table."""
    try:
        content = json.loads((user_path(folder) / SWEEP_FILE).read_bytes())
        version = content["format_version"]
        if version == FORMAT_VERSION:
            return _ROWS.validate_python(content["runs"])
    except GrokError:
        raise
    except FileNotFoundError, NotADirectoryError:
        raise GrokError(f"{folder} is no sweep: it has no {SWEEP_FILE}.") from None
    except OSError as error:
        raise GrokError(
            f"The {SWEEP_FILE} in {folder} cannot be read: {error.strerror}."
        ) from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise _DamagedTable(f"The {SWEEP_FILE} in {folder} is damaged.") from error
    raise GrokError(
        f"The sweep has format version {version!r}, and this release reads {FORMAT_VERSION}."
    )


def rows_to_keep(folder: Path) -> list[Row]:
    """Read the table that is about to be rewritten. A damaged one is copied aside instead."""
    try:
        return open_sweep(folder) if (folder / SWEEP_FILE).exists() else []
    except _DamagedTable:
        for path in filter(Path.is_file, (folder / SWEEP_FILE, folder / CSV_FILE)):
            copy = path.with_stem(f"damaged-{path.stat().st_mtime_ns}")
            write_atomically(copy, path.read_bytes())
        return []


def write_table(folder: Path, rows: Sequence[Row]) -> None:
    content = {"format_version": FORMAT_VERSION, "runs": [asdict(row) for row in rows]}
    write_atomically(folder / SWEEP_FILE, json.dumps(content).encode())
    write_atomically(folder / CSV_FILE, as_csv(rows).encode())


def as_csv(rows: Sequence[Row]) -> str:
    settings = [name for name in SETTING_NAMES if name != "steps"]
    names = ["run", *settings, "step_limit", "status", *_RESULTS, "error"]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(names)
    for row in rows:
        cells = row.summary() | {"step_limit": row.settings.get("steps")}
        writer.writerow([_inert(cells.get(name)) for name in names])
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
