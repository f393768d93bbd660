"""A verdict and its evidence as one HTML file. It has no scripts and loads nothing."""

from html import escape

import grok_core as grok
from grok_app import draw
from grok_app.charts.figure import Figure
from grok_app.formatting import all_pairs_text, circle_text, coloured_bars_text, frequencies_text
from grok_core import Run
from grok_core.analysis.report import Evidence
from grok_core.analysis.verdict import Claim, Verdict

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2130; max-width: 70rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: break-word }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .45rem .6rem; border-top: 1px solid #dde }
.yes { color: #00795a } .no { color: #b3300b } .yes, .no { font-weight: bold }
main { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr));
  gap: 1.5rem }
figure { margin: 0 } svg { width: 100%; height: auto } small { color: #555c6e }
"""


def html_report(run: Run, evidence: Evidence, verdict: Verdict) -> str:
    title = escape(f"{run.name}, step {evidence.step:,}")
    headings = "".join(f"<th>{h}</th>" for h in ("Claim", "Holds", "Measure", "Control", "Needs"))
    figures = "".join(
        f"<figure><h3>{name}</h3>{figure.svg()}<figcaption><small>{how}</small></figcaption></figure>"
        for name, (figure, how) in charts(run, evidence).items()
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title} · Grokking Lab</title>
<style>{_STYLE}</style>
<h1>{title}</h1>
<p>{escape(" ".join([f"The task is {run.task}.", *run.notes]))}</p>
<h2>{escape(verdict.summary)}</h2>
<table><tr>{headings}</tr>{"".join(map(_row, verdict.claims))}</table>
<h2>The evidence</h2>
<main>{figures}</main>
<p><small>Made by Grokking Lab, after Nanda et al. 2023 (arXiv 2301.05217).</small></p>
</html>
"""


def charts(run: Run, evidence: Evidence) -> dict[str, tuple[Figure, str]]:
    """By title, each with a line on how to read it."""
    network, key = evidence.network, evidence.filters.key_frequencies
    embedding = grok.embedding_spectrum(network)
    frequency = min(key, default=embedding.strongest())
    found = {
        "Spectrum of the read-out W_L": (
            draw.spectrum(grok.neuron_logit_spectrum(network), key),
            f"Sparse weights have a few tall bars. {coloured_bars_text(key)}",
        ),
        "The loss without each frequency": (
            draw.filters(evidence.filters),
            "A frequency is needed if removing it at least doubles the loss on "
            f"{all_pairs_text(run.task)}.",
        ),
        "Each neuron's frequency": (
            draw.clusters(network, evidence.clusters, key),
            "Neurons above the line keep to one frequency."
            if evidence.clusters.frequencies
            else "No neuron reaches the line, so none keeps to one frequency.",
        ),
        f"The embedding at frequency {frequency}": (
            draw.circle(network, frequency, key),
            circle_text(grok.embedding_circle(network, frequency)),
        ),
    }
    if evidence.patching and evidence.patching.key:
        swapped = frequencies_text(evidence.patching.frequencies)
        how = f"The waves of {swapped} are swapped. At 1, that moves the answer all the way."
        found["Patching"] = draw.patching(evidence.patching), how
    if run.curves:
        found["Loss"] = draw.loss(run), "Grokking is a late fall of the test loss."
    return found


def _row(claim: Claim) -> str:
    holds = {True: "yes", False: "no", None: ""}[claim.holds]
    cells = "".join(
        f"<td>{escape(text)}</td>" for text in (claim.measure, claim.control, claim.threshold)
    )
    return f'<tr><th>{escape(claim.claim)}</th><td class="{holds}">{holds}</td>{cells}</tr>'
