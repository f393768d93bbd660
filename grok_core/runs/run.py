"""A run: a task, and the network's weights at some steps of its training."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from torch import Tensor

from grok_core.arguments import takes, whole_number
from grok_core.errors import GrokError
from grok_core.models.network import Network
from grok_core.models.weights import Weights
from grok_core.runs.record import Record
from grok_core.tasks.task import Task

# Each has one value per logged step. The two step norms belong to the update that led to the step.
CURVES = (
    "step",
    "train_loss",
    "test_loss",
    "train_accuracy",
    "test_accuracy",
    "weight_norm",
    "gradient_norm",
    "adam_step_norm",
    "decay_step_norm",
)

_MOST_LISTED = 40


@dataclass(frozen=True, eq=False)
class Run:
    """Only runs from this project's trainer have a `record`. A file may have loss curves."""

    name: str
    task: Task
    steps: tuple[int, ...]
    load_weights: Callable[[int], Weights] = field(repr=False)
    record: Record | None = None
    curves: Mapping[str, Tensor] = field(default_factory=dict, repr=False)
    given_split: Tensor | None = field(default=None, repr=False)
    notes: tuple[str, ...] = ()  # what was found out or assumed about a file
    warnings: tuple[str, ...] = ()  # those of the notes that a reader must not miss
    damaged: Mapping[int, str] = field(default_factory=dict)  # a file's other steps, and why
    # What a file's config divides attention scores by, if it says. The weights already include it.
    attention_divisor: float | None = None

    def at(self, step: int | None = None) -> Network:
        """The network at one of `steps`, by default the last."""
        return Network(self.load_weights(self.checked_step(step)), self.task, self.training_pairs)

    def checked_step(self, step: int | None) -> int:
        if step is None:
            return self.steps[-1]
        step = whole_number("The step", step, 0, 2**63 - 1)
        if step in self.damaged:
            raise GrokError(f"Step {step:,} of {self.name} is damaged: {self.damaged[step]}.")
        if step not in self.steps:
            near = sorted(sorted(self.steps, key=lambda other: abs(other - step))[:_MOST_LISTED])
            opening = "It has" if len(near) == len(self.steps) else "The nearest are"
            raise GrokError(
                f"The run has no checkpoint at step {step}. {opening} {', '.join(map(str, near))}."
            )
        return step

    @cached_property
    def training_pairs(self) -> Tensor | None:
        """At [a, b], whether the pair was trained on. None where the split is unknown."""
        return self.record.settings.training_pairs() if self.record else self.given_split


takes_run = takes(Run, "a Run, which open_run gives")
