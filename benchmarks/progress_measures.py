"""All progress measures of the 40-checkpoint mainline, beside their dense definitions.

The dense version is what one would write from the definitions, in float32: the whole transformer,
a 2D Fourier transform of the logits and of the neurons, a transform back for each filter, and
autograd. It shares one forward pass and one transform among all measures.
"""

import math
import time
from typing import Annotated

import torch
import torch.nn.functional as F
import typer
from torch import Tensor

import grok_core as grok
from grok_core.devices import tuned_cpu
from grok_core.tasks.loss import score


def dense_forward(w: dict[str, Tensor], tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Neurons and logits at `=`."""
    x = w["W_E"].T[tokens] + w["W_pos"]
    q, k, v = (torch.einsum("hed,npd->nhpe", w[f"W_{name}"], x) for name in "QKV")
    z = F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
    x = x + z @ w["W_O"].T
    neurons = (x @ w["W_in"].T + w["b_in"]).relu()
    return neurons[:, -1], (x + neurons @ w["W_out"].T + w["b_out"])[:, -1] @ w["W_U"]


def dense_measures(network: grok.Network, key: tuple[int, ...], seen: Tensor) -> dict[str, float]:
    """For addition with an odd modulus."""
    p, answers = network.task.p, network.task.answers
    w = {
        name: tensor.clone().requires_grad_() for name, tensor in network.weights.tensors().items()
    }
    neurons, logits, gradients = torch.empty(p, p, len(w["W_in"])), torch.empty(p, p, p), []
    for pairs in (seen, ~seen):
        tokens = F.pad(pairs.nonzero(), (0, 1), value=p)
        hidden, scored = dense_forward(w, tokens)
        neurons[pairs], logits[pairs] = hidden.detach(), scored.detach()[:, :p]
        loss = F.cross_entropy(scored.double(), answers[pairs])
        gradients.append(torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*w.values()])]))

    waves = network.task.basis.waves
    basis = torch.cat([waves[:1, 0], *waves[:, 1:]])

    def transform(grid: Tensor, by: Tensor) -> Tensor:
        return by @ (by @ grid.flatten(1)).view(p, p, -1)

    def answer_waves(frequencies: tuple[int, ...]) -> Tensor:
        kept = torch.zeros_like(spectrum)
        for k in frequencies:
            c, s = 2 * k - 1, 2 * k
            cos, sin = (spectrum[c, c] - spectrum[s, s]) / 2, (spectrum[s, c] + spectrum[c, s]) / 2
            kept[c, c], kept[s, s], kept[s, c], kept[c, s] = cos, -cos, sin, sin
        return transform(kept, basis.T)

    def gini(values: Tensor) -> float:
        norms = (basis @ values).norm(dim=1)
        return float((norms[:, None] - norms).abs().mean() / (2 * norms.mean()))

    train, test = (gradient.double() for gradient in gradients)
    spectrum = transform(logits, basis)
    all_waves = answer_waves(key)
    for k in key:
        score((logits - answer_waves((k,)))[seen], answers[seen])
    power = transform(neurons - neurons.mean((0, 1)), basis).square()
    blocks = [[0, 2 * k - 1, 2 * k] for k in network.task.basis.frequencies]
    explained = torch.stack([power[rows][:, rows].sum((0, 1)) for rows in blocks]) / power.sum(
        (0, 1)
    )
    return {
        "restricted_loss": score(all_waves + logits.mean((0, 1)), answers).loss,
        "excluded_loss": score((logits - all_waves)[seen], answers[seen]).loss,
        "gini_W_E": gini(network.weights.embeddings),
        "gini_W_L": gini(network.weights.W_L),
        "squared_weights": sum(tensor.square().sum().item() for tensor in w.values()),
        "cluster_sizes": int((explained > 0.85).sum()),
        "test_gradient_norm": test.norm().item(),
        "gradient_cosine": float(train @ test / (train.norm() * test.norm())),
    }


def compared(name: str = "mainline") -> tuple[float, float]:
    """Our seconds and those of the dense way, which gives the same values."""
    run = grok.open_run(name)
    assert run.training_pairs is not None
    start = time.perf_counter()
    found = grok.progress_measures(run)
    ours = time.perf_counter() - start
    with tuned_cpu():
        start = time.perf_counter()
        rows = [dense_measures(run.at(s), found.frequencies, run.training_pairs) for s in run.steps]
        dense = time.perf_counter() - start
    for index, row in enumerate(rows):
        for measure, expected in row.items():
            value = getattr(found, measure)[index].sum().item()
            slack = 0.01 if measure == "gradient_cosine" else 0
            assert math.isclose(value, expected, rel_tol=0.01, abs_tol=slack), (
                measure,
                index,
                value,
                expected,
            )
    return ours, dense


def main(name: Annotated[str, typer.Argument()] = "mainline") -> None:
    ours, dense = compared(name)
    print(f"{dense / ours:.1f}× the dense definitions ({ours:.1f} s against {dense:.1f} s)")


if __name__ == "__main__":
    typer.run(main)
