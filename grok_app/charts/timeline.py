"""Anything that changes over training, with the phases shaded behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import altair as alt
import numpy as np
import pandas as pd
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from grok_app.charts.colours import MARKER, NEUTRAL
from grok_app.charts.curves import thinned
from grok_app.charts.figure import SMALLEST_LOSS, Columns, Figure, log_axis, table, template
from grok_app.charts.heatmaps import Side, shaded
from grok_app.charts.hover import while_hovered
from grok_app.charts.lines import legend_below
from grok_core.analysis.phases import Phases

Scale = Literal["log", "linear", "share"]

_PHASE_NAMES = ("memorising", "circuit forms", "clean-up")
_PHASE_COLOURS = ("#e8a13a24", "#7c5ce020", "#009e7324")


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    steps: ArrayLike
    values: ArrayLike


def has_line(series: Series, scale: Scale) -> bool:
    """Say whether the scale can show at least two of the series' points."""
    return bool(_drawable(np.asarray(series.values, np.float32), scale).sum() > 1)


def _drawable(values: np.ndarray, scale: Scale) -> np.ndarray:
    """A log scale cannot show zero, which an exact fit has."""
    finite: np.ndarray = np.isfinite(values)
    return finite & (values > SMALLEST_LOSS) if scale == "log" else finite


def timeline(
    series: Sequence[Series],
    title: str,
    scale: Scale = "linear",
    phases: Phases | None = None,
    cursor: int | None = None,
    log_steps: bool = False,
    until: float = np.inf,
) -> Figure:
    def points(each: Series, thin: bool) -> Columns:
        steps, values = np.asarray(each.steps, np.int32), np.asarray(each.values, np.float32)
        if thin:
            kept = _drawable(values, scale) & ((steps > 0) | (not log_steps)) & (steps <= until)
            steps, values = steps[kept], values[kept]
            shown = thinned(values, steps if log_steps else None) if len(values) else kept[:0]
            steps, values = steps[shown], values[shown]
        return {"line": np.full(len(steps), each.name, object), "step": steps, "value": values}

    def curves(thin: bool) -> Columns:
        parts = [points(each, thin) for each in series]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    last = max(int(np.asarray(each.steps)[-1]) for each in series)
    tables: dict[str, Columns] = {
        "curves": curves(thin=True),
        "phases": _spans(phases, int(min(last, until))),
        "cursor": {"step": [] if cursor is None else [max(cursor, int(log_steps))]},
    }
    legend = tuple((each.name, each.colour) for each in series)
    return Figure(
        _timeline(title, scale, log_steps, legend),
        tables,
        lambda: pd.DataFrame(curves(thin=False)).rename(columns={"value": title}),
    )


def spectra_over_time(steps: Sequence[int], spectra: Tensor) -> Figure:
    """Of [step, frequency - 1]. Each column is one checkpoint."""
    count = spectra.shape[1]
    axes = (
        Side("training step, one column a checkpoint", len(steps), tuple(steps)),
        Side(
            "frequency",
            count,
            tuple(range(1, count + 1)),
            tuple(range(9, count, 10 * (1 + count // 80))) or None,
        ),
    )
    reach = count // 100
    drawn = F.max_pool1d(spectra, 2 * reach + 1, stride=1, padding=reach)
    return shaded(axes, spectra.numpy(), "norm", None, drawn=drawn.numpy())


def _spans(phases: Phases | None, last: int) -> Columns:
    """A phase that has not ended lasts to the end. Without grokking there is only the first."""
    ends = (
        [] if phases is None else [phases.memorisation, phases.circuit_formation, phases.clean_up]
    )
    count = 0 if not ends else 1 if ends[1] is None else 3
    edges = [0, *(last if end is None else end for end in ends[:count])]
    return {
        "start": edges[:-1],
        "end": edges[1:],
        "name": _PHASE_NAMES[:count],
        "colour": _PHASE_COLOURS[:count],
        "row": [0, 1, 0][:count],
    }


@template
def _timeline(
    title: str, scale: Scale, log_steps: bool, legend: tuple[tuple[str, str], ...]
) -> alt.LayerChart:
    def x(field: str) -> alt.X:
        return alt.X(
            f"{field}:Q",
            title="training step (log scale)" if log_steps else "training step",
            scale=alt.Scale(type="log" if log_steps else "linear", nice=False),
            axis=alt.Axis(format=",d", tickMinStep=1, tickCount=5, labelSeparation=10),
        )

    if scale == "log":
        y_scale, axis = (
            alt.Scale(type="log", nice=False, padding=8),
            log_axis("y"),
        )
    elif scale == "share":
        y_scale, axis = alt.Scale(domain=[0, 1]), alt.Axis(format="%", tickCount=5)
    else:
        y_scale, axis = alt.Scale(), alt.Axis(tickCount=5)
    y = alt.Y(
        "value:Q",
        title=f"{title} (log scale)" if scale == "log" else title,
        scale=y_scale,
        axis=axis,
    )
    names, colours = zip(*legend, strict=True)
    key = legend_below(max(map(len, names))) if len(legend) > 1 else None
    colour = alt.Color("line:N", title=None, legend=key).scale(domain=names, range=colours)
    tooltip = [
        alt.Tooltip("line:N"),
        alt.Tooltip("step:Q", format=","),
        alt.Tooltip("value:Q", title=title, format=".1%" if scale == "share" else ".3~g"),
    ]
    curves, spans = table("curves").encode(x("step"), y), table("phases").encode(x("start"))
    # The first and the last phase have their names in one row.
    clear_of_first = alt.expr(
        f"datum.name == '{_PHASE_NAMES[-1]}' ? max(0, 66 - scale('x', datum.start)) : 0"
    )
    return alt.LayerChart(
        layer=[
            spans.mark_rect().encode(
                x2="end:Q",
                fill=alt.Fill("colour:N", scale=None),
                tooltip=["name:N", "start:Q", "end:Q"],
            ),
            spans.mark_text(
                align="left", color=NEUTRAL, dx=clear_of_first, y=alt.expr("-20 + 13 * datum.row")
            ).encode(text="name:N"),
            curves.mark_line(strokeWidth=2, strokeJoin="round", aria=False).encode(
                colour, tooltip=alt.value(None)
            ),
            table("cursor").mark_rule(color=MARKER, strokeWidth=2).encode(x("step")),
            while_hovered(curves)
            .mark_circle(size=80, color="transparent", aria=False)
            .encode(tooltip=tooltip),
        ]
    )
