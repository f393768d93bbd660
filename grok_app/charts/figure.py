"""A chart as a fixed template and the tables that fill it.

Altair needs far longer to build a chart than the analysis needs to compute it, so a template is
built once. While it stays the same, the browser swaps the data in place and does not redraw axes.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, wraps
from typing import Any, ParamSpec

import altair as alt
import pandas as pd

Spec = dict[str, Any]
Columns = Mapping[str, Any]
P = ParamSpec("P")

# Losses span many powers of ten. Labels such as 1e-7 are shorter than their decimals.
LOG_LABELS = "datum.value >= 0.01 && datum.value < 1e4 ? format(datum.value, '~g') : format(datum.value, '~e')"
SMALLEST_LOSS = 1e-30  # a log scale cannot show zero


@dataclass(frozen=True, eq=False)
class Figure:
    template: Spec
    tables: Mapping[str, Columns]
    numbers: Callable[[], pd.DataFrame]  # what the chart shows, for people to download

    def spec(self) -> Spec:
        """Vega-Lite, with data frames as its datasets."""
        datasets = {name: pd.DataFrame(columns) for name, columns in self.tables.items()}
        return {**self.template, "datasets": datasets}

    def chart(self) -> alt.LayerChart:
        """The Altair chart, for a notebook."""
        spec = self.spec()
        datasets = {name: table.to_dict("records") for name, table in spec["datasets"].items()}
        return alt.LayerChart.from_dict({**spec, "datasets": datasets})


def template(build: Callable[P, Any]) -> Callable[P, Spec]:
    @lru_cache(maxsize=32)
    @wraps(build)
    def built(*args: P.args, **kwargs: P.kwargs) -> Spec:
        spec: Spec = build(*args, **kwargs).to_dict(validate=False)  # the tests validate
        del spec["config"]  # Altair's default sizes
        return spec

    return built  # type: ignore[return-value]


def table(name: str) -> alt.Chart:
    return alt.Chart(alt.NamedData(name))


def own_colour(field: str = "colour") -> alt.Color:
    """The table gives each mark's colour."""
    return alt.Color(f"{field}:N", scale=None)


def columns(table: Columns, *names: str) -> Callable[[], pd.DataFrame]:
    return lambda: pd.DataFrame({name: table[name] for name in names})
