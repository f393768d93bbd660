"""Progress measures: signs that the circuit is growing long before the test loss falls.

*Restricted loss* keeps only the answer's waves in the logits, and falls as they grow. *Excluded
loss* takes just those away and scores the training pairs. It rises as memorising gives way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor

from grok_core.analysis.filters import answer_blocks, key_frequencies, restrict
from grok_core.analysis.neuron_sums import GridLines, NeuronSums
from grok_core.analysis.spectra import embedding_spectrum, neuron_logit_spectrum
from grok_core.arguments import Integers, listed, pair_mask
from grok_core.devices import tuned_cpu
from grok_core.errors import GrokError
from grok_core.models.folded_gradient import FullBatchGradient
from grok_core.models.folding import BATCH_SIZE, Activations
from grok_core.models.network import Network, takes_network
from grok_core.models.weights import Weights
from grok_core.runs.run import Run, takes_run
from grok_core.tasks.loss import score_in_place


@dataclass(frozen=True, eq=False)
class ProgressMeasures:
    """Every tensor starts with [step]. One is None if it lacks key frequencies or a split."""

    steps: tuple[int, ...]
    frequencies: tuple[int, ...]  # the key frequencies that the run ends with
    restricted_loss: Tensor | None
    excluded_loss: Tensor | None
    excluded_by_frequency: Tensor | None  # [step, key frequency]
    gini_W_E: Tensor
    gini_W_L: Tensor
    squared_weights: Tensor
    embedding_spectra: Tensor  # [step, frequency - 1]
    readout_spectra: Tensor
    cluster_sizes: Tensor  # [step, frequency - 1]
    train_gradient_norm: Tensor | None
    test_gradient_norm: Tensor | None
    gradient_cosine: Tensor | None  # NaN where either gradient is zero


@takes_run
def progress_measures(
    run: Run,
    steps: Integers | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
) -> ProgressMeasures:
    """At each of `steps`, by default at every checkpoint."""
    chosen = [] if steps is None else listed(steps)
    steps = tuple(map(run.checked_step, chosen)) or run.steps
    seen, last = run.training_pairs, run.at()
    key, rows = key_frequencies(last), []
    sets = [torch.ones_like(run.task.on_cycle)] if seen is None else [seen, ~seen]
    passes = [_Pass(last, pairs) for pairs in sets]
    logits = last.logits  # each step overwrites them, since fresh memory is slow at this size
    with tuned_cpu():
        for step in steps:
            rows.append(_measured(run.at(step), key, seen, passes, logits))
            on_progress(len(rows) / len(steps))
    names = (field.name for field in fields(ProgressMeasures)[2:])
    columns = (
        torch.stack([row[name] for row in rows]) if name in rows[0] else None for name in names
    )
    return ProgressMeasures(steps, key, *columns)  # type: ignore[arg-type]


def spread_steps(run: Run, most: int) -> list[int]:
    """Checkpoints from the first to the last, evenly by their place in the run."""
    return sorted({run.steps[round(n * (len(run.steps) - 1) / (most - 1))] for n in range(most)})


@takes_network
def excluded_losses(network: Network, frequencies: Integers, pairs: Tensor) -> Tensor:
    """On the `pairs` [a, b]: without the answer's waves at all the frequencies, then at each."""
    blocks = answer_blocks(network, frequencies)
    pairs = pair_mask("The pairs", pairs, network.task.p)
    if not pairs.any():
        raise GrokError("The mask of pairs chooses none.")
    sums = torch.zeros(1 + len(blocks.waves), dtype=torch.float64)
    for a, b in pairs.nonzero().T.split(BATCH_SIZE, dim=1):
        logits, answers = network.logits[a, b], network.task.answers[a, b]
        without_all = logits.clone()
        for row in range(len(blocks.waves)):
            waves = blocks.take([row]).at(a, b)
            without_all -= waves
            sums[1 + row] += score_in_place(logits - waves, answers)[0].losses.sum()
        sums[0] += score_in_place(without_all, answers)[0].losses.sum()
    return (sums / pairs.sum()).float()


@takes_network
def gini(network: Network) -> tuple[float, float]:
    """Of the Fourier norms of W_E and of W_L. It is 0 for an even spread, near 1 for a spike."""
    basis = network.task.basis
    waves = torch.cat([basis.constant[None], *basis.waves[:, 1:]])[: len(network.task.cycle)]
    found = []
    for values in (network.weights.embeddings, network.weights.W_L):
        norms = (waves @ values).double().norm(dim=1).sort().values
        ranks = 2 * torch.arange(len(norms)) + 1 - len(norms)
        found.append(float((ranks * norms).sum() / (len(norms) * norms.sum()).clamp_min(1e-300)))
    return found[0], found[1]


class _Pass:
    """Forwards and backwards over one set of pairs. Other measures read it on the way."""

    def __init__(self, network: Network, pairs: Tensor) -> None:
        a, b = pairs.nonzero().T
        self._gradient = FullBatchGradient(network.weights, a, b, network.task.answers[a, b])
        self._lines = [GridLines(network.task, *batch) for batch in self._gradient.batch_inputs]
        self._cells = [a * len(pairs) + b for a, b in self._gradient.batch_inputs]
        self._out = Weights(
            **{n: torch.zeros_like(w) for n, w in network.weights.tensors().items()}
        )

    def gradient(self, weights: Weights, logits: Tensor, sums: NeuronSums) -> Tensor:
        def watch(batch: int, seen: Activations) -> None:
            logits.flatten(0, 1).index_copy_(0, self._cells[batch], seen.logits[:, : weights.p])
            sums.add(self._lines[batch], seen.neurons)

        self._gradient(weights, self._out, watch)
        return _flat(self._out)


def _measured(
    network: Network,
    key: tuple[int, ...],
    seen: Tensor | None,
    passes: Sequence[_Pass],
    logits: Tensor,
) -> dict[str, Tensor]:
    sums = NeuronSums(network.task, network.weights)
    gradients = [each.gradient(network.weights, logits, sums) for each in passes]
    network = network.with_logits(logits)
    gini_W_E, gini_W_L = gini(network)
    row = {
        "gini_W_E": gini_W_E,
        "gini_W_L": gini_W_L,
        "squared_weights": _flat(network.weights).square().sum(),
        "embedding_spectra": embedding_spectrum(network).norms,
        "readout_spectra": neuron_logit_spectrum(network).norms,
        "cluster_sizes": sums.cluster_sizes(),
    }
    if key:
        row["restricted_loss"] = restrict(network, key).loss
    if seen is not None:
        train, test = gradients
        row["train_gradient_norm"], row["test_gradient_norm"] = train.norm(), test.norm()
        row["gradient_cosine"] = train @ test / (train.norm() * test.norm())
    if key and seen is not None:
        excluded = excluded_losses(network, key, seen)
        row["excluded_loss"], row["excluded_by_frequency"] = excluded[0], excluded[1:]
    return {name: torch.as_tensor(value, dtype=torch.float32) for name, value in row.items()}


def _flat(weights: Weights) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in weights.tensors().values()]).double()
