"""A visitor's run on the Train now page: live while it trains, then its result."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import streamlit as st
from torch import Tensor

from grok_app.charts.colours import frequency_colours
from grok_app.charts.curves import training_curves
from grok_app.charts.waves import spectrum_bars
from grok_app.formatting import duration, frequencies_text, place_in_queue, progress_line
from grok_app.server import access, result_cache
from grok_app.server.run_labels import Label
from grok_app.server.training_queue import QUEUE, Job
from grok_app.ui.downloads import download_button
from grok_app.ui.page import Page, next_page
from grok_core.analysis.spectra import Spectrum
from grok_core.runs.record import Record
from grok_core.storage.archive import record_within, zipped
from grok_core.storage.folder import holds_run, read_record
from grok_core.training.trainer import curves_of

# Drawing takes time from training, so it is done no more often than the eye needs, and less often
# the more visitors watch.
_SECONDS_BETWEEN_UPDATES, _SECONDS_PER_JOB = 1.0, 0.1


def show_live(page: Page, job: Job, may_stop: bool) -> None:
    """Show a job's progress and charts until it ends."""
    seconds, saved = _seconds_between_updates(), holds_run(job.folder)
    with st.container(horizontal=True, vertical_alignment="center"):
        if not may_stop:
            note = "Only its owner can stop it."
        elif job.trusted:
            note = "It goes on when you leave."
        else:
            note = "It goes on while you read other pages, until you close the app's last tab."
        st.caption(f"A run on {job.settings.task}. {note}")
        # Far from the buttons that start a job, where a double click would land on it.
        if may_stop:
            st.button("Stop", icon=":material/stop:", on_click=job.stop.set)

    @st.fragment(run_every=seconds)
    def live() -> None:
        if (
            QUEUE.find(job.folder.name) is not job
            or holds_run(job.folder) != saved  # the page can now list it
            or not seconds / 2 <= _seconds_between_updates() <= 2 * seconds
        ):
            st.rerun()
        ahead, leader = QUEUE.place_of(job)
        if leader.latest is None:
            st.progress(0, place_in_queue(ahead) if ahead else "Starting")
            return
        progress, spectrum = leader.latest
        st.progress(
            progress.share_done, place_in_queue(ahead) if ahead else progress_line(progress)
        )
        _charts(page, curves_of(progress.rows), progress.record, spectrum, ())

    live()


def _seconds_between_updates() -> float:
    return max(_SECONDS_BETWEEN_UPDATES, _SECONDS_PER_JOB * len(QUEUE))


def show_result(page: Page, folder: Path, label: Label) -> None:
    """Show how a run ended, its charts and its download."""
    page.file_prefix = label.file_stem
    at = result_cache.last_checkpoint(folder)
    run = at.run
    record, final = read_record(folder), result_cache.overview(at)
    waves = (
        f" It relies on {frequencies_text(final.key_frequencies)}." if final.key_frequencies else ""
    )
    tell = st.error if record.status == "diverged" else st.success if final.grokked else st.warning
    tell(
        f"{record.outcome}{waves} Training took {duration(record.seconds)}.",
        title=f"{run.task}, seed {record.settings.seed}",
    )

    with st.container(horizontal=True, vertical_alignment="center"):
        next_page("explorer", "Open it in the Explorer")
        name, megabytes = label.file_stem, access.upload_megabytes()
        download_button("Download the run", f"{name}.zip", lambda: zipped(folder, name, megabytes))
        if access.is_trusted():
            st.text(f"It is kept in {folder}")
        else:
            st.caption(
                "Anyone with this page's address can look at it, and only its owner can change it. "
                f"{access.EXPIRY} So download it to keep it."
            )
    if (count := len(record_within(folder, megabytes).checkpoints)) < len(run.steps):
        st.info(
            f"The download has {count} of the run's {len(run.steps)} checkpoints, so that it fits "
            f"the {megabytes} MB that you can upload again. It has the whole curves and the last "
            "step, and it can go on training. The command below repeats the run with all of them."
        )
    _charts(page, run.curves, record, final.embedding_spectrum, final.key_frequencies)
    with st.expander("Command and data", icon=":material/functions:"):
        options = asdict(record.settings).items()
        flags = " ".join(f"--{option.replace('_', '-')} {value}" for option, value in options)
        st.code(f"grokking-lab train {flags} --out runs/again", language="sh", wrap_lines=True)
        page.downloads()


def _charts(
    page: Page,
    curves: Mapping[str, Tensor],
    record: Record,
    spectrum: Spectrum,
    key: tuple[int, ...],
) -> None:
    left, right = st.columns(2)
    with left:
        page.chart(
            "Accuracy",
            training_curves(curves, record, "accuracy"),
            "Memorising lifts the train curve. Grokking is when the test curve follows.",
            height=240,
        )
    with right:
        page.chart("Loss", training_curves(curves, record), "Lower is better.", height=240)
    page.chart(
        "Spectrum of the embedding",
        spectrum_bars(spectrum, frequency_colours(key, key)),
        "It starts flat, and grokking leaves a few spikes. Key frequencies get colours at the end.",
        height=190,
    )
