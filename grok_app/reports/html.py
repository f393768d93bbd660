"""A verdict and its evidence as one HTML file. It has no scripts and loads nothing."""

from html import escape

from grok_app.reports.claims import HEADINGS, claim_rows
from grok_app.reports.evidence_charts import evidence_charts
from grok_core import Run
from grok_core.analysis.evidence import Evidence
from grok_core.analysis.verdict import Verdict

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


def html_report(
    run: Run, step: int, evidence: Evidence, verdict: Verdict, layer: int | None = None
) -> str:
    """Write the page. `layer` is that of the chart of neurons."""
    title = escape(f"{run.name}, step {step:,}")
    headings = "".join(f"<th>{h}</th>" for h in HEADINGS)
    figures = "".join(
        f"<figure><h3>{name}</h3>{figure.svg()}<figcaption><small>{how}</small></figcaption></figure>"
        for name, (figure, how) in evidence_charts(run, evidence, layer).items()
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
<table><tr>{headings}</tr>{"".join(map(_row, claim_rows(verdict, escape)))}</table>
<h2>The evidence</h2>
<main>{figures}</main>
<p><small>Made by Grokking Lab, after Nanda et al. 2023 (arXiv 2301.05217).</small></p>
</html>
"""


def _row(row: dict[str, str]) -> str:
    claim, holds, *others = row.values()
    cells = "".join(f"<td>{text}</td>" for text in others)
    return f'<tr><th>{claim}</th><td class="{holds}">{holds}</td>{cells}</tr>'
