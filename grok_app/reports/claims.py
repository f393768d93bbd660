"""The table of claims, for the page, the HTML report and the terminal."""

from collections.abc import Callable

from grok_core.analysis.verdict import Verdict

HEADINGS = ("Claim", "Holds", "Measure", "Control", "Needs")


def claim_rows(verdict: Verdict, text: Callable[[str], str] = str) -> list[dict[str, str]]:
    """Return each claim's cells by their headings. `text` makes a cell safe for its medium."""
    rows = (
        (claim.claim, claim.mark, claim.measure, claim.control, claim.threshold)
        for claim in verdict.claims
    )
    return [dict(zip(HEADINGS, map(text, row), strict=True)) for row in rows]
