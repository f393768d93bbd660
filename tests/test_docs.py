import re

from conftest import ROOT

import grok_core
from grok_app.ui.address import NAMES

DOCS = ROOT / "docs"


def test_the_librarys_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(
        "\n".join(
            re.findall(r"```python\n(.*?)```", (DOCS / "library.md").read_text("utf-8"), re.S)
        ),
        {},
    )
    assert "grokked at step" in capsys.readouterr().out


def test_every_public_name_and_address_parameter_is_documented():
    for page, names in {"library.md": grok_core.__all__, "app.md": NAMES}.items():
        text = (DOCS / page).read_text("utf-8")
        assert [name for name in names if not re.search(rf"`{name}\b", text)] == []
