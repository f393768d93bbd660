"""Neuron clusters: most neurons of a grokked network compute waves of one frequency.

A neuron's activations over all inputs form a grid. It joins the cluster of k when k's block holds
nearly all of that grid's variance. To *idealise* it is to keep only that block. If the clusters are
the whole mechanism, idealised neurons still give the answers, and losing a cluster hurts.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor

from grok_core.analysis.chance import median_draw
from grok_core.analysis.filters import score_sum
from grok_core.analysis.neuron_sums import CLUSTER_THRESHOLD, GridLines, NeuronSums
from grok_core.arguments import listed, seeded_generator, takes, whole_number
from grok_core.errors import GrokError
from grok_core.models.folding import neurons_of
from grok_core.models.network import (
    Network,
    batches,
    neurons_along,
    on_every_input,
    takes_network,
)
from grok_core.models.weights import Weights
from grok_core.tasks.fourier import Blocks
from grok_core.tasks.loss import Performance, Scores

_CONTROL_DRAWS = 5

# A cluster's frequency, or "other" for the neurons that are in none, dead ones too.
Part = int | Literal["other"]


@dataclass(frozen=True, eq=False)
class Clusters:
    best_frequency: Tensor  # [neuron]
    explained: Tensor  # [neuron]: the share of its variance in that frequency's block
    alive: Tensor  # [neuron]: whether it varies with the input at all
    sizes: dict[Part, int]
    idealised: Blocks  # for each of `frequencies`, its own neurons; zero for the rest

    @property
    def frequencies(self) -> tuple[int, ...]:
        return tuple(part for part in self.sizes if part != "other")

    @property
    def clustered(self) -> Tensor:
        return self.explained > CLUSTER_THRESHOLD


takes_clusters = takes(Clusters, "the result of neuron_clusters", place=1)


@dataclass(frozen=True)
class ClusterAblation:
    baseline: Performance  # every part, so also the test of idealised neurons
    without: dict[Part, Performance]
    # The median draw of as many clustered neurons, taken at random from all clusters. Empty where
    # there is only one cluster, since every draw would be that cluster.
    random_control: dict[Part, Performance]


@takes_network
def neuron_clusters(network: Network) -> Clusters:
    sums, origin = NeuronSums(network.task, network.weights), None
    for tables, rows, pairs in batches(network.weights):
        lines, neurons = GridLines(network.task, *pairs), neurons_of(tables, rows)
        # Subtracting one input's value makes a constant neuron exactly zero.
        origin = neurons[lines.inputs[0]].clone() if origin is None else origin
        sums.add(lines, neurons.sub_(origin))

    best, explained, alive = sums.best_frequencies()
    clustered = explained > CLUSTER_THRESHOLD
    frequencies = best[clustered].unique()
    members = (best == frequencies[:, None]) & clustered  # [cluster, neuron]
    blocks = sums.blocks(frequencies.tolist())
    sizes: dict[Part, int] = dict(zip(frequencies.tolist(), members.sum(1).tolist(), strict=True))
    return Clusters(
        best_frequency=best,
        explained=explained,
        alive=alive,
        sizes={**sizes, "other": int((~clustered).sum())},
        idealised=Blocks(blocks.waves, blocks.coefficients * members[:, None, None]),
    )


@takes_network
@takes_clusters
def ablate_clusters(network: Network, clusters: Clusters, parts: Part | Iterable[Part]) -> Scores:
    """Score the idealised neurons without `parts`. Each answer keeps its original mean logit."""
    removed: list[Any] = [part.lower() if isinstance(part, str) else part for part in listed(parts)]
    if unknown := [part for part in removed if part not in list(clusters.sizes)]:
        known = ", ".join(map(str, clusters.sizes))
        raise GrokError(f"There is no cluster {unknown[0]!r}. This network has: {known}.")
    return _Idealised(network, clusters).without(set(removed))


@takes_network
@takes_clusters
def cluster_ablation(network: Network, clusters: Clusters, seed: int = 0) -> ClusterAblation:
    generator, idealised = seeded_generator(seed), _Idealised(network, clusters)
    controlled = clusters.frequencies if len(clusters.frequencies) > 1 else ()
    return ClusterAblation(
        idealised.without(set()).performance,
        {part: idealised.without({part}).performance for part in clusters.sizes},
        {k: idealised.without_random({k}, generator) for k in controlled},
    )


def ablation_with_control(
    network: Network, clusters: Clusters, parts: set[Part], seed: int = 0
) -> tuple[Scores, Performance | None]:
    """Ablate `parts`, and as a control as many clustered neurons drawn from all clusters.

    There is no control without a cluster among the parts, or with all: no draw could differ.
    """
    idealised = _Idealised(network, clusters)
    if not 0 < len(parts - {"other"}) < len(clusters.frequencies):
        return idealised.without(parts), None
    return idealised.without(parts), idealised.without_random(parts, seeded_generator(seed))


class _Idealised:
    def __init__(self, network: Network, clusters: Clusters) -> None:
        self._network, self._clusters, self._W_L = network, clusters, network.weights.W_L
        # What the other neurons add to the logits, with the network's own mean in place of theirs.
        self._rest, others = None, clusters.alive & ~clusters.clustered
        if others.any():
            rest = neurons_along(_only(network.weights, others), self._W_L[:, others])
            self._rest = rest.add_(network.mean_logits - network.task.basis.mean(rest))

    def without(self, parts: set[Part]) -> Scores:
        kept = torch.tensor([k not in parts for k in self._clusters.best_frequency.tolist()])
        return self.score(kept, with_other="other" not in parts)

    def without_random(self, parts: set[Part], generator: torch.Generator) -> Performance:
        """Return the median draw without as many clustered neurons as `parts` have."""
        clustered, sizes = self._clusters.clustered, self._clusters.sizes
        candidates, count = clustered.nonzero().flatten(), sum(sizes[k] for k in parts - {"other"})

        def draw() -> Performance:
            removed = candidates[torch.randperm(len(candidates), generator=generator)[:count]]
            kept = clustered.index_fill(0, removed, False)
            return self.score(kept, with_other="other" not in parts).performance

        return median_draw([draw() for _ in range(_CONTROL_DRAWS)])

    def score(self, kept: Tensor, with_other: bool = True) -> Scores:
        own, network = self._clusters.idealised, self._network
        blocks = Blocks(own.waves, own.coefficients @ (self._W_L * kept).T)
        if with_other and self._rest is not None:
            return score_sum(network, blocks, grid=self._rest)
        return score_sum(network, blocks, constant=network.mean_logits)


def _only(w: Weights, neurons: Tensor | list[int]) -> Weights:
    return replace(w, W_in=w.W_in[neurons], b_in=w.b_in[neurons], W_out=w.W_out[:, neurons])


@takes_network
def neuron_grid(network: Network, neuron: int) -> Tensor:
    """One neuron's activation at [a, b]."""
    w = network.weights
    neuron = whole_number("A neuron", neuron, 0, len(w.W_in) - 1)
    return on_every_input(_only(w, [neuron]), neurons_of)[..., 0]


def idealise(network: Network, grid: Tensor, frequency: int) -> Tensor:
    """A neuron's grid [a, b] with only its mean and one block left."""
    basis, channel = network.task.basis, grid[..., None]
    ideal = basis.blocks(channel, [frequency]).grid() + basis.mean(channel)
    return torch.where(network.task.on_cycle, ideal[..., 0], grid)
