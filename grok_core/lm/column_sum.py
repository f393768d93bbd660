"""A sum as it is done on paper, and as ideal waves would do it. No model is involved."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from grok_core.lm.error_counts import ErrorCounts
from grok_core.lm.problems import Problems


@dataclass(frozen=True)
class ColumnSum:
    a: int
    b: int

    @property
    def answer(self) -> int:
        return self.a + self.b

    @property
    def ones(self) -> int:
        """The sum of the two last digits."""
        return self.a % 10 + self.b % 10

    @property
    def last_digit(self) -> int:
        return self.ones % 10

    @property
    def carry(self) -> int:
        """What the ones pass on to the tens: 0 or 1."""
        return self.ones // 10

    @property
    def without_carry(self) -> int:
        """The answer of someone who forgets that carry."""
        return self.answer - 10 * self.carry

    def wave(self, period: float, numbers: range) -> Tensor:
        """Score the numbers from -1 to 1, with the wave of that period that peaks at the answer."""
        offsets = torch.tensor(numbers, dtype=torch.float64) - self.answer
        return (2 * math.pi / period * offsets).cos()


def split_by_carry(problems: Problems, counts: ErrorCounts) -> tuple[ErrorCounts, ErrorCounts]:
    """Split the counts of `problems` into the sums with a carry in any column, and the others."""
    a, b = problems.a, problems.b
    carries = (a % 10 + b % 10 >= 10) | (a % 100 + b % 100 >= 100)
    return ErrorCounts(counts.errors[carries]), ErrorCounts(counts.errors[~carries])
