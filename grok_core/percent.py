"""The accuracy that counts as learned, and percentages that never round up to it."""

LEARNED = 0.99


def percent(share: float, decimals: int = 1) -> str:
    """Write a share as a percentage. It never rounds up to 100 % or to `LEARNED`."""
    text = f"{100 * share:.{decimals}f}"
    for mark in (LEARNED, 1.0):
        if share < mark <= float(text) / 100:
            text = f"{100 * mark - 0.1**decimals:.{decimals}f}"
    return f"{float(text):g} %"
