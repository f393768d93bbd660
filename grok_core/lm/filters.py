"""Remove a band of waves from what attention or the MLPs write, and see what goes wrong.

A module's output, read through W_U, is a curve over the numbers. The curve has none of a band's
waves exactly when the output is orthogonal to (the band's Fourier rows) · W_U. A filter projects
those directions out, at the last position of every layer. Its control removes as many random ones.

By default a filter spares the module's mean output, which says nothing about the sum at hand but
which later layers rely on. `literal` filters the whole output, as the paper does.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from grok_core.arguments import listed, one_of, random_seed, seeded_generator
from grok_core.errors import GrokError
from grok_core.lm.anatomy import MODULES, Edit
from grok_core.lm.error_counts import ErrorCounts, Shift
from grok_core.lm.model import LanguageModel, OnProgress, require_model, require_problems
from grok_core.lm.periods import BANDS as BANDS
from grok_core.lm.problems import Problems
from grok_core.result import Result
from grok_core.subspace import project, random_like, span
from grok_core.tasks.fourier import COS

MODULE_CHOICES = (*MODULES, "both")


@dataclass(frozen=True, eq=False)
class Filtered(Result):
    band: str
    modules: str
    rank: int
    unfiltered: ErrorCounts
    filtered: ErrorCounts
    control: ErrorCounts

    def summary(self) -> dict[str, object]:
        return {
            "remove": self.band,
            "modules": self.modules,
            "rank": self.rank,
            **self.filtered.summary(),
            "control_accuracy": self.control.accuracy,
            "unfiltered_accuracy": self.unfiltered.accuracy,
        }


@dataclass(frozen=True, eq=False)
class Condition:
    removed: Tensor  # [rank, d_model]
    modules: str


def filter_table(
    model: LanguageModel,
    problems: Problems,
    bands: str | Sequence[str] = BANDS,
    modules: str | Sequence[str] = MODULE_CHOICES,
    threshold: int | None = None,
    literal: bool = False,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> tuple[Filtered, ...]:
    """Remove each band from each choice of modules, all in one pass over the prompts."""
    require_problems(model, problems)
    removed = {band: model.periods.band(band, threshold) for band in checked_bands(bands)}
    return _table(model, problems, removed, modules, literal, seed, on_progress)[1]


def single_pass(
    model: LanguageModel,
    problems: Problems,
    period: float,
    modules: str | Sequence[str] = MODULE_CHOICES,
    literal: bool = False,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> tuple[Filtered, ...]:
    """Remove every wave but the one nearest to `period`: from the `output`, then from `modules`.

    The first row leaves the layers alone and reads that wave off the model's own logits. Its
    control reads a random other wave.
    """
    require_problems(model, problems)
    periods, seed = model.periods, random_seed(seed)
    kept = periods.nearest_frequency(period)
    name, others = f"all but period {periods.period(kept):.4g}", periods.all_but(kept)
    logits, rows = _table(model, problems, {name: others}, modules, literal, seed, on_progress)

    def read_from(frequency: int) -> ErrorCounts:
        waves = periods.basis.waves_of([frequency])[0, COS:]
        return ErrorCounts(
            project(logits[:, : periods.length], waves).argmax(-1) - problems.answers
        )

    own, control = (
        ErrorCounts(logits.argmax(-1) - problems.answers),
        random.Random(seed).choice(others),
    )
    return (Filtered(name, "output", 0, own, read_from(kept), read_from(control)), *rows)


def filter_sum(
    model: LanguageModel,
    a: int,
    b: int,
    band: str,
    modules: str = "both",
    phrasing: int = 0,
    threshold: int | None = None,
    literal: bool = False,
    seed: int = 0,
) -> Shift:
    """Answer one sum with and without a band."""
    require_model(model)
    problem, band = model.problem(a, b, phrasing), one_of("The band", band, BANDS)
    modules = one_of("The modules", modules, MODULE_CHOICES)
    pair = conditions(model, {band: model.periods.band(band, threshold)}, [modules], seed)
    return Shift(
        int(problem.answers), *filtered_logits(model, problem, pair, literal)[0].softmax(-1)
    )


def checked_bands(bands: str | Sequence[str]) -> list[str]:
    """Return one or several bands as a list of their names."""
    return [one_of("The band", band, BANDS) for band in listed(bands)]


def checked_modules(modules: str | Sequence[str]) -> list[str]:
    """Return one or several choices of modules as a list of their names."""
    return [one_of("The modules", choice, MODULE_CHOICES) for choice in listed(modules)]


def conditions(
    model: LanguageModel, bands: Mapping[str, Sequence[int]], modules: Sequence[str], seed: int
) -> list[Condition]:
    """For each band and each choice of modules, the filter and then its control."""
    model.require_addition("Filters")
    found = []
    for name, frequencies in bands.items():
        basis = span(model.periods.vectors(model.W_U, frequencies))
        # A centring norm hides one direction from the read-out, so that one does not count.
        if len(basis) >= model.anatomy.d_model - 1:
            raise GrokError(
                f"The band {name!r} takes up the whole width of {model.name} "
                f"({model.anatomy.d_model} directions), so the filter would leave nothing. "
                "Choose a narrower band or a wider model."
            )
        control = random_like(basis, 1, seeded_generator(seed))[0].contiguous()
        pair = basis.to(model.anatomy.device), control.to(model.anatomy.device)
        found += [Condition(removed, choice) for choice in modules for removed in pair]
    return found


def filtered_logits(
    model: LanguageModel,
    problems: Problems,
    tests: Sequence[Condition],
    literal: bool = False,
    on_progress: OnProgress | None = None,
) -> Tensor:
    """[prompt, 1 + condition, number]. The first copy of each prompt is left as it is."""
    logits = torch.empty(
        len(problems), 1 + len(tests), model.largest_number + 1, dtype=torch.float32
    )
    for tree in model.trees(model.encode(problems), 1 + len(tests), on_progress):
        means = None if literal else model.mean_outputs(problems.phrasing[tree.prompts])
        normed = model.anatomy.forward(tree, removal(tests, means)).normed
        logits[tree.prompts] = model.answers.logits(normed)
    return logits


def removal(tests: Sequence[Condition], means: Tensor | None) -> Edit:
    """Applies each condition to the copy after its index. It spares `means`, where given."""
    # Copies that lose the same subspace share one matrix product.
    copies: list[dict[Tensor, list[int]]] = [{} for _ in MODULES]
    for copy, test in enumerate(tests, start=1):
        for module, name in enumerate(MODULES):
            if test.modules in (name, "both"):
                copies[module].setdefault(test.removed, []).append(copy)

    def edit(layer: int, module: int, outputs: Tensor) -> Tensor:
        deviations = outputs if means is None else outputs - means[:, None, layer, module]
        for removed, chosen in copies[module].items():
            outputs[:, chosen] -= project(deviations[:, chosen], removed)
        return outputs

    return edit


def _table(
    model: LanguageModel,
    problems: Problems,
    bands: Mapping[str, Sequence[int]],
    modules: str | Sequence[str],
    literal: bool,
    seed: int,
    on_progress: OnProgress | None,
) -> tuple[Tensor, tuple[Filtered, ...]]:
    """The unfiltered logits, and the rows."""
    modules = checked_modules(modules)
    tests = conditions(model, bands, modules, seed)
    logits = filtered_logits(model, problems, tests, literal, on_progress)
    said = logits.argmax(-1)
    unfiltered, *counts = (ErrorCounts(column - problems.answers) for column in said.T)
    cells = [(band, choice) for band in bands for choice in modules]
    return logits[:, 0], tuple(
        Filtered(band, choice, len(test.removed), unfiltered, filtered, control)
        for (band, choice), test, filtered, control in zip(
            cells, tests[::2], counts[::2], counts[1::2], strict=True
        )
    )
