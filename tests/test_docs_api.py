"""The generated API reference is current and complete."""

import inspect
import re
import runpy
from annotationlib import Format
from pathlib import Path

import pytest

import hypermargin as hm
from hypermargin import clinical, selection

DOCS = Path(__file__).parents[1] / "docs"
FUNCTION_NAMES = [name for name in hm.__all__ if name.islower()]


@pytest.fixture(scope="module")
def reference():
    return (DOCS / "api.md").read_text("utf-8")


@pytest.fixture(scope="module")
def entries(reference):
    """The text of each entry, by its heading."""
    return dict(re.findall(r"^### `(.+?)`\n(.*?)(?=^### |\Z)", reference, re.DOTALL | re.MULTILINE))


def test_reference_is_current(reference):
    is_current = reference == runpy.run_path(str(DOCS / "build_api.py"))["render_reference"]()
    assert is_current, "docs/api.md is stale; run `make docs`"


@pytest.mark.parametrize("module", [hm, clinical, selection], ids=lambda module: module.__name__)
def test_reference_has_every_public_name(module, entries):
    missing_names = [
        name
        for name in module.__all__
        if f"{module.__name__}.{name}" not in entries and f"hypermargin.{name}" not in entries
    ]
    assert missing_names == []


def test_reference_has_every_parameter(entries):
    for name in FUNCTION_NAMES:
        described_names = re.findall(r"^- \*\*(\w+)\*\*", entries[f"hypermargin.{name}"], re.M)
        signature = inspect.signature(getattr(hm, name), annotation_format=Format.STRING)
        assert signature.parameters.keys() <= set(described_names), name


def test_reference_has_every_returned_class(entries):
    for name in FUNCTION_NAMES:
        returned_types = re.findall(r"^Returns\n-+\n(.*)", inspect.getdoc(getattr(hm, name)), re.M)
        class_names = set(re.findall(r"\b[A-Z]\w+", " ".join(returned_types)))
        assert class_names - {"DataFrame"} <= entries.keys(), name
