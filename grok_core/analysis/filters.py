"""Logit filters: take frequencies out of the network's output, and see whether it still works.

Each answer has a grid of logits over the inputs (a, b). To remove frequency k is to zero k's block
in every grid. A block has rank 3, so a filter is a thin product added to the logits, and needs no
transform back and forth.
"""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from grok_core.analysis.chance import guessing_on_cycle
from grok_core.analysis.removals import SMALL_CHANGE, small_removals
from grok_core.analysis.spectra import weight_frequencies
from grok_core.arguments import Integers, random_seed
from grok_core.models.network import Network, takes_network
from grok_core.tasks.fourier import COS, SIN, Blocks
from grok_core.tasks.loss import Performance, Scores, score_in_place

# A frequency is needed when removing it multiplies the loss by at least this.
NEEDED_FACTOR = 2.0
CONTROL_DRAWS = 100
KEEP_DRAWS = 10  # fewer, since keeping has no shortcut for many draws at once

# Logits filtered at a time: 2 MB, which stays in the cache from the filter to the loss.
_CHUNK = 2**19


@dataclass(frozen=True)
class KeyFilters:
    """The filters that find and test key frequencies. Those that need some are None without."""

    unfiltered: Performance
    remove_one: dict[int, Performance]
    weight_frequencies: tuple[int, ...]
    needed_frequencies: tuple[int, ...]
    key_frequencies: tuple[int, ...]
    remove_key: Performance | None
    keep_key: Performance | None
    restricted: Performance | None


@dataclass(frozen=True)
class FilterControls:
    """The same filters with as many other frequencies. Each is None where there are too few."""

    random_control: tuple[Performance, ...] | None  # of `remove_key`
    keep_control: tuple[Performance, ...] | None
    restricted_control: tuple[Performance, ...] | None
    chance: Performance


@dataclass(frozen=True)
class LogitFilters(KeyFilters, FilterControls):
    """Every filter, with its control and the chance level."""


@takes_network
def logit_filters(network: Network, seed: int = 0) -> LogitFilters:
    filters = key_filters(network)
    controls = filter_controls(network, filters.key_frequencies, seed)
    return LogitFilters(**vars(filters), **vars(controls))


def filter_controls(network: Network, frequencies: Integers, seed: int = 0) -> FilterControls:
    """Run the control of each filter of `frequencies`."""
    return FilterControls(
        random_control(network, frequencies, seed),
        with_others(keep_frequencies, network, frequencies, seed),
        with_others(restrict, network, frequencies, seed),
        guessing_on_cycle(network),
    )


def key_filters(network: Network) -> KeyFilters:
    frequencies = network.task.basis.frequencies
    blocks = _logit_blocks(network, frequencies)
    removed = _without_each(network, blocks, [(k - 1,) for k in frequencies])
    remove_one = dict(zip(frequencies, removed, strict=True))
    unfiltered = network.scores.performance
    needed = tuple(k for k in frequencies if _is_needed(unfiltered.loss, remove_one[k].loss))
    predicted = weight_frequencies(network)
    key = _unless_vacuous(network, tuple(k for k in predicted if k in needed))
    return KeyFilters(
        unfiltered=unfiltered,
        remove_one=remove_one,
        weight_frequencies=predicted,
        needed_frequencies=needed,
        key_frequencies=key,
        remove_key=remove_frequencies(network, key).performance if key else None,
        keep_key=keep_frequencies(network, key).performance if key else None,
        restricted=restrict(network, key).performance if key else None,
    )


@takes_network
def key_frequencies(network: Network) -> tuple[int, ...]:
    """Those that the weights predict and that removal confirms."""
    predicted, loss = weight_frequencies(network), network.scores.loss
    blocks = _logit_blocks(network, predicted)
    # A loss moves by at most twice the largest change to a logit. Where the loss is already high,
    # that rules out most frequencies without filtering anything.
    highest_losses = loss + 2 * blocks.largest_values()
    confirmed = tuple(
        k
        for row, (k, highest) in enumerate(zip(predicted, highest_losses.tolist(), strict=True))
        if _is_needed(loss, highest)
        and _is_needed(loss, _without(network, blocks.take([row])).loss)
    )
    return _unless_vacuous(network, confirmed)


@takes_network
def remove_frequencies(network: Network, frequencies: Integers) -> Scores:
    return _without(network, _logit_blocks(network, frequencies))


@takes_network
def keep_frequencies(
    network: Network, frequencies: Integers, drop_constant: bool = False
) -> Scores:
    """The paper drops the constant too, which makes some accurate networks look broken."""
    constant = None if drop_constant else network.mean_logits
    return score_sum(network, _logit_blocks(network, frequencies), constant=constant)


@takes_network
def restrict(network: Network, frequencies: Integers) -> Scores:
    """Keep only the waves of the answer, cos w(a + b) and sin w(a + b), and each logit's mean."""
    constant = network.mean_logits
    return score_sum(network, answer_blocks(network, frequencies), constant=constant)


def answer_blocks(network: Network, frequencies: Integers) -> Blocks:
    """The part of the logits that varies as cos w(a + b) and sin w(a + b)."""
    blocks, turn = _logit_blocks(network, frequencies), network.task.turn
    directions = blocks.waves.new_zeros(2, 3, 3)
    directions[0, COS, COS], directions[0, SIN, SIN] = 1, -turn
    directions[1, SIN, COS], directions[1, COS, SIN] = 1, turn
    has_wave = blocks.waves.any(-1)  # the last frequency of an even cycle has no sine
    directions = directions * (has_wave[:, :, None] & has_wave[:, None])[:, None]
    directions /= directions.norm(dim=(2, 3), keepdim=True).clamp_min(1 / math.sqrt(2))
    kept = torch.einsum("kdij,kdmn,kmnc->kijc", directions, directions, blocks.coefficients)
    return Blocks(blocks.waves, kept)


def random_control(
    network: Network, frequencies: Integers, seed: int = 0
) -> tuple[Performance, ...] | None:
    """Remove as many other frequencies, drawn at random. None where there are too few to draw."""
    blocks, draws = _control_draws(network, frequencies, seed)
    return tuple(_without_each(network, blocks, draws)) or None


def control_accuracies(network: Network, frequencies: Integers, seed: int = 0) -> list[float]:
    """Return the accuracies of `random_control`, in no set order, or none where it has none.

    It is quicker, because a draw too small to overturn the closest answer needs no filtering.
    """
    blocks, draws = _control_draws(network, frequencies, seed)
    largest, margin = blocks.largest_values().tolist(), -network.scores.odds_against.max().item()
    doubtful = [rows for rows in draws if 2 * sum(largest[row] for row in rows) >= margin]
    accuracies = [result.accuracy for result in _without_each(network, blocks, doubtful)]
    return accuracies + [1.0] * (len(draws) - len(doubtful))


def with_others(
    apply: Callable[[Network, Integers], Scores],
    network: Network,
    frequencies: Integers,
    seed: int = 0,
    draws: int = KEEP_DRAWS,
) -> tuple[Performance, ...] | None:
    """Apply a filter to as many other frequencies, drawn at random. None where too few are left."""
    others, drawn = _draw_others(network, frequencies, seed, draws)
    results = {rows: apply(network, [others[row] for row in rows]) for rows in set(drawn)}
    return tuple(results[rows].performance for rows in drawn) or None


def _control_draws(
    network: Network, frequencies: Integers, seed: int
) -> tuple[Blocks, list[tuple[int, ...]]]:
    others, draws = _draw_others(network, frequencies, seed, CONTROL_DRAWS)
    return _logit_blocks(network, others), draws


def _draw_others(
    network: Network, frequencies: Integers, seed: int, draws: int
) -> tuple[list[int], list[tuple[int, ...]]]:
    """Return the other frequencies, and each draw as places in that list."""
    chosen, draw = network.task.basis.checked(frequencies), random.Random(random_seed(seed)).sample
    others = [k for k in network.task.basis.frequencies if k not in chosen]
    if not 0 < len(chosen) <= len(others):
        return [], []
    return others, [tuple(sorted(draw(range(len(others)), len(chosen)))) for _ in range(draws)]


def score_sum(
    network: Network, blocks: Blocks, grid: Tensor | None = None, constant: Tensor | None = None
) -> Scores:
    """Score the logits `blocks + grid + constant`. Inputs off the cycle keep their own scores."""
    p, answers = network.task.p, network.task.answers
    along_a, along_b = blocks.factors()
    rows = max(1, _CHUNK // p**2)
    scratch, parts = along_a.new_empty(rows, p * p), []
    for start in range(0, p, rows):
        part = slice(start, start + rows)
        logits = scratch[: len(answers[part])]
        if grid is None:
            torch.mm(along_a[part], along_b, out=logits)
        else:
            torch.addmm(grid[part].flatten(1), along_a[part], along_b, out=logits)
        logits = logits.view(-1, p, p)
        if constant is not None:
            logits += constant
        parts.append(score_in_place(logits, answers[part])[0])
    return network.on_cycle_only(Scores.joined(parts))


def _logit_blocks(network: Network, frequencies: Integers) -> Blocks:
    return network.task.basis.blocks(network.logits, frequencies)


def _without(network: Network, blocks: Blocks) -> Scores:
    return score_sum(network, Blocks(blocks.waves, -blocks.coefficients), network.logits)


def _without_each(
    network: Network, blocks: Blocks, removals: list[tuple[int, ...]]
) -> list[Performance]:
    """Each removal names equally many of the blocks."""
    largest, distinct = blocks.largest_values().tolist(), sorted(set(removals))
    small = [rows for rows in distinct if sum(largest[row] for row in rows) <= SMALL_CHANGE]
    results = {
        rows: _without(network, blocks.take(rows)).performance
        for rows in distinct
        if rows not in small
    }
    if small:
        results |= zip(small, small_removals(network, blocks, torch.tensor(small)), strict=True)
    return [results[rows] for rows in removals]


def _is_needed(loss: float, loss_without: float) -> bool:
    return loss_without > 0 and loss_without >= NEEDED_FACTOR * loss


def _unless_vacuous(network: Network, confirmed: tuple[int, ...]) -> tuple[int, ...]:
    """On a tiny table one block is so much of any grid that mere memorising needs it too."""
    tiny = len(network.task.basis.frequencies) <= 3
    return () if tiny and not network.grokked else confirmed
