"""The wheel, installed away from the clone, serves the whole app."""

import subprocess
import sys

from browsing import expect, expect_page, open_from_menu, server
from conftest import ROOT


def test_an_installed_wheel_has_its_pages_weights_and_theme(tab, tmp_path):
    pip, site = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site"
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, ROOT], check=True
    )
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True
    )
    installed = {path.name.split("-")[0] for path in site.iterdir()}
    assert installed == {"bin", "grok_app", "grok_core", "grokking_lab"}

    code = (
        "from grok_app.cli.serve import _ENTRY_POINT; from grok_core.storage.catalogue import *\n"
        "print(_ENTRY_POINT, BUNDLED_RUNS, sep='\\n')"
    )
    places = subprocess.check_output([sys.executable, "-c", code], cwd=site, text=True).splitlines()
    assert all(place.startswith(str(site)) for place in places)

    (elsewhere := tmp_path / "elsewhere").mkdir()
    with server("runs", elsewhere, PYTHONPATH=str(site)) as url:
        tab.goto(url)
        expect_page(tab, "Explorer", 4)
        expect(tab.get_by_role("button", name="Play")).to_have_css(
            "background-color", "rgb(101, 68, 208)"
        )
        for name, charts in {"Seeds and controls": 6, "Inside GPT-2": 9}.items():
            open_from_menu(tab, name)
            expect_page(tab, name, charts)
