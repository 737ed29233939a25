"""The structural rules of docs/architecture.md that import-linter's layers do not cover."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import hypermargin as hm

SOURCE = Path(hm.__file__).parent
MAX_MODULE_COUNT = 15


@pytest.fixture(scope="module")
def nodes():
    """Every syntax node of the package, with the relative path of its file."""
    return [
        (path.relative_to(SOURCE).as_posix(), node)
        for path in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
    ]


def test_modules_have_no_import_cycle():
    graph = grimp.build_graph("hypermargin", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules)


def test_package_size_is_bounded():
    counts = Counter(path.parent for path in SOURCE.rglob("[!_]*.py"))
    assert {path.name for path, count in counts.items() if count > MAX_MODULE_COUNT} == set()


def test_class_names_are_unique(nodes):
    counts = Counter(node.name.lstrip("_") for _, node in nodes if isinstance(node, ast.ClassDef))
    assert {name for name, count in counts.items() if count > 1} == set()


def test_private_numba_api_is_in_one_module(nodes):
    paths = {
        path
        for path, node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom) and "numba.core" in ast.unparse(node)
    }
    assert paths == {"core/compilation/numba_internals.py"}


def test_warnings_have_a_category(nodes):
    calls = [
        (path, node)
        for path, node in nodes
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "warnings.warn"
    ]
    assert calls
    assert [path for path, call in calls if len(call.args) < 2] == []


def test_library_messages_have_no_literal_flag(nodes):
    docstrings = {id(node.value) for _, node in nodes if isinstance(node, ast.Expr)}
    literals = [
        (path, node.value)
        for path, node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        if not path.startswith("cli/") and id(node) not in docstrings
    ]
    assert [item for item in literals if re.search(r"(?<![\w-])--[a-z]{3}", item[1])] == []
