"""`grokking-lab lm`: its commands and options. They import the library only when they run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, BadParameter, Option

from grok_app.cli.terminal import (
    INTERRUPTED,
    AsJson,
    Device,
    fail,
    progress_bar,
    whole_number,
    whole_number_option,
)
lazy from grok_app.cli import lm_output
lazy from grok_app.cli.training import finetune_with_progress
lazy from grok_app.formatting import download_line, percent
lazy from grok_core import lm
lazy from grok_core.lm.filters import BANDS, MODULE_CHOICES, checked_bands, checked_modules

app = typer.Typer(help="How language models add with waves.")

_ANY_MODEL = "A model's name or URL on the Hugging Face hub, or a folder."
_BUNDLED = "gpt2-addition"
Model = Annotated[
    str, Option(help="A causal model or LoRA adapter: a hub name or URL, or a folder.")
]
Sum = Annotated[
    list[int] | None,
    Argument(metavar="[A B]", parser=whole_number, help="One sum, in place of held-out ones."),
]
Prompts = Annotated[int, whole_number_option("How many held-out prompts to draw.")]
Phrasing = Annotated[
    int | None,
    whole_number_option("0 to 4 are English, and 5 is a,b+.", show_default="all; 0 for one sum"),
]
Seed = Annotated[int, whole_number_option("Chooses the prompts and the random controls.")]


@app.command()
def embeddings(model: Annotated[str, Argument(help=_ANY_MODEL)], as_json: AsJson = False) -> None:
    """Find the periods in a model's number embeddings."""
    with _working() as (_, download):
        found = lm.number_embeddings(model, **download)
    _print(lm_output.embeddings(found), as_json)


@app.command()
def finetune(
    out: Annotated[Path, Option(help="A new or empty folder for the adapter.")],
    model: Annotated[
        str | None, Option(help=_ANY_MODEL, show_default="openai-community/gpt2")
    ] = None,
    operation: Annotated[str | None, Option(help="add or mul.", show_default="add")] = None,
    steps: Annotated[
        int | None, whole_number_option("How many updates.", show_default="1500")
    ] = None,
    batch: Annotated[int | None, whole_number_option("Sums in each.", show_default="96")] = None,
    rank: Annotated[int | None, whole_number_option("LoRA's rank.", show_default="32")] = None,
    lr: Annotated[float | None, Option(help="The learning rate.", show_default="0.003")] = None,
    seed: Annotated[
        int | None,
        whole_number_option("Chooses the first weights and the batches.", show_default="0"),
    ] = None,
    device: Device = "cpu",
    resume: Annotated[
        bool, Option("--resume", help="Go on with the run in --out, with its own settings.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Train a LoRA adapter to add or multiply. Ctrl-C saves it and stops."""
    options = {
        "model": model,
        "operation": operation,
        "steps": steps,
        "batch": batch,
        "rank": rank,
        "lr": lr,
        "seed": seed,
    }
    choices = {name: value for name, value in options.items() if value is not None}
    record = finetune_with_progress(choices, out, resume, device)
    if as_json or record.finished:
        _print(lm_output.finetuned(record, out), as_json)
    if not record.finished:
        fail(f"Stopped and saved at step {record.steps:,}. Go on with --resume.", INTERRUPTED)


@app.command()
def lens(
    operands: Sum = None,
    model: Model = _BUNDLED,
    operation: Annotated[
        str | None, Option(help="add or mul.", show_default="the adapter's, or add")
    ] = None,
    prompts: Prompts = 1200,
    phrasing: Phrasing = None,
    seed: Seed = 0,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Read the answer after every layer, and the waves that each module writes."""
    _require_count(operands, "A B")
    with _working() as (progress, download):
        opened = lm.load_model(model, operation, device, **download)
        if operands:
            a, b = operands
            output = lm_output.inside(lm.look_inside(opened, a, b, phrasing or 0))
        else:
            problems = opened.problems("test", prompts, phrasing, seed)
            output = lm_output.survey(lm.survey(opened, problems, **progress), opened.operation)
    _print(output, as_json)


@app.command("filter")
def filter_bands(
    operands: Sum = None,
    remove: Annotated[
        str | None, Option(help="low, high or digits.", show_default="the whole table")
    ] = None,
    keep_period: Annotated[
        float | None, Option(help="Remove every wave but the one with this period.")
    ] = None,
    modules: Annotated[
        str | None, Option(help="attn, mlp or both.", show_default="both with --remove, else each")
    ] = None,
    tau: Annotated[
        int | None,
        whole_number_option("The first frequency that counts as high.", show_default="50"),
    ] = None,
    literal: Annotated[
        bool, Option("--literal", help="Filter each module's mean output too, as the paper does.")
    ] = False,
    model: Model = _BUNDLED,
    prompts: Prompts = 300,
    phrasing: Phrasing = None,
    seed: Seed = 0,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Remove a band of waves from attention or the MLPs, beside a random control."""
    _require_count(operands, "A B")
    if keep_period is not None and (remove or operands or tau is not None):
        raise BadParameter("--keep-period goes without --remove, --tau and a single sum.")
    if operands and not remove:
        raise BadParameter("A single sum needs --remove low, high or digits.")
    # They are checked before the wait for the model.
    bands = checked_bands(BANDS if remove is None else remove)
    usual = MODULE_CHOICES if remove is None else "both"
    chosen = checked_modules(usual if modules is None else modules)
    with _working() as (progress, download):
        opened = lm.load_model(model, None, device, **download)
        problems = opened.problems("test", prompts, phrasing, seed)
        if operands:
            (a, b), (band,), (one,) = operands, bands, chosen
            shift = lm.filter_sum(opened, a, b, band, one, phrasing or 0, tau, literal, seed)
            output = lm_output.shift(shift, f"without {band}")
        elif keep_period is not None:
            kept = opened.periods.period(opened.periods.nearest_frequency(keep_period))
            rows = lm.single_pass(opened, problems, keep_period, chosen, literal, seed, **progress)
            output = lm_output.single_pass(rows, kept)
        else:
            rows = lm.filter_table(opened, problems, bands, chosen, tau, literal, seed, **progress)
            output = lm_output.filter_table(rows)
    _print(output, as_json)


@app.command()
def patch(
    operands: Annotated[
        list[int] | None,
        Argument(
            metavar="[A B NEW]",
            parser=whole_number,
            help="One sum, with the digit waves of NEW in A.",
        ),
    ] = None,
    model: Model = _BUNDLED,
    prompts: Prompts = 300,
    phrasing: Phrasing = None,
    seed: Seed = 0,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Swap the last-digit waves of an operand for another number's."""
    _require_count(operands, "A B NEW")
    with _working() as (progress, download):
        opened = lm.load_model(model, None, device, **download)
        if operands:
            a, b, new = operands
            shift = lm.patch_digits(opened, a, b, new, phrasing or 0, seed)
            output = lm_output.shift(shift, f"with the digit waves of {new}")
        else:
            problems = opened.problems("test", prompts, phrasing, seed)
            output = lm_output.patching(lm.digit_patching(opened, problems, seed, **progress))
    _print(output, as_json)


@app.command()
def errors(
    model: Annotated[str | None, Option(help=f"{_ANY_MODEL} It is prompted.")] = None,
    csv: Annotated[Path | None, Option(help="A file with the columns a, b and answer.")] = None,
    examples: Annotated[
        int,
        Option(
            "--examples",
            "-k",
            help="Worked sums in a prompt.",
            parser=whole_number,
            metavar="INTEGER",
        ),
    ] = 4,
    prompts: Prompts = 500,
    seed: Seed = 0,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Count how many of a model's errors are multiples of 10."""
    if (model is None) == (csv is None):
        raise BadParameter("Give either --model, to prompt one, or --csv, to read its answers.")
    if csv is not None:
        counts = lm.read_answers(csv)
    else:
        with _working() as (progress, download):
            options = {**progress, **download}
            counts = lm.prompted_errors(
                str(model), examples, prompts, seed, device, **options
            ).tally
    _print(lm_output.errors(counts), as_json)


@app.command()
def pretraining(
    model: Annotated[str, Option(help="Whose number embeddings to use.")] = "openai-community/gpt2",
    seeds: Annotated[int, whole_number_option("Runs for each kind of embedding.")] = 3,
    epochs: Annotated[int, whole_number_option("Passes over the training sums.")] = 10,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Train a small transformer from scratch, on a model's embeddings, and on those shuffled."""
    with _working() as (progress, download):
        found = lm.number_embeddings(model, **download)
        runs = lm.compare_starts(found, seeds, epochs, device, **progress)
    _print(lm_output.starts(runs), as_json)


def _require_count(operands: list[int] | None, names: str) -> None:
    if operands and len(operands) != len(names.split()):
        raise BadParameter(f"Give the numbers {names}, or none.")


@contextmanager
def _working() -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The arguments with which the library reports its progress, and its downloads."""
    with progress_bar() as show:
        yield (
            {"on_progress": lambda share: show(share, f"{percent(round(share, 2))} done")},
            {"on_download": lambda done, total: show(done / total, download_line(done, total))},
        )


def _print(output: lm_output.Output, as_json: bool) -> None:
    print(json.dumps(output.fields, indent=2) if as_json else "\n".join(output.lines))
