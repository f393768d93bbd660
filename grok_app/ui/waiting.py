"""How a wait in line is shown."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from grok_app.server.work_queue import SHOW_WAIT


def show_here() -> None:
    """For every wait of this rerun that has no place of its own."""
    SHOW_WAIT.set(partial(show, st.empty()))


@contextmanager
def spinner(text: str) -> Iterator[None]:
    """For work in a line. `st.spinner` would make the browser redraw even after no wait at all."""
    show_place = SHOW_WAIT.get()
    with ExitStack() as stack:
        start = cache(lambda: stack.enter_context(st.spinner(text, show_time=True)))
        stack.callback(SHOW_WAIT.reset, SHOW_WAIT.set(lambda *at: (start(), show_place(*at))))
        yield


def show(notice: DeltaGenerator, share: float, line: str) -> None:
    if line:
        notice.progress(share, line)
    else:
        notice.empty()
