"""What Streamlit's internals know about a visitor's tab."""

from collections.abc import Callable
from functools import partial

from streamlit import runtime
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.typing import UploadedFile


def tab() -> tuple[str, Callable[[], bool]]:
    """Return this tab's id, and a function that says whether it is still open."""
    context = get_script_run_ctx()
    assert context
    return context.session_id, partial(runtime.get_instance().is_active_session, context.session_id)


def went_back_or_forward() -> bool:
    """Say whether this run answers the browser's Back or Forward button."""
    context = get_script_run_ctx()
    return bool(context and context.is_history_navigation)


def reported_widgets() -> list[str]:
    """List the ids of the widgets whose values the browser has sent. Each ends with its key."""
    context = get_script_run_ctx()
    return list(context.session_state._state._new_widget_state.states) if context else []


def forget(upload: UploadedFile) -> None:
    """Streamlit would keep it until the visitor leaves."""
    context = get_script_run_ctx()
    if context and isinstance(context.uploaded_file_mgr, MemoryUploadedFileManager):
        context.uploaded_file_mgr.remove_file(context.session_id, upload.file_id)
