"""Networks and tasks that many tests share."""

from dataclasses import replace

import torch
from hand_built import fourier_network
from hypothesis import strategies

from grok_core import Network, Task, Weights

# Tasks with frequencies that solve them, none to spare. In the third, one has no sine.
SOLVED = [
    (Task(31), (4, 6, 13)),
    (Task(32), (2, 12, 13)),
    (Task(24), (9, 10, 12)),
    (Task(29, "sub"), (5, 8, 14)),
    (Task(31, "mul"), (7, 9, 13)),
]
SOLVED_IDS = [f"{task.operation}{task.p}" for task, _ in SOLVED]

tasks = strategies.one_of(
    strategies.builds(
        Task, strategies.integers(5, 24), strategies.sampled_from(["add", "sub", "random"])
    ),
    strategies.builds(Task, strategies.sampled_from([5, 7, 11, 13, 23]), strategies.just("mul")),
)
seeds = strategies.integers(0, 10_000)


def random_network(task, seed=0, d_model=16, heads=2, d_mlp=24, scale=3.0):
    """Scaled up, so that attention and the logits vary as they do after training."""
    tensors = Weights.initial(task.p, d_model, heads, d_mlp, seed).tensors()
    generator = torch.Generator().manual_seed(seed)
    for name in ("b_in", "b_out"):
        tensors[name] = 0.3 * torch.randn(tensors[name].shape, generator=generator)
    return Network(replace(Weights(**tensors), W_E=scale * tensors["W_E"]), task)


def noisy_network(task, frequencies, noise=0.05):
    """The hand-built network with its neurons disturbed, some enough to leave their cluster."""
    weights = fourier_network(task, frequencies).weights
    generator = torch.Generator().manual_seed(0)
    sizes = noise * 5 * torch.rand(len(weights.W_in), 1, generator=generator)
    W_in = weights.W_in + sizes * torch.randn(weights.W_in.shape, generator=generator)
    W_out = weights.W_out + noise * torch.randn(weights.W_out.shape, generator=generator)
    return Network(replace(weights, W_in=W_in, W_out=W_out), task)
