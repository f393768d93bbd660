import streamlit as st

from grok_app.formatting import frequencies_text, percent, wave_pairs_text
from grok_app.server import result_cache
from grok_app.ui import circuit_parts, controls, waiting
from grok_app.ui.page import CheckpointPage, next_page

page = CheckpointPage(
    "What does each part of the network do?",
    "The *circuit* is the chain of parts that does the work. Heads mix the operands' waves, "
    "neurons multiply them, and the read-out turns the products into votes.",
)
frequencies, note = page.frequencies_to_try()
code = ""
if frequencies:
    fit, _ = result_cache.readout(page.at, frequencies)
    wave = "cos w(a − b − c)" if page.task.operation == "sub" else "cos w(a + b − c)"
    page.headline(
        f"A sum of {wave} over {frequencies_text(frequencies)}, where *c* is a possible answer, "
        f"explains **{percent(fit)}** of the logits' variance on "
        f"{wave_pairs_text(page.task)}.{note}"
    )
    code = f"\nprint(grok.logit_fit(network, {list(frequencies)}))"
else:
    page.headline("It has no key frequencies, so there are no waves to follow through its parts.")
if page.task.operation == "mul":
    st.caption(
        "Here a, b and c stand for their discrete logarithms, which add when numbers multiply."
    )

PARTS = {
    "heads": ("Heads", circuit_parts.heads),
    "neurons": ("Neurons and read-out", circuit_parts.neurons),
    "ablations": ("Take parts out", circuit_parts.ablations),
    "style": ("Clock or pizza", circuit_parts.style),
}
part = controls.switch("Look at", "part", {name: label for name, (label, _) in PARTS.items()})
with waiting.spinner("Measuring"):
    method, more_code = PARTS[part][1](page, frequencies)

page.working(
    "The *logit fit* is a regression of all logits on a constant and on $\\cos w_k(a + b - c)$ for "
    f"each frequency, where $c$ is the answer that a logit scores.\n\n{method}",
    f"{code}\n{more_code}",
)
next_page("logit_filters", "Test whether it needs the waves")
