"""Tooltips that follow the pointer, from one invisible mark over the whole chart.

A mark for each point would take the browser longer to draw than all that can be seen.
"""

from collections.abc import Sequence

import altair as alt

from grok_app.charts.figure import POINTER, table


def nearest_row(name: str, x: str, tooltip: Sequence[alt.Tooltip]) -> alt.Chart:
    """Shows the row of table `name` whose field `x` is nearest."""
    return _sheet(_nearest(name, x), tooltip)


def nearest_of_each_line(name: str, x: str, text: str, lines: Sequence[str]) -> alt.Chart:
    """Shows the expression `text` for every line. The table's `index` is a place in `lines`."""
    texts = _nearest(name, x, "index").transform_calculate(text=text)
    row = texts.transform_pivot("index", "text", op="min").transform_calculate(
        **{f"line{index}": f"datum['{index}'] || '–'" for index in range(len(lines))}
    )
    return _sheet(row, [alt.Tooltip(f"line{at}:N", title=line) for at, line in enumerate(lines)])


def _nearest(name: str, x: str, *groups: str) -> alt.Chart:
    return (
        table(name)
        .transform_calculate(gap=f"abs(datum.{x} - {POINTER}[0])")
        .transform_joinaggregate(least="min(gap)", groupby=[*groups])
        .transform_filter("datum.gap == datum.least")
    )


def _sheet(row: alt.Chart, tooltip: Sequence[alt.Tooltip]) -> alt.Chart:
    sheet = row.mark_rect(color="transparent", aria=False).encode(tooltip=list(tooltip))
    return sheet.add_params(alt.param(POINTER, value=[0, 0]))
