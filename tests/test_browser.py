"""The app in real Chromium, on servers that these tests start on loopback."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager

import pytest
from conftest import ROOT

from grok_core import open_run

try:
    from playwright.sync_api import Error, expect, sync_playwright
except ImportError:
    if os.environ.get("REQUIRE_BROWSER"):
        raise
    pytest.skip("browser tests need: pip install -r requirements-dev.txt", allow_module_level=True)

# Each page's address, its name in the menu and its number of charts.
PAGES = [
    ("", "Explorer", 4),
    ("fourier", "Fourier", 4),
    ("logit_filters", "Logit filters", 3),
    ("neuron_clusters", "Neuron clusters", 6),
    ("patching", "Patching", 3),
    ("train_now", "Train now", 0),
]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    installed = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=installed)
        except Error:
            if os.environ.get("REQUIRE_BROWSER"):
                raise
            pytest.skip("no Chromium found: install it, or run `playwright install chromium`")
        yield browser
        browser.close()


@pytest.fixture
def tab(browser):
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


@contextmanager
def server(runs_folder=None):
    """With a folder it is `grokking-lab app`, and without one a plain `streamlit run`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        "streamlit",
        "run",
        "streamlit_app.py",
        "--server.address=127.0.0.1",
        f"--server.port={port}",
    ]
    if runs_folder:
        command = ["grok_app.cli", "app", f"--port={port}", f"--runs={runs_folder}"]
    environment = os.environ | {"STREAMLIT_SERVER_HEADLESS": "true"}
    with subprocess.Popen([sys.executable, "-m", *command], cwd=ROOT, env=environment) as process:
        try:
            while True:
                assert process.poll() is None, "the server ended"
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def url():
    with server() as address:
        yield address


def charts(tab):
    return tab.get_by_test_id("stVegaLiteChart").locator("svg.marks, canvas")


def expect_page(tab, name, chart_count):
    expect(tab).to_have_title(f"{name} · Grokking Lab")
    expect(charts(tab)).to_have_count(chart_count)
    expect(tab.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    expect(tab.get_by_test_id("stException")).to_have_count(0)
    expect(tab.get_by_test_id("stAlertContentError")).to_have_count(0)


def open_from_menu(tab, name):
    tab.get_by_test_id("stSidebarNav").get_by_role("link", name=name).click()


@pytest.mark.parametrize(("path", "name", "chart_count"), PAGES)
def test_a_deep_link_works_on_a_freshly_started_server(tab, path, name, chart_count):
    with server() as url:
        tab.goto(f"{url}/{path}?step=30000")
        expect_page(tab, name, chart_count)
        expect(tab.get_by_test_id("stSidebarNav")).to_contain_text("Make your own")
        assert tab.url == f"{url}/{path}?step=30000"


def test_the_step_follows_through_the_menu_and_nothing_leaves_the_host(tab, url):
    requested = []
    tab.on("request", lambda request: requested.append(request.url))
    tab.goto(f"{url}/?step=1000")
    expect_page(tab, "Explorer", 4)
    for path, name, _ in PAGES[1:5]:
        open_from_menu(tab, name)
        expect(tab).to_have_title(f"{name} · Grokking Lab")
        expect(tab.get_by_text(re.compile(r"Not grokked\s+It gets"))).to_be_visible()
        expect(tab).to_have_url(f"{url}/{path}?step=1000")
    assert all(each.startswith((url, "data:", "blob:")) for each in requested)


def test_the_slider_and_play_move_the_whole_explorer(tab, url):
    tab.goto(f"{url}/?step=1000")
    expect_page(tab, "Explorer", 4)
    before = [chart.inner_html() for chart in charts(tab).all()]
    tab.get_by_role("slider").press("End")
    expect(tab.get_by_text("At step 40,000")).to_be_visible()
    for chart, old in zip(charts(tab).all(), before, strict=True):
        expect(chart).not_to_have_js_property("innerHTML", old)
    tab.go_back()
    expect(tab.get_by_text("At step 1,000")).to_be_visible()

    tab.get_by_role("button", name="Play").click()
    expect(tab.get_by_text(re.compile(r"At step [3-7],000"))).to_be_visible()
    tab.get_by_role("button", name="Pause").click()
    expect(tab.get_by_role("button", name="Play")).to_be_visible()
    tab.get_by_role("button", name="Play").click()
    expect(tab).to_have_url(f"{url}/?step=40000")
    expect(tab.get_by_role("button", name="Play")).to_be_visible()


def test_back_undoes_a_first_choice_and_leaving_stops_play(tab, url):
    tab.goto(url)
    expect_page(tab, "Explorer", 4)
    tab.get_by_role("slider").press("Home")
    expect(tab).to_have_url(f"{url}/?step=0")
    tab.go_back()
    expect(tab.get_by_text("At step 40,000")).to_be_visible()

    tab.get_by_role("button", name="Play").click()
    expect(tab.get_by_role("button", name="Pause")).to_be_visible()
    open_from_menu(tab, "Train now")
    expect(tab).to_have_url(re.compile(r"train_now\?step=\d+$"))
    query = tab.url.split("?")[1]
    assert query != "step=40000"
    open_from_menu(tab, "Explorer")
    expect(tab).to_have_url(f"{url}/?{query}")
    expect(tab.get_by_role("button", name="Play")).to_be_visible()


def test_a_heatmap_cell_has_a_tooltip(tab, url):
    tab.goto(url)
    expect_page(tab, "Explorer", 4)
    box = tab.locator("svg.marks image").bounding_box()
    # The pair (18, 34) is the first of the paper's training pairs.
    x, y = box["x"] + box["width"] * 18.5 / 113, box["y"] + box["height"] * (1 - 34.5 / 113)
    tab.mouse.move(x - 0.2, y)
    tab.mouse.move(x, y, steps=3)
    expect(tab.locator("#vg-tooltip-element")).to_have_text(
        re.compile(r"a\s*18\s*b\s*34\s*answer\s*right, train")
    )


def test_clicking_a_neuron_opens_it(tab, url):
    tab.goto(f"{url}/neuron_clusters")
    expect_page(tab, "Neuron clusters", 6)
    dot = tab.locator('[aria-label*="neuron: 511"]')
    dot.click(force=True)
    expect(tab).to_have_url(re.compile(r"neuron=511$"))
    expect(tab.get_by_test_id("stNumberInputField")).to_have_value("511")


def test_the_button_trains_a_run_that_lasts(tab, tmp_path):
    with server(tmp_path / "runs") as url:
        tab.goto(f"{url}/train_now")
        tab.get_by_role("button", name="Train now").click()
        expect(tab.get_by_text(re.compile(r"Step \d+ · train .* left"))).to_be_visible()
        expect(charts(tab)).to_have_count(3)
        tab.reload()
        expect(tab.get_by_text(re.compile(r"and grokked at step \d+\."))).to_be_visible()

        with tab.expect_download() as download:
            tab.get_by_role("button", name="Download the run").click()
        zipfile.ZipFile(download.value.path()).extractall(tmp_path / "unzipped")
        run = open_run(next((tmp_path / "unzipped").iterdir()))
        assert run.at().scores.accuracy > 0.99

        tab.get_by_role("link", name="Open it in the Explorer").click()
        expect(tab.get_by_text(f"At step {run.steps[-1]} it gets")).to_be_visible()
        expect(tab).to_have_url(re.compile(r"\?run=add113-[0-9a-f]{20}$"))
        query = tab.url.split("?")[1]
    with server(tmp_path / "runs") as url:
        tab.goto(f"{url}/?{query}")
        expect(tab.get_by_text(f"At step {run.steps[-1]} it gets")).to_be_visible()


def test_a_stranger_can_stop_a_run_and_go_on_with_it(tab, url):
    tab.goto(f"{url}/train_now")
    tab.get_by_text("Options", exact=True).click()
    tab.get_by_text("Paper: minutes").click()
    expect(tab.get_by_label("Step limit", exact=True).last).to_have_value("40000")
    tab.get_by_role("button", name="Train now").click()
    for next_button in ("Go on", "Train now"):
        expect(tab.get_by_text(re.compile(r"about \d+ min left"))).to_be_visible()
        tab.get_by_test_id("stMain").get_by_role("button", name="Stop").click()
        expect(tab.get_by_text(re.compile(r"It is unfinished at step \d+"))).to_be_visible()
        if next_button == "Go on":
            tab.get_by_role("button", name=next_button).click()
    expect(tab.get_by_text("download it to keep it")).to_be_visible()
