"""Who a visitor is, across reloads and tabs, and the runs and jobs that are theirs.

An untrusted visitor is known by a secret in their browser's local storage. A cookie would not do,
because a host's proxy may not pass it on. The secret is stored only once they have made a run,
which spares everyone else the rerun in which the browser reports it.
"""

import re
import secrets
from pathlib import Path

import streamlit as st

from grok_app.server import access, run_store
from grok_app.server.training_queue import QUEUE, Job
from grok_app.ui import streamlit_internals

_SECRET = "visitor_secret"
_SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")


def secret() -> str:
    """Return the secret that this visitor's runs belong to."""
    return str(st.session_state.setdefault(_SECRET, secrets.token_hex(16)))


def recognise() -> bool:
    """Exchange the secret with the browser, and say whether it has just reported an earlier one."""
    if access.is_trusted():
        return False
    exchange = st.components.v2.component("visitor", js=_SCRIPT)
    reported = exchange(
        key="visitor",
        data={"secret": secret(), "needed": run_store.owns_any(secret())},
        on_secret_change=lambda: None,
    ).get("secret")
    if reported == secret() or not re.fullmatch(r"[0-9a-f]{32}", str(reported)):
        return False
    run_store.transfer(secret(), str(reported))
    st.session_state[_SECRET] = str(reported)
    return True


def owns(folder: Path) -> bool:
    """Say whether this visitor may stop, continue, rename and delete a run."""
    return run_store.is_owner(folder, secret())


def jobs() -> list[Job]:
    """List this visitor's jobs that are training or waiting to."""
    return QUEUE.owned_by(secret())


def keep_jobs_going() -> None:
    """Let this visitor's jobs go on for as long as this tab is open."""
    for job in jobs():
        job.tabs.update([streamlit_internals.tab()])
