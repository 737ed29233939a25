"""Runs that are interrupted by a signal or a full disk."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hypermargin.evaluation.map_statistics import MapStatistics

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


CLASSIFY_TILED = (
    "classify cube.tif --labels train.tif -o map.tif --method svm --memory 1MB --overwrite "
    "--probabilities p.tif --save-model m.hm --no-estimate"
)


@pytest.fixture
def initial_files(synthetic_scene):
    """Write a scene of several tiles and an existing map; return a snapshot of all files."""
    synthetic_scene.write_raster("cube.tif", np.tile(synthetic_scene.cube, (1, 8, 1)))
    synthetic_scene.write_raster("train.tif", np.pad(synthetic_scene.train, [(0, 0), (0, 7 * 60)]))
    synthetic_scene.write_raster("map.tif", synthetic_scene.truth)
    return synthetic_scene.snapshot_files()


@requires_posix
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.usefixtures("ctrl_c")
def test_sigint_or_sigterm_leaves_files_unchanged(
    synthetic_scene, cli_runner, initial_files, monkeypatch, signal_number
):
    original_add_tile = MapStatistics.add_tile

    def add_tile_or_raise_signal(statistics, *tile):
        if statistics.valid_pixel_count:
            signal.raise_signal(signal_number)
        return original_add_tile(statistics, *tile)

    monkeypatch.setattr(MapStatistics, "add_tile", add_tile_or_raise_signal)
    assert "Stopped" in cli_runner.run(CLASSIFY_TILED, status=130).stderr
    assert synthetic_scene.snapshot_files() == initial_files


def run_in_subprocess(setup_code):
    script = f"{setup_code}\nfrom hypermargin.cli.app import main\nmain()"
    command = [sys.executable, "-B", "-c", script, *CLASSIFY_TILED.split()]
    return subprocess.run(command, capture_output=True, text=True)


@requires_posix
def test_full_disk_leaves_files_unchanged(synthetic_scene, initial_files):
    process = run_in_subprocess(
        "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (12_000, 12_000))"
    )
    assert process.returncode == 1
    assert ".tif could not be written" in process.stderr.splitlines()[-1]
    assert "Traceback" not in process.stderr
    assert synthetic_scene.snapshot_files() == initial_files


@requires_posix
def test_sigkill_preserves_old_map_and_next_run_removes_staging(
    synthetic_scene, cli_runner, initial_files
):
    process = run_in_subprocess(
        "import os, hypermargin.io.model.archive as m\n"
        "m.write_model = lambda *a, **k: os.kill(os.getpid(), 9)"
    )
    assert process.returncode == -signal.SIGKILL
    assert {
        path: data for path, data in synthetic_scene.snapshot_files().items() if str(path)[0] != "."
    } == initial_files
    assert list(Path().glob(".*/*"))
    cli_runner.run(CLASSIFY_TILED)
    assert not list(Path().glob(".*/*"))
