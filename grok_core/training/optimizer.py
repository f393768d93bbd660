"""AdamW on one flat vector, with the sizes of its two moves on view."""

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from grok_core.models.weights import Weights
from grok_core.runs.settings import Rates


class AdamW:
    """Holds `weights` and their `gradient`. Write the gradient in place, then call `update`.

    It calls torch's functional AdamW, because building the optimizer class imports the compiler,
    which takes longer than a network needs to memorise.
    """

    def __init__(self, start: Weights, device: torch.device | str = "cpu") -> None:
        self._vector = torch.cat([w.flatten() for w in start.tensors().values()]).to(device)
        self._gradient = torch.zeros_like(self._vector)
        self._previous = self._vector.clone()
        self._shrink = 0.0
        self.moments = self._vector.new_zeros(2, len(self._vector))
        self.weights = _shaped_like(start, self._vector)
        self.gradient = _shaped_like(start, self._gradient)

    def update(self, step: int, rates: Rates) -> None:
        """Go from the weights of `step` to those of the next."""
        self._previous.copy_(self._vector)
        self._shrink = rates.lr * rates.weight_decay
        mean, square = self.moments
        adamw(
            [self._vector],
            [self._gradient],
            [mean],
            [square],
            [],
            [self._vector.new_tensor(step)],
            fused=True,
            amsgrad=False,
            beta1=rates.betas[0],
            beta2=rates.betas[1],
            lr=rates.lr,
            weight_decay=rates.weight_decay,
            eps=1e-8,
            maximize=False,
        )

    def norms(self) -> dict[str, float]:
        """Of the weights and their gradient, and of the two parts of the update that led here."""
        decay_step = self._shrink * self._previous
        vectors = {
            "weight_norm": self._vector,
            "gradient_norm": self._gradient,
            "adam_step_norm": self._vector - self._previous + decay_step,
            "decay_step_norm": decay_step,
        }
        return {name: vector.norm().item() for name, vector in vectors.items()}


def _shaped_like(weights: Weights, vector: Tensor) -> Weights:
    tensors = weights.tensors()
    parts = vector.split([tensor.numel() for tensor in tensors.values()])
    return Weights(
        **{name: part.view_as(tensors[name]) for name, part in zip(tensors, parts, strict=True)}
    )
