"""Every measure of one checkpoint, as plain JSON values. The command line's docs list them."""

from dataclasses import asdict, dataclass
from functools import cached_property
from statistics import median
from typing import Any

from grok_core.analysis.clusters import Clusters, cluster_ablation, neuron_clusters
from grok_core.analysis.filters import KeyFilters, filter_controls, keep_frequencies, key_filters
from grok_core.analysis.patching import Patching, patching
from grok_core.analysis.verdict import Verdict, judge
from grok_core.models.network import Network, takes_network
from grok_core.runs.run import Run, takes_run
from grok_core.tasks.loss import Performance


@dataclass(frozen=True, eq=False)
class Evidence:
    """The analyses of one checkpoint that every form of the report draws on."""

    step: int
    network: Network
    filters: KeyFilters
    clusters: Clusters
    patching: Patching | None  # of the needed frequencies
    seed: int = 0

    @classmethod
    def of(cls, network: Network, step: int = 0, seed: int = 0) -> Evidence:
        filters = key_filters(network)
        needed = filters.needed_frequencies
        patched = patching(network, needed, seed=seed, per_frequency=False) if needed else None
        return cls(step, network, filters, neuron_clusters(network), patched, seed)

    @cached_property
    def verdict(self) -> Verdict:
        return judge(self.network, self.filters, self.clusters, self.patching, self.seed)


@takes_network
def verdict(network: Network, seed: int = 0) -> Verdict:
    """Test whether a network generalises by means of waves."""
    return Evidence.of(network, seed=seed).verdict


@takes_run
def report(run: Run, step: int | None = None, seed: int = 0) -> dict[str, Any]:
    """Measure one checkpoint of a run, by default the last."""
    return report_fields(run, Evidence.of(run.at(step), run.checked_step(step), seed))


def report_fields(run: Run, evidence: Evidence) -> dict[str, Any]:
    network, filters, seen, found = (
        evidence.network,
        evidence.filters,
        run.training_pairs,
        evidence.verdict,
    )
    key = filters.key_frequencies
    return {
        "run": run.name,
        "step": evidence.step,
        "p": run.task.p,
        "operation": run.task.operation,
        **asdict(filters.unfiltered),
        "grokked": network.grokked,
        "train": None if seen is None else asdict(network.scores[seen].performance),
        "test": None if seen is None else asdict(network.scores[~seen].performance),
        "key_frequencies": list(key),
        "weight_frequencies": list(filters.weight_frequencies),
        "needed_frequencies": list(filters.needed_frequencies),
        "logit_filter": _logit_filter(network, filters, evidence.seed),
        **_fields("restricted_loss", "restricted_accuracy", filters.restricted),
        "clusters": _clusters(network, evidence.clusters, evidence.seed),
        "patching": _patching(patching(network, key, seed=evidence.seed)) if key else None,
        "verdict": {
            "result": found.result,
            "summary": found.summary,
            "unexplained_frequencies": list(found.unexplained_frequencies),
            "claims": [asdict(claim) for claim in found.claims],
        },
        "notes": list(run.notes),
    }


def _fields(loss: str, accuracy: str, result: Performance | None) -> dict[str, float | None]:
    return {loss: result.loss if result else None, accuracy: result.accuracy if result else None}


def _logit_filter(network: Network, filters: KeyFilters, seed: int) -> dict[str, Any]:
    key = filters.key_frequencies
    controls = filter_controls(network, key, seed)
    bare = keep_frequencies(network, key, drop_constant=True).loss if key else None
    return {
        "remove_one": {str(k): result.loss for k, result in filters.remove_one.items()},
        **_fields("remove_key", "remove_key_accuracy", filters.remove_key),
        **_fields("keep_key", "keep_key_accuracy", filters.keep_key),
        "keep_key_without_constant": bare,
        "random_control": _control(controls.random_control),
        "keep_control": _control(controls.keep_control),
        "restricted_control": _control(controls.restricted_control),
        "chance": asdict(controls.chance),
    }


def _control(draws: tuple[Performance, ...] | None) -> dict[str, float] | None:
    if draws is None:
        return None
    return {
        "draws": len(draws),
        "lowest_loss": min(draw.loss for draw in draws),
        "median_loss": median(draw.loss for draw in draws),
        "highest_loss": max(draw.loss for draw in draws),
        "lowest_accuracy": min(draw.accuracy for draw in draws),
        "highest_accuracy": max(draw.accuracy for draw in draws),
    }


def _clusters(network: Network, clusters: Clusters, seed: int) -> dict[str, Any]:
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


def _patching(patched: Patching) -> dict[str, Any]:
    fields = asdict(patched)
    del fields["frequencies"]
    return {**fields, "per_frequency": {str(k): r for k, r in fields["per_frequency"].items()}}
