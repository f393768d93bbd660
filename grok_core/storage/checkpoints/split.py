"""The pairs that a file's network was trained on, where the file shows them."""

import math

import torch
from torch import Tensor

from grok_core.models.network import Network
from grok_core.storage.checkpoints.config import Config
from grok_core.storage.checkpoints.logs import Logs
from grok_core.tasks.task import Task

UNKNOWN_SPLIT = "The split is unknown, so all figures are for all inputs."
# A loss is often logged one update before the weights are saved.
_CLOSE, _FAR = 1.1, 2.0


def claimed_split(indices: Tensor, config: Config, p: int) -> Tensor | None:
    """Return the training pairs at [a, b] by the file's indices, or else by the paper's split."""
    if (seen := _pairs_at(indices, p)) is not None:
        return seen
    seed, fraction = config.first("seed"), config.first("frac_train")
    if isinstance(seed, int) and isinstance(fraction, float) and 0 < int(fraction * p**2) < p**2:
        return Task(p).training_pairs(fraction, seed)
    return None


def certain_split(
    indices: Tensor, config: Config, logs: Logs, last: Network
) -> tuple[Tensor | None, str]:
    """Return the training pairs if they are certain, and a sentence on how that is known."""
    train, test = logs.last("train_loss"), logs.last("test_loss")

    def ratio(pairs: Tensor, logged: float | None) -> float:
        found = max(last.scores[pairs].loss, 1e-30) if logged else math.nan
        return max(found / logged, logged / found) if logged else math.nan

    if (seen := _pairs_at(indices, last.task.p)) is not None:
        # The indices are read as a · p + b. A train loss far from the log shows that they are not.
        if not ratio(seen, train) > _FAR or max(train or 0, last.scores[seen].loss) < 1e-6:
            return seen, "The split is the file's own."
        return None, "The split is unknown: the file's indices do not reproduce its logged loss."
    # Any split reproduces two losses that are alike.
    if train and test and test > _FAR * train:
        seen = claimed_split(indices, config, last.task.p)
        if seen is not None and max(ratio(seen, train), ratio(~seen, test)) < _CLOSE:
            return seen, "The split from the file's seed reproduces its logged losses."
    return None, UNKNOWN_SPLIT


def _pairs_at(places: Tensor, p: int) -> Tensor | None:
    if (
        not 0 < len(places) < p * p
        or not ((places >= 0) & (places < p * p) & (places % 1 == 0)).all()
    ):
        return None
    return torch.zeros(p * p, dtype=torch.bool).index_fill_(0, places.long(), True).view(p, p)
