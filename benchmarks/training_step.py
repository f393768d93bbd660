"""A paper-recipe step beside the best plain PyTorch version, in one process with the same settings.

The contenders take turns in short bursts, so that a busy spell on the machine slows them all alike.
"""

import time
from collections.abc import Callable
from statistics import median
from typing import Annotated

import torch
import torch.nn.functional as F
import typer

from benchmarks.plain import Attention, PlainModel, broadcast_attention, fused_attention
from grok_core import Settings
from grok_core.training.learner import Learner, tuned_cpu

Step = Callable[[], float]  # takes a step and returns the loss

_ROUNDS, _SECONDS_PER_BURST = 12, 0.4


def plain_step(settings: Settings, attention: Attention, compiled: bool = False) -> Step:
    model, seen = PlainModel(settings.initial_weights(), attention), settings.training_pairs()
    a, b = seen.nonzero().T
    tokens, answers = (
        torch.stack([a, b, torch.full_like(a, settings.p)]),
        settings.task.answers[seen],
    )
    optimizer = torch.optim.AdamW(
        model.parameters(),
        settings.lr,
        settings.method.betas,
        weight_decay=settings.weight_decay,
        fused=True,
    )

    def mean_loss() -> torch.Tensor:
        return F.cross_entropy(model(tokens), answers)

    compute = torch.compile(mean_loss) if compiled else mean_loss

    def step() -> float:
        loss = compute()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def our_step(settings: Settings) -> Step:
    learner = Learner(settings, settings.initial_weights())

    def step() -> float:
        loss = learner.train_scores.loss
        learner.advance()
        return loss

    return step


def median_seconds(steps: dict[str, Step]) -> dict[str, float]:
    first_losses = [step() for step in steps.values()]
    assert max(first_losses) - min(first_losses) < 1e-4, "the contenders compute different things"
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(_ROUNDS):
        for name, step in steps.items():
            step()  # brings its data back into the caches
            end = time.perf_counter() + _SECONDS_PER_BURST
            while (start := time.perf_counter()) < end:
                step()
                times[name].append(time.perf_counter() - start)
    return {name: median(seconds) for name, seconds in times.items()}


def main(
    moduli: Annotated[list[int] | None, typer.Argument()] = None,
    compiled: Annotated[bool, typer.Option("--compile", help="Also try torch.compile.")] = False,
) -> None:
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    with tuned_cpu():
        for p in moduli or [113, 23, 359]:
            settings = Settings.of("paper", p=p)
            steps = {
                "ours": our_step(settings),
                "plain": plain_step(settings, broadcast_attention),
                "plain with fused attention": plain_step(settings, fused_attention),
            }
            if compiled:
                steps["plain, compiled"] = plain_step(settings, broadcast_attention, compiled=True)
            times = median_seconds(steps)
            listed = "; ".join(f"{name} {seconds * 1e3:.1f} ms" for name, seconds in times.items())
            ours = times.pop("ours")
            print(f"p = {p}: {min(times.values()) / ours:.2f}× the best plain version ({listed})")


if __name__ == "__main__":
    typer.run(main)
