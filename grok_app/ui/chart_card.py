"""A chart with its title and caption, and the choices that a click on it makes."""

from typing import Any

import streamlit as st

from grok_app.charts.figure import Figure
from grok_app.ui import url_state
from grok_app.ui.text import unbroken


def chart_card(title: str, figure: Figure, how_to_read: str, height: int, **options: Any) -> None:
    """Draw a chart in a box. `options` go to `st.vega_lite_chart`."""
    with st.container(border=True, gap="xxsmall", height="stretch"):
        st.markdown(f"**{title}**")
        st.vega_lite_chart(spec=figure.spec(), width="stretch", height=height, **options)
        st.caption(unbroken(how_to_read))


def chosen_by_click(name: str, chosen: object) -> dict[str, Any]:
    """Return the arguments that tie a chart's selection of this name to a choice.

    The browser reports a click only if it changes the selection. So where the choice has changed
    by other means, the chart is replaced by a new one with nothing selected.
    """
    replaced = st.session_state.setdefault(f"charts_replaced_{name}", 0)
    if any(value != chosen for value in _selected(f"chart_{name}_{replaced}", name)):
        replaced = st.session_state[f"charts_replaced_{name}"] = replaced + 1
    key = f"chart_{name}_{replaced}"

    # Streamlit keeps a callback as long as the tab. One from a page would hold all its variables.
    def choose() -> None:
        for value in _selected(key, name):
            url_state.choose(name, value)

    return {"key": key, "on_select": choose}


def _selected(key: str, name: str) -> list[object]:
    points = st.session_state.get(key, {}).get("selection", {}).get(name)
    return [point[name] for point in points or []]
