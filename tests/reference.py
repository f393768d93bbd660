"""Slow, obvious float64 versions of everything that the library computes by a shortcut."""

import math

import torch

from grok_core.network.weights import Weights


def in_float64(weights):
    return {name: tensor.double() for name, tensor in weights.tensors().items()}


def dense_forward(w, a, b, embed_a=None, embed_b=None):
    """The whole causal transformer at all three positions. Returns pattern, neurons and logits."""
    tokens = torch.stack([a, b, torch.full_like(a, w["W_E"].shape[1] - 1)], dim=1)
    embedded = list(w["W_E"].T[tokens].unbind(1))
    for position, replacement in enumerate([embed_a, embed_b]):
        if replacement is not None:
            embedded[position] = replacement
    x = torch.stack(embedded, dim=1) + w["W_pos"]
    q, k, v = (
        torch.einsum("hed,npd->nphe", w[f"W_{name}"], x) + w.get(f"b_{name}", 0) for name in "QKV"
    )
    scores = torch.einsum("nqhe,nkhe->nhqk", q, k) / math.sqrt(q.shape[-1])
    pattern = scores.masked_fill(torch.ones(3, 3).triu(1).bool(), -math.inf).softmax(-1)
    z = torch.einsum("nhqk,nkhe->nqhe", pattern, v).flatten(2)
    x = x + z @ w["W_O"].T + w.get("b_O", 0)
    neurons = (x @ w["W_in"].T + w["b_in"]).relu()
    x = x + neurons @ w["W_out"].T + w["b_out"]
    return pattern[:, :, -1], neurons[:, -1], (x @ w["W_U"] + w.get("b_U", 0))[:, -1]


def dense_loss(logits, answers):
    """Mean of log(1 + Σ exp(wrong − right)), which float64 holds however small it is."""
    margins = logits - logits.gather(-1, answers[..., None])
    wrong = margins.scatter(-1, answers[..., None], -math.inf).logsumexp(-1)
    return torch.logaddexp(wrong, torch.zeros_like(wrong)).mean()


def dense_gradient(weights, a, b, answers):
    w = {name: tensor.requires_grad_() for name, tensor in in_float64(weights).items()}
    dense_loss(dense_forward(w, a, b)[2], answers).backward()
    return Weights(**{name: tensor.grad for name, tensor in w.items()})
