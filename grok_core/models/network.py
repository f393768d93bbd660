"""A network is weights together with a task. This runs one on every input."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from grok_core.arguments import pair_mask, set_fields, takes
from grok_core.errors import GrokError
from grok_core.models.folding import (
    BATCH_SIZE,
    Tables,
    fold,
    look_up,
    neurons_of,
    table_rows,
)
from grok_core.models.weights import Weights
from grok_core.percent import LEARNED
from grok_core.products import linear
from grok_core.tasks.loss import Scores, score
from grok_core.tasks.task import Task

# At a small modulus, guessing gets one or two test pairs right too often for them to show anything.
FEWEST_TEST_PAIRS = 3


def is_grokked(train_accuracy: float, test_accuracy: float, test_pairs: int) -> bool:
    """Say whether a network has learned both the pairs that it saw and those that it did not."""
    return min(train_accuracy, test_accuracy) >= LEARNED and test_pairs >= FEWEST_TEST_PAIRS


@dataclass(frozen=True, eq=False)
class Network:
    """What every analysis takes. Its logits are computed once and shared, so never change them."""

    weights: Weights
    task: Task
    training_pairs: Tensor | None = None  # at [a, b], whether it was trained on; None if unknown

    def __post_init__(self) -> None:
        if not (isinstance(self.weights, Weights) and isinstance(self.task, Task)):
            raise GrokError("A Network takes Weights and a Task. open_run opens a checkpoint file.")
        set_fields(self, weights=self.weights.for_analysis())
        if self.weights.p != self.task.p:
            raise GrokError(
                f"The weights are for the modulus {self.weights.p}, and the task for {self.task.p}."
            )
        if self.training_pairs is not None:
            seen = pair_mask("The training pairs", self.training_pairs, self.task.p)
            if seen.all() or not seen.any():
                raise GrokError("The training pairs must be some of the pairs, but not all.")
            set_fields(self, training_pairs=seen)

    @property
    def split_accuracies(self) -> tuple[float, float]:
        """The train and the test accuracy. Where the split is unknown, both are on all inputs."""
        seen, scores = self.training_pairs, self.scores
        if seen is None:
            return scores.accuracy, scores.accuracy
        return scores[seen].accuracy, scores[~seen].accuracy

    @property
    def test_pairs(self) -> int:
        """How many pairs the test accuracy counts."""
        seen = self.training_pairs
        return self.task.p**2 - (0 if seen is None else int(seen.sum()))

    @property
    def grokked(self) -> bool:
        return is_grokked(*self.split_accuracies, self.test_pairs)

    @cached_property
    def logits(self) -> Tensor:
        """[a, b, answer]. The logit of `=` is left out."""
        logits = on_every_input(
            self.weights, lambda *batch: look_up(*batch).logits[:, : self.task.p]
        )
        if not logits.norm().isfinite():
            raise GrokError("The weights hold NaN, or are so large that the logits overflow.")
        return logits

    @cached_property
    def mean_logits(self) -> Tensor:
        """[answer], over the cycle's pairs."""
        return self.task.basis.mean(self.logits)

    def with_logits(self, logits: Tensor) -> Network:
        """The same network, for a caller that has already computed its logits."""
        network = Network(self.weights, self.task, self.training_pairs)
        vars(network)["logits"] = logits
        return network

    @cached_property
    def scores(self) -> Scores:
        """[a, b]"""
        return self.score(self.logits)

    def score(self, logits: Tensor) -> Scores:
        """Of changed logits [a, b, answer]."""
        rows = max(1, BATCH_SIZE // self.task.p)
        parts = zip(logits.split(rows), self.task.answers.split(rows), strict=True)
        return Scores.joined([score(part, answers) for part, answers in parts])

    def on_cycle_only(self, changed: Scores) -> Scores:
        """Inputs that waves do not describe keep their own scores."""
        own, on_cycle = self.scores, self.task.on_cycle
        return Scores(
            changed.odds_against.where(on_cycle, own.odds_against),
            changed.correct.where(on_cycle, own.correct),
        )


takes_network = takes(Network, "a Network, such as run.at()")


def batches(weights: Weights) -> Iterator[tuple[Tables, Tensor, Tensor]]:
    """All inputs in order: the tables, a batch's rows in them, and its [(a, b), input]."""
    tables, numbers = fold(weights).tables, torch.arange(weights.p)
    for pairs in torch.cartesian_prod(numbers, numbers).T.split(BATCH_SIZE, dim=1):
        a, b = pairs
        yield tables, table_rows(a, b, len(weights.W_Q), len(tables.scores)), pairs


def on_every_input(weights: Weights, read: Callable[[Tables, Tensor], Tensor]) -> Tensor:
    """Gather one activation [input, channel] into a grid [a, b, channel]."""
    p, grid = weights.p, None
    for index, (tables, rows, _) in enumerate(batches(weights)):
        values = read(tables, rows)
        grid = values.new_empty(p * p, values.shape[1]) if grid is None else grid
        grid[index * BATCH_SIZE :][: len(rows)] = values
    assert grid is not None
    return grid.view(p, p, -1)


def neurons_along(weights: Weights, directions: Tensor) -> Tensor:
    """[a, b, direction], of `directions` [direction, d_mlp]."""
    return on_every_input(weights, lambda *batch: linear(neurons_of(*batch), directions))
