"""What pre-training gives: one small transformer learns to add from three kinds of embedding.

`scratch` learns its own. `pretrained` gets a language model's number embeddings, frozen. `shuffled`
gets the same vectors dealt to the wrong numbers, which keeps their statistics and loses their
waves. As in GPT-2, the embeddings also read the answer out.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn
lazy import pandas as pd

from grok_core.analysis.spectra import Spectrum
from grok_core.arguments import whole_number
from grok_core.devices import require_device, tuned_cpu
from grok_core.errors import GrokError
from grok_core.lm.embeddings import NumberEmbeddings
from grok_core.lm.error_counts import ErrorCounts
from grok_core.lm.model import OnProgress
from grok_core.lm.problems import LARGEST_OPERAND, pairs_in
from grok_core.result import Result, frame

Start = Literal["scratch", "pretrained", "shuffled"]

EPOCHS = 10
_HEADS, _D_ATTENTION, _D_MLP = 4, 64, 192
_BATCH, _LR = 256, 1e-3
_INITIAL_SIZE = 0.02  # of every weight, as in GPT-2 before its training
# In float32 whatever the default type is, so that a seed always gives the same weights.
_Linear = partial(nn.Linear, dtype=torch.float32)
_Norm = partial(nn.LayerNorm, dtype=torch.float32)


@dataclass(frozen=True, eq=False)
class SmallRun(Result):
    start: str
    seed: int
    train_loss: Tensor  # [epoch]: the mean over its batches
    validation_accuracy: Tensor  # [epoch]
    test: ErrorCounts
    spectrum: Spectrum  # of the embeddings at the end

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the loss and the accuracy of each epoch."""
        columns = {"train_loss": self.train_loss, "validation_accuracy": self.validation_accuracy}
        return frame({"epoch": range(1, len(self.train_loss) + 1), **columns}, "epoch")


@torch.inference_mode(False)  # which also turns gradients on
def compare_starts(
    embeddings: NumberEmbeddings,
    seeds: int = 3,
    epochs: int = EPOCHS,
    device: str = "cpu",
    on_progress: OnProgress = lambda _: None,
) -> tuple[SmallRun, ...]:
    """Train every start with every seed. A seed gives all starts the same layers and batches."""
    if not isinstance(embeddings, NumberEmbeddings):
        kind = type(embeddings).__name__
        raise GrokError(f"The embeddings must come from number_embeddings, not be a {kind}.")
    seeds = whole_number("The number of seeds", seeds, 1, 100)
    epochs = whole_number("The number of epochs", epochs, 1, 1000)
    require_device(device)
    runs: list[SmallRun] = []
    total = seeds * len(get_args(Start))
    with tuned_cpu():
        for start in get_args(Start):
            for seed in range(seeds):
                run = _train(
                    embeddings,
                    start,
                    seed,
                    epochs,
                    device,
                    lambda share: on_progress((len(runs) + share) / total),
                )
                runs.append(run)
    return tuple(runs)


class _Layer(nn.Module):
    """Narrow attention and a narrow MLP, on a stream as wide as the embeddings."""

    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(_Norm(d_model) for _ in range(2))
        self.query = _Linear(d_model, _D_ATTENTION)
        self.key_and_value = _Linear(d_model, 2 * _D_ATTENTION)
        self.out = _Linear(_D_ATTENTION, d_model)
        self.mlp = nn.Sequential(_Linear(d_model, _D_MLP), nn.GELU(), _Linear(_D_MLP, d_model))

    def forward(self, stream: Tensor, first: int) -> Tensor:
        """[pair, position, d_model], computed from position `first` on."""
        normed = self.norms[0](stream)
        parts = self.query(normed[:, first:]), *self.key_and_value(normed).chunk(2, dim=-1)
        query, key, value = (part.unflatten(-1, (_HEADS, -1)).transpose(1, 2) for part in parts)
        mixed = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        stream = stream[:, first:] + self.out(mixed)
        return stream + self.mlp(self.norms[1](stream))


class _SmallTransformer(nn.Module):
    def __init__(self, table: Tensor, frozen: bool) -> None:
        super().__init__()
        d_model = table.shape[1]
        self.table = nn.Parameter(table.clone(), requires_grad=not frozen)
        self.positions = nn.Parameter(_INITIAL_SIZE * torch.randn(2, d_model, dtype=torch.float32))
        self.first, self.last, self.norm = _Layer(d_model), _Layer(d_model), _Norm(d_model)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.normal_(module.weight, std=_INITIAL_SIZE)
                nn.init.zeros_(module.bias)

    def forward(self, pairs: Tensor) -> Tensor:
        """[pair, 2] to logits [pair, number], read at the position of b."""
        stream = F.embedding(pairs, self.table) + self.positions
        return self.norm(self.last(self.first(stream, 0), 1))[:, 0] @ self.table.T


def _train(
    embeddings: NumberEmbeddings,
    start: Start,
    seed: int,
    epochs: int,
    device: str,
    on_progress: OnProgress,
) -> SmallRun:
    size = min(LARGEST_OPERAND["add"], embeddings.largest_number // 2) + 1
    numbers = NumberEmbeddings(embeddings.name, embeddings.vectors[: 2 * size - 1])
    train, validation, test = (
        pairs_in("add", part)[:size, :size].nonzero().to(device)
        for part in ("train", "validation", "test")
    )
    if not (len(validation) and len(test)):
        raise GrokError(f"{embeddings.name} has too few whole numbers to hold any sums out.")
    generator = torch.Generator().manual_seed(seed)
    tables = {
        "scratch": _INITIAL_SIZE * torch.empty_like(numbers.vectors).normal_(generator=generator),
        "pretrained": numbers.vectors,
        "shuffled": numbers.shuffled(seed).vectors,
    }
    with torch.random.fork_rng():  # torch's layers draw from the global generator
        torch.manual_seed(seed)
        network = _SmallTransformer(tables[start], frozen=start != "scratch").to(device)
    optimizer = torch.optim.AdamW(network.parameters(), _LR, betas=(0.9, 0.98), fused=True)
    steps = epochs * math.ceil(len(train) / _BATCH)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 100, 1, 2 * (1 - step / steps))
    )

    @torch.no_grad()
    def errors_on(pairs: Tensor) -> ErrorCounts:
        return ErrorCounts((network(pairs).argmax(1) - pairs.sum(1)).cpu())

    losses, accuracies = [], []
    for epoch in range(epochs):
        total = 0.0
        for batch in train[torch.randperm(len(train), generator=generator)].split(_BATCH):
            loss = F.cross_entropy(network(batch), batch.sum(1))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item() * len(batch)
        losses.append(total / len(train))
        accuracies.append(errors_on(validation).accuracy)
        on_progress((epoch + 1) / epochs)
    spectrum = numbers.periods.spectrum(network.table.detach().cpu())
    train_loss, accuracy = torch.tensor([losses, accuracies], dtype=torch.float32)
    return SmallRun(start, seed, train_loss, accuracy, errors_on(test), spectrum)
