import math

import pytest
import torch
from examples import SOLVED, SOLVED_IDS, random_network, seeds, tasks
from hand_built import fourier_network
from hypothesis import given

import grok_core as grok
from grok_core.analysis.spectra import block_share

solved = pytest.mark.parametrize(("task", "frequencies"), SOLVED, ids=SOLVED_IDS)


@given(tasks, seeds)
def test_spectra_match_the_fft(task, seed):
    network, order = random_network(task, seed), len(task.cycle)
    for spectrum, values in [
        (grok.embedding_spectrum(network), network.weights.W_E.T),
        (grok.neuron_logit_spectrum(network), network.weights.W_U.T @ network.weights.W_out),
    ]:
        norms = torch.fft.fft(values[list(task.cycle)].double(), dim=0, norm="ortho").norm(dim=1)
        expected = [
            norms[k] * (1 if 2 * k == order else math.sqrt(2)) for k in task.basis.frequencies
        ]
        assert torch.allclose(spectrum.norms, torch.stack(expected), rtol=1e-5)


@solved
def test_the_hand_built_power_lies_at_its_frequencies(task, frequencies):
    network = fourier_network(task, frequencies, unread_frequency=1)
    assert grok.neuron_logit_spectrum(network).share(frequencies) == pytest.approx(1)
    assert grok.embedding_spectrum(network).strongest() == 1
    assert grok.embedding_spectrum(network).share((1, *frequencies)) == pytest.approx(1)
    assert block_share(grok.spectrum_2d(network, network.logits), frequencies) > 0.99


@solved
def test_a_hand_built_circle_turns_by_equal_steps(task, frequencies):
    circle = grok.embedding_circle(fourier_network(task, frequencies), frequencies[0])
    turn = torch.arange(len(task.cycle)) * 2 * math.pi * frequencies[0] / len(task.cycle)
    assert torch.allclose(circle.points, torch.stack([turn.cos(), turn.sin()], 1), atol=1e-4)
    assert circle.roundness == pytest.approx(1)


def test_the_frequency_without_a_sine_gives_a_line():
    circle = grok.embedding_circle(fourier_network(*SOLVED[2]), 12)
    assert torch.allclose(circle.points, torch.tensor([[1.0, 0], [-1, 0]]).repeat(12, 1), atol=1e-4)


def test_random_weights_are_about_as_round_as_the_page_says():
    network = grok.Network(grok.Weights.initial(113), grok.Task())
    roundness = [grok.embedding_circle(network, k).roundness for k in range(1, 57)]
    assert sum(roundness) / 56 == pytest.approx(128 / (128 + 113), abs=0.02)


@pytest.mark.parametrize("value", [0.0, 3.0])
def test_a_constant_grid_has_an_empty_spectrum(value):
    network = random_network(grok.Task(9))
    assert not grok.spectrum_2d(network, torch.full((9, 9, 1), value)).any()
