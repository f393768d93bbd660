"""A network written down by hand, which adds with chosen frequencies and nothing else.

One head copies a's waves and another b's. For each frequency, neurons compute
ReLU(cos(x + φ) + cos(y + ψ)) over a grid of phases, where x and y are the operands' angles. Each
holds (8 / 3π²) cos(x + y + φ + ψ), and reading it out along cos(z + φ + ψ) leaves, summed over the
grid, logits of AMPLITUDE · cos(x + y − z) to within a few per cent.
"""

import math

import torch

from grok_core import Network, Task, Weights

PHASES = 12
NEURONS_PER_FREQUENCY = PHASES**2
DEAD_NEURONS = 3
AMPLITUDE = 12.0


def angles(task, frequency):
    """Each number's angle. A number that is off the cycle gets 0."""
    result = torch.zeros(task.p)
    result[list(task.cycle)] = (
        2 * math.pi * frequency * torch.arange(len(task.cycle)) / len(task.cycle)
    )
    return result


def ideal_logits(task, frequencies):
    turn = -1 if task.operation == "sub" else 1
    each = (angles(task, k).double() for k in frequencies)
    return AMPLITUDE * sum((x[:, None, None] + turn * x[:, None] - x).cos() for x in each)


def fourier_network(task: Task, frequencies, unread_frequency=None) -> Network:
    """`unread_frequency` is written into the embedding, where nothing reads it."""
    p, width = (
        task.p,
        2 * len(frequencies) + 1,
    )  # the last of these says "this number is off the cycle"
    token, from_a, from_b, out = (slice(i * width, (i + 1) * width) for i in range(4))
    at_a, at_b, at_equals, unread = range(4 * width, 4 * width + 4)
    d_model, d_mlp = 4 * width + 4, NEURONS_PER_FREQUENCY * len(frequencies) + DEAD_NEURONS + 1

    on_cycle = torch.tensor([number in task.cycle for number in range(p)]).float()
    waves = [
        wave(angles(task, k)) * on_cycle for k in frequencies for wave in (torch.cos, torch.sin)
    ]
    W_E, W_U = torch.zeros(d_model, p + 1), torch.zeros(d_model, p + 1)
    W_E[token, :p] = W_U[out, :p] = torch.stack([*waves, 1 - on_cycle])
    if unread_frequency:
        W_E[unread, :p] = 3 * angles(task, unread_frequency).cos() * on_cycle
    W_pos = torch.zeros(3, d_model)
    W_pos[0, at_a] = W_pos[1, at_b] = W_pos[2, at_equals] = 1

    W_K, W_Q, W_V = (torch.zeros(2, width, d_model) for _ in range(3))
    W_Q[:, 0, at_equals] = 100
    W_K[0, 0, at_a] = W_K[1, 0, at_b] = 1
    W_V[:, :, token] = torch.eye(width)
    W_O = torch.zeros(d_model, 2 * width)
    W_O[from_a, :width] = W_O[from_b, width:] = torch.eye(width)

    W_in, W_out, b_in = torch.zeros(d_mlp, d_model), torch.zeros(d_model, d_mlp), torch.zeros(d_mlp)
    phi, psi = (torch.cartesian_prod(*[torch.arange(PHASES)] * 2) * 2 * math.pi / PHASES).T
    turn = -1 if task.operation == "sub" else 1
    gain = AMPLITUDE * 2 / (NEURONS_PER_FREQUENCY * 8 / (3 * math.pi**2))
    for index in range(len(frequencies)):
        neurons = slice(index * NEURONS_PER_FREQUENCY, (index + 1) * NEURONS_PER_FREQUENCY)
        cos, sin = 2 * index, 2 * index + 1
        W_in[neurons, from_a.start + cos], W_in[neurons, from_a.start + sin] = phi.cos(), -phi.sin()
        W_in[neurons, from_b.start + cos] = psi.cos()
        W_in[neurons, from_b.start + sin] = -turn * psi.sin()
        W_out[out.start + cos, neurons] = gain * (phi + psi).cos()
        W_out[out.start + sin, neurons] = -gain * (phi + psi).sin()
    b_in[-DEAD_NEURONS - 1 : -1] = -1
    # The last neuron answers 0 to a product with zero.
    W_in[-1, from_a.stop - 1] = W_in[-1, from_b.stop - 1] = 1
    W_out[out.stop - 1, -1] = 100
    weights = Weights(W_E, W_pos, W_K, W_Q, W_V, W_O, W_in, W_out, W_U, b_in, torch.zeros(d_model))
    return Network(weights, task)
