"""Download buttons whose file is made on a click, and that work while other visitors are busy."""

import mimetypes
from collections.abc import Callable

import streamlit as st

from grok_app.server.work_queue import CHECKPOINTS, WorkQueue
from grok_app.ui.streamlit_internals import hold_download


def download_button(
    label: str, file_name: str, content: Callable[[], bytes], queue: WorkQueue = CHECKPOINTS
) -> None:
    """Draw a button that downloads `content()`, which takes its turn in `queue`."""
    mime = mimetypes.guess_type(file_name)[0] or "application/octet-stream"

    def made() -> bytes:
        data = queue.result(made, lambda _: content())
        hold_download(data, mime, file_name)
        return data

    st.download_button(label, made, file_name, mime, icon=":material/download:", on_click="ignore")
