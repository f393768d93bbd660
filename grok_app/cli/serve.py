"""`grokking-lab app`: Streamlit on loopback, in this process."""

import socket
from pathlib import Path

import typer

from grok_app.server import access
from grok_app.ui import streamlit_internals

_LOOPBACK = "127.0.0.1"
# A wheel has the entry point, pages and theme inside the package, and a clone beside it.
_PACKAGED = Path(__file__).parents[1] / "site"
_ENTRY_POINT = (_PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2]) / "streamlit_app.py"


def serve(port: int, runs_folder: Path | None) -> None:
    """Run the app until it is stopped. Without a `runs_folder`, no visitor is trusted."""
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except OSError as error:
        raise typer.BadParameter(f"{port} is taken or not allowed.", param_hint="--port") from error
    flags = [f"--server.address={_LOOPBACK}", f"--server.port={port}"]
    if runs_folder is not None:
        access.grant(runs_folder.resolve(), streamlit_internals.request_headers)
        flags.append(f"--server.maxUploadSize={access.TRUSTED_UPLOAD_MEGABYTES}")
    streamlit_internals.run_server(_ENTRY_POINT, flags)
