"""How far answers are from the truth. The kind of error tells which waves are missing.

Without the slow waves an answer keeps its last digit and is wrong by tens. Without the digit waves
it has the right size and is wrong by less than 6.
"""

import math
from dataclasses import dataclass

from torch import Tensor
lazy import pandas as pd

from grok_core.arguments import real_number, whole_number
from grok_core.result import Result, frame


@dataclass(frozen=True, eq=False)
class ErrorCounts(Result):
    errors: Tensor  # [prompt]: the answer minus the truth, where the answer is a number
    unreadable: int = 0  # answers that are no number. They are wrong, but have no error
    set_aside: tuple[tuple[int, str], ...] = ()  # a file's unclear rows: each one's line, and why

    @property
    def unclear(self) -> list[int]:
        """The line numbers of the rows that were set aside. No count or share includes them."""
        return [line for line, _ in self.set_aside]

    @property
    def prompts(self) -> int:
        return len(self.errors) + self.unreadable

    @property
    def mistakes(self) -> Tensor:
        return self.errors[self.errors != 0]

    @property
    def accuracy(self) -> float:
        return self.within(0)

    def within(self, distance: int) -> float:
        """Return the share of the prompts whose answer is at most `distance` from the truth."""
        return self._of_prompts(self.errors.abs() <= real_number("The distance", distance))

    def right_modulo(self, modulus: int) -> float:
        """Return the share of the prompts whose answer has the right remainder."""
        return self._of_prompts(self.errors % whole_number("The modulus", modulus, 1, 10**15) == 0)

    def right_half_of_wave(self, period: float) -> float:
        """Return the share of the prompts whose answer is on the truth's half of a wave."""
        angles = 2 * math.pi / real_number("A period", period) * self.errors
        return self._of_prompts(angles.cos() > 0)

    def _of_prompts(self, flags: Tensor) -> float:
        return int(flags.sum()) / self.prompts if self.prompts else math.nan

    @property
    def errors_multiple_of_10(self) -> float | None:
        """A share of the mistakes, and None if there are none."""
        return _share(self.mistakes % 10 == 0)

    @property
    def errors_under_6(self) -> float | None:
        return _share(self.mistakes.abs() < 6)

    def to_frame(self) -> pd.DataFrame:
        """Tabulate how many answers have each error."""
        errors, counts = self.errors.unique(return_counts=True)
        return frame({"error": errors, "prompts": counts}, "error")

    def summary(self) -> dict[str, object]:
        return {
            "prompts": self.prompts,
            "accuracy": self.accuracy if self.prompts else None,
            "errors": len(self.mistakes),
            "errors_multiple_of_10": self.errors_multiple_of_10,
            "errors_under_6": self.errors_under_6,
        }


@dataclass(frozen=True, eq=False)
class Shift(Result):
    """One sum's probabilities over the numbers: as it is, after a change, and after its control."""

    answer: int  # the right one
    before: Tensor
    after: Tensor
    control: Tensor

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the three probabilities of each number."""
        columns = {"before": self.before, "after": self.after, "control": self.control}
        return frame({"number": range(len(self.before)), **columns}, "number")


def chance_within(distance: int, numbers: int) -> float:
    """Return how often a random one of `numbers` is that near the answer, ignoring the ends."""
    return min(1, (2 * distance + 1) / numbers)


def _share(flags: Tensor) -> float | None:
    return int(flags.sum()) / len(flags) if len(flags) else None
