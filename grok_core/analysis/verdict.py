"""Does a network generalise by means of waves? Four claims decide, each beside its control.

The causal claims are about the *needed* frequencies. Sparse weights, neuron clusters, and clock or
pizza describe how a network uses its waves. They differ widely between networks that all do.
"""

import random
from dataclasses import dataclass, replace
from statistics import median_low

import torch

from grok_core.analysis.chance import guessing, guessing_on_cycle, guessing_text
from grok_core.analysis.clock_or_pizza import ClockOrPizza, clock_or_pizza
from grok_core.analysis.clusters import Clusters, neuron_clusters
from grok_core.analysis.filters import (
    KeyFilters,
    control_accuracies,
    remove_frequencies,
    restrict,
)
from grok_core.analysis.patching import Patching
from grok_core.analysis.spectra import neuron_logit_spectrum
from grok_core.arguments import random_seed, seeded_generator
from grok_core.models.network import FEWEST_TEST_PAIRS, Network
from grok_core.percent import LEARNED, percent

_NONE_NEEDED = "No frequency is needed: removing one never doubles the loss."
_DESCRIPTION = "A description, not a claim."
_MOST_LISTED = 8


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
    # Needed, yet small in the weights, so that they are no key frequencies. It decides nothing.
    unexplained_frequencies: tuple[int, ...] = ()

    @property
    def result(self) -> str:
        """`yes`, `no` or `mixed`."""
        generalises, *causal = self._tested
        if generalises and all(causal):
            return "yes"
        return "mixed" if generalises or all(causal) else "no"

    @property
    def summary(self) -> str:
        generalises, count = self._tested[0], len(self._tested)
        if self.result == "yes":
            return f"It uses the Fourier algorithm: all {count} claims hold."
        if self.result == "no":
            return "It does not pass the tests of the Fourier algorithm: it has not grokked."
        if not generalises:
            return "The evidence is mixed: it computes with waves, but it has not grokked."
        failed = count - sum(self._tested)
        return f"The evidence is mixed: it generalises, but fails {failed} of the 3 tests of waves."

    @property
    def _tested(self) -> list[bool]:
        return [claim.holds for claim in self.claims if claim.holds is not None]


def judge(
    network: Network,
    filters: KeyFilters,
    clusters: Clusters,
    patched: Patching | None,
    seed: int = 0,
) -> Verdict:
    """Test the claims. `patched` is the patching of the needed frequencies."""
    needed, seed = filters.needed_frequencies, random_seed(seed)
    # The same weights, with the numbers dealt their vectors at random.
    w, p = network.weights, network.task.p
    order = torch.randperm(p, generator=seeded_generator(seed)).tolist()
    W_E, W_U = (matrix[:, [*order, p][: matrix.shape[1]]] for matrix in (w.W_E, w.W_U))
    shuffled = Network(replace(w, W_E=W_E, W_U=W_U), network.task)
    return Verdict(
        (
            _generalises(network),
            _needed(network, needed, clusters, seed),
            _suffice(network, needed, seed),
            _patching(patched),
            _sparse(network, shuffled, filters),
            _clustered(clusters, neuron_clusters(shuffled)),
            _style(clock_or_pizza(network, seed), network.grokked),
        ),
        tuple(k for k in needed if k not in filters.weight_frequencies),
    )


def _generalises(network: Network) -> Claim:
    (train, test), seen = network.split_accuracies, network.training_pairs
    chance = guessing(network.task).accuracy
    if seen is None:
        measure = f"It gets {percent(test)} of all inputs right. Its split is unknown."
    else:
        measure = (
            f"It gets {percent(test)} of its test pairs right ({network.test_pairs:,} in all), "
            f"and {percent(train)} of its training pairs."
        )
    if network.test_pairs < FEWEST_TEST_PAIRS:
        measure += " So few test pairs can be right by luck."
    return Claim(
        "generalises",
        "It generalises",
        network.grokked,
        measure,
        f"Guessing gets {percent(chance)}.",
        "At least 99 %." if seen is None else "At least 99 % of each.",
        test,
        chance,
    )


def _needed(network: Network, needed: tuple[int, ...], clusters: Clusters, seed: int) -> Claim:
    threshold = "Under 50 %, while the control loses at most one point."
    claim = Claim("needed", "It needs some frequencies", False, _NONE_NEEDED, "–", threshold)
    if not needed:
        return claim
    left, others = remove_frequencies(network, needed).accuracy, _others(network, needed)
    listed = (
        ", ".join(map(str, needed)) if len(needed) <= _MOST_LISTED else f"{len(needed)} of them"
    )
    claim = replace(
        claim, measure=f"Without {listed} it gets {percent(left)} of all inputs right.", value=left
    )
    if not others:
        # A look-up table needs every frequency too, but its neurons spread over all of them.
        share = clusters.explained[clusters.alive].median().nan_to_num().item()
        enough = (1 + 1 / len(needed)) / 2
        return replace(
            claim,
            holds=left < 0.5 and share >= enough,
            control=f"None is left to remove, so its neurons must tell it from a look-up table. "
            f"The median one has {percent(share)} of its variance at one frequency.",
            threshold=f"Under 50 %, and at least {percent(enough)} in the median neuron.",
        )
    if draws := control_accuracies(network, needed, seed):
        control = median_low(draws)
        text = f"Without as many others: {percent(control)}, in the median of {len(draws)} draws."
    else:
        control = remove_frequencies(network, others).accuracy
        text = f"Without all the others, which are fewer: {percent(control)}."
    holds = left < 0.5 and network.scores.accuracy - control <= 0.01
    return replace(claim, holds=holds, control=f"{text} {_chance(network)}", control_value=control)


def _suffice(network: Network, needed: tuple[int, ...], seed: int) -> Claim:
    claim = Claim("suffice", "They suffice", False, _NONE_NEEDED, "–", "At least 99 %.")
    if not needed:
        return claim
    accuracy, others = restrict(network, needed).accuracy, _others(network, needed)
    claim = replace(
        claim,
        holds=accuracy >= LEARNED,
        measure=f"Their waves of the answer alone get {percent(accuracy)} of all inputs right.",
        value=accuracy,
    )
    if not others:
        return claim
    drawn = random.Random(seed).sample(others, min(len(needed), len(others)))
    control = restrict(network, drawn).accuracy
    which = "as many other frequencies" if len(drawn) == len(needed) else "all other frequencies"
    text = f"With those of {which}: {percent(control)}. {_chance(network)}"
    return replace(claim, control=text, control_value=control)


def _chance(network: Network) -> str:
    name, level = guessing_text(network.task.operation), guessing_on_cycle(network).accuracy
    return f"{name.capitalize()} gets {percent(level)}."


def _others(network: Network, needed: tuple[int, ...]) -> list[int]:
    return [k for k in network.task.basis.frequencies if k not in needed]


def _patching(patched: Patching | None) -> Claim:
    threshold = "At least 0.9, and the control at most 0.1."
    claim = Claim("patching", "Patching moves the answer", False, _NONE_NEEDED, "–", threshold)
    if patched is None:
        return claim
    if patched.key is None or patched.complement is None:
        return replace(claim, measure="Recovery is undefined: it barely tells its inputs apart.")
    waves, rest = patched.key.mean, patched.complement.mean
    return replace(
        claim,
        holds=waves >= 0.9 and rest <= 0.1,
        measure=f"Swapping those waves of a recovers {waves:z.3f} of the change.",
        control=f"Swapping all other directions: {rest:z.3f}.",
        value=waves,
        control_value=rest,
    )


def _sparse(network: Network, shuffled: Network, filters: KeyFilters) -> Claim:
    large, total = filters.weight_frequencies, len(network.task.basis.frequencies)
    share, control = neuron_logit_spectrum(network).share(large), neuron_logit_spectrum(shuffled)
    return Claim(
        "sparse",
        "How sparse its weights are",
        None,
        f"{len(large)} of {total} frequencies are large in W_L, "
        f"with {percent(share)} of its power.",
        f"With the numbers shuffled, {len(control.standing_out())} are large.",
        _DESCRIPTION,
        len(large) / total,
        len(control.standing_out()) / total,
    )


def _clustered(clusters: Clusters, shuffled: Clusters) -> Claim:
    (inside, living), (control, control_living) = (
        (int(each.clustered.sum()), int(each.alive.sum())) for each in (clusters, shuffled)
    )
    return Claim(
        "clusters",
        "How its neurons cluster",
        None,
        f"{inside:,} of {living:,} living neurons keep to one frequency.",
        f"With the numbers shuffled: {control:,}.",
        _DESCRIPTION,
        inside / max(living, 1),
        control / max(control_living, 1),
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
        _DESCRIPTION,
        style.gradient_symmetricity,
    )
