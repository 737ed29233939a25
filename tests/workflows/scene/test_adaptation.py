from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hypermargin as hm

GAINS, OFFSETS = np.array([0.7, 0.75, 0.8, 0.8, 0.9]), np.array([700, 550, 400, -100, -300])


@pytest.fixture
def model(synthetic_scene):
    synthetic_scene.cube = synthetic_scene.make_cube(synthetic_scene.truth, noise=60)
    synthetic_scene.write_raster("cube.tif", synthetic_scene.cube)
    return hm.classify("cube.tif", "train.tif", save_model="m.hm", estimate=False).model


def make_other_date(scene, truth):
    return np.float32(scene.make_cube(truth, seed=1, noise=60) * GAINS + OFFSETS)


def make_unrelated_cube():
    rng = np.random.default_rng(0)
    return np.float32(1800 + rng.choice([-600, 600], (40, 60, 5)) + rng.normal(0, 9, (40, 60, 5)))


def test_shifted_scene_is_corrected_and_reported(synthetic_scene, model, cli_runner):
    synthetic_scene.write_raster(
        "july.tif", make_other_date(synthetic_scene, synthetic_scene.truth)
    )
    line = "predict m.hm july.tif -o map.tif --test truth.tif --overwrite"
    assert "It was corrected" in cli_runner.run(f"{line} --report r.html").stderr
    page = Path("r.html").read_text()
    assert page.index("It was corrected") < page.index("Overall accuracy") < page.index("<h2>Map")
    summary = cli_runner.run_json(line)
    assert summary["overall_accuracy"] > 0.98
    np.testing.assert_allclose(summary["adaptation"]["gain"], 1 / GAINS, rtol=0.1)
    uncorrected = cli_runner.run_json(f"{line} --no-adapt")
    assert uncorrected["overall_accuracy"] < 0.8
    assert "mapped as it is" in uncorrected["warnings"][0]


@pytest.mark.parametrize("is_shifted", [False, True])
def test_other_class_proportions_are_kept(is_shifted, synthetic_scene, model):
    truth = np.where(np.indices((40, 60))[1] < 44, 300, synthetic_scene.truth)
    cube = synthetic_scene.make_cube(truth, seed=2, noise=60)
    result = hm.predict(model, make_other_date(synthetic_scene, truth) if is_shifted else cube)
    assert (result.adaptation.correction is not None) == is_shifted
    assert np.mean(result.map == truth) > 0.97


def test_crops_and_single_class_scenes_are_unchanged(synthetic_scene, model):
    scenes = [synthetic_scene.make_cube(np.full((30, 30), i), noise=60) for i in (1, 10, 300)]
    for cube in *scenes, synthetic_scene.cube[:20, :20], synthetic_scene.cube[:3, :3]:
        result = hm.predict(model, cube)
        np.testing.assert_array_equal(result.map, model.predict(cube))
        assert result.warnings == []


def test_unrelated_scene_is_refused_with_remedies(synthetic_scene, model, cli_runner):
    synthetic_scene.write_raster("other.tif", make_unrelated_cube())
    message = cli_runner.run("predict m.hm other.tif -o map.tif", status=1).stderr
    assert all(text in message for text in ("other.tif is unlike", "--labels", "--no-adapt"))
    assert not Path("map.tif").exists()
    cli_runner.run("predict m.hm other.tif -o map.tif --no-adapt")


def test_labels_resolve_a_shift_that_swaps_classes():
    """Without labels, the dark majority would be matched to the training scene's majority."""
    rng, columns = np.random.default_rng(0), np.indices((40, 60))[1]
    truth, new_truth = 1 + columns // 20, 1 + (columns >= 50)
    model = hm.PixelClassifier().fit(10 + truth[..., None] + rng.normal(0, 0.1, (40, 60, 3)), truth)
    cube = 13.3 + new_truth[..., None] + rng.normal(0, 0.1, (40, 60, 3))
    labels = np.where(rng.random(truth.shape) < 0.02, new_truth, 0)
    assert np.mean(hm.predict(model, cube).map == new_truth) < 0.5
    result = hm.predict(model, cube, labels=labels)
    assert np.mean(result.map == new_truth) > 0.99
    assert result.adaptation.uses_labels


@pytest.mark.parametrize("class_id", [1, 10, 300])
def test_labels_of_one_class_do_not_turn_the_map_into_it(class_id, synthetic_scene, model):
    cube = make_other_date(synthetic_scene, synthetic_scene.truth)
    result = hm.predict(
        model, cube, labels=synthetic_scene.train * (synthetic_scene.train == class_id)
    )
    assert np.mean(result.map == synthetic_scene.truth) > 0.98


def test_haze_in_a_nearly_constant_band_is_corrected(synthetic_scene):
    cube = np.dstack([synthetic_scene.cube, np.random.default_rng(0).normal(10, 1, (40, 60))])
    model = hm.PixelClassifier().fit(cube, synthetic_scene.train)
    assert np.mean(hm.predict(model, cube + 100).map == model.predict(cube)) > 0.95


def test_rare_class_of_the_training_scene_is_unchanged(shared_data):
    directory = shared_data / "scenes" / "chiapas_1999"
    result = hm.classify(directory / "cube.tif", directory / "truth.tif", estimate=False)
    masked = hm.predict(result, directory / "cube.tif", mask=result.map == 5)
    assert masked.adaptation.correction is None


def test_mild_gain_of_a_varied_scene_is_corrected(shared_data):
    directory = shared_data / "scenes" / "gewata"
    cube = np.asarray(hm.read_scene(directory / "cube.tif"))
    result = hm.classify(cube, np.asarray(hm.read_labels(directory / "truth.tif")), estimate=False)
    assert np.mean(hm.predict(result, 0.8 * cube).map == result.map) > 0.97


def test_each_scan_of_a_directory_is_compared_separately(synthetic_scene, model, cli_runner):
    synthetic_scene.write_raster("scans/a.tif", synthetic_scene.cube)
    synthetic_scene.write_raster(
        "scans/b.tif", make_other_date(synthetic_scene, synthetic_scene.truth)
    )
    synthetic_scene.write_raster("scans/c.tif", make_unrelated_cube())
    summary = cli_runner.run_json("predict m.hm scans -o maps --novelty novelty", status=1)
    assert [scan["corrected"] for scan in summary["scans"]] == [False, True]
    assert pd.read_csv("maps/class_shares.csv")["corrected"].tolist() == [False, True]
    assert list(summary["failures"]) == ["c.tif"]
    assert summary["warnings"][0].startswith("scans/b.tif differs")
    assert synthetic_scene.read_raster("novelty/b_novelty.tif").shape == (40, 60)


def test_test_labels_do_not_inform_the_correction(synthetic_scene, model):
    cube = make_other_date(synthetic_scene, synthetic_scene.truth)
    tested = hm.predict(model, cube, test=synthetic_scene.truth[::-1])
    np.testing.assert_array_equal(tested.map, hm.predict(model, cube).map)


@pytest.mark.parametrize("version", [1, 4])
def test_model_without_a_reference_predicts_as_it_did(version):
    model = hm.load(
        Path(__file__).parents[2] / f"io/model/released/{version}/scene-spatialboost.hm"
    )
    cube = np.random.default_rng(0).normal(1.5, 1, (30, 30, 3))
    result = hm.predict(model, cube)
    assert result.adaptation is None
    np.testing.assert_array_equal(result.map, model.predict(cube))


def test_chiapas_forest_survives_the_dry_season(shared_data):
    first, second = (shared_data / "scenes" / f"chiapas_{year}" for year in (1999, 2002))
    model = hm.classify(first / "cube.tif", first / "truth.tif", estimate=False)
    result = hm.predict(model, second / "cube.tif", test=second / "truth.tif")
    assert result.accuracy.confusion.producers_accuracy[0] > 0.7
