"""What the models share whose weights this library holds: a transformer and an MLP."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from grok_core.models.model import BATCH_SIZE, LOGITS, Activations, LossGradient, Model, Site
from grok_core.tasks.loss import gradient_in_place

ACTIVATIONS: Mapping[str, Callable[[Tensor], Tensor]] = frozendict(
    relu=F.relu,
    gelu=F.gelu,
    gelu_tanh=partial(F.gelu, approximate="tanh"),
    silu=F.silu,
    tanh=torch.tanh,
    square=torch.square,
)


class Weighted(Model):
    """A model that is defined by named tensors."""

    @abstractmethod
    def tensors(self) -> dict[str, Tensor]:
        """Return every weight by its name."""

    @abstractmethod
    def with_tensors(self, tensors: Mapping[str, Tensor]) -> Self:
        """Return the same architecture with other weights."""

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors().values())

    def squared_weights(self) -> float:
        return flat(self.tensors()).square().sum().item()

    def loss_gradient(self, a: Tensor, b: Tensor, answers: Tensor) -> LossGradient:
        return _Autograd(a, b, answers)

    @torch.inference_mode(False)
    def for_autograd(self) -> Self:
        return self.with_tensors({name: each.clone() for name, each in self.tensors().items()})


def flat(tensors: Mapping[str, Tensor]) -> Tensor:
    """Join tensors into one float64 vector."""
    return torch.cat([tensor.flatten() for tensor in tensors.values()]).double()


def shifted(embedding: Tensor, shift: Tensor | None) -> Tensor:
    """Apply one of `Interventions.shifts`."""
    return embedding if shift is None else embedding + shift


class _Autograd:
    def __init__(self, a: Tensor, b: Tensor, answers: Tensor) -> None:
        self.batch_inputs = list(zip(a.split(BATCH_SIZE), b.split(BATCH_SIZE), strict=True))
        self._answers, self._share = answers.split(BATCH_SIZE), 1 / len(answers)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def __call__(self, model: Weighted, watch: Callable[[int, Activations], None]) -> Tensor:
        model = model.for_autograd()
        weights = {name: tensor.requires_grad_() for name, tensor in model.tensors().items()}
        sites = [Site("neurons", n) for n, layer in enumerate(model.layers) if layer.neurons]
        for index, (a, b) in enumerate(self.batch_inputs):
            seen = model.run(a.clone(), b.clone(), [LOGITS, *sites])
            to_logits = seen[LOGITS].detach().clone()
            gradient_in_place(to_logits, self._answers[index], self._share)
            seen[LOGITS].backward(to_logits)
            watch(index, {site: values.detach() for site, values in seen.items()})
        return flat({name: w.grad for name, w in weights.items() if w.grad is not None})
