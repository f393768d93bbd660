"""Each analysis at three sizes, and the logit filters beside a full 2D transform for each."""

import tempfile
import time
from collections.abc import Callable
from statistics import median
from typing import Annotated

import torch
import typer

import grok_core as grok
from grok_core.analysis.filters import CONTROL_DRAWS
from grok_core.network.loss import score


def seconds(work: Callable[[], object]) -> float:
    """The median of as many runs as fit in about a second."""
    times: list[float] = []
    while sum(times) < 1:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


def dense_filter(network: grok.Network) -> Callable[[], float]:
    """One filter the usual way. The forward transform is shared, so only the way back is timed."""
    waves = network.task.basis.waves
    basis = torch.cat([waves[:1, 0], *waves[:, 1:]])
    transformed = basis @ (basis @ network.logits.flatten(1)).view(len(basis), network.task.p, -1)
    mask = torch.ones(len(basis), len(basis), 1)
    mask[:3, :3], mask[0, 0] = 0, 1

    def loss() -> float:
        along_a = (basis.T @ (transformed * mask).flatten(1)).view(network.task.p, len(basis), -1)
        return score(basis.T @ along_a, network.task.answers).loss

    expected = grok.remove_frequencies(network, [1]).loss
    assert abs(loss() - expected) < 0.01 * expected, "the two compute different things"
    return loss


def measure(run: grok.Run) -> None:
    network = run.at()
    key = grok.key_frequencies(network)
    analyses: dict[str, Callable[[], object]] = {
        "load and run on every input": lambda: run.at().scores,
        "key frequencies": lambda: grok.key_frequencies(network),
        "one filter": lambda: grok.remove_frequencies(network, key),
        "all filters with their control": lambda: grok.logit_filters(network),
        "clusters and ablation": lambda: grok.cluster_ablation(
            network, grok.neuron_clusters(network)
        ),
        "patching with its controls": lambda: grok.patching(network, key),
    }
    print(f"p = {run.task.p}")
    times = {name: seconds(work) for name, work in analyses.items()}
    for name, taken in times.items():
        print(f"  {name:<32}{taken * 1e3:9.1f} ms")
    dense = seconds(dense_filter(network)) * (len(run.task.basis.frequencies) + CONTROL_DRAWS)
    print(f"  all filters are {dense / times['all filters with their control']:.1f}× the dense way")


def main(moduli: Annotated[list[int] | None, typer.Argument()] = None) -> None:
    for p in moduli or [23, 113, 359]:
        with tempfile.TemporaryDirectory() as folder:
            grok.train(grok.Settings.of(p=p, seed=11), folder)
            measure(grok.open_run(folder))


if __name__ == "__main__":
    typer.run(main)
