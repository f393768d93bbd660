"""`grokking-lab sweep`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from grok_app.cli.terminal import (
    INTERRUPTED,
    AsJson,
    Device,
    fail,
    table,
    whole_number,
    whole_number_option,
)
from grok_app.printable import printable
lazy from grok_app.cli.training import sweep_with_progress
lazy from grok_app.formatting import percent
lazy from grok_core.runs.settings import varied_settings
lazy from grok_core.training.sweep import MOST_RUNS, run_count
lazy from grok_core.training.sweep_table import CSV_FILE, Row

# An option can be repeated, and each use can hold several values with commas between them.
Values = list[str] | None


def _listing(what: str) -> Any:
    return Option(help=what, metavar="LIST", show_default=False)


def sweep(
    out: Annotated[Path, Option(help="The sweep's folder. Finished runs in it are kept.")],
    seed: Annotated[Values, _listing("Seeds, such as 0,1,2 or 0-4.")] = None,
    weight_decay: Annotated[Values, _listing("Weight decays.")] = None,
    train_fraction: Annotated[Values, _listing("Shares of pairs to train on.")] = None,
    p: Annotated[Values, _listing("Moduli.")] = None,
    operation: Annotated[Values, _listing("Any of add, sub, mul and random.")] = None,
    recipe: Annotated[Values, _listing("quick, paper or both.")] = None,
    steps: Annotated[Values, _listing("Step limits.")] = None,
    lr: Annotated[Values, _listing("Learning rates.")] = None,
    d_model: Annotated[Values, _listing("Widths.")] = None,
    heads: Annotated[Values, _listing("Numbers of heads.")] = None,
    d_mlp: Annotated[Values, _listing("Numbers of neurons.")] = None,
    attention: Annotated[Values, _listing("learned, constant or both.")] = None,
    start: Annotated[Values, _listing("random, split or both.")] = None,
    workers: Annotated[
        int | None, whole_number_option("Local processes.", show_default="one for each core")
    ] = None,
    scheduler: Annotated[
        str | None, Option(help="A Dask scheduler's address, in place of local processes.")
    ] = None,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Train every combination of train's options. Run it again to go on after a stop."""
    options: dict[str, tuple[Values, type]] = {
        "recipe": (recipe, str),
        "operation": (operation, str),
        "p": (p, int),
        "train_fraction": (train_fraction, float),
        "weight_decay": (weight_decay, float),
        "lr": (lr, float),
        "steps": (steps, int),
        "d_model": (d_model, int),
        "heads": (heads, int),
        "d_mlp": (d_mlp, int),
        "attention": (attention, str),
        "start": (start, str),
        "seed": (seed, int),
    }
    grid = {name: _parsed(name, texts, kind) for name, (texts, kind) in options.items() if texts}

    rows = sweep_with_progress(grid, out, scheduler=scheduler, processes=workers, device=device)
    if as_json:
        print(json.dumps({"runs": [row.summary() for row in rows]}, indent=2))
    else:
        print(*_table(rows), sep="\n")
        for row in rows:
            if row.error:
                print(printable(f"{row.name} failed: {row.error}"))
        print(f"\nThe table is {out / CSV_FILE}.")
    if len(rows) < (total := run_count(grid)):
        fail(f"Stopped after {len(rows)} of {total} runs. The same command goes on.", INTERRUPTED)
    if failed := [row for row in rows if row.error]:
        fail(f"{len(failed)} of {total} runs failed. The first: {failed[0].error}")


def _table(rows: list[Row]) -> list[str]:
    """Lay out the finished runs, with a column for each setting in which they differ."""
    varied = varied_settings([row.settings for row in rows if row.record])
    named = ["step limit" if name == "steps" else name.replace("_", "-") for name in varied]
    cells = [
        (
            row.name,
            *(row.settings[name] for name in varied),
            *(r.status, r.steps, r.grok_step or "never", percent(r.test_accuracy)),
        )
        for row in rows
        if (r := row.record)
    ]
    return table(("Run", *named, "status", "steps", "grokked at", "test accuracy"), cells)


def _parsed(name: str, texts: list[str], kind: type) -> list[object]:
    """Read an option's values. Whole numbers may also come as ranges, such as 0-4."""
    values: list[object] = []
    try:
        for text in filter(None, map(str.strip, ",".join(texts).split(","))):
            values += _whole_numbers(text) if kind is int else [_value(text, kind)]
            if len(values) > MOST_RUNS:
                raise BadParameter(f"a sweep takes at most {MOST_RUNS:,} runs.")
    except BadParameter as error:
        error.param_hint = f"--{name.replace('_', '-')}"
        raise
    return values


def _whole_numbers(text: str) -> Sequence[int]:
    if not (ends := re.fullmatch(r"(.*\d) *- *(\d.*)", text)):
        return [whole_number(text)]
    first, last = map(whole_number, ends.groups())
    if first > last:
        raise BadParameter(f"the range {text!r} runs backwards.")
    return range(first, last + 1)[: MOST_RUNS + 1]


def _value(text: str, kind: type) -> object:
    try:
        return kind(text)
    except ValueError:
        raise BadParameter(f"{text!r} is no number.") from None
