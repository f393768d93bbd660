"""Networks that have the same state dict as the usual one, and tests that tell them apart.

A variant is only run to find out whether a guess at a file's settings can be trusted.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from grok_core.models.network import Network
from grok_core.models.transformer import Transformer
from grok_core.percent import LEARNED
from grok_core.storage.checkpoints.logs import Logs
from grok_core.storage.checkpoints.operations import accuracies, sample_pairs
from grok_core.tasks.loss import score
from grok_core.tasks.task import Task

# How far a loss may be from the log, as a ratio's logarithm. Without the split, every round
# training fraction is tried, so a chance match is likelier.
_NEAR, _NEAR_WITHOUT_SPLIT = 0.01, 0.002
_LARGEST_DRIFT = 0.02
# A variant is ruled out when it is this many times further from the log, and beyond rounding.
_FURTHER, _ROUNDING = 20, 1e-4


@dataclass(frozen=True, eq=False)
class Variant:
    """One setting of an `Architecture` with another value than the usual one."""

    name: str
    setting: str  # a key of `config.HIDDEN`
    changes: Mapping[str, Any]

    def of(self, model: Transformer) -> Transformer:
        """Return the network that the same weights are with this setting."""
        return replace(model, architecture=replace(model.architecture, **self.changes))


VARIANTS = (
    Variant("GELU", "activation", {"activation": "gelu"}),
    Variant("SiLU", "activation", {"activation": "silu"}),
    Variant("unscaled attention", "attention scale", {"attention_divisor": 1.0}),
    Variant("LayerNorm without weights", "norm", {"norm": "layer"}),
    Variant("RMSNorm without weights", "norm", {"norm": "rms"}),
    Variant("shortformer positions", "kind of positions", {"positions_in_stream": False}),
    Variant("bidirectional attention", "attention direction", {"causal": False}),
)


def better_variant(
    model: Transformer, settings: Collection[str], accuracy: float
) -> tuple[Variant, Task] | None:
    """Find a variant in these settings that has learned an operation, where the guess has not."""
    if accuracy >= LEARNED:
        return None
    a, b = sample_pairs(model.p, 1024)
    found = [
        (share, variant, task)
        for variant in VARIANTS
        if variant.setting in settings
        for task, share in accuracies(variant.of(model).logits(a, b), a, b, model.p).items()
        if share >= LEARNED and 1 - share < (1 - accuracy) / 5
    ]
    return max(found, key=lambda each: each[0])[1:] if found else None


@dataclass(frozen=True, eq=False)
class LoggedLosses:
    """A file's last losses, which may be on all inputs or on the two parts of a split."""

    train: float | None
    test: float | None
    seen: Tensor | None  # the training pairs that the file claims, flat
    drift: float  # by how much the losses move in a step, since a log can be one step off

    @classmethod
    def of(cls, logs: Logs, seen: Tensor | None) -> LoggedLosses | None:
        train, test = logs.last("train_loss"), logs.last("test_loss")
        drifts = [0.0]
        for name, each in logs.series.items():
            if name.endswith("loss") and each.steps is not None and len(each.steps) > 1:
                change = each.values[-2:].log().diff().abs() / each.steps[-2:].diff()
                drifts.append(change.nan_to_num(0).item())
        flat = None if seen is None else seen.flatten()
        return (
            cls(train, test, flat, min(2 * max(drifts), _LARGEST_DRIFT)) if train or test else None
        )

    def ratios(self, losses: Tensor) -> list[tuple[float, float]]:
        """Compare each input's loss with the log in every way that it may be meant.

        Return each ratio's logarithm with its tolerance.
        """
        mean, train, test = losses.mean().item(), self.train, self.test
        pairs = [(mean, train, _NEAR), (mean, test, _NEAR)]
        if self.seen is not None:
            pairs.append((losses[self.seen].mean().item(), train, _NEAR))
            pairs.append((losses[~self.seen].mean().item(), test, _NEAR))
        if train and test:
            lowest = losses.sort().values.cumsum(0)
            for count in (int(len(losses) * percent / 100) for percent in range(5, 100, 5)):
                # No training set has a lower loss than the easiest inputs.
                if count and lowest[count - 1] <= 1.1 * count * train:
                    share = count / len(losses)
                    pairs.append((mean, share * train + (1 - share) * test, _NEAR_WITHOUT_SPLIT))
        return [
            (math.log(max(found, 1e-300) / logged), tolerance + self.drift)
            for found, logged, tolerance in pairs
            if logged
        ]

    def miss(self, losses: Tensor) -> float:
        """Return the distance to the log, or infinity if the losses do not reproduce it."""
        return min((abs(r) for r, most in self.ratios(losses) if abs(r) <= most), default=math.inf)

    def fit(self, network: Network) -> bool:
        """Say whether a network reproduces the log."""
        return self.miss(network.scores.losses.flatten()) < math.inf

    def settle(
        self, guess: Network, model: Transformer, settings: Collection[str]
    ) -> tuple[bool, Variant | None]:
        """Say whether the guess reproduces the log, and name a variant that does so too."""
        own = self.miss(guess.scores.losses.flatten())
        bar = max(_FURTHER * own, _ROUNDING)
        misses = {
            variant: self.miss(losses)
            for variant in VARIANTS
            if variant.setting in settings
            and (losses := self._losses(variant.of(model), guess)) is not None
        }
        close = [variant for variant, miss in misses.items() if miss <= bar and miss < math.inf]
        return own < math.inf, min(close, key=misses.__getitem__, default=None)

    def _losses(self, variant: Transformer, guess: Network) -> Tensor | None:
        """Return each input's loss, unless the variant equals the guess or exceeds the log."""
        p, answers = guess.task.p, guess.task.answers.flatten()
        own = guess.scores.odds_against.flatten()
        losses, same = torch.zeros(p * p, dtype=torch.float64), True
        # A few hard inputs make up most of the loss, so they show soonest that it is too high.
        hardest = own.argsort(descending=True)
        for inputs in filter(len, hardest.tensor_split([128, *range(1024, p * p, 4096)])):
            scores = score(variant.logits(inputs // p, inputs % p), answers[inputs])
            losses[inputs] = scores.losses
            same = same and torch.allclose(scores.odds_against, own[inputs], rtol=1e-5, atol=1e-4)
            # The inputs that are left can only add to it.
            if not any(ratio <= most for ratio, most in self.ratios(losses)):
                return None
        return None if same else losses
