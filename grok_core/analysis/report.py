"""Every measure of one checkpoint, as plain JSON values. The command line's docs list them."""

from dataclasses import asdict
from statistics import median
from typing import Any

from grok_core.analysis.clusters import cluster_ablation, neuron_clusters
from grok_core.analysis.filters import LogitFilters, keep_frequencies, logit_filters
from grok_core.analysis.patching import patching
from grok_core.network.evaluation import Network
from grok_core.network.loss import Performance
from grok_core.runs.run import Run


def report(run: Run, step: int | None = None, seed: int = 0) -> dict[str, Any]:
    network, seen = run.at(step), run.training_pairs
    filters = logit_filters(network, seed)
    key = filters.key_frequencies
    return {
        "run": run.name,
        "step": run.checked_step(step),
        "p": run.task.p,
        "operation": run.task.operation,
        **asdict(filters.unfiltered),
        "grokked": run.has_grokked(network),
        "train": None if seen is None else asdict(network.scores[seen].performance),
        "test": None if seen is None else asdict(network.scores[~seen].performance),
        "key_frequencies": list(key),
        "weight_frequencies": list(filters.weight_frequencies),
        "needed_frequencies": list(filters.needed_frequencies),
        "logit_filter": _logit_filter(network, filters),
        **_fields("restricted_loss", "restricted_accuracy", filters.restricted),
        "clusters": _clusters(network, seed),
        "patching": _patching(network, key, seed) if key else None,
    }


def _fields(loss: str, accuracy: str, result: Performance | None) -> dict[str, float | None]:
    return {loss: result.loss if result else None, accuracy: result.accuracy if result else None}


def _logit_filter(network: Network, filters: LogitFilters) -> dict[str, Any]:
    key, draws = filters.key_frequencies, filters.random_control
    bare = keep_frequencies(network, key, drop_constant=True).loss if key else None
    control = None
    if draws:
        control = {
            "draws": len(draws),
            "lowest_loss": min(draw.loss for draw in draws),
            "median_loss": median(draw.loss for draw in draws),
            "highest_loss": max(draw.loss for draw in draws),
            "lowest_accuracy": min(draw.accuracy for draw in draws),
        }
    return {
        "remove_one": {str(k): result.loss for k, result in filters.remove_one.items()},
        **_fields("remove_key", "remove_key_accuracy", filters.remove_key),
        **_fields("keep_key", "keep_key_accuracy", filters.keep_key),
        "keep_key_without_constant": bare,
        "random_control": control,
    }


def _clusters(network: Network, seed: int) -> dict[str, Any]:
    clusters = neuron_clusters(network)
    ablation = cluster_ablation(network, clusters, seed)
    return {
        "clustered_neurons": int(clusters.clustered.sum()),
        "living_neurons": int(clusters.alive.sum()),
        **_fields("baseline", "baseline_accuracy", ablation.baseline),
        "without": {
            str(part): {"neurons": clusters.sizes[part], **asdict(result)}
            for part, result in ablation.without.items()
        },
        "random_control": {str(k): asdict(result) for k, result in ablation.random_control.items()},
    }


def _patching(network: Network, key: tuple[int, ...], seed: int) -> dict[str, Any]:
    fields = asdict(patching(network, key, seed=seed))
    del fields["frequencies"]
    return {**fields, "per_frequency": {str(k): r for k, r in fields["per_frequency"].items()}}
