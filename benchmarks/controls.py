"""Sliders and toggles beside a bare page, and the Train now button beside its command."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from playwright.sync_api import Page

from benchmarks import commands
from benchmarks.browser import button_seconds, new_tab, open_tab, until_drawn
from benchmarks.measuring import table, time_text
from benchmarks.serving import server
from grok_core import Settings
from grok_core.storage.folder import read_record

Action = Callable[[], object]

_MOVES, _SWITCHES, _PRESSES = 7, 4, 5
SLIDERS = (
    *("", "how_it_adds", "fourier", "circuit", "logit_filters", "neuron_clusters", "patching"),
    *("training_dynamics", "seeds_and_controls", "your_model", "inside_gpt2?waves=20"),
)
TOGGLES = {
    "logit_filters": ("Remove", "Keep only"),
    "circuit": ("Take parts out", "Heads"),
    "patching": ("All others", "Waves"),
    "training_dynamics": ("The whole run", "The three phases"),
    "number_embeddings": ("Size", "Last digit"),
    "inside_gpt2": ("One layer", "Every layer"),
    "filters_and_patching": ("Digit patch", "The paper's table"),
    "pretraining": ("1", "0"),
}


class _BarePage:
    """It is timed after every single action, as a shared machine's speed drifts."""

    def __init__(self, tab: Page, url: str) -> None:
        self._tab, self.times = tab, list[float]()
        until_drawn(tab, lambda: tab.goto(url))

    def seconds(self) -> float:
        key = "ArrowRight" if len(self.times) // 20 % 2 else "ArrowLeft"
        self.times.append(until_drawn(self._tab, _press(self._tab, key)))
        return self.times[-1]

    def beside(self, tab: Page, actions: Sequence[Action]) -> list[tuple[float, float]]:
        return [(until_drawn(tab, action), self.seconds()) for action in actions]


def _press(tab: Page, key: str) -> Action:
    return partial(tab.get_by_role("slider").first.press, key)


def _cells(pairs: Sequence[tuple[float, float]], *parts: slice) -> list[str]:
    ours, bare = zip(*pairs, strict=True)
    medians = (median(ours[part]) for part in parts)
    return [f"{taken / median(bare):.2f}× ({time_text(taken)})" for taken in medians]


def responses(scratch: Path) -> str:
    sliders, toggles = [], []
    with open_tab() as tab, server(script="benchmarks/bare_page.py") as site:
        assert tab.context.browser
        other = new_tab(tab.context.browser)
        picture = _BarePage(other, f"{site.url}?picture=1")
        least = median(picture.seconds() for _ in range(_MOVES))
        bare = _BarePage(other, site.url)
        for page in SLIDERS:
            with server(scratch) as app:  # a fresh one, since pages share what they have computed
                until_drawn(tab, partial(tab.goto, f"{app.url}/{page}"))
                left, right = ([_press(tab, key)] * _MOVES for key in ("ArrowLeft", "ArrowRight"))
                pairs = bare.beside(tab, left + right)
                sliders.append((f"`/{page}`", *_cells(pairs, slice(_MOVES), slice(_MOVES, None))))
        with server(scratch) as app:
            for page, labels in TOGGLES.items():
                until_drawn(tab, partial(tab.goto, f"{app.url}/{page}"))
                group = tab.get_by_test_id("stButtonGroup")
                clicks = [group.get_by_text(label, exact=True).first.click for label in labels]
                pairs = bare.beside(tab, clicks * _SWITCHES)
                ways = _cells(pairs, slice(0, None, 2), slice(1, None, 2))
                toggles.append((f"`/{page}`: {labels[0]}", *ways))
    return (
        f"A bare page redraws one 113 × 113 Vega-Lite heatmap in {time_text(median(bare.times))}, "
        f"or a plain picture in {time_text(least)}.\n"
        "These are multiples of the first, on `mainline` and stored results. "
        "They must be at most 2×, and the goal is 1.3×.\n\n"
        f"{table(('Slider', 'To a new value', 'To one seen before'), sliders)}\n"
        f"{table(('Toggle', 'There', 'Back'), toggles)}"
    )


def button(seed: int, scratch: Path) -> str:
    pressed = typed = training = 0.0
    with open_tab() as tab, server(scratch / "pressed") as app:
        for settings in (Settings.of(seed=seed + index) for index in range(_PRESSES)):
            pressed += button_seconds(tab, app.url, settings)
            typed += commands.train(settings, folder := scratch / f"typed-{settings.seed}")[0]
            training += read_record(folder).seconds
    return (
        f"Over {_PRESSES} seeds it takes {pressed / typed:.2f}× the time of `grokking-lab train` "
        f"({time_text(pressed)} against {time_text(typed)}). That must be at most 1.3×, and the "
        f"goal is 1.1×.\nWithout the command's start-up it is {pressed / training:.2f}×, "
        "with the browser drawing on the same cores.\n"
    )
