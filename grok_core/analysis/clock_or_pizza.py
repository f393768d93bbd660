"""Two ways to add with waves, after Zhong et al. 2023, and two measures that tell them apart.

A *clock* multiplies the operands' waves, so a logit reacts to a and to b in different directions. A
*pizza* first averages the two embeddings. Its logits then react to both alike, and they fade where
a and b lie opposite each other on the circle, so they depend on a − b.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from grok_core.arguments import seeded_generator
from grok_core.models.folding import forward
from grok_core.models.network import Network, takes_network
from grok_core.models.weights import Weights

TRIPLES, _TRIPLES_AT_A_TIME = 1000, 250
# Typical values in the paper.
CLOCK_SYMMETRICITY, PIZZA_SYMMETRICITY = 0.33, 1.0
CLOCK_IRRELEVANCE, PIZZA_IRRELEVANCE = 0.85, 0.4  # a pizza stays under this


@dataclass(frozen=True)
class ClockOrPizza:
    gradient_symmetricity: float | None  # None where no logit reacts to the operands
    distance_irrelevance: float | None  # only for addition with an odd modulus

    @property
    def by_gradients(self) -> str | None:
        value = self.gradient_symmetricity
        return None if value is None else _kind(pizza=value > 0.9, clock=value < 0.6)

    @property
    def by_distance(self) -> str | None:
        value = self.distance_irrelevance
        return None if value is None else _kind(value < PIZZA_IRRELEVANCE, value > 0.6)


@takes_network
def clock_or_pizza(network: Network, seed: int = 0) -> ClockOrPizza:
    return ClockOrPizza(_gradient_symmetricity(network, seed), _distance_irrelevance(network))


@torch.inference_mode(False)
@torch.enable_grad()
def _gradient_symmetricity(network: Network, seed: int) -> float | None:
    # Autograd refuses tensors that were made in inference mode, but takes their copies.
    weights = Weights(**{name: each.clone() for name, each in network.weights.tensors().items()})
    cycle = torch.tensor(network.task.cycle)
    draws = torch.randint(len(cycle), (3, TRIPLES), generator=seeded_generator(seed))
    parts = cycle[draws].split(_TRIPLES_AT_A_TIME, dim=1)
    cosines = torch.cat([_gradient_cosines(weights, *part) for part in parts])
    return cosines.mean().item() if len(cosines) else None


def _gradient_cosines(weights: Weights, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    # Each operand of each triple gets a row of its own, and so a gradient of its own.
    rows = torch.arange(len(a))
    embeddings = weights.embeddings[torch.cat([a, b])].requires_grad_()
    logits = forward(weights, rows, rows + len(a), embeddings).logits[rows, c]
    to_a, to_b = torch.autograd.grad(logits.sum(), embeddings)[0].double().chunk(2)
    sizes = to_a.norm(dim=1) * to_b.norm(dim=1)
    return ((to_a * to_b).sum(1) / sizes)[sizes > 0]


def _distance_irrelevance(network: Network) -> float | None:
    task = network.task
    if task.operation != "add" or task.p % 2 == 0:
        return None
    right = network.logits.gather(-1, task.answers[..., None])[..., 0].double()
    b = torch.arange(task.p)
    by_difference = right[(b + b[:, None]) % task.p, b]  # [a − b, b]
    overall = by_difference.std(correction=0)
    return (by_difference.std(1, correction=0).mean() / overall).item() if overall > 0 else None


def _kind(pizza: bool, clock: bool) -> str:
    return "pizza" if pizza else "clock" if clock else "in between"
