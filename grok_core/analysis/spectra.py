"""Which waves a network's weights and logits are made of.

W_E turns a number into a vector, and W_L turns neurons into a logit for each answer. Both have an
axis that runs over the numbers, so both have a spectrum. Random or memorising weights spread it
evenly. Grokked weights put nearly all of it on a few frequencies.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from grok_core.arguments import Integers, real_tensor, whole_number, whole_numbers
from grok_core.errors import GrokError
from grok_core.models.network import Network, takes_network
from grok_core.tasks.fourier import Basis

# A frequency stands out when its norm is at least this share of the largest.
WEIGHT_THRESHOLD = 0.25
# From this roundness on, the points of a `Circle` lie visibly on one curve.
_ROUND = 0.9


@dataclass(frozen=True, eq=False)
class Spectrum:
    cos: Tensor  # [frequency - 1]: the norm of the cosine's coefficients
    sin: Tensor

    @classmethod
    def of(cls, basis: Basis, values: Tensor) -> Spectrum:
        """Of [number, channel], with the norm taken over the channels."""
        return cls(*basis.transform(values).double().norm(dim=-1).T)

    @property
    def norms(self) -> Tensor:
        return torch.hypot(self.cos, self.sin)

    def share(self, frequencies: Integers) -> float:
        """How much of the power, the constant aside, lies at `frequencies`."""
        power = self.norms.square()
        chosen = set(whole_numbers("A frequency", frequencies, 1, len(power)))
        return _ratio(power[[k - 1 for k in chosen]].sum(), power.sum())

    def standing_out(self) -> tuple[int, ...]:
        norms = self.norms
        large = (norms >= WEIGHT_THRESHOLD * norms.max()) & (norms > 0)
        return tuple((large.nonzero().flatten() + 1).tolist())

    def strongest(self) -> int:
        return int(self.norms.argmax()) + 1


@dataclass(frozen=True, eq=False)
class Circle:
    """The numbers' embeddings, seen in the plane of one frequency's cosine and sine vectors."""

    frequency: int
    numbers: tuple[int, ...]  # in the order of the cycle
    points: Tensor  # [number, 2]
    roundness: float  # how much of the points' variance is the wave itself
    chance: float  # about that of random weights. It is not zero, as the plane suits the wave
    aspect: float  # the wave's shorter axis over its longer one

    @property
    def beats_chance(self) -> bool:
        """Whether the roundness is at least half way from that of random weights to 1."""
        return self.roundness >= (1 + self.chance) / 2

    @property
    def shape(self) -> Literal["circle", "ellipse", "line", "ring", "cloud"]:
        """What the points look like. A ring is a rough circle."""
        if self.aspect < 0.1 and self.roundness > 0:
            return "line"
        if self.roundness >= _ROUND:
            return "circle" if self.aspect >= 0.7 else "ellipse"
        return "ring" if self.beats_chance else "cloud"


@takes_network
def embedding_spectrum(network: Network) -> Spectrum:
    return Spectrum.of(network.task.basis, network.weights.embeddings)


@takes_network
def neuron_logit_spectrum(network: Network) -> Spectrum:
    """The spectrum of W_L."""
    return Spectrum.of(network.task.basis, network.weights.W_L)


def weight_frequencies(network: Network) -> tuple[int, ...]:
    """The frequencies that the weights predict will matter."""
    return neuron_logit_spectrum(network).standing_out()


@takes_network
def embedding_circle(network: Network, frequency: int) -> Circle:
    cycle = network.task.cycle
    frequency = whole_number("The frequency", frequency, 1, len(cycle) // 2)
    waves = network.task.basis.waves_of([frequency])[0, 1:, list(cycle)].double()
    embeddings = network.weights.embeddings[list(cycle)].double()
    embeddings = embeddings - embeddings.mean(0)
    # The orthonormal pair nearest to the two vectors, which favours neither of them.
    left, sizes, right = torch.linalg.svd(waves @ embeddings, full_matrices=False)
    points = embeddings @ ((left * (sizes > 1e-6 * sizes[0])) @ right).T
    roundness = _ratio((waves @ points).square().sum(), points.square().sum())
    # With random weights the wave's own direction gets d_model times the variance of any other.
    width, other_directions = embeddings.shape[1], len(cycle) - 1 - int(waves.any(1).sum())
    chance, aspect = width / (width + other_directions), _ratio(sizes[1:].sum(), sizes[0])
    return Circle(frequency, cycle, points.float(), roundness, chance, aspect)


@takes_network
def spectrum_2d(network: Network, grid: Tensor) -> Tensor:
    """Shares of the variance of [a, b, channel], by [frequency of a, frequency of b], from 0."""
    grid, p = torch.atleast_3d(real_tensor("The grid", grid)), network.task.p
    if grid.shape[:-1] != (p, p) or not grid.numel():
        raise GrokError(f"The grid must have the shape [{p}, {p}, channel], not {[*grid.shape]}.")
    lowest, highest = grid.aminmax()
    power = network.task.basis.power_2d(grid, max(-lowest.item(), highest.item(), 1e-30))
    constant, power[0, 0] = power[0, 0].item(), 0
    varies = power.sum() > 1e-10 * constant  # anything less is the constant's rounding error
    return power / power.sum() if varies else torch.zeros_like(power)


def block_share(shares: Tensor, frequencies: tuple[int, ...]) -> float:
    """How much of a `spectrum_2d` lies in the blocks of `frequencies`."""
    return float(sum(shares[k, k] + shares[k, 0] + shares[0, k] for k in frequencies))


def _ratio(part: Tensor, whole: Tensor) -> float:
    return float(part / whole) if whole > 0 else 0.0
