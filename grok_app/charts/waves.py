"""Charts with a place for each frequency."""

from collections.abc import Container, Mapping

import altair as alt
import numpy as np
from torch import Tensor

from grok_app.charts.colours import FAINT, MARKER, NEUTRAL
from grok_app.charts.figure import (
    SMALLEST_LOSS,
    Figure,
    columns,
    log_axis,
    own_colour,
    table,
    template,
)
from grok_app.charts.hover import while_hovered
from grok_core.analysis.census import CLUSTER_THRESHOLD
from grok_core.analysis.clusters import Clusters
from grok_core.analysis.filters import NEEDED_FACTOR, KeyFilters
from grok_core.analysis.spectra import Spectrum

_MOST_LABELS = 12


def spectrum_bars(
    spectrum: Spectrum, colours: Mapping[int, str], threshold: float | None = None
) -> Figure:
    """`colours` picks out frequencies. `threshold` is a line, as a share of the tallest bar."""
    norms = spectrum.norms.numpy()
    bars = {
        **_frequency_columns(len(norms), colours),
        "norm": norms,
        "cosine": spectrum.cos.numpy(),
        "sine": spectrum.sin.numpy(),
        "base": np.zeros(len(norms)),
    }
    level = [threshold * norms.max()] if threshold else []
    line = {"level": level, "name": ["threshold"] * len(level), "dy": [-7] * len(level)}
    spec = _bars(len(norms), "norm", "size (norm)", ("cosine", "sine"), log=False)
    return Figure(
        spec, {"bars": bars, "lines": line}, columns(bars, "frequency", "norm", "cosine", "sine")
    )


def norm_bars(norms: Tensor, colours: Mapping[int, str]) -> Figure:
    """A spectrum of which only the norms are known."""
    bars = {
        **_frequency_columns(len(norms), colours),
        "norm": norms.numpy(),
        "base": np.zeros(len(norms)),
    }
    spec = _bars(len(norms), "norm", "size (norm)", (), log=False)
    no_lines: dict[str, list[float]] = {"level": [], "name": [], "dy": []}
    return Figure(spec, {"bars": bars, "lines": no_lines}, columns(bars, "frequency", "norm"))


def removal_bars(filters: KeyFilters, colours: Mapping[int, str]) -> Figure:
    results, baseline = filters.remove_one.values(), max(filters.unfiltered.loss, SMALLEST_LOSS)
    bars = {
        **_frequency_columns(len(results), colours),
        "loss": [max(result.loss, SMALLEST_LOSS) for result in results],
        "accuracy": [result.accuracy for result in results],
        "base": np.full(len(results), baseline),
    }
    lines = {
        "level": [baseline, NEEDED_FACTOR * baseline],
        "name": ["nothing removed", "twice the loss"],
        "dy": [10, -7],
    }
    spec = _bars(len(results), "loss", "loss without it (log scale)", ("accuracy",), log=True)
    return Figure(
        spec, {"bars": bars, "lines": lines}, columns(bars, "frequency", "loss", "accuracy")
    )


def neuron_scatter(
    clusters: Clusters, colours: Mapping[int, str], count: int, chosen: int | None
) -> Figure:
    """`count` is the number of frequencies. A click selects a `neuron`."""
    best, clustered = clusters.best_frequency.numpy(), clusters.clustered.tolist()
    neurons = np.arange(len(best))
    points = {
        "neuron": neurons,
        "frequency": best,
        "place": best
        + (neurons * 0.618 % 1 - 0.5) * 0.8,  # spread evenly, so that each can be clicked
        "explained": clusters.explained.numpy(),
        "colour": [
            colours[k] if inside else FAINT for k, inside in zip(best, clustered, strict=True)
        ],
    }
    ring = {
        name: [] if chosen is None else [points[name][chosen]] for name in ("place", "explained")
    }
    labels = {
        "place": clusters.frequencies,
        "label": [str(k) for k in clusters.frequencies],
        "colour": [colours[k] for k in clusters.frequencies],
        "lean": [_lean(k, clusters.frequencies) for k in clusters.frequencies],
    }
    tables = {
        "points": points,
        "ring": ring,
        "labels": labels,
        "line": {"explained": [CLUSTER_THRESHOLD]},
    }
    return Figure(_scatter(count), tables, columns(points, "neuron", "frequency", "explained"))


def _frequency_columns(count: int, colours: Mapping[int, str]) -> dict[str, object]:
    frequencies = range(1, count + 1)
    labelled = colours if len(colours) <= _MOST_LABELS else {}
    return {
        "frequency": frequencies,
        "colour": [colours.get(k, FAINT) for k in frequencies],
        "label": [str(k) if k in labelled else "" for k in frequencies],
        "ink": [colours.get(k, NEUTRAL)[:7] for k in frequencies],
        "lean": [_lean(k, labelled) for k in frequencies],
    }


def _lean(frequency: int, labelled: Container[int]) -> int:
    """Neighbours' labels lean apart."""
    return 5 * ((frequency - 1 in labelled) - (frequency + 1 in labelled))


def _frequency_axis(field: str, count: int, title: str = "frequency k") -> alt.X:
    scale = alt.Scale(domain=[0.4, count + 0.6], nice=False, zero=False)
    return alt.X(
        f"{field}:Q", title=title, scale=scale, axis=alt.Axis(grid=False, tickMinStep=1, format="d")
    )


@template
def _bars(
    count: int, value: str, title: str, details: tuple[str, ...], log: bool
) -> alt.LayerChart:
    scale = alt.Scale(type="log", nice=False, padding=16) if log else alt.Scale()
    axis = log_axis("y") if log else alt.Axis(tickCount=4)

    def y(field: str) -> alt.Y:
        return alt.Y(f"{field}:Q", title=title, scale=scale, axis=axis)

    bars = table("bars").transform_calculate(
        left="datum.frequency - 0.4", right="datum.frequency + 0.4"
    )
    tooltip = [
        alt.Tooltip("frequency:Q"),
        *(
            alt.Tooltip(f"{name}:Q", format=".1%" if name == "accuracy" else ".3~g")
            for name in (value, *details)
        ),
    ]
    span = bars.encode(_frequency_axis("left", count), x2="right:Q", tooltip=tooltip)
    lines = table("lines").encode(y("level"))
    return alt.LayerChart(
        layer=[
            span.mark_rect().encode(y(value), own_colour(), y2="base:Q"),
            lines.mark_rule(color=NEUTRAL, strokeDash=[3, 3]),
            lines.mark_text(x=4, dy=alt.expr("datum.dy"), align="left", color=NEUTRAL).encode(
                text="name:N"
            ),
            bars.transform_filter("datum.label")
            .mark_text(dy=-8, dx=alt.expr("datum.lean"), fontWeight="bold", fontSize=12)
            .encode(
                _frequency_axis("frequency", count), y(value), own_colour("ink"), text="label:N"
            ),
            while_hovered(span).mark_rect(color="transparent", aria=False),  # for low bars
        ]
    )


@template
def _scatter(count: int) -> alt.LayerChart:
    x = _frequency_axis("place", count, "the frequency that explains the neuron best")
    y = alt.Y(
        "explained:Q",
        title="variance explained",
        scale=alt.Scale(domain=[0, 1]),
        axis=alt.Axis(format="%", tickCount=5),
    )
    tooltip = ["neuron:Q", "frequency:Q", alt.Tooltip("explained:Q", format=".1%")]
    return alt.LayerChart(
        layer=[
            table("line").mark_rule(color=NEUTRAL, strokeDash=[3, 3]).encode(y),
            table("ring").mark_point(size=260, color=MARKER, strokeWidth=2, opacity=1).encode(x, y),
            table("points")
            .mark_circle(size=34, opacity=0.7, cursor="pointer", aria=False)
            .encode(x, y, own_colour(), tooltip=tooltip)
            .add_params(alt.selection_point("neuron", fields=["neuron"], toggle=False)),
            table("labels")
            .mark_text(y=-16, dx=alt.expr("datum.lean"), fontWeight="bold", fontSize=12)
            .encode(x, own_colour(), text="label:N"),
        ]
    )
