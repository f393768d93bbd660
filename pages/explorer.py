import streamlit as st

from grok_app.charts.circle import circle_points
from grok_app.charts.colours import NEUTRAL, faded
from grok_app.charts.curves import training_curves
from grok_app.charts.heatmaps import answers_grid
from grok_app.charts.waves import spectrum_bars
from grok_app.formatting import circle_text, coloured_bars_text, frequencies_text, percent
from grok_app.server import result_cache
from grok_app.ui.controls import play_on
from grok_app.ui.page import CheckpointPage, next_page
from grok_app.ui.text import plain, unbroken
from grok_core.analysis.chance import guessing
from grok_core.errors import if_available
from grok_core.percent import LEARNED

page = CheckpointPage(
    "When does a network stop memorising and start to understand?",
    "A small network sees some of the answers in a table. It learns those by heart. Much "
    "later it may *grok*: find a rule, built from waves, that gives all the others too.",
    playable=True,
)
at, now, key, final = page.at, page.overview, page.key_frequencies, page.final_frequencies
seen = at.run.training_pairs
train = 0.0 if seen is None else now.scores[seen].accuracy
score = (
    f"**{percent(now.scores.accuracy)}** of all pairs right. Which of them it trained on is unknown"
    if seen is None
    else f"**{percent(train)}** of its training pairs right, and "
    f"**{percent(now.scores[~seen].accuracy)}** of the pairs it never saw"
)

if now.grokked:
    stage = ":green-badge[Grokked]"
elif key:
    stage = ":orange-badge[Not grokked]"
else:
    stage = f":orange-badge[{'Memorised, not' if train >= LEARNED else 'Not'} grokked]"
waves = f"It relies on **{frequencies_text(key)}**." if key else "It has no key frequencies."
if now.grokked and not key:
    waves = "It has no key frequencies: it does not depend on any single wave."
chance = f"Guessing gets {percent(guessing(page.task).accuracy)}."
st.markdown(unbroken(f"{stage} At step {at.step:,} it gets {score}. {chance} {waves}"))

left, right = st.columns([5, 3])
with left:
    if at.run.curves:
        page.chart(
            "Loss",
            training_curves(at.run.curves, at.run.milestones, cursor=at.step),
            "Lower is better. Grokking is the late fall of the test loss. Pink marks this step.",
            height=235,
        )
    else:
        st.info("This run has no curves of its train and test loss.")
with right:
    page.chart(
        "Inputs it gets right",
        answers_grid(page.task, now.scores, seen),
        f"One cell for each pair of {page.task}.",
        height=235,
    )

colours = {k: faded(colour) for k, colour in page.colours(final).items()} | page.colours(key)
pale = " The run ends with the pale ones." if set(final) - set(key) else ""
left, right = st.columns([5, 3])
with left:
    title = "Spectrum of the embedding"
    if embedding := page.if_it_applies(title, result_cache.embedding_spectrum, at):
        how = f"Wave k goes round k times. {coloured_bars_text(key)}{pale}"
        page.chart(title, spectrum_bars(embedding, colours), how, height=190)
code = ""
if embedding:
    ending = if_available(result_cache.embedding_spectrum, at.last)
    frequency = embedding.strongest()
    if ending:
        candidates = final or [ending.strongest()]
        frequency = max(candidates, key=lambda k: result_cache.circle(at.last, k).roundness)
    circle = result_cache.circle(at, frequency)
    with right:
        page.chart(
            f"The numbers, seen at frequency {frequency}",
            circle_points(circle, colours.get(frequency, NEUTRAL)),
            circle_text(circle),
            height=190,
        )
    code = f"""print(grok.embedding_spectrum(network).norms)
    print(grok.embedding_circle(network, {frequency}).points)"""

story = at.run.record.outcome if at.run.record else plain(" ".join(at.run.notes))
st.caption(unbroken(f"**The whole run.** {story}"))
pairs = "network.scores" if seen is None else "network.scores[~run.training_pairs]"
page.working(
    """
    The network reads the two numbers `a` and `b`, and gives each possible answer a score, its
    *logit*. The *loss* is minus the logarithm of the probability that it gives the right answer.
    A set of pairs counts as learned at 99 % accuracy.

    The *embedding* $W_E$ holds a vector for each number. Its spectrum shows how much of it varies
    like $\\cos(2\\pi k x / p)$ or $\\sin(2\\pi k x / p)$ over the numbers $x$. A frequency is *key*
    when it stands out in the weights and removing it from the logits at least doubles the loss.
    The circle follows the roundest key frequency that the run ends with, or else its strongest.
    """,
    f"""
    print({pairs}.accuracy)
    print(grok.key_frequencies(network))
    {code}
    """,
)
next_page("how_it_adds", "Follow one sum through the network")
play_on("step", at.run.steps, at.step)
