import streamlit as st

from grok_app.charts.colours import ACCENT, NEUTRAL, TRAIN
from grok_app.charts.lines import Line, lines
from grok_app.charts.number_maps import held_out_circle, number_map
from grok_app.charts.periods import period_spectrum
from grok_app.formatting import listing, percent, period_text
from grok_app.server import result_cache
from grok_app.ui import controls, language, url_state, worked_sum
from grok_app.ui.page import Page, next_page
from grok_app.ui.text import plain
from grok_core import GrokError, lm
from grok_core.lm.embeddings import BUNDLED_MODELS
from grok_core.lm.hub import GPT2

page = Page(
    "Do language models keep numbers as waves?",
    "A model stores each number as a vector, its *embedding*. These models learned theirs from "
    "ordinary text. Lay the vectors in order, and look for what repeats.",
)
worked_sum.explain_period(page)
bar = st.container(horizontal=True, gap="medium")
with bar:
    name = language.model_input("Model", "model", BUNDLED_MODELS)

notice = st.empty()
found, control = result_cache.bundled_embeddings(name if name in BUNDLED_MODELS else GPT2)
if name not in BUNDLED_MODELS:
    try:
        found, control = language.awaited(
            ("embeddings", name),
            lambda work: result_cache.with_control(lm.number_embeddings(name, work.on_download)),
            notice,
        )
    except GrokError as error:
        language.warn_stored(notice, error)

with bar:
    longest = float(found.periods.length)
    link = url_state.linked("period", 10.0, url_state.number("A period", 2, longest))
    period = st.number_input(
        "Period", 2.0, longest, link.value, step=0.5, format="%g", width=150, **link.options
    )
    by = controls.switch("Colour by", "colour", {"digit": "Last digit", "size": "Size"})

label = BUNDLED_MODELS.get(found.name) or plain(found.name)
numbers = f"the numbers 0 to {found.largest_number:,}"
language.finding(
    f"In **{label}**, a *probe* reads the last digit from the vectors of "
    f"**{percent(found.probe(10))}** of {numbers}. With the vectors shuffled it reads "
    f"{percent(control.probe(10))}, and chance is {percent(1 / 10)}. A probe is a weighted sum of "
    "a vector's entries, with weights fitted on other numbers."
)
circles = {
    f"The model's dial of period {period:g}": found.circle(period),
    "Control: shuffled vectors": control.circle(period),
}
for column, (title, circle) in zip(st.columns(2), circles.items(), strict=True):
    with column:
        page.chart(
            title,
            held_out_circle(circle, by),
            f"A probe places each of {numbers} on the dial. That explains "
            f"{percent(circle.explained) if circle.explained > 0 else 'none'} of the wave "
            "(chance 0 %).",
            260,
        )
st.caption(f"Try the period 5, then 7, then {longest:g} coloured by size.")

st.header("Which periods are there?", anchor=False)
strongest = listing([period_text(period) for period in found.top_periods(4)])
st.markdown(
    f"Among fast waves, **{label}**'s strongest have the periods **{strongest}**. A wave whose "
    "period fits evenly into 10 depends only on the last digit. Period 2 is odd or even."
)
page.chart(
    f"Spectrum over 0 to {found.periods.length - 1}",
    period_spectrum(found.spectrum.norms, control.spectrum.norms),
    "Each bar is the strength of one wave. Slow waves, on the left, tell size. The grey line is "
    "the control: the same vectors, shuffled.",
    220,
)
left, right = st.columns(2)
with left:
    moduli = found.probed_moduli
    probes = [
        Line("model", ACCENT, [found.probe(m) for m in moduli]),
        Line("shuffled", NEUTRAL, [control.probe(m) for m in moduli]),
        Line("chance", TRAIN, [1 / m for m in moduli]),
    ]
    page.chart(
        "Can a probe read the remainder?",
        lines(probes, "after dividing by", "read right", moduli[0], shares=True),
        f"On {numbers}. The remainder after dividing by 10 is the last digit.",
    )
with right:
    page.chart(
        "The vectors, with no probe",
        number_map(found.map(by), by),
        f"For {numbers}, these are the two main directions that best show the colour.",
    )

st.header("Four models, side by side", anchor=False)
for column, (other, title) in zip(
    st.columns(2) + st.columns(2), BUNDLED_MODELS.items(), strict=True
):
    theirs, shuffled = result_cache.bundled_embeddings(other)
    with column:
        page.chart(
            title,
            period_spectrum(theirs.spectrum.norms, shuffled.spectrum.norms),
            f"Over 0 to {theirs.periods.length - 1}, the strongest fast periods are "
            f"{listing([period_text(p) for p in theirs.top_periods(4)])}. Grey is shuffled.",
            170,
        )

page.working(
    """
    Each dimension of the embedding is a curve over the numbers. It is split into waves, and a
    wave's size is the norm over all dimensions. The range's length $N$ is a multiple of 10, and
    frequency $k$ has the period $N/k$.

    There are more dimensions than numbers, so a linear map could be fitted to any labels. Probes
    and circles therefore use ridge regression with ten folds, and show only held-out numbers.
    The map shows two of the first 20 principal components.
    """,
    f"""
    from grok_core import lm

    embeddings = lm.number_embeddings({found.name!r})
    print(embeddings.top_periods(), embeddings.probe(10), embeddings.shuffled().probe(10))
    print(embeddings.circle({period}).explained)
    """,
)
next_page("inside_gpt2", "Watch GPT-2 add with them")
