import streamlit as st

from grok_app import results
from grok_app.charts.colours import ACCENT, NEUTRAL
from grok_app.charts.comparisons import Bar, loss_bars
from grok_app.charts.waves import removal_bars
from grok_app.ui import controls, waiting
from grok_app.ui.page import CheckpointPage, next_page
from grok_app.ui.playground import show_effect
from grok_app.words import frequencies_text, percent
from grok_core import keep_frequencies, remove_frequencies

page = CheckpointPage(
    "Does it need those waves, and are they enough?",
    "A spike in a spectrum proves nothing yet. So take a frequency out of the network's output, "
    "its *logits*, and see what happens to the answers.",
)
with waiting.spinner("Removing each frequency in turn"):
    filters = results.key_filters(page.at)
key, finding = filters.key_frequencies, st.container()
each, together = st.columns([6, 5]) if key else (st.container(), finding)
with each:
    page.chart(
        "Remove one frequency",
        removal_bars(filters, page.colours(key)),
        "Each bar runs from the network's own loss to the loss without that frequency. One that "
        "doubles the loss is needed.",
    )
predicted, needed = filters.weight_frequencies, filters.needed_frequencies
if unconfirmed := [k for k in predicted if k not in needed]:
    st.caption(f"Over the threshold in W_L but not needed: {frequencies_text(unconfirmed)}.")
if unpredicted := [k for k in needed if k not in predicted]:
    st.caption(f"Needed but under the threshold in W_L: {frequencies_text(unpredicted)}.")

st.header("Try your own filter", anchor=False)
suggested, note = page.frequencies_to_try()
st.caption(f"Keep one frequency, then add more, and watch the confidence grow.{note}")
network = results.network(page.at)
left, right = st.columns(2)
with left:
    mode = controls.switch("Filter", "filter", {"keep": "Keep only", "remove": "Remove"})
    chosen = controls.frequency_choice("Frequencies", "frequencies", page.task, suggested[:2])
    call = f"remove_frequencies(network, {list(chosen)})"
    if mode == "keep":
        drop = controls.switch(
            "Each answer's mean logit",
            "constant",
            {"keep": "Keep it", "drop": "Drop it, as the paper does"},
        )
        scores = keep_frequencies(network, chosen, drop_constant=drop == "drop")
        call = f"keep_frequencies(network, {list(chosen)}, drop_constant={drop == 'drop'})"
    else:
        scores = remove_frequencies(network, chosen)
show_effect(page, scores, filters.unfiltered, "unfiltered", left, right)

# The control takes longest, so it comes last, while the browser draws the rest.
if filters.remove_key and filters.keep_key and filters.restricted:
    with together, waiting.spinner("Removing others at random"):
        control = results.random_control(page.at)
    bars = [
        Bar.of_loss("nothing removed", NEUTRAL, filters.unfiltered),
        Bar.of_loss("key removed", ACCENT, filters.remove_key),
        *([Bar.of_loss("control: others removed", NEUTRAL, *control)] if control else []),
        Bar.of_loss("only key kept", ACCENT, filters.keep_key),
        Bar.of_loss("only the answer's waves", ACCENT, filters.restricted),
    ]
    with together:
        page.chart(
            "Remove or keep them all",
            loss_bars(bars),
            "Right is worse and left is better. The control is the median of 100 draws, with their "
            "range in pink.",
        )
    against = "There are too few others for a random control."
    if control:
        worst = percent(min(draw.accuracy for draw in control))
        against = f"Without as many others, drawn at random, it gets {worst} at worst."
    story = (
        f"Without **{frequencies_text(key)}** it gets **{percent(filters.remove_key.accuracy)}** "
        f"of all inputs right, and with nothing else **{percent(filters.keep_key.accuracy)}**. "
        f"{against}"
    )
else:
    story = "It has no key frequencies, so there is no set to remove or keep."
with finding:
    page.headline(story)

page.working(
    """
    Each answer has a grid of logits over the inputs $(a, b)$. The *block* of $k$ is the nine
    products of $\\{1, \\cos w_k a, \\sin w_k a\\}$ with $\\{1, \\cos w_k b, \\sin w_k b\\}$, where
    $w_k = 2\\pi k / p$. To remove $k$ is to zero its block in every grid, except the constant. To
    keep a set is to zero all else but the constant. Dropping that too, as the paper does, makes
    some accurate networks look broken.

    *Only the answer's waves* is the paper's restricted loss. It keeps just $\\cos w_k(a + b)$ and
    $\\sin w_k(a + b)$ for the key frequencies, with $a - b$ for subtraction. Figures cover all
    inputs, seen or not. In multiplication, inputs with a zero pass through unchanged.
    """,
    f"""
    filters = grok.logit_filters(network)
    print(filters.key_frequencies, filters.remove_key, filters.keep_key, filters.restricted)
    print(grok.{call}.performance)
    """,
)
next_page("neuron_clusters", "Find the neurons that make them")
