"""Take one part out of the circuit at a time, and see what the loss does.

A part that is taken out still adds its mean over the inputs. That says nothing about any one input,
and it spares the biases that later layers have adapted to.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from grok_core.analysis.heads import attention_patterns
from grok_core.analysis.readout import readout_vectors
from grok_core.arguments import Integers, seeded_generator
from grok_core.models.network import Network, neurons_along, takes_network
from grok_core.models.weights import Weights
from grok_core.subspace import project, random_like, span
from grok_core.tasks.loss import Performance


@dataclass(frozen=True)
class SubspaceAblation:
    """Only what lies along W_L's cosine and sine vectors for some frequencies, or the rest."""

    rank: int
    only: Performance
    without: Performance
    only_random: Performance  # a random subspace of equal rank
    without_random: Performance


@dataclass(frozen=True)
class CircuitAblations:
    whole: Performance
    without_head: tuple[Performance, ...]
    without_attention_skip: Performance  # it carries only `=`, a constant, so it is set to zero
    without_mlp_skip: Performance
    without_mlp: Performance
    subspace: SubspaceAblation | None  # None without frequencies


@takes_network
def circuit_ablations(network: Network, frequencies: Integers, seed: int = 0) -> CircuitAblations:
    w = network.weights
    equals = w.W_E[:, -1] + w.W_pos[2]
    through_mlp = neurons_along(w, w.W_L)
    through_mlp -= through_mlp.mean((0, 1))
    mean_values = _mean_values(network)
    chosen = network.task.basis.checked(frequencies)
    return CircuitAblations(
        whole=network.scores.performance,
        without_head=tuple(
            _run(network, _with_constant_head(w, head, value))
            for head, value in enumerate(mean_values)
        ),
        without_attention_skip=_run(network, replace(w, b_O=_or_zeros(w.b_O, equals) - equals)),
        without_mlp_skip=network.score(through_mlp + network.logits.mean((0, 1))).performance,
        without_mlp=network.score(network.logits - through_mlp).performance,
        subspace=_subspace(network, chosen, through_mlp, seed) if chosen else None,
    )


def _subspace(
    network: Network, frequencies: tuple[int, ...], through_mlp: Tensor, seed: int
) -> SubspaceAblation:
    basis = span(readout_vectors(network, frequencies).flatten(0, 1))
    control = random_like(basis, 1, seeded_generator(seed))[0]
    results = []
    for directions in (basis, control):
        inside = neurons_along(network.weights, project(network.weights.W_L, directions))
        inside -= inside.mean((0, 1))
        for removed in (through_mlp - inside, inside):
            results.append(
                network.on_cycle_only(network.score(network.logits - removed)).performance
            )
    return SubspaceAblation(len(basis), *results)


def _mean_values(network: Network) -> Tensor:
    """[head, d_head]: what each head gathers, averaged over all inputs, before any bias."""
    w, patterns = network.weights, attention_patterns(network) / network.task.p**2
    by_number = patterns[:, :, 0].sum(1) + patterns[:, :, 1].sum(0)  # [number, head]
    by_position = patterns.sum((0, 1))  # [position, head]
    tokens = torch.cat([by_number, by_position[2:]]).T @ w.W_E.T
    return (w.W_V @ (tokens + by_position.T @ w.W_pos)[..., None])[..., 0]


def _with_constant_head(w: Weights, head: int, value: Tensor) -> Weights:
    W_V, b_V = w.W_V.clone(), _or_zeros(w.b_V, w.W_V[..., 0]).clone()
    W_V[head] = 0
    b_V[head] += value
    return replace(w, W_V=W_V, b_V=b_V)


def _or_zeros(bias: Tensor | None, like: Tensor) -> Tensor:
    return torch.zeros_like(like) if bias is None else bias


def _run(network: Network, weights: Weights) -> Performance:
    return Network(weights, network.task).scores.performance
