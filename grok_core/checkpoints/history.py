"""What a checkpoint file says about its training: earlier states, logged losses, and the split."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor

from grok_core.checkpoints.layouts import is_plain_tensor, is_state_dict, key_text
from grok_core.errors import GrokError
from grok_core.network.evaluation import Network

MOST_STATES = 20_000
_WRAPPERS = ("model", "state_dict", "model_state_dict", "model_state", "net", "weights")
_HISTORIES = {"state_dicts": "epochs", "checkpoints": "checkpoint_epochs"}
_MOST_POINTS = 20_000
# A loss is often logged one update before the weights are saved.
_CLOSE, _FAR = 1.1, 2.0

State = Mapping[Any, Any]


def states_in(saved: Mapping[Any, Any]) -> dict[int, State]:
    """By step, in order."""
    states = _earlier_states(saved)
    final = next(filter(is_state_dict, [saved, *(saved.get(key) for key in _WRAPPERS)]), None)
    if final is None:
        if states:
            return states
        if any("loss" in key_text(key) for key in saved):
            raise GrokError("it holds only loss curves, and no weights")
        raise GrokError(
            "it holds no weights in the layout of the paper or of TransformerLens "
            "(there is no embed.W_E or embed.weight)"
        )
    last, logged = max(states, default=-1), _numbers(saved.get("train_losses"))
    named = (saved.get(key) for key in ("epoch", "step"))
    step = next(
        (int(n) for n in named if isinstance(n, Integral) and 0 <= int(n) < 2**31), len(logged) - 1
    )
    if states and _are_equal(states[last], final):
        return states
    return states | {max(step, last + 1): final}


def curves_in(saved: Mapping[Any, Any]) -> dict[str, Tensor]:
    """The train loss is taken as logged at every step, and the test loss at an even interval."""
    train, test = (_numbers(saved.get(f"{part}_losses")) for part in ("train", "test"))
    interval = _interval(len(train), len(test))
    if interval is None:
        return {}
    steps = torch.arange(0, len(train), interval)[: len(test)]
    stride = math.ceil(len(steps) / _MOST_POINTS)
    curves = {"step": steps.double(), "train_loss": train[steps], "test_loss": test[: len(steps)]}
    finite = curves["train_loss"].isfinite() & curves["test_loss"].isfinite()
    return {name: curve[finite][::stride] for name, curve in curves.items()} if finite.any() else {}


def split_in(
    saved: Mapping[Any, Any], config: Mapping[str, Any], last: Network
) -> tuple[Tensor | None, str]:
    """The training pairs at [a, b] if they are certain, and a sentence on how that is known."""
    logged = [_last_logged(saved, part) for part in ("train", "test")]

    def ratios(seen: Tensor) -> list[float]:
        found = (max(last.scores[pairs].loss, 1e-30) for pairs in (seen, ~seen))
        return [
            max(f / own, own / f) if own else math.nan for f, own in zip(found, logged, strict=True)
        ]

    if (seen := _pairs_at(saved.get("train_indices"), last.task.p)) is not None:
        # The indices are read as a · p + b. A train loss far from the log shows that they are not.
        if not ratios(seen)[0] > _FAR or max(logged[0] or 0, last.scores[seen].loss) < 1e-6:
            return seen, "The split is the file's own."
        return None, "The split is unknown: the file's indices do not reproduce its logged loss."
    seed, fraction = config.get("seed"), config.get("frac_train")
    if (
        isinstance(seed, int)
        and isinstance(fraction, float)
        and 0 < int(fraction * last.task.p**2) < last.task.p**2
    ):
        seen = last.task.training_pairs(fraction, seed)
        train, test = logged
        # Any split reproduces two losses that are alike.
        if train and test and test > _FAR * train and all(r < _CLOSE for r in ratios(seen)):
            return seen, "The split from the file's seed reproduces its logged losses."
    return None, "The split is unknown, so all figures are for all inputs."


def _interval(steps: int, logged: int) -> int | None:
    """A short log fits several intervals. Then only a single round one is believed."""
    if not 0 < logged <= steps:
        return None
    nearby = range(max(steps // (logged + 1), 1), steps // max(logged - 1, 1) + 1)
    fitting = [n for n in nearby if logged in (steps // n, math.ceil(steps / n))]
    if len(fitting) > 1:
        fitting = [n for n in fitting if str(n).rstrip("0") in ("1", "2", "5")]
    return fitting[0] if len(fitting) == 1 else None


def _earlier_states(saved: Mapping[Any, Any]) -> dict[int, State]:
    for states_key, steps_key in _HISTORIES.items():
        states, steps = saved.get(states_key), _numbers(saved.get(steps_key))
        if not isinstance(states, list | tuple) or not states:
            continue
        if len(states) > MOST_STATES:
            raise GrokError(f"it holds {len(states):,} states, and the limit is {MOST_STATES:,}")
        if len(steps) != len(states):
            raise GrokError(f"it has {len(states):,} {states_key} but {len(steps):,} {steps_key}")
        listed = steps.tolist()
        whole = all(0 <= step < 2**31 and step == int(step) for step in listed)
        if not whole or any(one >= other for one, other in pairwise(listed)):
            raise GrokError(f"its {steps_key} are not whole numbers in rising order")
        unwrapped = [s.get("model", s) if isinstance(s, Mapping) else s for s in states]
        if not all(map(is_state_dict, unwrapped)):
            raise GrokError(f"its {states_key} are not all state dicts of a known layout")
        return dict(zip(map(int, listed), unwrapped, strict=True))
    return {}


def _numbers(values: object) -> Tensor:
    """Empty unless it is a plain list of numbers."""
    if isinstance(values, Tensor):
        if is_plain_tensor(values) and values.ndim <= 1 and values.numel() < 10**7:
            return values.detach().double().flatten()
    elif isinstance(values, Real):
        return _numbers([values])
    elif isinstance(values, Sequence) and all(isinstance(v, Real | Tensor) for v in values):
        try:
            return torch.tensor([float(value) for value in values], dtype=torch.float64)
        except OverflowError, RuntimeError, ValueError:
            pass
    return torch.zeros(0, dtype=torch.float64)


def _last_logged(saved: Mapping[Any, Any], part: str) -> float | None:
    logs = (_numbers(saved.get(key)) for key in (f"{part}_loss", f"{part}_losses"))
    return next((log[-1].item() for log in logs if len(log) and log[-1] > 0), None)


def _pairs_at(indices: object, p: int) -> Tensor | None:
    places = _numbers(indices)
    if (
        not 0 < len(places) < p * p
        or not ((places >= 0) & (places < p * p) & (places % 1 == 0)).all()
    ):
        return None
    return torch.zeros(p * p, dtype=torch.bool).index_fill_(0, places.long(), True).view(p, p)


def _are_equal(one: State, other: State) -> bool:
    def equal(a: object, b: object) -> bool:
        if not (is_plain_tensor(a) and is_plain_tensor(b)):
            return False
        if a.dtype != b.dtype or a.numel() >= 10**8:
            return False
        # torch cannot compare a float8 tensor with itself.
        return a.float().equal(b.float()) if a.itemsize == 1 else a.equal(b)

    return one.keys() == other.keys() and all(equal(one[key], other[key]) for key in one)
