"""One input, followed through the network's own weights, frequency by frequency.

An angle is in turns, from 0 to 1. At frequency k, the number at place n of the cycle should stand
at k·n / order turns.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from grok_core.analysis.readout import readout_vectors
from grok_core.analysis.spectra import Circle, embedding_circle
from grok_core.arguments import (
    Integers,
    listed,
)
from grok_core.errors import GrokError
from grok_core.models.folding import forward
from grok_core.models.network import Network, takes_network
from grok_core.tasks.fourier import COS


@dataclass(frozen=True, eq=False)
class Hands:
    """One frequency's clock."""

    circle: Circle
    a: Tensor  # [2]: where the embedding puts a in the circle's plane
    b: Tensor
    neurons: Tensor  # [2]: the neurons along W_L's cosine and sine vectors
    wave: Tensor  # [answer]: what that adds to the logits
    expected: float  # the answer's angle


@dataclass(frozen=True, eq=False)
class Trace:
    answer: int
    pattern: Tensor  # [head, position]: the attention from `=` to a, b and itself
    logits: Tensor  # [answer]
    hands: dict[int, Hands]

    def summed(self, frequencies: Integers) -> Tensor:
        """[answer]: the logits that these frequencies alone give."""
        chosen = listed(frequencies)
        if missing := [k for k in chosen if k not in list(self.hands)]:
            raise GrokError(f"The frequency {missing[0]!r} was not traced.")
        return sum((self.hands[k].wave for k in chosen), torch.zeros_like(self.logits))

    def explained(self, frequencies: Integers) -> float:
        """Return the share of the logits' variance over the answers that these waves explain."""
        real = self.logits.double() - self.logits.double().mean()
        missed, whole = (real - self.summed(frequencies)).square().sum(), real.square().sum()
        return max(0.0, 1 - float(missed / whole)) if whole > 0 else 0.0


def turns(point: Tensor) -> float:
    return torch.atan2(point[1], point[0]).item() / (2 * torch.pi) % 1


@takes_network
def trace(network: Network, a: int, b: int, frequencies: Integers) -> Trace:
    task = network.task
    a, b = task.checked_operand("a", a), task.checked_operand("b", b)
    chosen = task.basis.checked(frequencies)
    if not chosen:
        raise GrokError("A trace needs at least one frequency.")
    seen = forward(network.weights, torch.tensor([a]), torch.tensor([b]))
    points = readout_vectors(network, chosen) @ seen.neurons[0]
    answer, hands = int(task.answers[a, b]), {}
    for k, point, waves in zip(chosen, points, task.basis.waves_of(chosen), strict=True):
        circle = embedding_circle(network, k)
        at_a, at_b = (circle.points[task.cycle.index(operand)] for operand in (a, b))
        expected = k * task.cycle.index(answer) / len(task.cycle) % 1
        hands[k] = Hands(circle, at_a, at_b, point, point @ waves[COS:], expected)
    return Trace(answer, seen.pattern[:, 0].T, seen.logits[0, : task.p], hands)
