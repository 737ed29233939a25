import numpy as np
import pandas as pd
import pytest

import hypermargin as hm


def test_model_fitted_on_arrays_predicts_file(synthetic_scene, cli_runner):
    fitted = hm.PixelClassifier().fit(synthetic_scene.cube, synthetic_scene.train)
    hm.save(fitted, "m.hm")
    summary = cli_runner.run_json(
        "predict m.hm cube.tif -o map.tif --test truth.tif --report r.html"
    )
    np.testing.assert_array_equal(
        synthetic_scene.read_raster("map.tif"), fitted.predict(synthetic_scene.cube)
    )
    is_correct = synthetic_scene.read_raster("map.tif") == synthetic_scene.truth
    assert summary["overall_accuracy"] == pytest.approx(
        is_correct[synthetic_scene.train == 0].mean()
    )
    assert summary["test_pixels_in_training"] == np.count_nonzero(synthetic_scene.train)


def test_training_pixels_are_recognised_in_a_crop_but_not_on_another_date(
    synthetic_scene, saved_model
):
    cube, truth = synthetic_scene.cube, synthetic_scene.truth
    crop = hm.predict("m.hm", cube[12:, 21:], test=truth[12:, 21:])
    assert crop.test_pixels_in_training == np.count_nonzero(synthetic_scene.train[12:, 21:]) > 0
    other_date = hm.predict("m.hm", synthetic_scene.make_cube(truth, seed=1), test=truth)
    assert other_date.accuracy.confusion.counts.sum() == truth.size


def test_testing_on_the_training_labels_writes_a_map_without_accuracy(saved_model, cli_runner):
    summary = cli_runner.run_json("predict m.hm cube.tif -o map.tif --test train.tif")
    assert (summary["accuracy_source"], summary["overall_accuracy"]) == ("none", None)
    assert "all of train.tif trained the model" in summary["accuracy_method"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict m.hm scans -o scans --overwrite", "holds the scans"),
        ("predict m.hm scans -o map.tif", "Name a directory"),
        ("predict m.hm scans -o maps --labels train.tif", "--labels does not apply"),
        ("predict m.hm scans -o maps --report m.hm --overwrite", "replace the input"),
        ("predict m.hm cube.tif -o map.tif --labels other.tif", "other.tif has classes"),
        ("predict m.hm train.tif -o map.tif", "train.tif has 1 band"),
        ("predict cube.tif m.hm -o map.tif", "cube.tif"),
    ],
)
def test_invalid_input_changes_no_file(synthetic_scene, cli_runner, saved_model, line, message):
    synthetic_scene.write_raster("scans/a.tif", synthetic_scene.cube)
    synthetic_scene.write_raster("other.tif", synthetic_scene.train * 2)
    snapshot = synthetic_scene.snapshot_files()
    assert message in cli_runner.run(line, status=1).stderr
    assert synthetic_scene.snapshot_files() == snapshot


def test_table_model_predicts_table(synthetic_scene, cli_runner):
    table = pd.DataFrame({"x": np.linspace(0, 1, 60) ** 2, "y": ["low"] * 40 + ["high"] * 20})
    table.to_csv("t.csv", index=False)
    cli_runner.run("fit t.csv --target y -o t.hm --keep x")
    assert "The event is high" in cli_runner.run("predict t.hm t.csv -o out.csv").stdout
    assert np.mean(pd.read_csv("out.csv")["prediction"] == table["y"]) > 0.9
    assert "--memory" in cli_runner.run("predict t.hm t.csv -o o.csv --memory 1GB", status=1).stderr


def test_unfitted_model_file_raises(synthetic_scene, cli_runner):
    hm.save(hm.SpatialBoost(), "m.hm")
    assert "not fitted" in cli_runner.run("predict m.hm cube.tif -o map.tif", status=1).stderr


def test_classes_missing_from_legend_get_default_entries(synthetic_scene, cli_runner):
    """The model's legend is that of its last scene, which here lacks a class."""
    labels = [
        hm.read_labels(ids)
        for ids in (synthetic_scene.train, synthetic_scene.train * (synthetic_scene.train < 300))
    ]
    hm.save(hm.PixelClassifier().fit([synthetic_scene.cube] * 2, labels), "m.hm")
    summary = cli_runner.run_json("predict m.hm cube.tif -o map.tif")
    assert [row["name"] for row in summary["classes"]] == ["1", "10", "300"]
    assert len({row["colour"] for row in summary["classes"]}) == 3


def test_class_id_beyond_map_range_raises(synthetic_scene, cli_runner):
    hm.save(
        hm.PixelClassifier().fit(synthetic_scene.cube, 1000 * synthetic_scene.train.astype(int)),
        "m.hm",
    )
    assert "300000" in cli_runner.run("predict m.hm cube.tif -o map.tif", status=1).stderr
