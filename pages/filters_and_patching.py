import streamlit as st

from grok_app.charts.answers import error_histogram, shifted_answer
from grok_app.formatting import percent
from grok_app.server import language_models
from grok_app.ui import controls, language, language_tests, worked_sum
from grok_app.ui.language import Sum
from grok_app.ui.language_tests import MODULES, errors_text
from grok_app.ui.page import Page, next_page
from grok_app.ui.text import plain
from grok_core import lm
from grok_core.lm.column_sum import split_by_carry
from grok_core.lm.error_counts import Shift
from grok_core.lm.filters import Filtered
from grok_core.lm.stored import OPPOSITE_BANDS, stored, stored_problems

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

st.header("More tests", anchor=False)
test = controls.switch(
    "Test", "test", {"table": "The paper's table", "pass": "One wave alone", "patch": "Digit patch"}
)
if test == "table":
    code = language_tests.filter_table(page)
elif test == "pass":
    code = language_tests.single_pass(page)
else:
    code = language_tests.digit_patch(page, asked)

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
