"""Ready-made charts for scripts and notebooks. `docs/library.md` describes them.

Each gives a `Figure`, which a notebook shows by itself.
"""

import grok_core as grok
from grok_app.charts.circle import circle_points
from grok_app.charts.colours import ACCENT, NEUTRAL, frequency_colours
from grok_app.charts.comparisons import Bar, recovery_bars
from grok_app.charts.curves import training_curves
from grok_app.charts.figure import Figure
from grok_app.charts.waves import neuron_scatter, removal_bars, spectrum_bars
from grok_core import GrokError, Network, Run
from grok_core.analysis.clusters import Clusters, takes_clusters
from grok_core.analysis.filters import KeyFilters
from grok_core.analysis.patching import Patching
from grok_core.analysis.spectra import Spectrum
from grok_core.arguments import Integers, takes, whole_numbers
from grok_core.models.network import takes_network
from grok_core.runs.run import takes_run
from grok_core.tasks.task import LARGEST_MODULUS

__all__ = ["Figure", "circle", "clusters", "filters", "loss", "patching", "spectrum"]


@takes_run
def loss(run: Run) -> Figure:
    if not run.curves:
        raise GrokError(f"{run.name} has no loss curves.")
    return training_curves(run.curves, run.milestones)


@takes(Spectrum, "the result of embedding_spectrum or neuron_logit_spectrum")
def spectrum(found: Spectrum, key: Integers = ()) -> Figure:
    return spectrum_bars(found, _colours(key))


def circle(network: Network, frequency: int, key: Integers = ()) -> Figure:
    found = grok.embedding_circle(network, frequency)
    return circle_points(found, _colours(key).get(found.frequency, ACCENT))


@takes(KeyFilters, "the result of logit_filters")
def filters(found: KeyFilters) -> Figure:
    return removal_bars(found, _colours(found.key_frequencies))


@takes_network
@takes_clusters
def clusters(network: Network, found: Clusters, key: Integers = ()) -> Figure:
    count = len(network.task.basis.frequencies)
    return neuron_scatter(found, _colours(key, found.frequencies), count, chosen=None)


@takes(Patching, "the result of patching")
def patching(found: Patching) -> Figure:
    if not (found.key and found.complement and found.random):
        raise GrokError("Recovery is undefined, because the network barely tells its inputs apart.")
    return recovery_bars(
        [
            Bar.of_recovery("key directions", ACCENT, found.key),
            Bar.of_recovery("control: all others", NEUTRAL, found.complement),
            Bar.of_recovery(f"control: {found.rank} at random", NEUTRAL, found.random),
        ]
    )


def _colours(key: Integers, shown: tuple[int, ...] | None = None) -> dict[int, str]:
    chosen = tuple(whole_numbers("A key frequency", key, 1, LARGEST_MODULUS // 2))
    return frequency_colours(chosen if shown is None else shown, chosen)
