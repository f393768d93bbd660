import streamlit as st

from grok_app.charts.circle import circle_points
from grok_app.charts.colours import NEUTRAL
from grok_app.charts.heatmaps import spectrum_grid
from grok_app.charts.waves import spectrum_bars
from grok_app.formatting import (
    circle_text,
    coloured_bars_text,
    frequencies_text,
    percent,
    wave_pairs_text,
)
from grok_app.server import result_cache
from grok_app.ui import url_state, waiting
from grok_app.ui.page import CheckpointPage, next_page
from grok_core.analysis.spectra import WEIGHT_THRESHOLD, block_share, has_read_out
from grok_core.errors import if_available

page = CheckpointPage(
    "Which waves are the weights made of?",
    "Anything that varies over the numbers is a sum of waves. Its *spectrum* shows how much there "
    "is of each: flat for random weights, and a few spikes for weights that have grokked.",
)
at, task, key = page.at, page.task, page.key_frequencies
colours, count = page.colours(key), len(task.basis.frequencies)
embedding = if_available(result_cache.embedding_spectrum, at)
output, linear = result_cache.output_spectrum(at), has_read_out(page.network)
outputs = "read-out's" if linear else "logits'"

if key:
    shares_text = f"**{percent(output.share(key))}** of the {outputs}"
    if embedding:
        shares_text = (
            f"**{percent(embedding.share(key))}** of the embedding's power and {shares_text}"
        )
    page.headline(
        f"It relies on **{frequencies_text(key)}** out of {count}, with "
        f"{shares_text}{'' if embedding else ' power'}."
    )
else:
    page.headline(
        f"It has no key frequencies. The {outputs} strongest wave has "
        f"{percent(output.share(output.strongest()))} of the power, where an even spread gives "
        f"{percent(1 / count)}."
    )
if task.operation == "mul":
    st.caption(
        f"The numbers are taken in discrete-log order, as the powers of {task.cycle[1]}, in which "
        "multiplying is adding exponents. Zero is left out."
    )

left, right = st.columns(2)
with left:
    title = "Going in: the embedding W_E"
    if spectrum := page.if_it_applies(title, result_cache.embedding_spectrum, at):
        also_large = [k for k in spectrum.standing_out() if k not in key] if key else []
        aside = f" Large here, yet not key: {frequencies_text(also_large)}." if also_large else ""
        how = f"How the numbers are written down. {coloured_bars_text(key)}{aside}"
        page.chart(title, spectrum_bars(spectrum, colours), how, height=220)
with right:
    how = "How neurons vote for answers." if linear else "It has no linear read-out to show."
    page.chart(
        f"Coming out: the {'read-out W_L' if linear else 'logits'}",
        spectrum_bars(output, colours, WEIGHT_THRESHOLD),
        f"{how} A key frequency must reach the dashed line.",
        height=220,
    )

code = ""
if embedding:
    parse = url_state.whole_number("A frequency", 1, count)
    link = url_state.linked("frequency", min(key, default=embedding.strongest()), parse)
    frequency = st.columns(2)[0].slider(
        "Look at the numbers at any frequency", 1, count, link.value, **link.options
    )
    left, right = st.columns(2)
    with left:
        circle = result_cache.circle(at, frequency)
        page.chart(
            f"The numbers, seen at frequency {frequency}",
            circle_points(circle, colours.get(frequency, NEUTRAL)),
            f"{circle_text(circle)} That is not zero, since the view is chosen to suit the wave.",
            height=330,
        )
    code = f"""print(grok.embedding_spectrum(network).norms)
    print(grok.embedding_circle(network, {frequency}).points)"""
else:
    right = st.container()
with right, waiting.spinner("Transforming the logits"):
    shares = result_cache.logit_spectrum(at)
    held = f" The key frequencies hold {percent(block_share(shares, key))}." if key else ""
    page.chart(
        "The logits, in two dimensions",
        spectrum_grid(shares),
        "A dot on the diagonal is a wave in *a* times the same wave in *b*, which is how angles "
        f"add. It covers {wave_pairs_text(task)}.{held}",
        height=330,
    )

page.working(
    """
    With $w_k = 2\\pi k / p$, a bar is the norm of a matrix's coefficients on $\\cos w_k x$ and
    $\\sin w_k x$, in an orthonormal basis over the numbers $x$. The constant is left out, and
    *power* is the squared norm. $W_L = W_U W_{out}$ maps the neurons straight to the logits.

    Those coefficients of $W_E$ form two vectors, and the circle is the embeddings projected on
    their plane. The grid transforms each answer's logits over both $a$ and $b$ and adds up the
    power. Its diagonal matters because
    $\\cos w(a + b) = \\cos wa \\cos wb - \\sin wa \\sin wb$.
    """,
    f"""
    {code}
    print(grok.output_spectrum(network).norms)
    print(grok.spectrum_2d(network, network.logits))
    """,
)
next_page("circuit", "See what each part does with them")
