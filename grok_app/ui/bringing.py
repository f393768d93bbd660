"""Files into and out of the Your model page."""

import os
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import streamlit as st

from grok_app import results, shelf, trust
from grok_app.html_report import html_report
from grok_app.lines import WHOLE_RUNS
from grok_app.results import Checkpoint
from grok_app.ui import address, session
from grok_app.ui.downloads import download_button
from grok_app.ui.text import plain
from grok_core import GrokError
from grok_core.checkpoints.layouts import paper_can_hold
from grok_core.checkpoints.reading import OPERATIONS
from grok_core.checkpoints.writing import exported
from grok_core.runs.imports import Origin
from grok_core.training.recipes import MOST_HEADS


def file_input() -> None:
    """A file that opens becomes the chosen run. One that does not stays, for other options."""
    trusted = trust.is_trusted()
    attempt = st.session_state.setdefault("files_brought", 0)  # a new key empties the inputs
    left, right = st.columns([3, 2])
    upload = left.file_uploader(
        "A checkpoint (.pth, .pt or .safetensors), or a downloaded run (.zip)",
        max_upload_size=None if trusted else trust.PUBLIC_UPLOAD_MEGABYTES,
        key=f"upload_{attempt}",
    )
    with right.expander("Options", icon=":material/tune:"):
        operation = st.selectbox(
            "Operation",
            OPERATIONS,
            None,
            placeholder="Found from its answers",
            key=f"operation_{attempt}",
        )
        heads = st.number_input(
            "Attention heads",
            1,
            MOST_HEADS,
            None,
            placeholder="Found from the file",
            key=f"heads_{attempt}",
        )
        typed = trusted and st.text_input(
            "Or a file's path on this computer", key=f"path_{attempt}"
        )
    right.caption(
        "A copy is kept with your trained runs."
        if trusted
        else f"Anyone with the link can open an upload. {trust.EXPIRY} {trust.LIFTING_LIMITS}"
    )

    def bring(open_file: Callable[[], BinaryIO], name: str) -> None:
        with st.spinner("Reading the file", show_time=True):
            run = shelf.keep_file(open_file, Origin(name, operation, heads))
        if upload:
            session.forget(upload)
        st.session_state["files_brought"] += 1
        address.choose("run", run)
        st.rerun()

    try:
        if upload:
            bring(lambda: BytesIO(upload.getvalue()), upload.name)
        elif typed:
            path = Path(os.path.expanduser(typed.strip("\"' ")))  # noqa: PTH111, as Path's can raise
            bring(lambda: path.open("rb"), path.name)
    except GrokError as error:
        st.error(plain(str(error)), icon=":material/error:")
        # Or the verdict below would seem to be about the file.
        address.write()
        st.stop()


def download_buttons(at: Checkpoint) -> None:
    """Streamlit keeps their functions for as long as the tab, so those hold no network."""

    def report() -> bytes:
        text = html_report(at.run, results.evidence(at), results.verdict(at))
        return text.encode(errors="replace")

    def export(layout: str) -> bytes:
        return exported(results.network(at), layout)

    download_button("The report", "report.html", report, WHOLE_RUNS)
    layouts = {
        "transformer-lens": "For TransformerLens 2 and 3",
        "transformer-lens-4": "For version 4",
    }
    if paper_can_hold(results.network(at).weights):
        layouts["paper"] = "In the paper's layout"
    for layout, label in layouts.items():
        download_button(label, f"{layout}.pth", partial(export, layout))
