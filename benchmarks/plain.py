"""The baseline: an ordinary PyTorch model and loop, made as fast as ordinary code gets.

It computes only the last position, works in place where autograd allows, and keeps every matrix in
the layout that `F.linear` wants. Its loop uses fused AdamW, and is even allowed the usual float32
cross-entropy, which is too coarse to finish the paper recipe.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grok_core.models.weights import Weights

Attention = Callable[[Tensor, Tensor, Tensor], Tensor]


def broadcast_attention(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    scores = (keys * (query / math.sqrt(query.shape[-1]))).sum(-1, keepdim=True)
    return (scores.softmax(0) * values).sum(0)


def fused_attention(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    keys, values = keys.permute(1, 2, 0, 3), values.permute(1, 2, 0, 3)
    return F.scaled_dot_product_attention(query[:, :, None], keys, values)


class PlainModel(nn.Module):
    def __init__(self, weights: Weights, attention: Attention) -> None:
        super().__init__()

        def parameter(tensor: Tensor) -> nn.Parameter:
            return nn.Parameter(tensor.clone(memory_format=torch.contiguous_format))

        self.attention, self.heads = attention, weights.W_Q.shape[:2]
        self.W_E, self.W_U = parameter(weights.W_E.T), parameter(weights.W_U.T)
        self.W_K = parameter(weights.W_K.flatten(0, 1))
        self.W_Q = parameter(weights.W_Q.flatten(0, 1))
        self.W_V = parameter(weights.W_V.flatten(0, 1))
        self.W_pos, self.W_O = parameter(weights.W_pos), parameter(weights.W_O)
        self.W_in, self.b_in = parameter(weights.W_in), parameter(weights.b_in)
        self.W_out, self.b_out = parameter(weights.W_out), parameter(weights.b_out)

    def forward(self, tokens: Tensor) -> Tensor:
        """Tokens [position, input] to logits [input, output]."""
        resid = F.embedding(tokens, self.W_E).add_(self.W_pos[:, None])
        last = resid[-1]
        query, keys, values = (
            F.linear(x, W).unflatten(-1, self.heads)
            for x, W in [(last, self.W_Q), (resid, self.W_K), (resid, self.W_V)]
        )
        last = torch.addmm(last, self.attention(query, keys, values).flatten(1), self.W_O.T)
        neurons = F.linear(last, self.W_in, self.b_in).relu_()
        return F.linear(F.linear(neurons, self.W_out, self.b_out).add_(last), self.W_U)
