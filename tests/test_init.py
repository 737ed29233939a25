import ast
import subprocess
import sys
from pathlib import Path

import pytest

import hypermargin as hm
from hypermargin.core import errors


def test_stub_reexports_every_public_name():
    stub = ast.parse(Path(hm.__file__).with_suffix(".pyi").read_text())
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    # A type checker treats a stub's import as public only in the form `name as name`.
    exported = [alias.asname for node in imports for alias in node.names]
    assert sorted(exported, key=str) == hm.__all__


@pytest.mark.parametrize("name", hm.__all__)
def test_public_name_resolves(name):
    assert getattr(hm, name).__name__ == name
    assert name in dir(hm)


def test_unknown_name_raises_attribute_error():
    assert not hasattr(hm, "SVM")


def test_import_loads_neither_numpy_nor_numba():
    script = "import sys, hypermargin as hm; hm.InputWarning; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba"} & set(modules)


def test_warning_classes_are_exported_and_share_a_base_class():
    classes = {name: value for name, value in vars(errors).items() if name.endswith("Warning")}
    assert set(classes) <= set(hm.__all__)
    assert all(issubclass(value, hm.HypermarginWarning) for value in classes.values())
    assert issubclass(hm.HypermarginWarning, UserWarning)
