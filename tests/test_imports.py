"""Imports run one way, between modules and between folders. Lazy and local ones count too."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from types import ModuleType

import pytest
import streamlit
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


def test_the_server_and_the_charts_never_import_streamlit():
    for module in FILES:
        if module.startswith(("grok_app.server", "grok_app.charts", "grok_app.draw")):
            assert [name for name in reached_from(module) if "streamlit" in name] == [], module


def streamlit_internals_in(path):
    """Yield what a file uses of Streamlit's undocumented modules, and others' private names."""
    public = {"streamlit.typing", "streamlit.components", "streamlit.column_config"}
    for node in ast.walk(ast.parse(path.read_bytes())):
        match node:
            case ast.alias(name=name) | ast.Constant(value=str(name)):
                pass
            case ast.ImportFrom(module="streamlit"):
                name = "streamlit.*"
            case ast.ImportFrom(module=name):
                pass
            case ast.Attribute(value=ast.Name(id="self" | "cls")):
                continue
            case ast.Attribute(attr=name) if name.startswith("_") and not name.endswith("__"):
                yield name
            case ast.Attribute(value=ast.Name(id="st"), attr=name):
                if isinstance(getattr(streamlit, name), ModuleType):
                    name = f"streamlit.{name}"
            case _:
                continue
        if name.startswith("streamlit.") and name not in public:
            yield name


def test_one_module_uses_streamlits_internals():
    scripts = [ROOT / "streamlit_app.py", *(ROOT / "pages").glob("*.py")]
    modules = [FILES[module] for module in FILES if "streamlit" in reached_from(module)]
    found = {path.name: {*streamlit_internals_in(path)} for path in [*scripts, *modules]}
    assert {"streamlit.*", "streamlit.web", "_state"} < found.pop("streamlit_internals.py")
    assert {name: used for name, used in found.items() if used} == {}
