"""The losses and accuracies that a training script logged, and the steps that they belong to."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice, zip_longest
from typing import Any

import torch
from torch import Tensor

from grok_core.storage.checkpoints.sections import Section, by_step
from grok_core.storage.checkpoints.stand_ins import (
    elements_of,
    key_text,
    number_of,
    numbers_of,
    tensor_of,
)

_MOST_POINTS, _MOST_ROWS, _MOST_FIELDS, _MOST_KEYS, _MOST_SERIES = 20_000, 10**6, 50, 500, 30
_COUNTERS = (
    "step",
    "_step",
    "global_step",
    "iteration",
    "iter",
    "iter_num",
    "epoch",
    "current_epoch",
)
_TOTALS = ("steps", "epochs")  # these may only be planned, so they count where nothing else does
_ROUND_INTERVALS = [n * 10**power for n in (1, 2, 5) for power in range(10)]
_PARTS = dict.fromkeys(["train", "training", "tr"], "train") | dict.fromkeys(
    ["test", "testing", "val", "valid", "validation", "eval"], "test"
)
_MEASURES = (
    dict.fromkeys(["loss", "losses"], "loss")
    | dict.fromkeys(["acc", "accs", "accuracy", "accuracies"], "accuracy")
    | {word + s: "step" for word in ("step", "epoch", "iter", "iteration") for s in ("", "s")}
)
_FILLERS = re.compile(r"hist|history|curves?|lists?|values|all|final|last|global|logs?|logged|")


@dataclass(frozen=True, eq=False)
class Series:
    values: Tensor
    steps: Tensor | None = None  # None where the file does not list them


@dataclass(frozen=True, eq=False)
class Logs:
    """Both are by names such as "train_loss" and "test_accuracy"."""

    series: Mapping[str, Series] = field(default_factory=dict)
    single: Mapping[str, float] = field(default_factory=dict)  # saved with the last state

    def last(self, name: str) -> float | None:
        """Return the last value of a loss, if it is a usable one."""
        listed = self.series[name].values[-1].item() if name in self.series else None
        return next((v for v in (self.single.get(name), listed) if v and 0 < v < math.inf), None)

    def listed_ends(self) -> list[int]:
        """Return the last step of each series that lists its steps."""
        return [int(each.steps[-1]) for each in self.series.values() if each.steps is not None]

    def last_step(self) -> int:
        """Return the last step that is listed, or else the last index of the longest series."""
        indices = [len(each.values) - 1 for each in self.series.values()]
        return max(self.listed_ends() + indices, default=0)

    def starts_late(self, p: int) -> bool:
        """Say whether the first loss came after some steps. An untrained one is at least log p."""
        first = self.series.get("train_loss", self.series.get("test_loss"))
        return first is not None and bool(first.values[0] < math.log(p))

    def at(self, step: int) -> Logs:
        """Keep only what was logged at an earlier state's step."""
        logged = {
            name: each.values[each.steps == step]
            for name, each in self.series.items()
            if each.steps is not None
        }
        return Logs(single={name: value.item() for name, value in logged.items() if len(value)})


def step_in(entries: Mapping[Any, Any], last_listed: int = -2) -> int | None:
    """Return the step that a checkpoint or a row of a log names.

    Of an epoch and a step it is the larger, unless the other is where the file's log ends.
    """
    for keys in (_COUNTERS, _TOTALS):
        numbers = (number_of(entries[key]) for key in keys if key in entries)
        if steps := [int(n) for n in numbers if n is not None and 0 <= n < 2**31 and n % 1 == 0]:
            return max(steps, key=lambda step: (abs(step - last_listed) <= 1, step))
    return None


def rising_steps(values: object) -> Tensor | None:
    """Return a list of steps, if they are whole numbers in rising order."""
    steps = numbers_of(values)
    whole = ((steps >= 0) & (steps < 2**31) & (steps % 1 == 0)).all()
    return steps if len(steps) and whole and (steps.diff() > 0).all() else None


def logs_in(sections: Iterable[Section]) -> Logs:
    """Find the logs in a saved object, under their usual names."""
    series: dict[str, Series] = {}
    single: dict[str, float] = {}
    listed_steps: list[tuple[tuple[str, ...], str, Tensor]] = []
    homes: dict[str, tuple[str, ...]] = {}
    named = []
    tables: list[list[tuple[int | None, dict[str, float]]]] = []
    for path, entries in sections:
        for key, value in () if by_step(entries) else islice(entries.items(), _MOST_KEYS):
            if found := _name_of((*path, key_text(key)[:100])):
                named.append((found[1], found[0], path, value))
            if len(tables) < 2 and (
                rows := _rows_of(value)
            ):  # training and testing may have one each
                tables.append(rows)
    for _, name, path, value in sorted(named, key=lambda each: each[0])[:_MOST_SERIES]:
        if name.endswith("step"):
            if (steps := rising_steps(value)) is not None:
                listed_steps.append((path, name, steps))
        elif not elements_of(value) and (number := number_of(value)) is not None:
            single.setdefault(name, number)
        elif name not in series and (found_series := _series_of(value)):
            series[name], homes[name] = found_series, path
    for name, each in series.items():
        fitting = [
            (path != homes[name], steps_name == "step", -int(steps[-1]), index)
            for index, (path, steps_name, steps) in enumerate(listed_steps)
            if len(steps) == len(each.values) and steps_name in ("step", f"{_part(name)}_step")
        ]
        if each.steps is None and fitting:
            series[name] = Series(each.values, listed_steps[min(fitting)[-1]][2])
    for rows in tables:
        series = series_by_row(rows) | series
    return Logs(series, single)


def _rows_of(value: object) -> list[tuple[int | None, dict[str, float]]]:
    """Read rows with losses or accuracies, from a list or from a dictionary by step."""
    stepped = by_step(value)
    rows = list(stepped.values()) or elements_of(value)[:_MOST_ROWS]
    if not any(isinstance(row, Mapping) and single_values(row) for row in rows[:3]):
        return []
    return [
        (step_in(row) if step is None else step, single_values(row))
        for step, row in zip_longest(stepped, rows)
        if isinstance(row, Mapping)
    ]


def single_values(row: Mapping[Any, Any]) -> dict[str, float]:
    """Return the losses and accuracies in one row of a log, or in one checkpoint."""
    values: dict[str, float] = {}
    for key, value in islice(row.items(), _MOST_FIELDS):
        found = _name_of((key_text(key)[:100],))
        if found and not found[0].endswith("step") and (number := number_of(value)) is not None:
            values.setdefault(found[0], number)
    return values


def series_by_row(rows: Iterable[tuple[int | None, Mapping[str, float]]]) -> dict[str, Series]:
    """Gather rows, each with its step if that is known, into a series for each name."""
    columns: dict[str, list[tuple[int | None, float]]] = {}
    for step, values in rows:
        for name, value in values.items():
            columns.setdefault(name, []).append((step, value))
    return {
        name: Series(numbers_of([v for _, v in column]), rising_steps([s for s, _ in column]))
        for name, column in columns.items()
    }


def with_steps(logs: Logs, last_step: int | None, intervals: Sequence[int], p: int) -> Logs:
    """Give each series its steps where they can be worked out.

    A series that spans the training evenly has the interval that fits `last_step`, of which a
    config's `intervals` come first. Without a last step, the longest is taken as one for each step.
    """
    last = logs.last_step() if last_step is None else last_step
    series = {name: _without_padding(each, last) for name, each in logs.series.items()}
    counts = [len(each.values) for each in series.values()]
    late = max(counts, default=0) < last and logs.starts_late(p)
    for name, each in series.items():
        values, shortest = each.values, min(counts)
        if each.steps is None and shortest in (last, last + 1) and len(values) % shortest == 0:
            batches = len(values) // shortest  # one loss may be logged for each batch of a step
            values = values[batches - 1 :: batches]
        listed = (other.steps for other in logs.series.values() if len(other.values) == len(values))
        steps = next((steps for steps in (each.steps, *listed) if steps is not None), None)
        spanned = _spanning(last, len(values), intervals, late) if steps is None else steps
        series[name] = Series(values, spanned)
    return Logs(series, logs.single)


def _without_padding(each: Series, last: int) -> Series:
    """Cut off the unused end of an array that was made long enough for the whole training."""
    if each.steps is None and not each.values[last + 1 :].nan_to_num().any():
        return Series(each.values[: last + 1])
    return each


def _spanning(last: int, count: int, intervals: Sequence[int], late: bool) -> Tensor | None:
    """Return the steps at which `count` values span the training evenly, if they are certain."""
    places = torch.arange(count).double()
    if count >= last:
        return places
    interval, likely = even_interval(last + 1, count, intervals), (*intervals, *_ROUND_INTERVALS)
    if interval not in likely and count > 2 and (last + 1) / (count - 1) in likely:
        # As in `if step % k == 0 or step == steps - 1`.
        return (places * (last + 1) / (count - 1)).clamp_max(last)
    if interval is None:
        return None
    ends_at_last = late and count * interval in (last, last + 1)
    return interval * places + (last - (count - 1) * interval if ends_at_last else 0)


def even_interval(steps: int, logged: int, preferred: Sequence[int] = ()) -> int | None:
    """Return the interval at which so many values span so many steps.

    A short log fits several intervals. Then only a preferred or a single round one is believed.
    """
    if not 0 < logged <= steps:
        return None

    def fits(interval: int) -> bool:
        return logged in (steps // interval, math.ceil(steps / interval))

    nearby = range(max(steps // (logged + 1), 1), steps // max(logged - 1, 1) + 1)
    fitting = list(islice(filter(fits, nearby), 2))
    if len(fitting) > 1:
        fitting = [*filter(fits, preferred)][:1] or [
            n for n in _ROUND_INTERVALS if n in nearby and fits(n)
        ]
    return fitting[0] if len(fitting) == 1 else None


def curves_of(logs: Logs) -> dict[str, Tensor]:
    """Return the curves of a `Run`: the series at the steps where both losses were logged."""
    known = {name: s for name, s in logs.series.items() if s.steps is not None}
    if not known.keys() >= {"train_loss", "test_loss"}:
        return {}

    def usable_steps(name: str) -> Tensor:
        return known[name].steps[known[name].values.isfinite()]  # type: ignore[index]

    steps = usable_steps("train_loss")
    steps = steps[torch.isin(steps, usable_steps("test_loss"))]
    if not len(steps):
        return {}
    curves = {"step": (steps := steps[:: math.ceil(len(steps) / _MOST_POINTS)])}
    for name in ("train_loss", "test_loss", "train_accuracy", "test_accuracy"):
        if name in known and torch.isin(steps, usable_steps(name)).all():
            curve = known[name].values[torch.searchsorted(known[name].steps, steps)]  # type: ignore[arg-type]
            curves[name] = curve / 100 if name.endswith("accuracy") and curve.max() > 1 else curve
    return curves


def why_no_curves(logs: Logs) -> str | None:
    """Say why a file with a logged loss has no curves."""
    losses = [name for name in ("train_loss", "test_loss") if name in logs.series]
    if len(losses) == 1:
        return f"It logs only a {_part(losses[0])} loss, and curves need both."
    return "Its losses have no curves, as their steps are unknown or differ." if losses else None


def _part(name: str) -> str:
    return name.partition("_")[0]


@lru_cache(1024)
def _name_of(path: tuple[str, ...]) -> tuple[str, int] | None:
    """Return what a key logs, such as "test_loss" or "step", and a rank among such keys."""
    *outer, words = (
        re.split(r"[^a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()) for key in path
    )
    if not all(w in _PARTS or w in _MEASURES or _FILLERS.fullmatch(w) for w in words):
        return None
    around = [word for key in reversed(outer) for word in key]
    # In {"train": {"loss": ...}} and {"losses": {"train": ...}}, the outer key is half the name.
    part = next((word for word in (*words, *around) if word in _PARTS), None)
    measures = [_MEASURES[word] for word in (*words, *around) if word in _MEASURES]
    if not measures or "best" in around or not any(w in _PARTS or w in _MEASURES for w in words):
        return None
    if words[0] == "log" and measures[0] != "step":  # a logarithm
        return None
    own = [_MEASURES[word] for word in words if word in _MEASURES] or measures
    # "loss_steps" are steps, and "epoch_losses" are losses.
    if set(own) == {"step"} or words[-1] in ("steps", "epochs"):
        return f"{_PARTS[part]}_step" if part else "step", 0
    measure = next(each for each in own if each != "step")
    rank = 0 if part in ("train", "test") else 1 if part else 2
    return f"{_PARTS[part or 'train']}_{measure}", rank


def _series_of(value: object) -> Series | None:
    """Read numbers, pairs of a step and a number, or a dictionary of numbers by step."""
    rows = elements_of(value) or list(by_step(value).items())
    if (array := tensor_of(value)) is not None and array.shape[1:] == (2,):
        found = Series(numbers_of(array[:, 1]), rising_steps(array[:, 0].contiguous()))
    elif rows and all(len(elements_of(row)) == 2 for row in rows):
        steps, values = ([elements_of(row)[column] for row in rows] for column in range(2))
        found = Series(numbers_of(values), rising_steps(steps))
    else:  # None stands for a step that was not measured
        found = Series(numbers_of([math.nan if row is None else row for row in rows] or value))
    return found if len(found.values) else None
