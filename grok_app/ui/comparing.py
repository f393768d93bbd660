"""The lower sections of the Seeds and controls page."""

from collections.abc import Mapping, Sequence

import streamlit as st

from grok_app.charts.colours import frequency_colours
from grok_app.charts.phase_diagram import phase_diagram, slices
from grok_app.charts.waves import norm_bars, spectrum_bars
from grok_app.formatting import counted, percent
from grok_app.server import result_cache, run_store
from grok_app.server.result_cache import Checkpoint
from grok_app.ui import controls, url_state
from grok_app.ui.page import Page
from grok_app.ui.text import plain
from grok_core import GrokError, Network, Run, Task, embedding_spectrum, open_sweep
from grok_core.storage.catalogue import BUNDLED_RUNS, MAINLINE


def side_by_side(
    page: Page, runs: Mapping[str, Checkpoint], labels: Mapping[str, str]
) -> tuple[Sequence[int], int]:
    """Returns the steps on its slider, and the one that it shows."""
    st.header("Play a run beside the mainline", anchor=False)
    others = [name for name in runs if name != MAINLINE] or [MAINLINE]
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        link = url_state.linked("beside", others[0], controls.one_run_of(others))
        other = controls.select("Run", link, others, format_func=labels.get, width=320)
        pair = [result_cache.last_checkpoint(BUNDLED_RUNS / MAINLINE), runs[other]]
        measures = [result_cache.progress(last) for last in pair]
        steps = sorted({*found.steps for found in measures})
        moment = url_state.linked("moment", steps[-1], url_state.one_of(steps))
        step = st.select_slider(
            "Training step", steps, moment.value, format_func="{:,}".format, **moment.options
        )
        controls.play_button("moment", steps, step)
    for side, name, last, found, column in zip(
        ("Left", "Right"), (MAINLINE, other), pair, measures, st.columns(2), strict=True
    ):
        row = max(index for index, measured in enumerate(found.steps) if measured <= step)
        colours = frequency_colours(found.frequencies, found.frequencies)
        ending = "Coloured bars are the frequencies that it ends with."
        if not colours:
            ending = "It ends with no key frequencies."
        with column:
            page.chart(
                f"{side}: the embedding of {plain(labels[name])}",
                norm_bars(found.embedding_spectra[row], colours),
                f"Step {found.steps[row]:,}{_accuracies(last.run, found.steps[row])}. {ending}",
                220,
            )
    return steps, step


def _accuracies(run: Run, step: int) -> str:
    if run.record is None:
        return ""
    logged = int((run.curves["step"] <= step).sum()) - 1
    train, test = (
        percent(run.curves[f"{part}_accuracy"][logged].item()) for part in ("train", "test")
    )
    return f": train {train}, test **{test}**"


def two_orders(page: Page) -> None:
    st.header("Multiplication hides its waves", anchor=False)
    last = result_cache.last_checkpoint(BUNDLED_RUNS / "multiplication")
    network, key = result_cache.network(last), result_cache.outcome(last).key_frequencies
    usual = embedding_spectrum(Network(network.weights, Task(network.task.p)))
    by_powers, generator = embedding_spectrum(network), network.task.cycle[1]
    strongest = tuple((usual.norms.topk(len(key)).indices + 1).tolist())
    left, right = st.columns(2)
    with left:
        page.chart(
            "In the order 0, 1, 2, 3, …",
            spectrum_bars(usual, {}),
            f"The {len(key)} strongest waves hold {percent(usual.share(strongest))} of the power.",
            200,
        )
    with right:
        page.chart(
            f"In the order {', '.join(map(str, network.task.cycle[:4]))}, …",
            spectrum_bars(by_powers, frequency_colours(key, key)),
            f"The same embedding, ordered by powers of {generator}, the *discrete logarithm*. Now "
            f"{len(key)} waves hold {percent(by_powers.share(key))}.",
            200,
        )


def sweep(page: Page) -> None:
    st.header("When does it grok?", anchor=False)
    folders, bar = run_store.visible_sweeps(), st.container(horizontal=True)
    link = url_state.linked("sweep", next(iter(folders)), url_state.one_of(folders))
    with bar:
        name = controls.select("Sweep", link, folders, width=260)
    try:
        rows = open_sweep(folders[name])
    except GrokError as error:
        st.error(plain(str(error)), icon=":material/error:")
        return
    diagrams = slices([row.record for row in rows if row.record])
    if not diagrams:
        st.info("No run of this sweep has finished.")
        return
    chosen = next(iter(diagrams))
    if len(diagrams) > 1:
        link = url_state.linked("slice", chosen, url_state.one_of(diagrams))
        with bar:
            chosen = controls.select("Runs with", link, diagrams, width=360)
    records = diagrams[chosen]
    settings, failed = records[0].settings, sum(row.record is None for row in rows)
    page.chart(
        "Steps to grok",
        phase_diagram(records),
        f"{counted(len(records), 'run')} on {settings.task}, with the {settings.recipe} recipe and "
        f"at most {settings.steps:,} steps. A cell shows its median seed. Grey cells did not grok: "
        "they *memorise*, *diverge*, or never *fit* even the training pairs."
        + (f" {counted(failed, 'run')} of the sweep failed." if failed else ""),
        max(220, 80 + 42 * len({record.settings.weight_decay for record in records})),
    )
