from pathlib import Path

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifier

import hypermargin as hm


def test_methods_are_compared_on_same_draws(synthetic_scene, cli_runner):
    summary = cli_runner.run_json(
        "evaluate cube.tif --labels truth.tif --protocol per_class_10 --repeats 3 "
        "--method svm --method majority --report r.html"
    )
    assert (summary["training_pixels"], summary["test_pixels"]) == (30, 2370)
    svm = summary["methods"]["svm"]
    draws = [draw["overall_accuracy"] for draw in svm["draws"]]
    assert len(set(draws)) == 3
    assert svm["overall_accuracy"] == pytest.approx(np.mean(draws))
    assert svm["overall_accuracy_sd"] == pytest.approx(np.std(draws, ddof=1))
    [pair] = summary["mcnemar"]
    assert (pair["first"], pair["first_better"], pair["second_better"]) == ("svm", 0, 3)
    gain = summary["methods"]["majority"]["draws"][0]["overall_accuracy"] - draws[0]
    assert pair["draws"][0]["only_second"] - pair["draws"][0]["only_first"] == round(gain * 2370)


def test_fixed_split_matches_classify(synthetic_scene):
    methods = {"ridge": RidgeClassifier(), "dummy": DummyClassifier()}
    result = hm.evaluate("cube.tif", "train.tif", methods=methods, test="truth.tif")
    classify_result = hm.classify(
        "cube.tif", "train.tif", test="truth.tif", method=RidgeClassifier()
    )
    [confusion] = result.confusions["ridge"]
    np.testing.assert_array_equal(confusion.counts, classify_result.accuracy.confusion.counts)
    assert result.summary()["methods"]["dummy"]["class_accuracy"] == [1, 0, 0]


def test_forest_is_default_method_and_matches_scikit_learn(synthetic_scene):
    result = hm.evaluate("cube.tif", "truth.tif", "polygons", repeats=1)
    assert list(result.confusions) == ["svm", "majority", "forest", "spatialboost"]
    cube, train = synthetic_scene.cube, synthetic_scene.train
    forest = RandomForestClassifier(100, random_state=3).fit(cube[train > 0], train[train > 0])
    class_map = hm.classify(cube, train, method="forest", seed=3, estimate=False).map
    assert np.mean(class_map.ravel() == forest.predict(cube.reshape(-1, 5))) > 0.995


def test_saving_forest_raises_before_reading(cli_runner):
    line = "classify absent.tif --labels absent.gpkg --method forest --save-model m.hm"
    assert "Omit --save-model" in cli_runner.run(line, status=1).stderr


def test_thin_accuracy_covers_road_only(synthetic_scene, cli_runner):
    truth = np.ones((40, 60), np.uint16)
    truth[20] = 10
    train = np.where(np.arange(60) % 6 == 0, truth, 0)
    for name, raster in ("truth", truth), ("train", train):
        synthetic_scene.write_raster(f"{name}.tif", raster)
    synthetic_scene.write_raster("cube.tif", synthetic_scene.make_cube(truth, noise=10))
    line = "evaluate cube.tif --labels train.tif --test truth.tif --method svm,majority"
    summary = cli_runner.run_json(line)
    assert summary["thin_pixels"] == 50
    assert [metrics["thin_accuracy"] for metrics in summary["methods"].values()] == [1, 0]
    assert summary["methods"]["majority"]["overall_accuracy"] > 0.97
    # All 50 discordant pixels lie in one region, which is one observation.
    assert summary["mcnemar"][0]["draws"] == [{"only_first": 50, "only_second": 0, "p_value": 1}]
    for text in cli_runner.run(f"{line} --report r.html").stdout, Path("r.html").read_text("utf-8"):
        assert "Thin (%)" in text and "covers the 50 test pixels" in text


def test_thin_accuracy_is_absent_without_thin_structures(synthetic_scene, cli_runner):
    line = "evaluate cube.tif --labels truth.tif --protocol polygons --method svm --repeats 2"
    assert cli_runner.run_json(line)["methods"]["svm"]["thin_accuracy"] is None
    assert "Thin accuracy is absent" in cli_runner.run(line).stdout


def test_buffer_excludes_adjacent_test_pixels(synthetic_scene, cli_runner):
    line = "evaluate cube.tif --labels truth.tif --protocol blocks_12 --method svm --repeats 1"
    assert "0% touch one" in cli_runner.run(line).stdout
    assert cli_runner.run_json(f"{line} --buffer 0")["share_adjacent"] > 0.1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--protocol"),
        ("--protocol halves", "per_class_30"),
        ("--protocol fields --repeats 0", "1 or more"),
        ("--protocol fields --method svm --method tree", "tree"),
        ("--protocol fields --buffer 99", "no pixel"),
    ],
)
def test_invalid_input_raises_before_fit(synthetic_scene, cli_runner, flags, message):
    result = cli_runner.run(f"evaluate cube.tif --labels truth.tif {flags}", status=1)
    assert message in result.stderr
    assert "Evaluating" not in result.stderr
