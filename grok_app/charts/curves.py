"""Loss and accuracy over training."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
from torch import Tensor

from grok_app.charts.colours import TEST, TRAIN
from grok_app.charts.figure import SMALLEST_LOSS, Figure
from grok_app.charts.lines import Axes, Series, cursor_table, line_chart, marks_table, thinned
from grok_core import GrokError
from grok_core.runs.record import Record
from grok_core.runs.run import Milestones

_COLOURS = frozendict(train=TRAIN, test=TEST)


def training_curves(
    curves: Mapping[str, Tensor],
    record: Record | Milestones | None,
    measure: Literal["loss", "accuracy"] = "loss",
    cursor: int | None = None,
) -> Figure:
    """Draw those of the train and test curves that the run has, and its milestones."""
    columns = {name: curve.numpy() for name, curve in curves.items()}
    parts = {part: columns[key] for part in _COLOURS if (key := f"{part}_{measure}") in columns}
    if not parts:
        raise GrokError(f"This run has no {measure} curves.")
    steps = columns["step"] = columns["step"].astype(np.int32)
    shown, floor = thinned(next(iter(parts.values()))), SMALLEST_LOSS if measure == "loss" else 0
    milestones = {"memorised": record.memorised_step, "grokked": record.grok_step} if record else {}
    reached = {name: step for name, step in milestones.items() if step is not None}
    return line_chart(
        [Series(p, _COLOURS[p], steps[shown], v[shown].clip(floor)) for p, v in parts.items()],
        Axes(measure, "log" if measure == "loss" else "share"),
        lambda: pd.DataFrame(columns),
        {"marks": marks_table(reached), "cursor": cursor_table(cursor)},
        one_tooltip=True,
    )
