"""The commands with --device."""

import sys
from pathlib import Path

import numpy as np
import pytest

from hypermargin.spatial import tiles
from hypermargin.spatial.base import SceneClassifier

CLASSIFY = "classify cube.tif --labels train.tif -o map.tif"
EVALUATE = "evaluate cube.tif --labels truth.tif --protocol per_class_10 --repeats 1"


@pytest.fixture
def block_types(monkeypatch):
    """Return a set that collects the array types of the mapped tiles."""
    recorded_types, predict_window = set(), tiles._predict_window

    def record_block_type(model, block, *arguments):
        recorded_types.add(type(block))
        return predict_window(model, block, *arguments)

    monkeypatch.setattr(tiles, "_predict_window", record_block_type)
    return recorded_types


def test_gpu_maps_match_cpu_maps(cupy, synthetic_scene, cli_runner, block_types):
    cli_runner.run(f"{CLASSIFY} --device cuda --save-model m.hm --confidence confidence.tif")
    cli_runner.run("predict m.hm cube.tif --labels train.tif -o again.tif --device cuda")
    cli_runner.run(f"{EVALUATE} --device cuda")
    assert block_types == {cupy.ndarray}

    cli_runner.run(
        "predict m.hm cube.tif --labels train.tif -o cpu.tif --confidence cpu_confidence.tif"
    )
    for name in ("map.tif", "again.tif"):
        assert (
            np.mean(synthetic_scene.read_raster(name) == synthetic_scene.read_raster("cpu.tif"))
            >= 0.999
        )
    np.testing.assert_allclose(
        synthetic_scene.read_raster("confidence.tif"),
        synthetic_scene.read_raster("cpu_confidence.tif"),
        atol=2e-3,
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{CLASSIFY} --device cuda", 'pip install "hypermargin[cuda]"'),
        (f"{EVALUATE} --device cuda", 'pip install "hypermargin[cuda]"'),
        (f"{CLASSIFY} --device gpu", "cpu or cuda"),
        (f"{CLASSIFY} --device cuda --method classic", "CPU only"),
        (f"{CLASSIFY} --device cuda --scheduler nowhere", "not both"),
    ],
)
def test_unusable_device_raises_before_fit(synthetic_scene, cli_runner, monkeypatch, line, message):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delattr(SceneClassifier, "fit_training")
    snapshot = synthetic_scene.snapshot_files()
    assert message in " ".join(cli_runner.run(line, status=1).output.split())
    assert synthetic_scene.snapshot_files() == snapshot


def test_table_model_rejects_device_flag(synthetic_scene, cli_runner):
    Path("rows.csv").write_text("x,y\n" + "".join(f"{i / 7},{i // 20}\n" for i in range(40)))
    cli_runner.run("fit rows.csv --target y -o t.hm")
    assert (
        "--device"
        in cli_runner.run("predict t.hm rows.csv -o p.csv --device cuda", status=1).output
    )
