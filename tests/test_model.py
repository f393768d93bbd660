from dataclasses import replace

import pytest
import torch
from examples import SOLVED, SOLVED_IDS, random_network
from hand_built import AMPLITUDE, fourier_network, ideal_logits
from reference import dense_forward, dense_grids, dense_loss, in_float64, on_cycle

from grok_core import GrokError, Network, Task, forward
from grok_core.models.folding import fold
from grok_core.tasks.loss import gradient_in_place, score


@pytest.mark.parametrize(("d_model", "keeps_unembed"), [(32, False), (6, True)])
@pytest.mark.parametrize("outputs", [13, 14])
def test_the_forward_pass_matches_the_dense_one_with_every_bias(d_model, keeps_unembed, outputs):
    weights = random_network(Task(13), d_model=d_model).weights
    generator = torch.Generator().manual_seed(1)
    shapes = dict.fromkeys(["b_K", "b_Q", "b_V"], (2, d_model // 2)) | {
        "b_O": (d_model,),
        "b_U": (outputs,),
    }
    biases = {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()}
    weights = replace(weights, W_U=weights.W_U[:, :outputs], **biases)
    assert (fold(weights).tables.unembed is not None) == keeps_unembed

    a, b = torch.randint(13, (2, 50), generator=generator)
    seen = forward(weights, a, b)
    fast = seen.pattern.permute(1, 2, 0), seen.neurons, seen.logits
    for mine, dense in zip(fast, dense_forward(in_float64(weights), a, b), strict=True):
        assert torch.allclose(mine.double(), dense, atol=2e-5)


def test_logits_cover_every_input_across_batches():
    network = random_network(Task(67))
    assert torch.allclose(network.logits.double(), dense_grids(network)[1], atol=2e-5)


@pytest.mark.parametrize(("task", "frequencies"), SOLVED, ids=SOLVED_IDS)
def test_the_hand_built_network_computes_its_waves(task, frequencies):
    network = fourier_network(task, frequencies)
    error = on_cycle(task, network.logits - ideal_logits(task, frequencies))[..., task.cycle]
    assert error.abs().max() < 0.1 * AMPLITUDE
    assert network.scores.accuracy == 1


def test_weights_for_another_modulus_are_refused():
    with pytest.raises(GrokError, match="modulus 13"):
        Network(random_network(Task(13)).weights, Task(11))


def test_overflowing_logits_are_refused():
    weights = random_network(Task(7)).weights
    huge = replace(weights, W_U=weights.W_U * 1e30, W_out=weights.W_out * 1e30)
    with pytest.raises(GrokError, match="overflow"):
        _ = Network(huge, Task(7)).scores


@pytest.mark.parametrize(("first", "loss"), [(25.0, 1.555e-9), (-200.0, 204.7), (200.0, 1.55e-85)])
def test_the_loss_is_exact_at_both_extremes(first, loss):
    logits = torch.tensor([[first] + [0.0] * 112])
    assert score(logits, torch.tensor([0])).loss == pytest.approx(loss, rel=5e-4, abs=0)
    assert logits[0, 0] == first


@pytest.mark.parametrize("lead", [0.0, 30.0, -100.0])
def test_the_loss_gradient_is_exact_however_sure_the_network_is(lead):
    logits, answers = torch.randn(4, 9, generator=torch.Generator().manual_seed(0)), torch.arange(4)
    logits[answers, answers] += lead
    exact = logits.double().requires_grad_()
    dense_loss(exact, answers).backward()
    gradient_in_place(logits, answers, scale=1 / 4)
    assert torch.allclose(logits.double(), exact.grad, rtol=1e-5, atol=0)


def test_a_tie_is_not_a_right_answer():
    assert score(torch.zeros(3, 5), torch.tensor([0, 1, 4])).accuracy == 0
