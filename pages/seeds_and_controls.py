import pandas as pd
import streamlit as st

from grok_app.charts.run_colours import run_colours
from grok_app.charts.timeline import Series, timeline
from grok_app.formatting import counted, percent, recovery_text, share_text
from grok_app.server import result_cache, run_store
from grok_app.server.result_cache import Checkpoint
from grok_app.server.run_labels import labels_of
from grok_app.ui import comparing, controls, url_state
from grok_app.ui.page import Page, next_page
from grok_app.ui.text import plain, unbroken
from grok_core import GrokError
from grok_core.models.network import is_grokked
from grok_core.storage.catalogue import MAINLINE

page = Page(
    "Does it always find waves?",
    "One run proves little. Here are other seeds, other operations, and controls that should fail: "
    "no weight decay, and random labels with no rule to find.",
)
folders = controls.visible_runs()
labels = {name: label.text for name, label in labels_of(folders).items()}
usual = [name for name, folder in folders.items() if run_store.is_bundled(folder)]
if (own := controls.chosen_run()) in folders and own not in usual:
    usual.append(own)
link = url_state.labelled(controls.linked_runs(folders, usual), labels.values())
names = st.multiselect(
    "Runs", list(folders), link.value, format_func=labels.__getitem__, **link.options
)

runs: dict[str, Checkpoint] = {}
outcomes = {}
with st.spinner("Testing each run", show_time=True):
    for name in names or [MAINLINE]:
        try:
            last = result_cache.last_checkpoint(folders[name])
            outcomes[name], runs[name] = result_cache.outcome(last), last
        except GrokError as error:
            st.error(plain(str(error)), icon=":material/error:")
if not runs:
    url_state.write()
    st.stop()


def _grokked(last: Checkpoint) -> bool:
    if last.run.record is None:
        return result_cache.overview(last).grokked
    # The log spares the page a pass over each run's inputs.
    train, test = (last.run.curves[f"{part}_accuracy"][-1].item() for part in ("train", "test"))
    return is_grokked(train, test, last.run.record.settings.test_pairs)


grokked = [name for name, last in runs.items() if _grokked(last)]
left_over = [
    share for name in grokked if (share := outcomes[name].accuracy_without_key) is not None
]
sets = {outcomes[name].key_frequencies for name in grokked} - {()}
finding = f"**{len(grokked)} of {counted(len(runs), 'run')}** grokked"
if len(left_over) > 1:
    kind = f"{len(sets)} different sets" if len(sets) > 1 else "the same set"
    finding += (
        f", with **{kind}** of key frequencies. Without its own, none of them gets more than "
        f"{percent(max(left_over))} of all pairs right"
    )
elif left_over:
    finding += f". Without its key frequencies, it gets {percent(left_over[0])} of all pairs right"
st.markdown(unbroken(f"{finding}."))

colours = run_colours(runs)
accuracies = [
    Series(
        labels[name],
        colours[name],
        last.run.curves["step"],
        last.run.curves["test_accuracy"],
    )
    for name, last in runs.items()
    if last.run.record  # files log no accuracy
]
if accuracies:
    page.chart(
        "Test accuracy",
        timeline(accuracies, "test accuracy", "share", log_steps=True),
        "Runs with the quick recipe grok within hundreds of steps, and those with the paper's in "
        "thousands.",
        330,
    )


def table_row(name: str) -> dict[str, str]:
    record, found = runs[name].run.record, outcomes[name]
    key, (patched, rest) = found.key_frequencies, (found.key_recovery, found.complement_recovery)
    styles = dict.fromkeys(filter(None, (found.style.by_gradients, found.style.by_distance)))
    return {
        "Run": plain(labels[name]),
        "Groks at": "unknown"
        if record is None
        else "never"
        if record.grok_step is None
        else f"{record.grok_step:,}",
        "Key frequencies": ", ".join(map(str, key))
        if 0 < len(key) <= 8
        else f"{len(key)} of them"
        if key
        else "none",
        "Without them": share_text(found.accuracy_without_key),
        "Without others": share_text(found.worst_control_accuracy),
        "Only them": share_text(found.restricted_accuracy),
        "Only others": share_text(found.best_restricted_control_accuracy),
        "Chance": share_text(found.chance_accuracy),
        "Neurons clustered": share_text(found.clustered_share, 0),
        "Patch": "–" if patched is None else recovery_text(patched),
        "Its control": "–" if rest is None else recovery_text(rest),
        "Style": " / ".join(styles) if name in grokked else "–",
    }


st.table(pd.DataFrame(map(table_row, runs)).map(unbroken), border="horizontal", hide_index=True)
st.caption(
    "At each run's last step. The accuracies are on all pairs, under logit filters. *Without "
    "others* and *only others* are the controls: the worst and the best draw of as many other "
    "frequencies. *Chance* is the accuracy of guessing, where products with zero keep their "
    "answers, as they do under a filter. *Patch* is the recovery from swapping the key waves, and "
    "its control swaps all the rest. *Style* is by gradients, then by distance where that differs."
)

playback = comparing.side_by_side(page, runs, labels)
comparing.two_orders(page)
comparing.sweep(page)

page.working(
    """
    Each column is defined on the page of its test. The bundled runs other than `mainline` keep only
    their last weights, with measures and spectra from up to 40 earlier steps. To draw your own
    phase diagram, run a sweep into the app's runs folder:

    `grokking-lab sweep --p 53 --weight-decay 0.3,1,3 --train-fraction 0.3,0.4,0.5 --out runs/mine`
    """,
    """
    import grok_core as grok

    for name in ("seed-1", "no-decay"):
        run = grok.open_run(name)
        print(run.record.grok_step, grok.outcome(run.at()))
    """,
)
next_page("train_now", "Grow your own network")
controls.play_on("moment", *playback)
