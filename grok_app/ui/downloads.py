"""Download buttons whose file is made on a click, and that work while other visitors are busy."""

import logging
import mimetypes
import secrets
import threading
from collections.abc import Callable

import streamlit as st
from streamlit import runtime

from grok_app.server.work_queue import CHECKPOINTS, WorkQueue

_SECONDS_TO_START = 5.0

# It would warn of each held file that it belongs to no rerun.
logging.getLogger("streamlit.runtime.scriptrunner_utils.script_run_context").disabled = True


def download_button(
    label: str, file_name: str, content: Callable[[], bytes], line: WorkQueue = CHECKPOINTS
) -> None:
    mime = mimetypes.guess_type(file_name)[0] or "application/octet-stream"

    def made() -> bytes:
        data = line.result(made, lambda _: content())
        _hold(data, mime, file_name)
        return data

    st.download_button(label, made, file_name, mime, icon=":material/download:", on_click="ignore")


def _hold(data: bytes, mime: str, file_name: str) -> None:
    """Streamlit drops the file after any two reruns, which in a class is before it is fetched."""
    files, place = runtime.get_instance().media_file_mgr, secrets.token_hex()
    files.add(data, mime, place, file_name, is_for_static_download=True)

    def release() -> None:
        files.add(b"", mime, place)
        files.remove_orphaned_files()

    timer = threading.Timer(_SECONDS_TO_START, release)
    timer.daemon = True
    timer.start()
