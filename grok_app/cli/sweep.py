"""`grokking-lab sweep`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from grok_app.cli.terminal import INTERRUPTED, AsJson, Device, fail, printable, table
lazy from grok_app.cli.training import sweep_with_progress
lazy from grok_app.words import percent
lazy from grok_core.sweeps.sweep import run_count
lazy from grok_core.sweeps.table import CSV_FILE

# An option can be repeated, and each use can hold several values with commas between them.
Values = list[str] | None


def _listing(what: str) -> Any:
    return Option(help=what, metavar="LIST", show_default=False)


def sweep(
    out: Annotated[Path, Option(help="The sweep's folder. Finished runs in it are kept.")],
    seed: Annotated[Values, _listing("Seeds, such as 0,1,2.")] = None,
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
    workers: Annotated[
        int | None, Option(help="Local processes.", show_default="one for each core")
    ] = None,
    scheduler: Annotated[
        str | None, Option(help="A Dask scheduler's address, in place of local processes.")
    ] = None,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Train every combination of train's options. Run it again to go on after a stop."""
    options: dict[str, tuple[Values, Callable[[str], object]]] = {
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
        "seed": (seed, int),
    }
    grid = {name: _parsed(name, texts, kind) for name, (texts, kind) in options.items() if texts}

    rows = sweep_with_progress(grid, out, scheduler=scheduler, processes=workers, device=device)
    if as_json:
        print(json.dumps({"runs": [row.summary() for row in rows]}, indent=2))
    else:
        cells = [
            (row.name, r.status, r.steps, r.grok_step or "never", percent(r.test_accuracy))
            for row in rows
            if (r := row.record)
        ]
        print(*table(("Run", "status", "steps", "grokked at", "test accuracy"), cells), sep="\n")
        for row in rows:
            if row.error:
                print(printable(f"{row.name} failed: {row.error}"))
        print(f"\nThe table is {out / CSV_FILE}.")
    if len(rows) < (total := run_count(grid)):
        fail(f"Stopped after {len(rows)} of {total} runs. The same command goes on.", INTERRUPTED)
    if failed := [row for row in rows if row.error]:
        fail(f"{len(failed)} of {total} runs failed. The first: {failed[0].error}")


def _parsed(name: str, texts: list[str], kind: Callable[[str], object]) -> list[object]:
    values = []
    for text in ",".join(texts).split(","):
        try:
            values += [kind(text.strip())] if text.strip() else []
        except ValueError:
            wanted = "whole number" if kind is int else "number"
            hint = f"--{name.replace('_', '-')}"
            raise BadParameter(f"{text!r} is no {wanted}.", param_hint=hint) from None
    return values
