import pytest
import torch
from examples import SOLVED, SOLVED_IDS, noisy_network, random_network, seeds, tasks
from hand_built import fourier_network, ideal_logits
from hypothesis import given
from hypothesis import strategies as st
from reference import dense_grids, dense_keep, dense_loss, dense_remove, dense_restrict

import grok_core as grok
from grok_core import Task
from grok_core.analysis import filters, removals
from grok_core.analysis.filters import FilterTests
from grok_core.tasks.loss import score

solved = pytest.mark.parametrize(("task", "frequencies"), SOLVED, ids=SOLVED_IDS)


@given(tasks, seeds, st.data())
def test_filters_match_their_dense_definitions(task, seed, data):
    chosen = data.draw(st.sets(st.sampled_from(task.basis.frequencies)))
    network = random_network(task, seed)
    logits = dense_grids(network)[1]
    for fast, dense in [
        (grok.remove_frequencies(network, chosen), dense_remove(task, logits, chosen)),
        (grok.keep_frequencies(network, chosen), dense_keep(task, logits, chosen)),
        (grok.keep_frequencies(network, chosen, True), dense_keep(task, logits, chosen, True)),
        (grok.restrict(network, chosen), dense_restrict(task, logits, chosen)),
    ]:
        assert fast.loss == pytest.approx(dense_loss(dense, task.answers).item(), rel=1e-5)
        confidence = dense.softmax(-1).gather(-1, task.answers[..., None])[..., 0]
        assert torch.allclose(fast.confidence.double(), confidence, rtol=1e-4)


@given(tasks, seeds, st.sampled_from([1.0, 3.0, 9.0]))
def test_every_single_removal_matches_its_dense_definition(task, seed, scale):
    network = random_network(task, seed, scale=scale)
    for k, found in grok.logit_filters(network).remove_one.items():
        dense = dense_remove(task, network.logits.double(), [k])
        assert found.loss == pytest.approx(dense_loss(dense, task.answers).item(), rel=1e-5)
        assert found.accuracy == score(dense, task.answers).accuracy


@pytest.mark.parametrize("step", [1000, 10_000, 40_000])
def test_many_removals_at_once_match_one_at_a_time(mainline, monkeypatch, step):
    monkeypatch.setattr(removals, "_SLAB", 50 * 113**2)
    network = mainline.at(step)
    together = grok.logit_filters(network)
    monkeypatch.setattr(filters, "SMALL_CHANGE", -1)
    alone = grok.logit_filters(network)
    found, expected = (
        [*f.remove_one.values(), *(f.random_control or ())] for f in (together, alone)
    )
    assert [each.loss for each in found] == pytest.approx(
        [each.loss for each in expected], rel=1e-5
    )
    assert [each.accuracy for each in found] == [each.accuracy for each in expected]


def random_control(network, frequencies, seed=0):
    return FilterTests(network, frequencies, seed).controls.random_control


def test_losses_too_small_for_float32_survive_many_removals_at_once(monkeypatch):
    network = fourier_network(*SOLVED[0])
    logits = network.logits * -200 / network.scores.odds_against.max()
    network = grok.from_logits(logits, network.task)
    together = grok.logit_filters(network).remove_one
    monkeypatch.setattr(filters, "SMALL_CHANGE", -1)
    alone = grok.logit_filters(network).remove_one
    assert 0 < min(each.loss for each in alone.values()) < 1e-80
    assert [each.loss for each in together.values()] == pytest.approx(
        [each.loss for each in alone.values()], rel=1e-3, abs=0
    )


@pytest.mark.parametrize("step", [9750, 10_750, 11_500, 40_000])
@pytest.mark.parametrize("frequencies", [(14, 35, 41, 42, 52), (14, 35)])
def test_the_worst_control_is_found_without_filtering_every_draw(mainline, step, frequencies):
    network = mainline.at(step)
    worst = min(draw.accuracy for draw in random_control(network, frequencies))
    assert min(FilterTests(network, frequencies).removal_accuracies) == worst
    assert FilterTests(network, ()).removal_accuracies == []


def test_filters_match_when_the_grid_takes_several_chunks():
    task = Task(90)
    network = random_network(task)
    dense = dense_remove(task, dense_grids(network)[1], [4, 45])
    losses = -dense.log_softmax(-1).gather(-1, task.answers[..., None])[..., 0]
    assert torch.allclose(grok.remove_frequencies(network, [45, 4, 4]).losses, losses, rtol=1e-5)


@given(tasks, seeds)
def test_analyses_change_nothing_that_they_are_given(task, seed):
    network = random_network(task, seed)
    tensors = [network.logits, *network.weights.tensors().values()]
    copies, state = [tensor.clone() for tensor in tensors], torch.get_rng_state()
    grok.logit_filters(network)
    grok.cluster_ablation(network, grok.neuron_clusters(network))
    grok.patching(network, [1])
    assert all(map(torch.equal, tensors, copies, strict=True))
    assert torch.equal(state, torch.get_rng_state())


@solved
def test_the_hand_built_frequencies_are_found_needed_and_enough(task, frequencies):
    network = fourier_network(task, frequencies, unread_frequency=1)
    filters = grok.logit_filters(network)
    assert filters.key_frequencies == filters.weight_frequencies == frequencies
    assert filters.needed_frequencies == grok.key_frequencies(network) == frequencies
    assert filters.remove_key.accuracy < 0.5
    assert filters.keep_key.accuracy == filters.restricted.accuracy == 1
    assert len(filters.random_control) == 100
    assert all(draw.accuracy == 1 for draw in filters.random_control)


def test_the_restricted_loss_of_the_hand_built_network_is_that_of_its_formula():
    task, frequencies = SOLVED[0]
    formula = score(ideal_logits(task, frequencies), task.answers).odds_against.mean()
    restricted = grok.restrict(fourier_network(task, frequencies), frequencies)
    assert restricted.odds_against.mean().item() == pytest.approx(formula.item(), rel=0.02)


@pytest.mark.parametrize("noise", [0.05, 0.1, 0.2, 0.4])
@solved
def test_the_shortcut_to_key_frequencies_agrees_with_the_full_sweep(task, frequencies, noise):
    network = noisy_network(task, frequencies, noise)
    assert grok.key_frequencies(network) == grok.logit_filters(network).key_frequencies


@given(tasks, seeds)
def test_a_random_network_has_no_key_frequencies(task, seed):
    filters = grok.logit_filters(random_network(task, seed))
    assert filters.key_frequencies == ()
    assert filters.remove_key is filters.restricted is filters.random_control is None


def test_the_control_is_seeded_and_needs_enough_other_frequencies():
    network = noisy_network(*SOLVED[0])
    first = random_control(network, [2, 7], seed=1)
    assert (
        first == random_control(network, [2, 7], seed=1) != random_control(network, [2, 7], seed=2)
    )
    assert random_control(network, range(1, 9)) is None
