"""What a language model answers, and how far off that is."""

from collections.abc import Mapping

import altair as alt
import numpy as np
import torch

from grok_app.charts.colours import ACCENT, DISTINCT, FAINT, NEUTRAL
from grok_app.charts.figure import Figure, columns, table, template
from grok_app.charts.hover import while_hovered
from grok_app.charts.lines import marks_table, named_places, number_axis
from grok_core.lm.error_counts import ErrorCounts, Shift

_TENS, _OTHER, _FAR, _CONTROL = "by tens", "other", "further off", "control"
_NARROWEST = 15  # the least reach of an axis, so that the neighbouring tens are in view
_WIDEST = 515  # a prompted model can be off by any amount


def error_histogram(counts: ErrorCounts, control: ErrorCounts | None = None) -> Figure:
    """One bar for each error. The outermost also hold everything beyond them."""
    sizes = counts.mistakes.abs().double()
    usual = sizes.quantile(0.98).item() if len(sizes) else 0
    reach = min(max(_NARROWEST, int(usual) // 10 * 10 + 15), _WIDEST)

    def shares(of: ErrorCounts) -> np.ndarray:
        places = of.mistakes.clamp(-reach, reach) + reach
        return torch.bincount(places, minlength=2 * reach + 1).numpy() / of.prompts

    errors = np.arange(-reach, reach + 1)
    labels = [f"{-reach} or less", *(f"{error:+}" for error in errors[1:-1]), f"{reach:+} or more"]
    rows = {
        "x": errors,
        "error": labels,
        "share": shares(counts),
        "control": 0.0 * errors if control is None else shares(control),
        "kind": np.select([abs(errors) == reach, errors % 10 == 0], [_FAR, _TENS], _OTHER),
    }
    shown = ("error", "share", "control") if control else ("error", "share")
    bars = {name: np.array(column)[errors != 0] for name, column in rows.items()}
    empty = not (len(sizes) or (control and len(control.mistakes)))
    return Figure(
        _histogram(reach, control is not None, empty), {"bars": bars}, columns(bars, *shown)
    )


def shifted_answer(shift: Shift, change: str, marks: Mapping[str, int] | None = None) -> Figure:
    """Zoomed in on the numbers that get any probability."""
    marked = {f"right answer {shift.answer}": shift.answer, **(marks or {})}
    likely = torch.maximum(shift.after, shift.control)
    places = [*marked.values(), *(likely >= 0.1 * shift.after.max()).nonzero().flatten().tolist()]
    ends = (
        max(0, (min(places) - _NARROWEST) // 5 * 5),
        min(len(likely) - 1, -((-max(places) - _NARROWEST) // 5) * 5),
    )
    rows = {
        "x": range(len(likely)),
        "answer": range(len(likely)),
        **{name: getattr(shift, name).numpy() for name in ("before", "after", "control")},
    }
    tables = {
        "bars": {name: column[ends[0] : ends[1] + 1] for name, column in rows.items()},
        "marks": marks_table(marked),
    }
    numbers = columns(rows, "answer", "before", "after", "control")
    return Figure(_probabilities(ends, change), tables, numbers)


def _paired_bars(
    x: alt.X,
    y: alt.Y,
    colours: Mapping[str, str],
    front: str,
    kind: str,
    tooltip: list[alt.Tooltip],
) -> list[alt.Chart]:
    """Narrow bars of the field `front`, on wide ones of `control`."""
    per_row = alt.expr("width < 300 ? 2 : 4")
    colour = alt.Color("kind:N", title=None, legend=alt.Legend(orient="bottom", columns=per_row))
    colour = colour.scale(domain=list(colours), range=list(colours.values()))

    def bars(value: str, kind: str, half: float) -> alt.Chart:
        reach = f"max({half}, 1.2 * span(domain('x')) / max(width, 1))"  # never thinner than a line
        return (
            table("bars")
            .transform_calculate(value=f"datum.{value}", kind=kind)
            .mark_rect(
                xOffset=alt.expr(f"-{reach} * width / span(domain('x'))"),
                x2Offset=alt.expr(f"{reach} * width / span(domain('x'))"),
            )
            .encode(x, x2="x:Q")
        )

    def visible(bars: alt.Chart) -> alt.Chart:
        shown = bars.transform_filter("datum.value > 1e-6 || datum.x == 1")  # one keeps the axis
        return shown.encode(y, colour, y2=alt.datum(0))

    return [
        visible(bars("control", repr(_CONTROL), 0.5)),
        visible(bars(front, kind, 0.32)),
        while_hovered(bars(front, kind, 0.5)).encode(opacity=alt.value(0), tooltip=tooltip),
    ]


@template
def _histogram(reach: int, has_control: bool, empty: bool) -> alt.LayerChart:
    x = number_axis("x", "answer minus truth", (-reach - 1, reach + 1))
    y = alt.Y("value:Q", title="share of prompts", axis=alt.Axis(format="~%", tickCount=4))
    if empty:
        y = y.scale(domain=[0, 1])
    colours = {_TENS: DISTINCT[1], _OTHER: ACCENT, _FAR: DISTINCT[2]} | (
        {_CONTROL: FAINT} if has_control else {}
    )
    shares = ("share", "control") if has_control else ("share",)
    tooltip = [alt.Tooltip("error:N"), *(alt.Tooltip(f"{n}:Q", format=".2%") for n in shares)]
    control, *others = _paired_bars(x, y, colours, "share", "datum.kind", tooltip)
    zero = table("bars").mark_rule(color=NEUTRAL, strokeDash=[3, 3], aria=False)
    zero = zero.transform_filter("datum.x == 1").transform_calculate(x="0").encode(x)
    if empty:
        zero = zero.mark_text(text="no errors to draw", color=NEUTRAL, fontSize=13)
    return alt.LayerChart(layer=[zero, *([control] if has_control else []), *others])


@template
def _probabilities(ends: tuple[int, int], change: str) -> alt.LayerChart:
    margin = max(1, (ends[1] - ends[0]) // 30)  # or the last label would be cut off
    x = number_axis("x", "answer", (ends[0] - margin, ends[1] + margin))
    # A broken model spreads its bets, and on a straight scale the control would dwarf them.
    axis = alt.Axis(format="%", values=[0, 0.05, 0.25, 0.5, 1])
    y = alt.Y(
        "value:Q", title="probability", scale=alt.Scale(type="sqrt", domain=[0, 1]), axis=axis
    )
    tooltip = [
        alt.Tooltip("answer:Q"),
        *(alt.Tooltip(f"{name}:Q", format=".2%") for name in ("before", "after", "control")),
    ]
    bars = _paired_bars(x, y, {change: ACCENT, _CONTROL: FAINT}, "after", repr(change), tooltip)
    return alt.LayerChart(layer=[*named_places(x), *bars])
