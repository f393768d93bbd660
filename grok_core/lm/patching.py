"""The digit patch: give a the last-digit waves of another number a′, and keep the rest.

The *digit subspace* is spanned by the input embeddings' cosine and sine vectors for the periods
10, 5, 10/3, 2.5 and 2. If the model reads last digits there and sizes elsewhere, its answer ends
like a′ + b and still lies near a + b. Patching all other directions should do the opposite.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
lazy import pandas as pd

from grok_core.arguments import real_tensor, seeded_generator, whole_number
from grok_core.errors import GrokError
from grok_core.lm.error_counts import Shift
from grok_core.lm.model import LanguageModel, OnProgress, require_model, require_problems
from grok_core.lm.periods import Periods
from grok_core.lm.problems import Problems, pairs_in
from grok_core.result import Result, frame
from grok_core.subspace import project, project_in_turn, random_like, span

NEAR = 10  # an answer within this of a sum has its size
_RANDOM_SUBSPACES = 20


@dataclass(frozen=True)
class Followed(Result):
    """The shares of the answers that have the last digit, or the size, of each sum."""

    new_digit: float  # of a′ + b
    old_digit: float  # of a + b
    new_size: float
    old_size: float


@dataclass(frozen=True, eq=False)
class DigitPatching(Result):
    rank: int
    a: Tensor  # [triple]
    b: Tensor
    replacements: Tensor
    phrasing: Tensor
    digits: Tensor  # the answers with the digit subspace patched
    complement: Tensor  # with all other directions patched
    random: Tensor  # with as many random ones patched

    @property
    def old(self) -> Tensor:
        return self.a + self.b

    @property
    def new(self) -> Tensor:
        return self.replacements + self.b

    def to_frame(self) -> pd.DataFrame:
        """Tabulate each triple with its three patched answers."""
        names = ("a", "b", "replacements", "phrasing", "digits", "complement", "random")
        return frame({name: getattr(self, name) for name in names})

    def followed(self, answers: Tensor) -> Followed:
        """Measure which sum one kind of patch's answers follow."""
        answers = real_tensor("The answers", answers)
        if answers.shape != self.a.shape:
            raise GrokError(f"There must be one answer for each of the {len(self.a):,} triples.")
        errors = answers - self.new, answers - self.old
        flags = [*(error % 10 == 0 for error in errors), *(e.abs() <= NEAR for e in errors)]
        return Followed(*torch.stack(flags).double().mean(1).tolist())


def digit_patching(
    model: LanguageModel, problems: Problems, seed: int = 0, on_progress: OnProgress | None = None
) -> DigitPatching:
    """Patch each a with an a′ of another last digit and size. a′ + b is held out too."""
    require_problems(model, problems)
    model.require_addition("Digit patches")
    size = model.largest_operand + 1
    gaps = torch.arange(size) - problems.a[:, None]
    fit = (gaps % 10 != 0) & (gaps.abs() > 2 * NEAR) & pairs_in("add", "test")[problems.b, :size]
    problems, fit = problems[fit.any(1)], fit[fit.any(1)]
    if len(problems) == 0:
        raise GrokError(f"Operands from 0 to {size - 1} are too few to tell size from last digit.")
    draws = torch.rand(fit.shape, generator=seeded_generator(seed), dtype=torch.float32)
    replacements = draws.where(fit, -1).argmax(1)
    rank, logits = _patched_logits(
        model, problems, replacements, ("digits", "complement", "random"), seed, on_progress
    )
    triples = problems.a, problems.b, replacements, problems.phrasing
    return DigitPatching(rank, *triples, *logits.argmax(-1))


def patch_digits(
    model: LanguageModel, a: int, b: int, replacement: int, phrasing: int = 0, seed: int = 0
) -> Shift:
    """Answer one sum with the digit waves of `replacement` in a."""
    require_model(model)
    model.require_addition("Digit patches")
    problem = model.problem(a, b, phrasing)
    replacement = whole_number("The operand a′", replacement, 0, model.largest_operand)
    if replacement == int(problem.a):
        raise GrokError("a′ must differ from a, or there is nothing to swap.")
    kinds = ("nothing", "digits", "random")
    _, logits = _patched_logits(model, problem, torch.tensor([replacement]), kinds, seed)
    return Shift(int(problem.answers), *logits[:, 0].softmax(-1))


def _patched_logits(
    model: LanguageModel,
    problems: Problems,
    replacements: Tensor,
    kinds: Sequence[str],
    seed: int,
    on_progress: OnProgress | None = None,
) -> tuple[int, Tensor]:
    """The subspace's rank, and logits [kind, triple, number]."""
    prompts = model.encode(problems)
    places = [_place_of_a(model, p, a) for p, a in zip(prompts, problems.a.tolist(), strict=True)]
    used = torch.tensor([prompt[place] for prompt, place in zip(prompts, places, strict=True)])
    vectors = torch.empty(len(kinds), len(problems), model.anatomy.d_model, dtype=torch.float32)
    generator = seeded_generator(seed)
    # A sentence spells a with a leading space. Those tokens have a digit subspace of their own.
    for spelling in (model.tokens.bare, model.tokens.spaced):
        tokens = spelling[: model.largest_number + 1]
        rows = used == torch.tensor(tokens)[problems.a]
        table, periods = model.anatomy.embed(tokens).cpu(), Periods.up_to(len(tokens) - 1)
        basis = span(periods.vectors(table, periods.digits))
        own = table[problems.a[rows]]
        change = table[replacements[rows]] - own
        changes = {
            "nothing": 0 * change,
            "digits": project(change, basis),
            "complement": change - project(change, basis),
            "random": project_in_turn(change, random_like(basis, _RANDOM_SUBSPACES, generator)),
        }
        vectors[:, rows] = own + torch.stack([changes[kind] for kind in kinds])

    # Each patched vector gets a token of its own, below zero, so that no other prompt shares it.
    patched = [
        [*prompt[:place], -1 - row, *prompt[place + 1 :]]
        for row, (prompt, place) in enumerate(list(zip(prompts, places, strict=True)) * len(kinds))
    ]
    logits = torch.empty(len(patched), model.largest_number + 1, dtype=torch.float32)
    for tree in model.trees(patched, on_progress=on_progress):
        nodes = torch.tensor(tree.tokens)
        embedded = model.anatomy.embed(nodes.clamp_min(0).tolist())
        embedded[nodes < 0] = vectors.flatten(0, 1)[-1 - nodes[nodes < 0]].to(embedded.device)
        normed = model.anatomy.forward(tree, embedded=embedded).normed
        logits[tree.prompts] = model.answers.logits(normed[:, 0])
    return len(basis), logits.unflatten(0, (len(kinds), -1))


def _place_of_a(model: LanguageModel, prompt: Sequence[int], a: int) -> int:
    for place, token in enumerate(prompt):
        if token in (model.tokens.bare[a], model.tokens.spaced[a]):
            return place
    raise GrokError(f"The tokenizer of {model.name} splits {a} inside a prompt.")
