"""What a run is asked to do, and the two recipes that fill in whatever is not asked."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from grok_core.arguments import one_of, real_number, set_fields, whole_number
from grok_core.errors import GrokError
from grok_core.models.weights import Weights
from grok_core.tasks.task import Task

LARGEST_D_MODEL, LARGEST_D_MLP, MOST_HEADS, MOST_STEPS = 1024, 8192, 64, 1_000_000
ATTENTION = ("learned", "constant")
STARTS = ("random", "split")

# Strong decay makes a network grok soon, but holds its loss up. So once it has grokked, a recipe
# that settles eases the decay and shortens Adam's memory, which then keeps up with a shrinking
# gradient. The learning rate stays: lowering it freezes the last few test errors in.
_EASING_STEPS, _EASED_DECAY, _EASED_BETA_2 = 50, 0.3, 0.9
# At a split start, a head's score for its own operand is about this much above that for the other.
_SPLIT_SCORE = 8.0
_SMALL_MODULUS, _NARROWEST_TO_SPLIT = 30, 64


@dataclass(frozen=True)
class Rates:
    lr: float
    weight_decay: float
    betas: tuple[float, float]


@dataclass(frozen=True)
class Recipe:
    """Full-batch AdamW with a linear warm-up."""

    lr: float
    weight_decay: float
    steps: int
    betas: tuple[float, float]
    warm_up_steps: int
    settles: bool
    log_every: int
    checkpoint_gaps: dict[int, int]  # up to this step: this many steps apart

    def keeps_checkpoint(self, step: int) -> bool:
        for until, gap in self.checkpoint_gaps.items():
            if step <= until:
                return step % gap == 0
        return step % 10 ** int(math.log10(step)) == 0


RECIPES = frozendict(
    quick=Recipe(
        lr=1.5e-2,
        weight_decay=2.0,
        steps=2000,
        betas=(0.9, 0.95),
        warm_up_steps=20,
        settles=True,
        log_every=5,
        checkpoint_gaps={100: 10, 300: 20, 500: 50, 1000: 100, 2000: 250},
    ),
    paper=Recipe(
        lr=1e-3,
        weight_decay=1.0,
        steps=40_000,
        betas=(0.9, 0.98),
        warm_up_steps=10,
        settles=False,
        log_every=10,
        checkpoint_gaps={200: 50, 1400: 200, 6000: 500, 16_000: 250, 40_000: 2000},
    ),
)


@dataclass(frozen=True)
class Settings:
    """Build these with `Settings.of`, which takes the defaults from the recipe."""

    recipe: str
    p: int
    operation: str
    train_fraction: float
    seed: int
    steps: int
    lr: float
    weight_decay: float
    d_model: int
    heads: int
    d_mlp: int
    # A stored run that lacks one of these was trained with its default.
    attention: str = "learned"
    start: str = "random"

    @classmethod
    def of(cls, recipe: str = "quick", **choices: Any) -> Settings:
        """Build settings from some choices, with the recipe's defaults for the rest."""
        method = RECIPES[one_of("The recipe", recipe, list(RECIPES))]
        for name in choices:
            if name not in SETTING_NAMES:
                raise GrokError(f"There is no setting {name!r}. Try {', '.join(SETTING_NAMES)}.")
        defaults: dict[str, Any] = {
            "p": 113,
            "operation": "add",
            "train_fraction": 0.3,
            "seed": 0,
            "steps": method.steps,
            "lr": method.lr,
            "weight_decay": method.weight_decay,
            "d_model": 128,
            "heads": 4,
            "d_mlp": 512,
        }
        settings = cls(recipe, **defaults | choices)
        if settings.recipe != "quick":
            return settings
        tuned: dict[str, Any] = {
            "train_fraction": _enough_to_grok(settings.task),
            "start": "split" if _needs_split_start(settings) else "random",
        }
        return replace(settings, **tuned | choices)

    def __post_init__(self) -> None:
        task = Task(self.p, self.operation, self.seed)
        set_fields(
            self,
            recipe=one_of("The recipe", self.recipe, list(RECIPES)),
            p=task.p,
            operation=task.operation,
            train_fraction=real_number("The training fraction", self.train_fraction),
            seed=task.seed,
            steps=whole_number("The number of steps", self.steps, 1, MOST_STEPS),
            lr=real_number("The learning rate", self.lr),
            weight_decay=real_number("The weight decay", self.weight_decay),
            d_model=whole_number("The model width (d_model)", self.d_model, 1, LARGEST_D_MODEL),
            heads=whole_number("The number of heads", self.heads, 1, MOST_HEADS),
            d_mlp=whole_number("The number of neurons (d_mlp)", self.d_mlp, 1, LARGEST_D_MLP),
            attention=one_of("The attention", self.attention, ATTENTION),
            start=one_of("The start", self.start, STARTS),
        )
        task.training_size(self.train_fraction)
        if (self.attention, self.start) == ("constant", "split"):
            raise GrokError("Constant attention cannot start split between a and b.")
        if self.d_model % self.heads:
            raise GrokError(
                f"The model width (d_model) must be a multiple of the number of heads, "
                f"and {self.d_model} is no multiple of {self.heads}."
            )
        if self.lr <= 0:
            raise GrokError(f"The learning rate must be a number above 0, not {self.lr}.")
        if self.weight_decay < 0:
            raise GrokError(
                f"The weight decay must be a number from 0 up, not {self.weight_decay}."
            )

    @property
    def method(self) -> Recipe:
        return RECIPES[self.recipe]

    @cached_property
    def task(self) -> Task:
        return Task(self.p, self.operation, self.seed)

    @property
    def test_pairs(self) -> int:
        return self.p**2 - self.task.training_size(self.train_fraction)

    def training_pairs(self) -> Tensor:
        return self.task.training_pairs(self.train_fraction, self.seed)

    def initial_weights(self) -> Weights:
        weights = Weights.initial(self.p, self.d_model, self.heads, self.d_mlp, self.seed)
        if self.attention == "constant":
            # Each one's gradient is a multiple of the other, so both stay at zero for good.
            weights.W_Q.zero_()
            weights.W_K.zero_()
        if self.start == "split":
            _split_heads(weights)
        return weights

    def rates(self, step: int, grok_step: int | None) -> Rates:
        """Of the update that leaves `step`."""
        lr, betas = self.lr * min(step / self.method.warm_up_steps, 1), self.method.betas
        if grok_step is None or not self.method.settles:
            return Rates(lr, self.weight_decay, betas)
        easing = _EASED_DECAY ** min((step - grok_step) / _EASING_STEPS, 1)
        return Rates(lr, self.weight_decay * easing, (betas[0], _EASED_BETA_2))


SETTING_NAMES = tuple(field.name for field in fields(Settings))


def varied_settings(runs: Sequence[Mapping[str, object]]) -> list[str]:
    """Name the settings in which some of the runs differ."""
    return [name for name in SETTING_NAMES if len({run[name] for run in runs if name in run}) > 1]


def _needs_split_start(settings: Settings) -> bool:
    """Say whether a random start often stalls.

    Its heads begin by treating a and b alike. Many then never tell a − b from b − a, and in a small
    table they leave a few test pairs wrong for good.
    """
    if settings.attention == "constant" or settings.heads == 1 or settings.operation == "random":
        return False
    # A narrow network gains nothing in a small table, and can get stuck.
    small_table = settings.p < _SMALL_MODULUS and settings.d_model >= _NARROWEST_TO_SPLIT
    return settings.operation == "sub" or small_table


def _split_heads(w: Weights) -> None:
    """Add a part of rank one to W_Q and W_K, so that the heads look at a and at b in turn."""
    equals, a_from_b = w.W_E[:, -1] + w.W_pos[2], w.W_pos[0] - w.W_pos[1]
    heads, d_head, _ = w.W_Q.shape
    query = F.normalize(w.W_Q @ equals, dim=1)[..., None] * math.sqrt(_SPLIT_SCORE * d_head**0.5)
    signs = 1 - 2 * (torch.arange(heads) % 2)
    w.W_Q.add_(query * equals / equals.square().sum())
    w.W_K.add_(signs[:, None, None] * query * a_from_b / a_from_b.square().sum())


def _enough_to_grok(task: Task) -> float:
    """The paper's 30 % is too little for a small table. The rule was fitted to quick runs.

    Subtraction needs more, because a pair says nothing about its mirror image.
    """
    needed = (3.8 if task.operation == "sub" else 2.9) / math.sqrt(task.p)
    return min(max(math.ceil(needed * 20) / 20, 0.3), 0.9)
