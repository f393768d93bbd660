from fractions import Fraction

import pandas as pd
import streamlit as st

from grok_app.charts.answers import error_histogram, shifted_answer
from grok_app.charts.colours import ACCENT, FAINT, NEUTRAL, TEST
from grok_app.charts.comparisons import Bar, share_bars
from grok_app.formatting import percent, period_text, share_text
from grok_app.server import language_models
from grok_app.ui import controls, language, url_state, worked_sum
from grok_app.ui.language import RIGHT_BY_CHANCE, SMALL_BY_CHANCE, TENS_BY_CHANCE, Sum
from grok_app.ui.page import Page, next_page
from grok_app.ui.text import plain, unbroken
from grok_core import lm
from grok_core.lm import published
from grok_core.lm.column_sum import split_by_carry
from grok_core.lm.error_counts import ErrorCounts, Shift, chance_within
from grok_core.lm.filters import Filtered
from grok_core.lm.patching import NEAR, DigitPatching
from grok_core.lm.periods import Periods
from grok_core.lm.stored import OPPOSITE_BANDS, REPLACEMENT, stored, stored_problems

MODULES = frozendict(both="Both", attn="Attention", mlp="MLPs")
PERIODS = Periods(520)
BANDS = frozendict(low="Slow", high="Fast", digits="Digit")

page = Page(
    "Can we break GPT-2 in two opposite ways?",
    "A filter takes one kind of wave out of what GPT-2's layers write. If GPT-2 adds with waves, "
    "each kind should break its own part of the answer. Changing the sum downloads the model.",
)
worked_sum.explain_missing_wave(page)
with st.container(horizontal=True, vertical_alignment="bottom"):
    asked = language.sum_inputs()
    modules = controls.switch("Remove from", "modules", MODULES)
shifts: tuple[Shift, ...]
(shown, filtered), shifts = language.stored_or_computed(
    "filtered-sum",
    (Sum(), "both"),
    (asked, modules),
    lambda work: tuple(
        lm.filter_sum(language_models.gpt2(work), asked.a, asked.b, band, modules, asked.phrasing)
        for band in OPPOSITE_BANDS
    ),
)


def verdict(shift: Shift) -> str:
    said = int(shift.after.argmax())
    error = abs(said - shift.answer)
    if error == 0:
        chances, answers = shift.after.topk(2)
        return (
            f"still says **{said}**, with a probability of {percent(float(chances[0]))}, and its "
            f"second choice is {int(answers[1])}"
        )
    digit = "keeps" if error % 10 == 0 else "loses"
    return f"says **{said}**, which is {error} off and {digit} the last digit"


language.finding(
    f"To “{plain(shown.prompt)}” GPT-2 answers {int(shifts[0].before.argmax())}. Without slow "
    f"waves it {verdict(shifts[0])}. Without digit waves it {verdict(shifts[1])}."
)
rows: dict[str, Filtered] = {
    row.band: row for row in stored("filter-table") if row.modules == filtered
}
changes = {"low": "without slow waves", "digits": "without digit waves"}
for band, shift, column in zip(OPPOSITE_BANDS, shifts, st.columns(2), strict=True):
    with column:
        page.chart(
            f"{shown.a} + {shown.b}, {changes[band]}",
            shifted_answer(shift, "filtered"),
            f"These waves take up {rows[band].rank} of the {language.gpt2_width()} directions in "
            "which a layer can write. The control removes as many at random, and says "
            f"{int(shift.control.argmax())}. Chance is {percent(language.RIGHT_BY_CHANCE)} for "
            "each answer.",
            210,
        )


def errors_text(row: Filtered) -> str:
    """Describe a filter's accuracy and its errors, beside the control and chance."""
    right = (
        f"Of {row.filtered.prompts:,} held-out prompts, {percent(row.filtered.accuracy)} are right "
        f"(control {percent(row.control.accuracy)}, chance {percent(RIGHT_BY_CHANCE)})."
    )
    if not len(row.filtered.mistakes):
        return right
    return (
        f"{right} Of the errors, {share_text(row.filtered.errors_multiple_of_10)} are multiples of "
        f"10 (chance {percent(TENS_BY_CHANCE)}) and {share_text(row.filtered.errors_under_6)} are "
        f"under 6 (chance {percent(SMALL_BY_CHANCE)})."
    )


st.header("Does that hold for other sums?", anchor=False)
st.markdown("These prompts are *held out*: GPT-2 never trained on their pairs of numbers.")
for band, column in zip(OPPOSITE_BANDS, st.columns(2), strict=True):
    with column:
        page.chart(
            f"Errors {changes[band]}",
            error_histogram(rows[band].filtered, rows[band].control),
            errors_text(rows[band]),
            230,
        )
carrying, others = split_by_carry(stored_problems(), rows["low"].filtered)
language.finding(
    "**Are the errors by tens just forgotten carries?** "
    f"{'No, since sums with no carry fail too.' if len(others.mistakes) else 'They may be.'} "
    f"Without slow waves, GPT-2 is right on **{percent(others.accuracy)}** of the "
    f"{others.prompts:,} prompts with no carry in any column, and on "
    f"**{percent(carrying.accuracy)}** of the {carrying.prompts:,} with one."
)


def filter_table() -> str:
    """Show every band removed from every module, and return the code for it."""
    usual, highest = PERIODS.default_threshold, PERIODS.frequencies[-1]
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        link = url_state.linked("tau", usual, url_state.whole_number("τ", 2, highest))
        tau = st.slider("τ, the first fast frequency", 2, highest, link.value, **link.options)
        form = controls.switch(
            "Mean output", "form", {"spared": "Spared", "literal": "Filtered too"}
        )
        count = language.prompts_input()
    rows: tuple[Filtered, ...]
    (threshold, literal), rows = language.stored_or_computed(
        "filter-table",
        (usual, False),
        (tau, form == "literal"),
        lambda work: lm.filter_table(
            language_models.gpt2(work),
            language_models.gpt2(work).problems("test", count),
            threshold=tau,
            literal=form == "literal",
            on_progress=work.on_progress,
        ),
        count,
    )
    unfiltered = rows[0].unfiltered
    cells = [("None", "", percent(unfiltered.accuracy, 2), "", "", "", "0")]
    papers: list[float | None] = [published.UNFILTERED_ACCURACY]
    for row in rows:
        shares = row.filtered.errors_multiple_of_10, row.filtered.errors_under_6
        tens, small = map(share_text, shares)
        right, control = percent(row.filtered.accuracy), percent(row.control.accuracy)
        removed = BANDS[row.band], MODULES[row.modules]
        cells.append((*removed, right, control, tens, small, str(row.rank)))
        papers.append(published.FILTERED_ACCURACY.get((row.band, row.modules)))
    right, tens, small = map(percent, (RIGHT_BY_CHANCE, TENS_BY_CHANCE, SMALL_BY_CHANCE))
    cells.append(("Chance", "", right, "", tens, small, ""))
    papers.append(None)
    headings = (
        "Waves removed",
        "From",
        "GPT-2",
        "Control",
        "Errors in tens",
        "Errors under 6",
        "Directions",
    )
    table = pd.DataFrame(cells, columns=headings)
    table.insert(4, "Paper: GPT-2-XL", [share_text(share, 2) for share in papers])
    st.table(table.map(unbroken), border="horizontal", hide_index=True)
    st.caption(
        f"Accuracy on {unfiltered.prompts:,} held-out prompts. Slow waves have periods above "
        f"{period_text(PERIODS.period(threshold))}, and all others are fast. The control removes "
        "as many directions at random. Where it fails too, the filter proves little. The paper's "
        "model is twelve times larger, and its figures are for τ = 50 with the mean output "
        "filtered too. That mean is the part that a layer writes whatever the sum."
    )
    band = controls.switch("Show the errors without these waves", "band", BANDS)
    places = *st.columns(2), st.container()
    for row, column in zip((row for row in rows if row.band == band), places, strict=True):
        with column:
            title = f"{MODULES[row.modules]} without {BANDS[band].lower()} waves"
            page.chart(title, error_histogram(row.filtered, row.control), errors_text(row), 210)
    return (
        f'problems = model.problems("test", {unfiltered.prompts})\n'
        f"for row in lm.filter_table(model, problems, threshold={threshold}, literal={literal}):\n"
        "    print(row.summary())"
    )


def single_pass() -> str:
    """Show what one wave tells alone, and return the code for it."""
    worked_sum.explain_one_wave()
    fastest_first = list(reversed(PERIODS.frequencies))
    options = list(dict.fromkeys([*reversed(PERIODS.digits), *fastest_first]))
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        frequency = controls.select(
            "The one period to keep",
            url_state.linked(
                "kept", options[0], url_state.whole_number("A frequency", 1, options[0])
            ),
            options,
            format_func=lambda k: f"{PERIODS.period(k):.4g}",
            width=200,
        )
        count = language.prompts_input()
    rows: tuple[Filtered, ...]
    period, rows = language.stored_or_computed(
        "single-pass",
        2.0,
        PERIODS.period(frequency),
        lambda work: lm.single_pass(
            language_models.gpt2(work),
            language_models.gpt2(work).problems("test", count),
            PERIODS.period(frequency),
            on_progress=work.on_progress,
        ),
        count,
    )
    # A wave that repeats after a few numbers tells a remainder. A slower one tells only a place.
    modulus = Fraction(period).limit_denominator(PERIODS.length).numerator
    part = {2: "odd or even", 10: "the last digit"}.get(modulus, f"the answer mod {modulus}")
    if modulus > 20:
        part = "the half of the wave that the answer is on"

    def right(counts: ErrorCounts) -> float:
        if modulus <= 20:
            return counts.right_modulo(modulus)
        return counts.right_half_of_wave(period)

    chance = 1 / modulus if modulus <= 20 else 0.5
    paper = percent(published.PARITY_ACCURACY, 2)
    shares = {
        row.modules: f"**{percent(right(row.filtered))}** (control {percent(right(row.control))})"
        for row in rows
    }
    language.finding(
        f"On {rows[0].filtered.prompts:,} held-out prompts, the output's wave of period "
        f"**{period:.4g}** alone tells {part} in {shares['output']}, where "
        f"chance is {percent(chance)}. With only that wave left in every MLP it is "
        f"{shares['mlp']}, and in attention too, {shares['both']}."
        + (f" For that last test the paper reports **{paper}**." if period == 2 else "")
    )
    places = {"output": "output logits", "mlp": "MLPs", "attn": "attention", "both": "both"}
    bars = [
        bar
        for row in rows
        for bar in (
            Bar.of_share(places[row.modules], ACCENT, right(row.filtered)),
            Bar.of_share(f"control: {places[row.modules]}", NEUTRAL, right(row.control)),
        )
    ]
    difference = ""
    if period == 2:
        bars.append(Bar.of_share("paper: both, in GPT-2-XL", TEST, published.PARITY_ACCURACY))
        difference = (
            " The paper's model has 1,600 directions and 48 layers, and is fine-tuned in full. Its "
            "filter also takes each module's mean output, and it reports no control."
        )
    bars.append(Bar.of_share("by chance", FAINT, chance))
    page.chart(
        f"Only period {period:.4g} is left in …",
        share_bars(bars, "right"),
        f"On {rows[0].filtered.prompts:,} held-out prompts. In the output, the control is another "
        f"wave. Inside the layers the filter removes {rows[-1].rank} of {language.gpt2_width()} "
        "directions, and the control as many at random. Where the control fails too, the model "
        f"needs that many to compute at all.{difference}",
        370,
    )
    return (
        f'problems = model.problems("test", {rows[0].filtered.prompts})\n'
        f"for row in lm.single_pass(model, problems, {period}):\n"
        f"    print(row.modules, row.filtered.right_modulo({modulus}))"
    )


def digit_patch() -> str:
    """Show the patch of a's digit waves, and return the code for it."""
    found: DigitPatching = stored("digit-patching")
    kinds = {
        "digit waves": (found.followed(found.digits), ACCENT),
        "control: the rest": (found.followed(found.complement), NEUTRAL),
        "control: random": (found.followed(found.random), NEUTRAL),
    }
    digits, control = found.followed(found.digits), found.followed(found.random)
    worked_sum.explain_patch(REPLACEMENT)
    language.finding(
        f"In **{percent(digits.new_digit)}** of {len(found.old):,} held-out prompts the patched "
        f"answer ends like a′ + b (control {percent(control.new_digit)}, chance "
        f"{percent(TENS_BY_CHANCE)}), and in "
        f"**{percent(digits.old_size)}** it stays within {NEAR} of a + b."
    )
    measures = [
        ("The last digit follows a′", "new_digit", TENS_BY_CHANCE),
        ("The size follows a′", "new_size", chance_within(NEAR, language.ANSWERS)),
    ]
    for (title, measure, chance), column in zip(measures, st.columns(2), strict=True):
        bars = [Bar.of_share(name, c, getattr(each, measure)) for name, (each, c) in kinds.items()]
        with column:
            page.chart(
                title,
                share_bars([*bars, Bar.of_share("by chance", FAINT, chance)], "share of answers"),
                f"On {len(found.old):,} held-out prompts. The digit waves are {found.rank} "
                "directions of a's embedding. The controls swap all others, or as many at random.",
                200,
            )

    with st.container(horizontal=True, vertical_alignment="bottom"):
        replacement = language.operand_input("a′", "swap", REPLACEMENT)
        st.caption("a and b are those at the top of the page.")
    if replacement == asked.a:
        st.info("a′ must differ from a, or there is nothing to swap.")
        return ""
    shift: Shift
    (shown, new), shift = language.stored_or_computed(
        "patched-sum",
        (Sum(), REPLACEMENT),
        (asked, replacement),
        lambda work: lm.patch_digits(
            language_models.gpt2(work), asked.a, asked.b, replacement, asked.phrasing
        ),
    )
    said = int(shift.after.argmax())
    page.chart(
        f"{shown.a} + {shown.b}, with the digit waves of {new} in a",
        shifted_answer(shift, "patched", {f"patched: {said}": said}),
        f"{shown.a} + {shown.b} is {shift.answer}, and {new} + {shown.b} is {new + shown.b}. "
        f"The patched model says **{said}**. With random directions swapped, the control says "
        f"{int(shift.control.argmax())}.",
        240,
    )
    return (
        f"shift = lm.patch_digits(model, {shown.a}, {shown.b}, {new}, {shown.phrasing})\n"
        "print(shift.after.argmax())\n"
        f'found = lm.digit_patching(model, model.problems("test", {len(found.old)}))\n'
        "print(found.followed(found.digits))"
    )


st.header("More tests", anchor=False)
test = controls.switch(
    "Test", "test", {"table": "The paper's table", "pass": "One wave alone", "patch": "Digit patch"}
)
code = {"table": filter_table, "pass": single_pass, "patch": digit_patch}[test]()

page.working(
    """
    With $F$ a band's rows of the Fourier basis and $W_U$ the read-out, a module's output $x$ has
    none of the band's waves when $F W_U x = 0$. A filter projects $x - \\bar x$ on that null space,
    at the last position of every layer. Here $\\bar x$ is the module's mean output on 128 fixed
    training sums in the same phrasing. The paper's literal form has $\\bar x = 0$.

    Slow waves (`low`) are the frequencies below τ, and fast ones (`high`) the rest. Digit waves
    (`digits`) have the periods 10, 5, 10/3, 2.5 and 2. The digit patch swaps those in the input
    embedding of $a$ for those of $a'$. Chance is a number drawn at random from all answers.
    """,
    "from grok_core import lm\n\nmodel = lm.load_model()\n"
    f'shift = lm.filter_sum(model, {shown.a}, {shown.b}, "low", "{filtered}", {shown.phrasing})\n'
    f"print(shift.after.argmax())\n{code}",
)
next_page("pretraining", "Where do the waves come from?")
