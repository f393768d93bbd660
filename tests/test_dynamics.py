from dataclasses import replace

import pytest
import torch
from conftest import SMALL
from examples import SOLVED, SOLVED_IDS, noisy_network, random_network, seeds, tasks
from hand_built import NEURONS_PER_FREQUENCY, fourier_network
from hypothesis import given
from reference import dense_gradient, dense_grids, dense_keep, dense_loss, dense_restrict

import grok_core as grok
from benchmarks.progress_measures import dense_measures
from grok_core import GrokError, Run, Settings, Task
from grok_core.analysis.phases import Phases
from grok_core.runs.record import Record


def run_of(*networks):
    task = networks[0].task
    record = Record(Settings.of(p=task.p, operation=task.operation, train_fraction=0.4))
    return Run(
        "made", task, tuple(range(len(networks))), lambda step: networks[step].weights, record
    )


@given(tasks, seeds)
def test_excluded_loss_removes_only_the_answers_waves_from_the_training_pairs(task, seed):
    network, seen = random_network(task, seed), task.training_pairs(0.5, seed)
    logits, chosen = dense_grids(network)[1], sorted({1, len(task.cycle) // 2})
    expected = [
        dense_loss(
            (logits - dense_restrict(task, logits, ks) + dense_keep(task, logits, []))[seen],
            task.answers[seen],
        ).item()
        for ks in [chosen, *([k] for k in chosen)]
    ]
    assert grok.excluded_losses(network, chosen, seen).tolist() == pytest.approx(expected, rel=1e-4)


@given(tasks, seeds)
def test_gini_is_the_mean_difference_between_fourier_norms(task, seed):
    network, order = random_network(task, seed), len(task.cycle)
    for found, values in zip(
        grok.gini(network), (network.weights.embeddings, network.weights.W_L), strict=True
    ):
        terms = torch.fft.rfft(values[list(task.cycle)].double(), dim=0)
        paired = slice(1, (order + 1) // 2)
        terms[paired] *= 2**0.5
        norms = torch.cat([terms.real, terms.imag[paired]]).norm(dim=1)
        assert found == pytest.approx(
            float((norms[:, None] - norms).abs().mean() / 2 / norms.mean()), abs=1e-5
        )


@pytest.mark.parametrize(("task", "frequencies"), SOLVED, ids=SOLVED_IDS)
def test_progress_from_a_random_network_to_the_hand_built_one(task, frequencies):
    end = fourier_network(task, frequencies)
    generator = torch.Generator().manual_seed(0)
    noise = {
        n: 0.3 * torch.randn(w.shape, generator=generator) for n, w in end.weights.tensors().items()
    }
    start = grok.Network(grok.Weights(**noise), task)
    run = run_of(start, end)
    found = grok.progress_measures(run)
    assert found.frequencies == frequencies
    assert found.restricted_loss[1] < 0.1 < 2 < found.restricted_loss[0]
    assert found.excluded_loss[1] > 2
    assert found.gini_W_L[0] < 0.3 < 0.7 < found.gini_W_L[1]
    assert found.cluster_sizes[0].sum() == 0
    assert found.cluster_sizes[1, frequencies[0] - 1] == NEURONS_PER_FREQUENCY
    train, test = (
        torch.cat(
            [
                g.flatten()
                for g in dense_gradient(start.weights, *pairs.nonzero().T, task.answers[pairs])
                .tensors()
                .values()
            ]
        )
        for pairs in (run.training_pairs, ~run.training_pairs)
    )
    assert found.gradient_cosine[0].item() == pytest.approx(
        torch.cosine_similarity(train, test, 0).item(), abs=1e-4
    )
    assert found.train_gradient_norm[0].item() == pytest.approx(train.norm().item(), rel=1e-4)


@pytest.mark.parametrize(("task", "frequencies"), SOLVED, ids=SOLVED_IDS)
@pytest.mark.parametrize("faintness", [1, 1e-25])
def test_progress_measures_find_the_clusters_that_the_neurons_grids_show(
    task, frequencies, faintness
):
    w = noisy_network(task, frequencies).weights
    network = grok.Network(replace(w, W_in=faintness * w.W_in, b_in=faintness * w.b_in), task)
    sizes = grok.progress_measures(run_of(network)).cluster_sizes[0].tolist()
    expected = grok.neuron_clusters(network).sizes
    assert 4 < expected.pop("other") < sum(expected.values())
    assert {k: size for k, size in enumerate(sizes, start=1) if size} == expected


def test_every_measure_agrees_with_its_dense_definition():
    network = noisy_network(*SOLVED[0])
    run = run_of(network)
    found = grok.progress_measures(run)
    for name, expected in dense_measures(network, found.frequencies, run.training_pairs).items():
        assert getattr(found, name).sum().item() == pytest.approx(expected, rel=2e-3), name


def test_without_key_frequencies_the_measures_that_need_them_are_null():
    run = run_of(random_network(Task(23)))
    found = grok.progress_measures(run)
    assert found.restricted_loss is found.excluded_loss is found.excluded_by_frequency is None
    assert found.embedding_spectra.shape == (1, 11)
    unsplit = grok.progress_measures(replace(run, record=None))
    assert unsplit.gradient_cosine is None
    assert torch.equal(unsplit.gini_W_L, found.gini_W_L)
    with pytest.raises(GrokError, match="made"):
        grok.phases(replace(run, record=None))


def made_up_run(speed, grok_step=10_000):
    """Train loss is level from 1,500, test loss is a fifth at 9,600, decay ends at 14,000."""
    steps = torch.arange(0.0, 20_001, 50)
    curves = {
        "step": steps / speed,
        "train_loss": (-steps.clamp_max(1500) / 100).exp(),
        "test_loss": (20 - (steps - 8000).clamp_min(0) / 99.9).clamp_min(1e-6),
        "weight_norm": (1000 + (14_000 - steps).clamp_min(0)).sqrt(),
    }
    record = Record(
        Settings.of(), memorised_step=200 // speed, grok_step=grok_step and grok_step // speed
    )
    return replace(run_of(random_network(Task(5))), record=record, curves=curves)


def test_phases_follow_their_definitions_and_scale_to_a_quick_run():
    assert grok.phases(made_up_run(1)) == Phases(1500, 9600, 13_800)
    assert grok.phases(made_up_run(50)) == Phases(30, 192, 276)
    assert grok.phases(made_up_run(1, grok_step=None)) == Phases(1500)


def test_clean_up_ends_at_grokking_if_the_weights_were_smallest_before_it():
    run = made_up_run(1)
    norms = (1000 + (run.curves["step"] - 9800).abs()).sqrt()
    assert grok.phases(replace(run, curves=run.curves | {"weight_norm": norms})).clean_up == 10_000


def test_a_quick_run_has_three_phases_in_order_and_an_unfitted_one_none(tmp_path, small_run):
    record = grok.train(Settings.of(p=53, seed=5), tmp_path / "quick")
    found = grok.phases(grok.open_run(tmp_path / "quick"))
    assert record.memorised_step <= found.memorisation < found.circuit_formation < found.clean_up
    run = grok.open_run(small_run)
    assert grok.phases(replace(run, record=replace(run.record, memorised_step=None))) == Phases()


def test_constant_attention_stays_constant_and_is_recorded(tmp_path):
    grok.train(Settings.of(p=11, steps=30, attention="constant", **SMALL), tmp_path)
    run = grok.open_run(tmp_path)
    assert run.record.settings.attention == "constant"
    assert not run.at().weights.W_Q.any()
    assert not run.at().weights.W_K.any()
    assert all(head.shares == pytest.approx([1 / 3] * 3) for head in grok.attention_heads(run.at()))
