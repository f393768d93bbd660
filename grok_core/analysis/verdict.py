"""Does a network use the Fourier algorithm? Six claims, each with its measure and its control."""

import random
from dataclasses import dataclass, replace

import torch

from grok_core.analysis.clock_or_pizza import ClockOrPizza, clock_or_pizza
from grok_core.analysis.clusters import Clusters, neuron_clusters
from grok_core.analysis.filters import CONTROL_DRAWS, KeyFilters, restrict, worst_control_accuracy
from grok_core.analysis.patching import Patching
from grok_core.analysis.spectra import neuron_logit_spectrum
from grok_core.network.evaluation import LEARNED, Network
from grok_core.runs.record import percent

_NO_KEY = "There are no key frequencies."


@dataclass(frozen=True)
class Claim:
    id: str
    claim: str
    holds: bool | None  # None for a description
    measure: str
    control: str
    threshold: str
    value: float | None = None
    control_value: float | None = None


@dataclass(frozen=True)
class Verdict:
    claims: tuple[Claim, ...]
    # Needed, yet small in the weights. The key frequencies are then not the whole mechanism.
    unexplained_frequencies: tuple[int, ...] = ()

    @property
    def result(self) -> str:
        """`no` if no claim holds, `yes` if all do and nothing is unexplained, else `mixed`."""
        held = {claim.holds for claim in self.claims}
        if True not in held:
            return "no"
        return "mixed" if False in held or self.unexplained_frequencies else "yes"

    @property
    def summary(self) -> str:
        tested = [claim.holds for claim in self.claims if claim.holds is not None]
        count = f"{sum(tested)} of the {len(tested)} claims hold"
        if self.result == "no":
            return "It does not pass the tests of the Fourier algorithm: none of the claims holds."
        if self.result == "yes":
            return f"It uses the Fourier algorithm: all {len(tested)} claims hold."
        if not self.unexplained_frequencies:
            return f"The evidence is mixed: {count}."
        extra = self.unexplained_frequencies
        listed = ", ".join(map(str, extra[:8])) + (", …" if len(extra) > 8 else "")
        return (
            f"The evidence is mixed: {count}, but it also needs frequencies that its weights "
            f"barely show ({listed})."
        )


def judge(
    network: Network,
    filters: KeyFilters,
    clusters: Clusters,
    patched: Patching | None,
    seed: int = 0,
) -> Verdict:
    # The same weights, with the numbers dealt their vectors at random.
    w, p = network.weights, network.task.p
    order = torch.randperm(p, generator=torch.Generator().manual_seed(seed)).tolist()
    W_E, W_U = (matrix[:, [*order, p][: matrix.shape[1]]] for matrix in (w.W_E, w.W_U))
    shuffled = Network(replace(w, W_E=W_E, W_U=W_U), network.task)
    generalises = _generalises(network)
    return Verdict(
        (
            generalises,
            _sparse(network, shuffled, filters),
            _needed(network, filters, seed),
            _suffice(network, filters, seed),
            _clustered(clusters, neuron_clusters(shuffled)),
            _patching(patched),
            _style(clock_or_pizza(network, seed), bool(generalises.holds)),
        ),
        tuple(k for k in filters.needed_frequencies if k not in filters.weight_frequencies),
    )


def _generalises(network: Network) -> Claim:
    accuracy, chance = network.scores.accuracy, 1 / network.task.p
    return Claim(
        "generalises",
        "It generalises",
        accuracy >= LEARNED,
        f"It gets {percent(accuracy)} of all inputs right.",
        f"Guessing gets {percent(chance)}.",
        "At least 99 %.",
        accuracy,
        chance,
    )


def _sparse(network: Network, shuffled: Network, filters: KeyFilters) -> Claim:
    large, total = filters.weight_frequencies, len(network.task.basis.frequencies)
    share, control = neuron_logit_spectrum(network).share(large), neuron_logit_spectrum(shuffled)
    return Claim(
        "sparse",
        "Its weights are sparse",
        len(large) <= total / 4 and share >= 0.8,
        f"{len(large)} of {total} frequencies are large in W_L, "
        f"with {percent(share)} of its power.",
        f"With the numbers shuffled, {len(control.standing_out())} are large.",
        "At most a quarter of them, with at least 80 %.",
        len(large) / total,
        len(control.standing_out()) / total,
    )


def _needed(network: Network, filters: KeyFilters, seed: int) -> Claim:
    threshold = "Under 50 %, while no control loses more than one point."
    claim = Claim("needed", "The key frequencies are needed", False, _NO_KEY, "–", threshold)
    if filters.remove_key is None:
        return claim
    left, listed = filters.remove_key.accuracy, ", ".join(map(str, filters.key_frequencies))
    claim = replace(claim, measure=f"Without {listed} it gets {percent(left)} right.", value=left)
    if (worst := worst_control_accuracy(network, filters.key_frequencies, seed)) is None:
        return replace(claim, control="Too few other frequencies are left to draw a control from.")
    return replace(
        claim,
        holds=left < 0.5 and filters.unfiltered.accuracy - worst <= 0.01,
        control=f"Without as many others: {percent(worst)}, in the worst of {CONTROL_DRAWS} draws.",
        control_value=worst,
    )


def _suffice(network: Network, filters: KeyFilters, seed: int) -> Claim:
    claim = Claim("suffice", "They suffice", False, _NO_KEY, "–", "At least 99 %.")
    if filters.restricted is None:
        return claim
    key, accuracy = filters.key_frequencies, filters.restricted.accuracy
    others = [k for k in network.task.basis.frequencies if k not in key]
    control = restrict(
        network, random.Random(seed).sample(others, min(len(key), len(others)))
    ).accuracy
    return replace(
        claim,
        holds=accuracy >= LEARNED,
        measure=f"With only their waves of the answer it gets {percent(accuracy)} right.",
        control=f"With those of as many other frequencies: {percent(control)}.",
        value=accuracy,
        control_value=control,
    )


def _clustered(clusters: Clusters, shuffled: Clusters) -> Claim:
    (inside, living), (control, control_living) = (
        (int(each.clustered.sum()), int(each.alive.sum())) for each in (clusters, shuffled)
    )
    return Claim(
        "clusters",
        "Its neurons cluster",
        0 < living <= 2 * inside,
        f"{inside:,} of {living:,} living neurons keep to one frequency.",
        f"With the numbers shuffled: {control:,}.",
        "At least half.",
        inside / max(living, 1),
        control / max(control_living, 1),
    )


def _patching(patched: Patching | None) -> Claim:
    threshold = "At least 0.9, and the control at most 0.1."
    claim = Claim("patching", "Patching moves the answer", False, _NO_KEY, "–", threshold)
    if patched is None:
        return claim
    if patched.key is None or patched.complement is None:
        return replace(claim, measure="Recovery is undefined: it barely tells its inputs apart.")
    key, rest = patched.key.mean, patched.complement.mean
    return replace(
        claim,
        holds=key >= 0.9 and rest <= 0.1,
        measure=f"Swapping the key waves of a recovers {key:z.3f} of the change.",
        control=f"Swapping all other directions: {rest:z.3f}.",
        value=key,
        control_value=rest,
    )


def _style(style: ClockOrPizza, generalises: bool) -> Claim:
    measures = {
        "Gradient symmetricity": (style.gradient_symmetricity, style.by_gradients),
        "Distance irrelevance": (style.distance_irrelevance, style.by_distance),
    }
    found = [
        f"{name} is {value:.2f}{f' ({kind})' if generalises else ''}."
        for name, (value, kind) in measures.items()
        if value is not None
    ]
    return Claim(
        "style",
        "Clock or pizza",
        None,
        " ".join(found if generalises else ["Neither, as it does not generalise.", *found]),
        "A typical clock has 0.33 and 0.85. A pizza is near 1, and under 0.4.",
        "A description, not a claim.",
        style.gradient_symmetricity,
    )
