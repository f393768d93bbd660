"""Each causal test of one network, cut down to one figure beside its control's."""

from dataclasses import dataclass

from grok_core.analysis.chance import guessing_on_cycle
from grok_core.analysis.clock_or_pizza import ClockOrPizza, clock_or_pizza
from grok_core.analysis.clusters import neuron_clusters
from grok_core.analysis.filters import (
    control_accuracies,
    key_frequencies,
    remove_frequencies,
    restrict,
    with_others,
)
from grok_core.analysis.patching import patching
from grok_core.models.network import Network, takes_network


@dataclass(frozen=True)
class Outcome:
    """What needs key frequencies is None without them."""

    key_frequencies: tuple[int, ...]
    accuracy_without_key: float | None
    worst_control_accuracy: float | None
    restricted_accuracy: float | None
    best_restricted_control_accuracy: float | None  # with as many other frequencies
    chance_accuracy: float  # of these filters
    clustered_share: float | None  # of the living neurons
    key_recovery: float | None
    complement_recovery: float | None
    style: ClockOrPizza


@takes_network
def outcome(network: Network, seed: int = 0) -> Outcome:
    key, clusters = key_frequencies(network), neuron_clusters(network)
    living = int(clusters.alive.sum())
    patched = patching(network, key, seed=seed, per_frequency=False) if key else None
    others = with_others(restrict, network, key, seed) or ()
    return Outcome(
        key_frequencies=key,
        accuracy_without_key=remove_frequencies(network, key).accuracy if key else None,
        worst_control_accuracy=min(control_accuracies(network, key, seed), default=None),
        restricted_accuracy=restrict(network, key).accuracy if key else None,
        best_restricted_control_accuracy=max((draw.accuracy for draw in others), default=None),
        chance_accuracy=guessing_on_cycle(network).accuracy,
        clustered_share=int(clusters.clustered.sum()) / living if living else None,
        key_recovery=patched.key.mean if patched and patched.key else None,
        complement_recovery=patched.complement.mean if patched and patched.complement else None,
        style=clock_or_pizza(network, seed),
    )
