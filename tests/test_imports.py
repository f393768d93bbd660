"""Imports run one way, between modules and between folders. Lazy and local ones count too."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest
from conftest import ROOT

FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("grok_core", "grok_app")
    for path in (ROOT / package).rglob("*.py")
}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


IMPORTS = {module: set(imported_by(path)) for module, path in FILES.items()}


def folder_of(module):
    """A module at the top of a package counts as a folder of its own."""
    in_subfolder = FILES[module].name != "__init__.py" and module.count(".") > 1
    return module.rpartition(".")[0] if in_subfolder else module


def reached_from(module):
    found, new = set(), {module}
    while new:
        found |= new
        new = {*IMPORTS.get(each, ()) for each in new} - found
    return found


@pytest.mark.parametrize("group", [str, folder_of], ids=["modules", "folders"])
def test_there_is_no_import_cycle(group):
    graph = defaultdict(set)
    for module, imported in IMPORTS.items():
        graph[group(module)] |= {group(each) for each in imported & FILES.keys()} - {group(module)}
    order = list(TopologicalSorter(graph).static_order())  # its error names the cycle
    assert order.index(group("grok_core.tasks.task")) < order.index(group("grok_app.ui.page"))


def test_the_library_never_imports_the_app():
    reached = {*reached_from(module) for module in FILES if module.startswith("grok_core")}
    assert [name for name in reached if name.startswith(("grok_app", "streamlit"))] == []
