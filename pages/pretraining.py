from statistics import mean

import streamlit as st

from grok_app.charts.answers import error_histogram
from grok_app.charts.colours import ACCENT, FAINT, NEUTRAL, TEST, TRAIN
from grok_app.charts.comparisons import Bar, share_bars
from grok_app.charts.lines import Line, lines
from grok_app.charts.periods import period_spectrum
from grok_app.formatting import counted, listing, percent, share_text
from grok_app.reports.unclear_rows import unclear_sentences
from grok_app.server import language_models
from grok_app.ui import controls, language, url_state, worked_sum
from grok_app.ui.language import RIGHT_BY_CHANCE, SMALL_BY_CHANCE, TENS_BY_CHANCE
from grok_app.ui.page import Page, next_page
from grok_app.ui.text import plain
from grok_core import GrokError
from grok_core.lm import published
from grok_core.lm.answers_file import MOST_MEGABYTES, count_errors
from grok_core.lm.error_counts import ErrorCounts
from grok_core.lm.pretraining import SmallRun
from grok_core.lm.prompting import Prompted
from grok_core.lm.stored import PROMPTED_MODELS, stored

STARTS = {
    "scratch": ("from scratch", TRAIN),
    "pretrained": ("from GPT-2", ACCENT),
    "shuffled": ("shuffled", NEUTRAL),
}

page = Page(
    "Does pre-training make adding easier?",
    "Pre-training on text gave GPT-2 a vector for each number, its *embedding*. One small "
    "transformer learns to add in three ways: from scratch, with GPT-2's vectors, and with those "
    "vectors dealt to the wrong numbers.",
)
runs: tuple[SmallRun, ...] = stored("starts")
accuracies = {start: [r.test.accuracy for r in runs if r.start == start] for start in STARTS}
scratch, pretrained, shuffled = (percent(mean(each)) for each in accuracies.values())
least, most = (percent(end(accuracies["pretrained"])) for end in (min, max))
epochs, seeds = len(runs[0].train_loss), sorted({run.seed for run in runs})
tested = runs[0].test.prompts
language.finding(
    f"It is tested on {tested:,} *held-out* sums, which it never trained on. It gets "
    f"**{pretrained}** right with GPT-2's embeddings ({least} to {most} by seed), **{scratch}** "
    f"from scratch, and **{shuffled}** in the shuffled control. Chance is "
    f"{percent(RIGHT_BY_CHANCE)}."
)
left, right = st.columns(2)
with left:
    curves = [Line(*STARTS[run.start], run.validation_accuracy) for run in runs]
    page.chart(
        "Learning, by kind of embedding",
        lines(curves, "epoch", "validation accuracy", start=1, shares=True),
        f"On other held-out sums, after each of {epochs} passes over the training sums. Each line "
        f"is one of {counted(len(seeds), 'random seed')}.",
    )
with right:
    bars = [Bar.of_share(*STARTS[start], *each) for start, each in accuracies.items()]
    bars.append(Bar.of_share("by chance", FAINT, RIGHT_BY_CHANCE))
    bars += [
        Bar.of_share(f"paper: {STARTS[start][0]}", TEST, share)
        for start, share in published.START_ACCURACY.items()
    ]
    page.chart(
        "Test accuracy at the end",
        share_bars(bars, "accuracy"),
        f"Means on {tested:,} held-out sums, with the seeds' range in pink. The paper trained a "
        "full GPT-2, which is far larger.",
    )

st.header("Which mistakes are left?", anchor=False)
worked_sum.explain_errors()
seed = int(controls.switch("Seed", "seed", {str(seed): str(seed) for seed in seeds}))
for run in (run for run in runs if run.seed == seed):
    name, mistakes = STARTS[run.start][0], len(run.test.mistakes)
    left, right = st.columns(2)
    with left:
        page.chart(
            f"Embeddings {name}: errors",
            error_histogram(run.test),
            f"It makes {counted(mistakes, 'error')} in {tested:,} held-out sums, and "
            f"{share_text(run.test.errors_under_6)} of them are under 6 (chance "
            f"{percent(SMALL_BY_CHANCE)})."
            if mistakes
            else f"It gets all {tested:,} held-out sums right.",
            200,
        )
    with right:
        page.chart(
            f"Embeddings {name}: waves",
            period_spectrum(run.spectrum.norms),
            f"Each bar is the strength of one wave over 0 to {2 * len(run.spectrum.norms) - 1}. "
            + ("These are learned." if run.start == "scratch" else "These stay fixed in training."),
            200,
        )

st.header("Models that are only prompted", anchor=False)
st.markdown(
    "These models get no training here, and see only a few worked examples. One that finds "
    "the last digit but not the size is wrong by tens more often than chance."
)


def show_errors(title: str, counts: ErrorCounts, noun: str) -> None:
    page.chart(
        title,
        error_histogram(counts),
        f"{percent(counts.accuracy)} of {counted(counts.prompts, noun)} right, and "
        f"{counts.unreadable:,} without a number. Errors that are multiples of 10: "
        f"**{share_text(counts.errors_multiple_of_10)}** (chance {percent(TENS_BY_CHANCE)}).",
        220,
    )


prompted: dict[str, Prompted] = {each.name: each for each in stored("prompted")}
first = next(iter(prompted.values()))
usual = first.examples
left, right = st.columns(2)
with left:
    bars = [
        Bar.of_share(label, ACCENT, share)
        for name, label in PROMPTED_MODELS.items()
        if (share := prompted[name].tally.errors_multiple_of_10) is not None
    ]
    bars += [
        Bar.of_share(f"paper: {n}", TEST, s) for n, s in published.ERRORS_MULTIPLE_OF_10.items()
    ]
    scores = listing([percent(prompted[name].tally.accuracy) for name in PROMPTED_MODELS])
    page.chart(
        "Errors that are multiples of 10",
        share_bars([*bars, Bar.of_share("by chance", FAINT, TENS_BY_CHANCE)], "share of errors"),
        f"On {first.tally.prompts:,} held-out sums, each after {usual} worked examples. From the "
        f"top, they get {scores} right. The paper's models are far larger.",
        300,
    )
with right:
    with st.container(horizontal=True):
        best_first = sorted(PROMPTED_MODELS, key=lambda name: -prompted[name].tally.accuracy)
        model = language.model_input("Model", "prompted", best_first)
        link = url_state.linked("examples", usual, url_state.whole_number("Examples", 0, 16))
        examples = st.number_input("Examples", 0, 16, link.value, width=125, **link.options)
    notice, found = st.empty(), prompted.get(model) or first
    if (model, examples) != (found.name, found.examples):
        try:
            found = language.awaited(
                ("prompted", model, examples),
                lambda work: language_models.prompted(work, model, examples),
                notice,
            )
        except GrokError as error:
            language.warn_stored(notice, error)
    label = PROMPTED_MODELS.get(found.name) or plain(found.name)
    show_errors(f"{label} after {counted(found.examples, 'example')}", found.tally, "held-out sum")

upload = st.file_uploader(
    "A closed model's answers: a CSV file with the columns a, b and answer",
    ["csv", "tsv", "txt"],
    max_upload_size=MOST_MEGABYTES,
    help="An answer may be a whole reply, such as “48 + 67 = 115. Anything else?”. Rows whose "
    "answer is unclear are listed and not counted.",
)
if upload:
    try:
        scored = count_errors(upload.getvalue())
    except GrokError as error:
        st.error(plain(str(error)), icon=":material/error:")
    else:
        if scored.prompts:
            show_errors("Your file's errors", scored, "sum")
        if scored.unclear:
            st.warning("\n- ".join(unclear_sentences(scored)), icon=":material/rule:")

page.working(
    """
    The small transformer has two layers on a 768-wide stream, with four heads of 16 and 192 neurons
    each. As in GPT-2, its embeddings also score the answer. All runs use the same split by
    unordered pair, and a seed gives all three the same first weights and batches. To repeat them,
    run `grokking-lab lm pretraining`.

    A prompted model sees lines such as `15 + 93 = 108`, and then writes freely.
    """,
    f"""
    from grok_core import lm

    prompted = lm.prompted_errors({found.name!r}, {found.examples}, {found.tally.prompts})
    print(prompted.tally.summary())
    for run in lm.compare_starts(lm.number_embeddings("openai-community/gpt2")):  # takes minutes
        print(run.start, run.seed, run.test.accuracy)
    """,
)
next_page("train_now", "Grow a network that finds its own waves")
