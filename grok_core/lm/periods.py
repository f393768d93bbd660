"""Waves over the number tokens, known by their periods, and the bands that filters remove.

A period of 10 is a whole frequency only on a range whose length is a multiple of 10, so the last
few numbers are left out: GPT-2's 0..520 is transformed over 0..519.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from grok_core.analysis.spectra import Spectrum
from grok_core.arguments import one_of, real_number, whole_number
from grok_core.errors import GrokError
from grok_core.tasks.fourier import COS, Basis

BANDS = ("low", "high", "digits")

_PAPER_THRESHOLD = 50 / 520  # turns per number, so that it carries over to other ranges


@dataclass(frozen=True)
class Periods:
    length: int  # frequency k has the period length / k

    @classmethod
    def up_to(cls, largest_number: int) -> Periods:
        return cls((largest_number + 1) // 10 * 10)

    @cached_property
    def basis(self) -> Basis:
        return Basis.over(range(self.length))

    @property
    def frequencies(self) -> range:
        return range(1, self.length // 2 + 1)

    @property
    def digits(self) -> tuple[int, ...]:
        """The periods 10, 5, 10/3, 2.5 and 2, whose waves depend only on the last digit."""
        return tuple(self.length // 10 * harmonic for harmonic in range(1, 6))

    @property
    def default_threshold(self) -> int:
        return max(2, math.ceil(round(_PAPER_THRESHOLD * self.length, 6)))

    def period(self, frequency: int) -> float:
        return self.length / frequency

    def nearest_frequency(self, period: float) -> int:
        period = real_number("A period", period)
        if not 2 <= period <= self.length:
            raise GrokError(f"A period must be from 2 to {self.length}, not {period:g}.")
        return round(self.length / period)

    def band(self, name: str, threshold: int | None = None) -> tuple[int, ...]:
        """`low` is below the threshold τ, and `high` is from it on."""
        threshold = self.default_threshold if threshold is None else threshold
        threshold = whole_number("The threshold τ", threshold, 2, self.frequencies[-1])
        bands = {
            "low": self.frequencies[: threshold - 1],
            "high": self.frequencies[threshold - 1 :],
            "digits": self.digits,
        }
        return tuple(bands[one_of("The band", name, BANDS)])

    def all_but(self, frequency: int) -> tuple[int, ...]:
        self.basis.checked([frequency])
        return tuple(k for k in self.frequencies if k != frequency)

    def vectors(self, values: Tensor, frequencies: Iterable[int]) -> Tensor:
        """[number, d] to the cosine and sine vectors of some frequencies, [2·frequency, d]."""
        return self.basis.waves_of(frequencies)[:, COS:].flatten(0, 1) @ values[: self.length]

    def coefficients(self, values: Tensor) -> Tensor:
        """[..., number] to [..., frequency - 1, (cos, sin)]."""
        waves = self.basis.waves[:, COS:].flatten(0, 1)
        return (values[..., : self.length] @ waves.T).unflatten(-1, (-1, 2))

    def spectrum(self, values: Tensor) -> Spectrum:
        """Of [number, d], with the norm taken over d."""
        return Spectrum.of(self.basis, values[: self.length])
