from pathlib import Path

import streamlit as st

from grok_app import shelf, trust
from grok_app.jobs import QUEUE
from grok_app.ui import address, controls, session
from grok_app.ui.page import Page
from grok_app.ui.text import plain
from grok_app.ui.training_options import training_options
from grok_app.ui.training_view import show_live, show_result
from grok_core import GrokError, Settings
from grok_core.runs.folder import holds_run, read_record

page = Page(
    "Will your own network grok?",
    "Train a new one from random weights. Nothing tells it about waves, and each seed finds its "
    "own. The result is at once a run on every other page.",
)
name = controls.chosen_run()
folder = controls.visible_runs().get(name)
# One job for each visitor, even after choosing another run elsewhere.
own_job, job = session.last_job(), session.current_job()

buttons = st.container(horizontal=True, vertical_alignment="center")
with st.expander("Options", icon=":material/tune:"):
    choices = training_options()
    if not trust.is_trusted():
        st.caption(
            f"This shared app trains moduli up to {trust.PUBLIC_LARGEST['p']}, for at most "
            f"{trust.PUBLIC_MINUTES_PER_JOB} minutes at a time. {trust.LIFTING_LIMITS}"
        )
notice = st.container()


def start(settings: Settings, folder: Path, name: str) -> None:
    try:
        session.watch(QUEUE.submit(settings, folder))
    except GrokError as error:
        notice.error(plain(str(error)))
    else:
        address.choose("run", name)
        st.rerun()


try:
    settings = Settings.of(**choices)
    problem = None if trust.is_trusted() else trust.refusal(vars(settings))
except GrokError as error:
    problem = str(error)
if problem:
    notice.error(plain(problem))

if job:
    buttons.button("Stop", icon=":material/stop:", width=150, on_click=job.stop.set)
    going_on = (
        "when you leave" if job.trusted else "while you read other pages, until you close this tab"
    )
    buttons.caption(f"Training on {job.settings.task}. It goes on {going_on}.")
    show_live(page, job)
else:
    if buttons.button(
        "Train now", icon=":material/play_arrow:", type="primary", width=150, disabled=bool(problem)
    ):
        new_name = shelf.new_run_name(settings)
        start(settings, shelf.runs_folder() / new_name, new_name)
    if own_job and own_job.error:
        notice.error(plain(own_job.error))
    if folder and holds_run(folder) and not shelf.is_bundled(folder):
        record = read_record(folder)
        unfinished = record.status == "unfinished"
        if unfinished and buttons.button("Go on", icon=":material/resume:"):
            start(record.settings, folder, name)
        show_result(page, folder)
    else:
        st.markdown(
            """
            Start with the defaults, which take seconds. Then change one option, and guess first:
            - **Another seed.** Does it find the same frequencies?
            - **No weight decay.** Does it still grok with no pull towards small weights?
            - **A training fraction of 0.15.** How few examples are enough?
            - **a × b.** In which order of the numbers is multiplication made of waves?
            - **Random labels.** What do the tests say when there is no rule to find?
            """
        )
    if not problem:
        share = f"{settings.train_fraction * 100:g} %"
        buttons.caption(f"Next: {settings.task}, from {share} of the pairs, seed {settings.seed}")
