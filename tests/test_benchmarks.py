"""The benchmark scripts fail without their data, and `make_draws.py` writes what they read."""

import importlib
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
HELPER_NAMES = {"common", "suite", "thesis_report"}
SYNTHETIC_NAMES = {"sizes", "tables"}
MODULE_NAMES = {path.stem for path in BENCHMARKS.glob("*.py")}
REQUIRED_ARGUMENTS = {"thesis": ["-o", "results"]}
BENCH_EXTRA_MODULES = {"interpret", "psutil", "sklearnex"}


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    """Return a function that runs a script in process, with the data directory ``data``."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYPERMARGIN_DATA", str(tmp_path / "data"))
    monkeypatch.syspath_prepend(BENCHMARKS)

    def run_main(name, *arguments):
        monkeypatch.setattr(sys, "argv", [f"{name}.py", *arguments])
        try:
            runpy.run_path(str(BENCHMARKS / f"{name}.py"), run_name="__main__")
        except ModuleNotFoundError as error:
            if error.name not in BENCH_EXTRA_MODULES:
                raise
            pytest.skip(f"{error.name} is not installed; it is in the bench extra")

    yield run_main
    for name in MODULE_NAMES:  # they hold the data directory and cached files
        sys.modules.pop(name, None)


@pytest.mark.parametrize("has_directory", [False, True], ids=["absent", "empty"])
@pytest.mark.parametrize("name", sorted(MODULE_NAMES - HELPER_NAMES - SYNTHETIC_NAMES))
def test_script_without_data_exits_with_remedy(name, has_directory, run_script):
    if has_directory:
        Path("data").mkdir()
    # A message as the exit code gives the status 1.
    with pytest.raises(SystemExit, match=r"is absent\. Set HYPERMARGIN_DATA; see docs/data\.md"):
        run_script(name, *REQUIRED_ARGUMENTS.get(name, []))


def test_make_draws_writes_draws_and_baselines(run_script, synthetic_scene):
    Path("data/scenes/gewata").mkdir(parents=True)
    for name in ("cube.tif", "truth.tif"):
        Path(name).rename(Path("data/scenes/gewata", name))
    run_script("make_draws", "--scenes", "gewata")

    common, suite = map(importlib.import_module, ("common", "suite"))
    draws = common.load_draws("gewata", "fields")
    assert len(draws) == 5
    for train, test in draws:
        np.testing.assert_array_equal(train + test, synthetic_scene.truth)
    overall, average, _ = suite.load_baselines()["gewata", "fields"]
    assert 80 < min(overall, average) <= max(overall, average) <= 100
    with pytest.raises(SystemExit, match="The protocol polygons of"):
        common.load_draws("gewata", "polygons")
    with pytest.raises(SystemExit, match="Add --overwrite"):
        run_script("make_draws", "--scenes", "gewata")
