"""The fast path for the paper's architecture: the `Model` interface on the tables of `folding.py`.

It computes what `transformer.py` does, and hands over to that for what tables cannot show.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from grok_core.models import folding
from grok_core.models.folded_gradient import FullBatchGradient
from grok_core.models.folding import Tables, fold, look_up, neurons_of, table_rows
from grok_core.models.model import (
    LOGITS,
    UNCHANGED,
    Activations,
    Interventions,
    Layer,
    LossGradient,
    Site,
)
from grok_core.models.transformer import Transformer
from grok_core.models.weighted import Weighted, flat
from grok_core.models.weights import Weights

_NEURONS, _ATTENTION = Site("neurons"), Site("attention")


@dataclass(frozen=True, eq=False, repr=False)
class Folded(Weighted):
    """A one-layer ReLU transformer without a norm, on the prompt `a b =`."""

    weights: Weights

    def __repr__(self) -> str:
        return f"Folded({self.layers})"

    @property
    def p(self) -> int:
        return self.weights.p

    @property
    def layers(self) -> tuple[Layer, ...]:
        return (Layer(len(self.weights.W_in), len(self.weights.W_Q)),)

    @property
    def nbytes(self) -> int:
        (layer,) = self.layers
        return super().nbytes + 8 * layer.heads * self.p * (layer.neurons + self.p)  # the tables

    def tensors(self) -> dict[str, Tensor]:
        return self.weights.tensors()

    def with_tensors(self, tensors: Mapping[str, Tensor]) -> Self:
        return replace(self, weights=Weights(**tensors))

    @cached_property
    def _tables(self) -> Tables:
        return fold(self.weights).tables

    def run(
        self, a: Tensor, b: Tensor, sites: Sequence[Site], changes: Interventions = UNCHANGED
    ) -> Activations:
        if changes.neurons or Site("neuron_inputs") in sites:
            return Transformer.of(self.weights).run(a, b, sites, changes)
        tables = self._tables if changes is UNCHANGED else None
        if tables is None:
            embeddings, a, b = self._with_shifts(a, b, changes.shifts)
            tables = fold(self._ablated(changes), embeddings).tables
        rows = self._rows(tables, a, b)
        if list(sites) == [_ATTENTION]:
            return {_ATTENTION: folding.attention(tables, rows).permute(1, 2, 0)}
        if list(sites) == [_NEURONS]:
            return {_NEURONS: neurons_of(tables, rows)}
        return _by_site(look_up(tables, rows), self.p)

    def _rows(self, tables: Tables, a: Tensor, b: Tensor) -> Tensor:
        return table_rows(a, b, len(self.weights.W_Q), len(tables.scores))

    def _with_shifts(
        self, a: Tensor, b: Tensor, shifts: Sequence[Tensor | None]
    ) -> tuple[Tensor | None, Tensor, Tensor]:
        """Give each shifted embedding a row of its own. Return the table and the operands' rows."""
        parts, rows = [self.embeddings()], [a, b]
        for operand, shift in enumerate(shifts):
            if shift is not None:
                parts.append(parts[0][rows[operand]] + shift)
                rows[operand] = torch.arange(len(a)) + sum(map(len, parts[:-1]))
        return torch.cat(parts) if len(parts) > 1 else None, rows[0], rows[1]

    def _ablated(self, changes: Interventions) -> Weights:
        """Move a constant that replaces a part into a bias, which folding carries through."""
        w = self.weights
        if changes.head_output:
            head, output = changes.head_output
            W_V, b_V = w.W_V.clone(), 0 * w.W_V[..., 0] if w.b_V is None else w.b_V.clone()
            W_V[head], b_V[head] = 0, output
            w = replace(w, W_V=W_V, b_V=b_V)
        if changes.without_attention_skip:
            w = replace(w, b_O=(0 if w.b_O is None else w.b_O) - (w.W_E[:, -1] + w.W_pos[2]))
        return w

    def some_neurons(self, layer: int, chosen: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
        own = self._tables
        tables = replace(
            own, to_neurons=own.to_neurons[:, chosen], neuron_bias=own.neuron_bias[chosen]
        )
        return lambda a, b: neurons_of(tables, self._rows(tables, a, b))

    def embeddings(self, operand: int = 0) -> Tensor:
        return self.weights.embeddings

    def read_out(self, layer: int) -> Tensor:
        return self.weights.W_L

    def mean_head_outputs(self, layer: int) -> Tensor:
        w, pairs = self.weights, torch.arange(self.p**2)
        rows = self._rows(self._tables, pairs // self.p, pairs % self.p)
        shares = folding.attention(self._tables, rows).unflatten(1, (self.p, self.p)) / self.p**2
        by_number, by_position = shares[0].sum(1) + shares[1].sum(0), shares.sum((1, 2))
        tokens = torch.cat([by_number, by_position[2:]]).T @ w.W_E.T
        outputs = (w.W_V @ (tokens + by_position.T @ w.W_pos)[..., None])[..., 0]
        return outputs if w.b_V is None else outputs + w.b_V

    def head_tables(self, layer: int) -> tuple[Tensor, Tensor]:
        folded = fold(self.weights)
        values = folded.values[..., : self.p].mT @ folded.values_to_neurons
        return folded.query_by_W_K @ self.embeddings().T, values

    def loss_gradient(self, a: Tensor, b: Tensor, answers: Tensor) -> LossGradient:
        return _HandDerived(self.weights, a, b, answers)


class _HandDerived:
    def __init__(self, weights: Weights, a: Tensor, b: Tensor, answers: Tensor) -> None:
        self._gradient = FullBatchGradient(weights, a, b, answers)
        self._out = Weights(**{name: torch.zeros_like(w) for name, w in weights.tensors().items()})
        self.batch_inputs = self._gradient.batch_inputs

    def __call__(self, model: Folded, watch: Callable[[int, Activations], None]) -> Tensor:
        self._gradient(model.weights, self._out, lambda n, seen: watch(n, _by_site(seen, model.p)))
        return flat(self._out.tensors())


def _by_site(seen: folding.Activations, p: int) -> Activations:
    attention = seen.pattern.permute(1, 2, 0)
    return {LOGITS: seen.logits[:, :p], _NEURONS: seen.neurons, _ATTENTION: attention}
