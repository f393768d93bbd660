"""The gradient of the mean loss over a fixed set of inputs.

It is derived by hand, in the two stages of the forward pass: from the loss back to the tables, and
from the tables back to the weights. `d_x` is the gradient of the loss with respect to `x`.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from grok_core.models.folding import (
    Activations,
    Fold,
    Tables,
    by_entry,
    fold,
    look_up,
    table_rows,
)
from grok_core.models.model import BATCH_SIZE
from grok_core.models.weights import Weights
from grok_core.products import linear
from grok_core.tasks.loss import Scores, gradient_in_place

# Inputs are ordered in runs of this many values of b, whose rows then stay in a core's own cache.
_TILE = 16

Watch = Callable[[int, Activations], None]


@dataclass(frozen=True, eq=False)
class _Batch:
    """Inputs, with the indices that send their gradients back to the tables' rows.

    The rows of a gradient are ordered by (number, operand, head). Neighbours then sum over the same
    inputs, which are still in the cache.
    """

    answers: Tensor  # [input]
    rows: Tensor  # [input, head, operand]; each is an *entry*
    reads: Tensor | None  # the same, as a sparse matrix [input, row]
    gradient_rows: Tensor  # [entry]
    sorted_entries: Tensor  # [entry], sorted by gradient row
    sorted_inputs: Tensor  # the input of each of those
    row_starts: Tensor  # where each gradient row begins among them

    @classmethod
    def of(cls, a: Tensor, b: Tensor, answers: Tensor, heads: int, p: int) -> _Batch:
        row_count, per_input = heads * 2 * p, heads * 2
        rows = table_rows(a, b, heads, row_count)
        every_row = torch.arange(row_count, device=rows.device)
        gradient_rows = every_row.view(p, 2, heads).permute(2, 1, 0).flatten()[rows.flatten()]
        in_order, entries = gradient_rows.sort(stable=True)
        row_starts = torch.searchsorted(in_order, every_row)
        reads = _as_sparse_matrix(rows, row_count)
        return cls(answers, rows, reads, gradient_rows, entries, entries // per_input, row_starts)


def _as_sparse_matrix(rows: Tensor, row_count: int) -> Tensor | None:
    """None on a GPU, where dense products are cheap and not every kind has sparse ones."""
    if not rows.is_cpu:
        return None
    with warnings.catch_warnings(action="ignore"):  # torch announces that CSR is in beta
        return torch.sparse_csr_tensor(
            torch.arange(len(rows) + 1) * rows[0].numel(),
            rows.flatten(),
            torch.zeros(rows.numel(), dtype=torch.float32),
            size=(len(rows), row_count),
            check_invariants=True,
        )


class FullBatchGradient:
    """Computes the gradient on the inputs `a[i] b[i] =`, for any weights shaped like `weights`."""

    def __init__(self, weights: Weights, a: Tensor, b: Tensor, answers: Tensor) -> None:
        order = (b // _TILE).argsort(stable=True)
        self._inputs = len(answers)
        self.batch_inputs = [(a[inputs], b[inputs]) for inputs in order.split(BATCH_SIZE)]
        self._batches = [
            _Batch.of(a[inputs], b[inputs], answers[inputs], len(weights.W_Q), weights.p)
            for inputs in order.split(BATCH_SIZE)
        ]

    @torch.inference_mode()
    def __call__(
        self, weights: Weights, out: Weights, watch: Watch = lambda *_: None
    ) -> tuple[Scores, Tables]:
        """Write the gradient into `out`. Returns the scores, in no set order, and the tables.

        `watch` sees the activations of each of `batch_inputs` before they are overwritten.
        """
        folded = fold(weights)
        d_tables, scores = self._backward(folded.tables, 0, watch)
        all_scores = [scores]
        for index in range(1, len(self._batches)):
            part, scores = self._backward(folded.tables, index, watch)
            all_scores.append(scores)
            for name, gradient in vars(part).items():
                if gradient is not None:
                    getattr(d_tables, name).add_(gradient)
        _unfold(d_tables, folded, weights, out)
        return Scores.joined(all_scores), folded.tables

    def _backward(self, tables: Tables, index: int, watch: Watch) -> tuple[Tables, Scores]:
        """`look_up`, read from the bottom up. Each activation is overwritten by its gradient."""
        batch = self._batches[index]
        activations = look_up(tables, batch.rows)
        watch(index, activations)
        scores = gradient_in_place(activations.logits, batch.answers, scale=1 / self._inputs)
        d_outputs, d_unembed = activations.logits, None
        if tables.unembed is not None:
            d_unembed = _summed_outer_products(activations.logits, activations.outputs)
            d_outputs = activations.logits @ tables.unembed

        d_neurons_to_outputs = _summed_outer_products(d_outputs, activations.neurons)
        d_neurons = torch.ops.aten.threshold_backward(  # the ReLU's backward pass
            linear(d_outputs, tables.neurons_to_outputs.T.contiguous()),
            activations.neurons,
            0,
            grad_input=activations.neurons,
        )

        # An input's share of a row moves the loss by that row's dot product with its gradient.
        to_neurons, to_outputs = tables.to_neurons.T, tables.to_outputs.T
        if batch.reads is None:
            d_shares = (d_neurons @ to_neurons).addmm_(d_outputs, to_outputs)
            d_shares = d_shares.gather(1, batch.rows.flatten(1)).flatten()
        else:
            d_shares = torch.sparse.sampled_addmm(batch.reads, d_neurons, to_neurons)
            d_shares = torch.sparse.sampled_addmm(d_shares, d_outputs, to_outputs).values()
        shares = by_entry(activations.pattern).flatten()
        pull = d_shares.mul_(shares)
        pull_on_head = (pull[0::2] + pull[1::2]).view(len(d_neurons), -1)
        d_scores = pull.sub_(by_entry(activations.pattern[:2] * pull_on_head).flatten())  # softmax

        sorted_shares = shares.index_select(0, batch.sorted_entries)

        def summed_by_row(gradient: Tensor) -> Tensor:
            return F.embedding_bag(
                batch.sorted_inputs,
                gradient,
                batch.row_starts,
                mode="sum",
                per_sample_weights=sorted_shares,
            )

        d_tables = Tables(
            scores=torch.zeros_like(tables.scores).index_add_(0, batch.gradient_rows, d_scores),
            neuron_bias=_halves(d_neurons).sum(1).sum(0),
            output_bias=d_outputs.sum(0),
            to_neurons=summed_by_row(d_neurons),
            to_outputs=summed_by_row(d_outputs),
            neurons_to_outputs=d_neurons_to_outputs,
            unembed=d_unembed,
            unembed_bias=None if tables.unembed_bias is None else activations.logits.sum(0),
        )
        return d_tables, scores


def _halves(by_input: Tensor) -> Tensor:
    """Split an even number of inputs in two, so that a core reads the inputs that it wrote."""
    return by_input.unflatten(0, (2 - len(by_input) % 2, -1))


def _summed_outer_products(left: Tensor, right: Tensor) -> Tensor:
    return (_halves(left).mT @ _halves(right)).sum(0)


def _by_token(d_rows: Tensor, heads: int, d_bias: Tensor | float = 0) -> Tensor:
    """[row, width] to [head, token, width]: a row was a number plus one or both offsets."""
    d_rows = d_rows.unflatten(0, (-1, 2, heads))
    d_tokens = d_rows.new_empty(len(d_rows) + 2, *d_rows.shape[2:])
    torch.add(d_rows[:, 0], d_rows[:, 1], out=d_tokens[:-2])
    torch.sum(d_rows, dim=0, out=d_tokens[-2:])
    d_tokens[-2].add_(d_tokens[-1]).sub_(d_bias)
    return d_tokens.transpose(0, 1)


def _unfold(d: Tables, f: Fold, w: Weights, out: Weights) -> None:
    """`fold`, read from the bottom up: carry the tables' gradients `d` back to the weights."""
    heads, d_head, _ = w.W_Q.shape
    W_Q, W_V = w.W_Q.flatten(0, 1), w.W_V.flatten(0, 1)
    d_to_neurons = _by_token(d.to_neurons, heads, d.neuron_bias)
    d_to_outputs = _by_token(d.to_outputs, heads, d.output_bias)
    d_scores = _by_token(d.scores[:, None], heads).squeeze(-1)

    d_values_to_neurons = (f.values @ d_to_neurons).flatten(0, 1)
    d_values_to_outputs = (f.values @ d_to_outputs).flatten(0, 1)
    d_values = f.values_to_neurons @ d_to_neurons.mT
    d_values = d_values.baddbmm_(f.values_to_outputs, d_to_outputs.mT).flatten(0, 1)
    d_resid_mid = torch.mv(f.read_out, d.output_bias, out=out.b_out) + d.neuron_bias @ w.W_in
    d_position_value = d_resid_mid @ w.W_O
    d_query_by_W_K = d_scores @ f.tokens
    d_query = (w.W_K * d_query_by_W_K[:, None]).sum(-1).flatten() / math.sqrt(d_head)
    d_tokens = (W_V.T @ d_values).addmm_(f.query_by_W_K.T, d_scores)
    d_offset_a, d_offset_b = d_tokens[:, -2], d_tokens[:, -1]

    if d.unembed is None:
        torch.outer(f.resid_mid + w.b_out, d.output_bias, out=out.W_U)
        out.W_U.addmm_(w.W_out, d.neurons_to_outputs.T).addmm_(w.W_O, d_values_to_outputs)
    else:
        out.W_U.copy_(d.unembed.T)
    torch.mm(f.read_out, d.neurons_to_outputs, out=out.W_out)
    out.b_in.copy_(d.neuron_bias)
    torch.outer(d.neuron_bias, f.resid_mid, out=out.W_in).addmm_(d_values_to_neurons.T, w.W_O.T)
    torch.outer(d_resid_mid, f.position_value, out=out.W_O)
    out.W_O.addmm_(w.W_in.T, d_values_to_neurons.T).addmm_(f.read_out, d_values_to_outputs.T)
    d_W_V = torch.outer(d_position_value, w.W_pos[0], out=out.W_V.flatten(0, 1))
    d_W_V.addmm_(d_values, f.tokens)
    torch.outer(d_query, f.equals, out=out.W_Q.flatten(0, 1))
    torch.mul(f.query[..., None], d_query_by_W_K[:, None], out=out.W_K)
    out.W_E[:, :-1], out.W_pos[1] = d_tokens[:, :-2], d_offset_b
    torch.addmv(d_offset_a - d_offset_b, W_V.T, d_position_value, out=out.W_pos[0])
    out.W_E[:, -1] = torch.addmv(d_resid_mid - d_offset_a, W_Q.T, d_query, out=out.W_pos[2])

    # Only imported networks have these. b_K changes nothing, so its gradient stays as it is.
    d_b_U = d.output_bias if d.unembed is None else d.unembed_bias
    pairs = (
        (out.b_Q, d_query),
        (out.b_V, d_position_value),
        (out.b_O, d_resid_mid),
        (out.b_U, d_b_U),
    )
    for bias, gradient in pairs:
        if bias is not None and gradient is not None:
            bias.copy_(gradient.view_as(bias))
