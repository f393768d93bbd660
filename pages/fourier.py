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
from grok_core import neuron_logit_spectrum
from grok_core.analysis.spectra import WEIGHT_THRESHOLD, block_share

page = CheckpointPage(
    "Which waves are the weights made of?",
    "Anything that varies over the numbers is a sum of waves. Its *spectrum* shows how much there "
    "is of each: flat for random weights, and a few spikes for weights that have grokked.",
)
at, task, key = page.at, page.task, page.key_frequencies
colours, count = page.colours(key), len(task.basis.frequencies)
embedding, read_out = (
    page.overview.embedding_spectrum,
    neuron_logit_spectrum(result_cache.network(at)),
)

if key:
    page.headline(
        f"It relies on **{frequencies_text(key)}** out of {count}, with "
        f"**{percent(embedding.share(key))}** of the embedding's power and "
        f"**{percent(read_out.share(key))}** of the read-out's."
    )
else:
    strongest = read_out.strongest()
    page.headline(
        f"It has no key frequencies. The read-out's strongest wave has "
        f"{percent(read_out.share((strongest,)))} of its power, where an even spread gives "
        f"{percent(1 / count)}."
    )
if task.operation == "mul":
    st.caption(
        f"The numbers are taken in discrete-log order, as the powers of {task.cycle[1]}, in which "
        "multiplying is adding exponents. Zero is left out."
    )

also_large = [k for k in embedding.standing_out() if k not in key] if key else []
aside = f" Large here, yet not key: {frequencies_text(also_large)}." if also_large else ""

left, right = st.columns(2)
with left:
    page.chart(
        "Going in: the embedding W_E",
        spectrum_bars(embedding, colours),
        f"How the numbers are written down. {coloured_bars_text(key)}{aside}",
        height=220,
    )
with right:
    page.chart(
        "Coming out: the read-out W_L",
        spectrum_bars(read_out, colours, WEIGHT_THRESHOLD),
        "How neurons vote for answers. A key frequency must reach the dashed line.",
        height=220,
    )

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
    print(grok.embedding_spectrum(network).norms)
    print(grok.neuron_logit_spectrum(network).norms)
    print(grok.embedding_circle(network, {frequency}).points)
    print(grok.spectrum_2d(network, network.logits))
    """,
)
next_page("circuit", "See what each part does with them")
