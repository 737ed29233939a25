"""Scans with their own references, masks and test labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import hypermargin as hm


@pytest.fixture
def scans(synthetic_scene):
    """Three scans, each under lighting that varies by column; the last has no training labels."""
    for seed, name in enumerate("abc"):
        gain = np.random.default_rng(seed).uniform(1, 5, (1, 60, 5))
        cube = synthetic_scene.make_cube(synthetic_scene.truth, seed, noise=20)
        layers = {"": cube * gain, "WHITEREF_": 4000 * gain.repeat(3, axis=0), "DARKREF_": 0 * gain}
        for prefix, values in layers.items():
            synthetic_scene.write_raster(
                f"scans/{prefix}{name}.tif", (values + 90).astype(np.uint16)
            )
    synthetic_scene.write_raster("half.tif", np.uint8(np.indices((40, 60))[1] < 30))
    Path("list.csv").write_text(
        "Scene,Labels,Test,Mask\nscans/a.tif,train.tif,,\nscans/b.tif,train.tif,truth.tif,\n"
        "scans/c.tif,,truth.tif,half.tif=0\n"
    )


def test_scans_are_calibrated_tested_and_masked(scans, synthetic_scene, cli_runner):
    summary = cli_runner.run_json("classify --scenes list.csv --method svm --save-model m.hm")
    assert (summary["accuracy_source"], summary["overall_accuracy"]) == ("test", 1)
    assert summary["tested_pixels"] == 2400 - np.count_nonzero(synthetic_scene.train) + 1200
    summary = cli_runner.run_json("predict m.hm scans -o maps --report report.html")
    assert [scan["scan"] for scan in summary["scans"]] == ["a.tif", "b.tif", "c.tif"]
    assert_array_equal(synthetic_scene.read_raster("maps/c.tif"), synthetic_scene.truth)
    assert Path("report.html").read_text().count("data:image/webp") == 9
    result = hm.predict("m.hm", "list.csv", "listed")
    table = pd.read_csv("listed/class_shares.csv")
    assert table.pixels.tolist() == [2400, 2400, 1200]
    assert_array_equal(table.overall_accuracy, [np.nan, 1, 1])
    assert "100.0%" in result._repr_html_()


def test_references_in_columns_and_options(scans, synthetic_scene, cli_runner):
    for role in ("WHITE", "DARK"):
        Path(f"scans/{role}REF_a.tif").rename(f"scans/{role.lower()}.tif")
    rows = [
        {
            "scene": "scans/a.tif",
            "labels": "train.tif",
            "white": "scans/white.tif",
            "dark": "scans/dark.tif",
        },
        {"scene": "scans/b.tif", "test": "truth.tif"},
    ]
    assert hm.classify(scenes=rows, method="svm", save_model="m.hm").accuracy.overall_accuracy == 1
    line = "predict m.hm scans -o maps --white scans/white.tif --dark scans/dark.tif"
    summary = cli_runner.run_json(line, status=None)
    assert {*(scan["scan"] for scan in summary["scans"]), *summary["failures"]} == {
        "a.tif",
        "b.tif",
        "c.tif",
    }
    assert_array_equal(synthetic_scene.read_raster("maps/a.tif"), synthetic_scene.truth)


def test_unknown_column_raises(scans, cli_runner):
    Path("list.csv").write_text("scene,labels,patient\nscans/a.tif,train.tif,A\n")
    message = cli_runner.run("classify --scenes list.csv --save-model m.hm", status=1).stderr
    assert "list.csv has the unknown column 'patient'" in message


def test_listed_scans_of_one_name_get_distinct_maps(synthetic_scene):
    for directory in ("day1", "day2"):
        synthetic_scene.write_raster(f"{directory}/scan.tif", synthetic_scene.cube)
    Path("list.csv").write_text("scene\nday1/scan.tif\nday2\\scan.tif\n")
    model = hm.PixelClassifier().fit(synthetic_scene.cube, synthetic_scene.train)
    result = hm.predict(model, "list.csv", "maps")
    assert [scan["scan"] for scan in result.scans] == ["day1/scan.tif", "day2/scan.tif"]
    assert len(list(Path("maps").glob("*.tif"))) == 2
