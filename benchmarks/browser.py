"""Pages, sliders and the Train now button in real Chromium."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from playwright.sync_api import Browser, Page, expect, sync_playwright

from benchmarks.serving import installed_chromium
from grok_core import Settings

expect.set_options(timeout=600_000)

# Notes the last input, and the last moment at which a script's state changed or anything was drawn.
_WATCH = """
window.asked = window.drawn = 0;
const drawn = () => requestAnimationFrame(() => setTimeout(() => window.drawn = performance.now()));
for (const kind of ["keydown", "click"])
  addEventListener(kind, event => { asked = event.timeStamp; window.answered = false }, true);
window.WebSocket = class extends WebSocket {
  constructor(...to) {
    super(...to);
    this.addEventListener("message", () => { window.answered = true; drawn() });
  }
};
const clear = CanvasRenderingContext2D.prototype.clearRect;
CanvasRenderingContext2D.prototype.clearRect = function (...at) { drawn(); clear.apply(this, at) };
addEventListener("load", drawn, true);
const counts = change =>
  change.attributeName === "data-test-script-state" || change.target.closest?.("svg.marks");
new MutationObserver(changes => changes.some(counts) && drawn())
  .observe(document, {subtree: true, childList: true, attributes: true});
"""
_SETTLED = """
document.querySelector("[data-test-script-state=notRunning] [data-testid=stElementContainer]")
  && window.answered && window.drawn > window.asked && performance.now() > window.drawn + 700
"""


@contextmanager
def open_tab() -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=installed_chromium())
        yield new_tab(browser)


def new_tab(browser: Browser) -> Page:
    """In a window of its own, since a tab behind another draws only once a second."""
    tab = browser.new_page(viewport={"width": 1440, "height": 900})
    tab.set_default_timeout(600_000)
    tab.add_init_script(_WATCH)
    return tab


def until_drawn(tab: Page, action: Callable[[], object]) -> float:
    action()
    tab.wait_for_function(_SETTLED, polling=100)
    assert not tab.get_by_test_id("stException").count()
    return tab.evaluate("window.drawn - window.asked") / 1000


def page_seconds(tab: Page, url: str) -> dict[str, float]:
    """The first visit to each page, from the menu."""
    until_drawn(tab, lambda: tab.goto(url))
    first, *others = tab.get_by_test_id("stSidebarNav").get_by_role("link").all()
    return {
        link.inner_text().split("\n")[-1]: until_drawn(tab, link.click) for link in (*others, first)
    }


def button_seconds(tab: Page, url: str, settings: Settings) -> float:
    """For addition. From the click until the result shows."""
    until_drawn(tab, lambda: tab.goto(f"{url}/train_now"))
    tab.get_by_text("Options", exact=True).click()
    for label, value in {"Seed": settings.seed, "Modulus": settings.p}.items():
        box = tab.get_by_role("spinbutton", name=label)
        if box.input_value() != str(value):
            box.fill(str(value))
            until_drawn(tab, partial(box.press, "Enter"))
    start = time.perf_counter()
    tab.get_by_role("button", name="Train now").click()
    tab.wait_for_function("document.body.textContent.includes('Download the run')", polling=100)
    return time.perf_counter() - start
