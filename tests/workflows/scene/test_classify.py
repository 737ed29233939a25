import re
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import RidgeClassifier

import hypermargin as hm

CLASSIFY_SVM = "classify cube.tif --labels train.tif -o map.tif --method svm"


@pytest.mark.parametrize(
    "method", ["", "--method classic", "--method adaboost", "--method svm --bags 3"]
)
def test_saved_model_reproduces_map_of_raw_counts(synthetic_scene, cli_runner, method):
    summary = cli_runner.run_json(
        "classify cube.tif --labels train.tif -o map.tif --test truth.tif --save-model m.hm",
        *method.split(),
    )
    assert summary["overall_accuracy"] > 0.85
    cli_runner.run("predict m.hm cube.tif --labels train.tif -o again.tif")
    np.testing.assert_array_equal(
        synthetic_scene.read_raster("again.tif"), synthetic_scene.read_raster("map.tif")
    )


def test_metrics_match_written_map_excluding_training_pixels(synthetic_scene, cli_runner):
    summary = cli_runner.run_json(f"{CLASSIFY_SVM} --test truth.tif")
    class_map, test_mask = synthetic_scene.read_raster("map.tif"), synthetic_scene.train == 0
    true_and_predicted = synthetic_scene.truth[test_mask], class_map[test_mask]
    assert summary["test_pixels_in_training"] == np.count_nonzero(synthetic_scene.train)
    assert summary["overall_accuracy"] == pytest.approx(metrics.accuracy_score(*true_and_predicted))
    assert summary["average_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(*true_and_predicted)
    )
    assert summary["kappa"] == pytest.approx(metrics.cohen_kappa_score(*true_and_predicted))
    for row in summary["classes"]:
        assert row["pixels"] == np.count_nonzero(class_map == row["value"])
        assert row["area_m2"] == pytest.approx(100 * row["pixels"], rel=0.002)


def test_layers_match_map_and_low_confidence_is_unclassified(synthetic_scene, cli_runner):
    summary = cli_runner.run_json(
        f"{CLASSIFY_SVM} --test truth.tif --probabilities p.tif --confidence c.tif "
        "--min-confidence 0.8"
    )
    probabilities, confidence, class_map = map(
        synthetic_scene.read_raster, ["p.tif", "c.tif", "map.tif"]
    )
    np.testing.assert_allclose(probabilities.sum(axis=2), 1, atol=1e-4)
    np.testing.assert_array_equal(confidence, probabilities.max(axis=2))
    np.testing.assert_array_equal(
        class_map, np.where(confidence < 0.8, 0, synthetic_scene.ids[probabilities.argmax(2)])
    )
    assert summary["unclassified_pixels"] == np.count_nonzero(class_map == 0) > 0
    test_mask = (class_map != 0) & (synthetic_scene.train == 0)
    assert summary["overall_accuracy"] == pytest.approx(
        np.mean((class_map == synthetic_scene.truth)[test_mask])
    )
    assert "below the minimum confidence" in summary["accuracy_method"]


def test_untrained_test_class_counts_as_errors(synthetic_scene, cli_runner):
    synthetic_scene.write_raster(
        "more.tif",
        np.where(np.indices(synthetic_scene.truth.shape)[0] < 35, synthetic_scene.truth, 7),
    )
    summary = cli_runner.run_json(f"{CLASSIFY_SVM} --test more.tif --report r.html")
    [untrained] = [row for row in summary["classes"] if row["value"] == 7]
    assert (untrained["tested_pixels"], untrained["producers_accuracy"]) == (300, 0)
    assert any("not trained on: 7" in note for note in summary["notes"])


def test_nodata_is_preserved_and_excluded_from_test(synthetic_scene, cli_runner):
    synthetic_scene.cube[32:, :7] = -9999
    synthetic_scene.write_raster("cube.tif", synthetic_scene.cube, nodata=-9999)
    summary = cli_runner.run_json(f"{CLASSIFY_SVM} --test truth.tif")
    np.testing.assert_array_equal(
        synthetic_scene.read_raster("map.tif") == 0, synthetic_scene.cube[..., 0] == -9999
    )
    assert summary["tested_pixels"] == np.count_nonzero(synthetic_scene.train == 0) - 8 * 7


def test_array_file_and_object_inputs_give_same_map(synthetic_scene):
    options = {"method": RidgeClassifier(), "estimate": False}
    from_files = hm.classify("cube.tif", Path("train.tif"), "map.tif", **options)
    from_arrays = hm.classify(
        synthetic_scene.cube, synthetic_scene.train, test=synthetic_scene.truth, **options
    )
    scene = hm.read_scene("cube.tif")
    from_objects = hm.classify(scene, hm.read_labels("train.tif", scene), **options)
    for result in from_files, from_arrays, from_objects:
        np.testing.assert_array_equal(result.map, synthetic_scene.read_raster("map.tif"))
    assert from_arrays.accuracy.source == "test"


def test_output_cannot_replace_preloaded_labels(synthetic_scene):
    scene = hm.read_scene("cube.tif")
    with pytest.raises(hm.HypermarginError, match="replace the input"):
        hm.classify(scene, hm.read_labels("train.tif", scene), "train.tif", overwrite=True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("classify absent.tif --labels train.tif -o map.tif", "absent.tif does not exist"),
        ("classify cube.tif --labels small.npy -o map.tif", r"small\.npy"),
        ("classify cube.tif --labels one.tif -o map.tif", "one.tif.* one class"),
        ("classify cube.tif -o map.tif", "--labels"),
        ("classify cube.tif --labels train.tif", "-o MAP"),
        ("classify cube.tif --labels train.tif -o truth.tif", "truth.tif already exists"),
        ("classify cube.tif --labels train.tif -o cube.tif --overwrite", "replace the input"),
        (f"{CLASSIFY_SVM} --test truth.tif --report truth.tif --overwrite", "replace the input"),
        (f"{CLASSIFY_SVM} --confidence map.tif", "Two outputs"),
        (f"{CLASSIFY_SVM} --test train.tif", "training pixels"),
        (f"{CLASSIFY_SVM} --method tree", "tree.*spatialboost"),
        (f"{CLASSIFY_SVM} --min-confidence 80", "from 0 to 1"),
        (f"{CLASSIFY_SVM} --memory 512", "500MB"),
        (f"{CLASSIFY_SVM} --memory 1kB --report r.html --save-model m.hm", r"minimum is \d+ MB"),
        (f"{CLASSIFY_SVM} --scenes list.csv", "--scenes"),
    ],
)
def test_invalid_input_prints_one_error_and_changes_no_file(
    synthetic_scene, cli_runner, line, message
):
    np.save("small.npy", synthetic_scene.train[:20])
    synthetic_scene.write_raster(
        "one.tif", np.where(synthetic_scene.train == 1, synthetic_scene.train, 0)
    )
    snapshot = synthetic_scene.snapshot_files()
    result = cli_runner.run(line, status=1)
    [error] = [line for line in result.stderr.splitlines() if line.startswith("Error: ")]
    assert re.search(message, error)
    assert result.stdout == ""
    assert synthetic_scene.snapshot_files() == snapshot


def test_same_seed_gives_identical_outputs(synthetic_scene, cli_runner):
    expected = (
        cli_runner.run(f"{CLASSIFY_SVM} --probabilities p.tif").stdout,
        synthetic_scene.snapshot_files(),
    )
    assert (
        cli_runner.run(f"{CLASSIFY_SVM} --probabilities p.tif --overwrite").stdout,
        synthetic_scene.snapshot_files(),
    ) == expected
