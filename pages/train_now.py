from dataclasses import replace
from pathlib import Path

import streamlit as st

from grok_app.formatting import listing
from grok_app.server import access, run_store
from grok_app.server.run_labels import labels_of, setting_text
from grok_app.server.training_queue import QUEUE
from grok_app.ui import controls, url_state, visitor
from grok_app.ui.page import Page
from grok_app.ui.text import plain
from grok_app.ui.training_options import set_by_visitor, training_options
from grok_app.ui.training_view import show_live, show_result
from grok_core import GrokError, Settings
from grok_core.runs.record import Record
from grok_core.runs.settings import MOST_STEPS
from grok_core.storage.folder import holds_run, read_record

page = Page(
    "Will your own network grok?",
    "Train a new one from random weights. Nothing tells it about waves, and each seed finds its "
    "own. The result is at once a run on every other page.",
)
buttons = st.container(horizontal=True, vertical_alignment="center")
with st.expander("Options", icon=":material/tune:"):
    choices = training_options()
    if not access.is_trusted():
        st.caption(
            f"This shared app trains moduli up to {access.PUBLIC_LARGEST['p']}, for at most "
            f"{access.PUBLIC_MINUTES_PER_JOB} minutes at a time. {access.LIFTING_LIMITS}"
        )
notice = st.container()
try:
    settings = Settings.of(**choices)
    problem = None if access.is_trusted() else access.refusal(vars(settings))
except GrokError as error:
    problem = str(error)
if problem:
    notice.error(plain(problem))

# The page shows the chosen run if it was trained here, and otherwise the visitor's job.
name, own_jobs, visible = controls.chosen_run(), visitor.jobs(), controls.visible_runs()
runs = {
    n: path for n, path in visible.items() if holds_run(path) and not run_store.is_bundled(path)
}
watched = st.session_state.pop("watched_job", None)
if name not in runs and not QUEUE.find(name):
    if own_jobs:  # Not chosen yet, since that would rewrite the history entry that Back led to.
        name = st.session_state["watched_job"] = own_jobs[0].folder.name
    elif watched in runs and not page.arrived:
        url_state.choose("run", name := watched)
job, labels = QUEUE.find(runs[name].name if name in runs else name), labels_of(visible)
# A stranger has one job at a time.
may_start = access.is_trusted() or not own_jobs


def start(settings: Settings, folder: Path, name: str) -> None:
    try:
        st.session_state["last_job"] = QUEUE.submit(settings, folder)
    except GrokError as error:
        notice.error(plain(str(error)))
    else:
        url_state.choose("run", name)
        st.rerun()


# The button stays in its place, so that the second click of a double click does nothing.
ready = may_start and not problem and all(each.settings != settings for each in own_jobs)
clicked = buttons.button(
    "Train now", icon=":material/play_arrow:", type="primary", width=150, disabled=not ready
)
if clicked and ready:
    folder = run_store.new_folder(f"{settings.operation}{settings.p}", visitor.secret())
    start(settings, folder, folder.name)
if not problem:
    share = f"{settings.train_fraction * 100:g} %"
    buttons.caption(f"Next: {settings.task}, from {share} of the pairs, seed {settings.seed}")
if (last := st.session_state.get("last_job")) and last.error:
    notice.error(plain(last.error))
for other in own_jobs:
    if other is not job:
        with notice.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"Your run on {other.settings.task} is still training.", width="content")
            shown = ("run", other.folder.name)
            st.button("Show it", key=f"show_{shown[1]}", on_click=url_state.choose, args=shown)


def next_limit(record: Record) -> int | None:
    """Return the step up to which Go on would train, or None if the run takes no more."""
    if record.status not in ("unfinished", "reached_step_limit") or record.steps >= MOST_STEPS:
        return None
    wanted = set_by_visitor(choices).get("steps", 0)
    usual = record.settings.steps if record.status == "unfinished" else 2 * record.steps
    return int(min(wanted if wanted > record.steps else usual, MOST_STEPS))


def name_unused_options(own: Settings, used: Settings) -> None:
    """Say which of the visitor's options a run does not take when it goes on."""
    options = set_by_visitor(choices)
    unused = [key for key in options if options[key] not in (getattr(own, key), getattr(used, key))]
    if unused:
        kept, asked = (
            listing([setting_text(key, values[key]) for key in unused])
            for values in (vars(used), options)
        )
        notice.info(
            f"This run goes on with {kept}. "
            f"Your {asked} will be used for a new run, with **Train now**."
        )


bar = st.container(horizontal=True, vertical_alignment="bottom")
if runs or job:
    with bar:
        link = url_state.linked("run", name, lambda _: name)
        controls.run_menu(link, runs, labels, "The new run" if job else "Choose one")
if job:
    if visitor.owns(job.folder):
        name_unused_options(job.settings, job.settings)
    show_live(page, job, may_stop=visitor.owns(job.folder))
elif name in runs:
    record = read_record(runs[name])
    if visitor.owns(runs[name]) and (limit := next_limit(record)):
        further = replace(record.settings, steps=limit)
        name_unused_options(record.settings, further)
        if bar.button("Go on", icon=":material/resume:", disabled=not may_start) and may_start:
            start(further, runs[name], name)
        bar.caption(f"Up to step {limit:,}. Set a later step limit under Options.")
    show_result(page, runs[name], labels[name])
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
