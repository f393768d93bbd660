"""What happens around every run of a page."""

import gc
from functools import cache

import streamlit as st

from grok_app.server.memory import share_freed_memory
from grok_app.ui import url_state
from grok_app.ui.navigation import ENTERED, navigation
from grok_app.ui.text import plain
from grok_core import GrokError


def run_app() -> None:
    """Run the chosen page, show its error if it has one, and write the URL."""
    _prepare_process()
    page = navigation()
    st.set_page_config(page_title=f"{page.title} · Grokking Lab")
    st.session_state[ENTERED] = True
    try:
        page.run()
    except GrokError as error:
        st.error(plain(str(error)), icon=":material/error:")
    url_state.write()


@cache
def _prepare_process() -> None:
    share_freed_memory()
    import grok_app.ui.page  # noqa: F401

    gc.collect()
    gc.freeze()  # or every full collection would walk all of torch
