"""Loss and accuracy over training."""

from collections.abc import Mapping
from typing import Literal

import altair as alt
import numpy as np
import pandas as pd
from torch import Tensor

from grok_app.charts.colours import MARKER, NEUTRAL, TEST, TRAIN
from grok_app.charts.figure import SMALLEST_LOSS, Figure, log_axis, table, template
from grok_app.charts.hover import while_hovered
from grok_core.runs.record import Record

# About one for every pixel or two. The download has every logged step.
_MOST_POINTS = 500


def training_curves(
    curves: Mapping[str, Tensor],
    record: Record | None,
    measure: Literal["loss", "accuracy"] = "loss",
    cursor: int | None = None,
) -> Figure:
    steps = curves["step"].numpy().astype(np.int32)
    train, test = (curves[f"{part}_{measure}"].numpy() for part in ("train", "test"))
    shown = thinned(train)
    floor = SMALLEST_LOSS if measure == "loss" else 0
    milestones = {"memorised": record.memorised_step, "grokked": record.grok_step} if record else {}
    reached = {name: step for name, step in milestones.items() if step is not None}
    tables = {
        "curves": {
            "step": steps[shown],
            "train": train[shown].clip(floor),
            "test": test[shown].clip(floor),
        },
        "milestones": {
            "step": list(reached.values()),
            "name": list(reached),
            "row": range(len(reached)),
        },
        "cursor": {"step": [] if cursor is None else [cursor]},
    }
    return Figure(
        _curves(measure),
        tables,
        lambda: pd.DataFrame(
            {**{name: curve.numpy() for name, curve in curves.items()}, "step": steps}
        ),
    )


def thinned(values: np.ndarray, log_steps: np.ndarray | None = None) -> np.ndarray:
    """The ends and the highest point of each stretch, so that no loss spike is hidden.

    Stretches are equal, or equal on a log scale of `log_steps`.
    """
    if log_steps is None:
        stretches = np.arange(len(values)) * _MOST_POINTS // len(values)
    else:
        edges = np.geomspace(log_steps[0], log_steps[-1], _MOST_POINTS // 2)
        stretches = np.searchsorted(edges, log_steps, "right")
    peaks = np.lexsort((-values, stretches))[np.diff(stretches, prepend=-1) > 0]
    return np.union1d(peaks, [0, len(values) - 1])


@template
def _curves(measure: str) -> alt.LayerChart:
    x = alt.X(
        "step:Q",
        title="training step",
        scale=alt.Scale(nice=False),
        axis=alt.Axis(tickMinStep=1, format=",d"),
    )
    if measure == "loss":
        axis = log_axis("y")
        y = alt.Y(
            "value:Q",
            title="loss (log scale)",
            scale=alt.Scale(type="log", nice=False, padding=8),
            axis=axis,
        )
    else:
        y = alt.Y(
            "value:Q",
            title="accuracy",
            scale=alt.Scale(domain=[0, 1]),
            axis=alt.Axis(format="%", tickCount=5),
        )
    colour = alt.Color("inputs:N", title=None, legend=alt.Legend(orient="right"))
    lines = (
        table("curves")
        .transform_fold(["train", "test"], ["inputs", "value"])
        .mark_line(strokeWidth=2, strokeJoin="round", aria=False)
        .encode(
            x,
            y,
            colour.scale(domain=["train", "test"], range=[TRAIN, TEST]),
            tooltip=alt.value(None),
        )
    )
    number_format = ".3~g" if measure == "loss" else ".1%"
    tips = (
        while_hovered(table("curves"))
        .mark_rule(color="transparent", strokeWidth=14, aria=False)
        .encode(
            x,
            tooltip=[
                alt.Tooltip("step:Q", format=","),
                *(
                    alt.Tooltip(f"{part}:Q", title=f"{part} {measure}", format=number_format)
                    for part in ("train", "test")
                ),
            ],
        )
    )
    milestones = table("milestones").encode(x)
    above = alt.expr("12 * datum.row - 17")
    names = milestones.mark_text(align="left", dx=4, color=NEUTRAL, y=above)
    return alt.LayerChart(
        layer=[
            milestones.mark_rule(color=NEUTRAL, strokeDash=[3, 3], y=above, y2="height"),
            lines,
            names.encode(text="name:N"),
            table("cursor").mark_rule(color=MARKER, strokeWidth=2).encode(x),
            tips,
        ]
    )
