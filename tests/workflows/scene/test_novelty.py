from pathlib import Path

import numpy as np
import pytest

import hypermargin as hm

CLOUD = np.s_[30:, :20]


@pytest.fixture
def cloudy_scene(synthetic_scene):
    synthetic_scene.cube[CLOUD] += np.int16([2500, 2000, 1500, 0, -1000])
    synthetic_scene.write_raster("cube.tif", synthetic_scene.cube)
    return synthetic_scene


@pytest.mark.parametrize(
    "options", ["", "--method svm", "--min-area 4", "--method majority --bags 2"]
)
def test_novel_pixels_are_scored_and_tabulated_separately(options, cloudy_scene, cli_runner):
    outputs = "-o map.tif --novelty n.tif --confidence c.tif --no-estimate"
    summary = cli_runner.run_json(f"classify cube.tif --labels train.tif {outputs} {options}")
    class_map, novelty, confidence = map(cloudy_scene.read_raster, ["map.tif", "n.tif", "c.tif"])
    assert np.mean(novelty[CLOUD] > 1) > 0.9
    assert np.mean(novelty[:29] > 1) < 0.05
    assert confidence[CLOUD].mean() < 0.5
    assert (
        summary["unknown_area_m2"] == 100 * summary["unknown_pixels"] == 100 * np.sum(novelty > 1)
    )
    for row in summary["classes"]:
        assert row["pixels"] == np.sum(class_map == row["value"])
        assert row["unknown_area_m2"] == 100 * np.sum(novelty[class_map == row["value"]] > 1)
    assert "unknown ground" in summary["warnings"][0]


def test_rejected_pixels_are_excluded_from_map_areas_and_accuracy(cloudy_scene, cli_runner):
    line = "classify cube.tif --labels train.tif -o map.tif --novelty n.tif --reject-unknown"
    summary = cli_runner.run_json(f"{line} --test truth.tif --report r.html")
    class_map, novelty = map(cloudy_scene.read_raster, ["map.tif", "n.tif"])
    np.testing.assert_array_equal(class_map == 0, novelty > 1)
    assert sum(row["pixels"] for row in summary["classes"]) == np.count_nonzero(class_map)
    is_correct = (class_map == cloudy_scene.truth)[(class_map > 0) & (cloudy_scene.train == 0)]
    assert summary["overall_accuracy"] == pytest.approx(is_correct.mean())
    assert "lie on unknown ground and are left out" in summary["accuracy_method"]
    assert "lie on unknown ground." in Path("r.html").read_text()


def test_estimate_omits_held_out_fields_that_the_map_would_reject(synthetic_scene):
    synthetic_scene.cube[:10, :10] += np.int16([2500, 2000, 1500, 0, -1000])
    options = {"labels": synthetic_scene.train, "method": "svm"}
    kept, rejected = (
        hm.classify(synthetic_scene.cube, **options, reject_unknown=value).accuracy
        for value in (False, True)
    )
    assert rejected.confusion.counts.sum() < kept.confusion.counts.sum()
    assert "on unknown ground" in rejected.description


def test_clean_scene_has_no_warning(synthetic_scene):
    assert hm.classify("cube.tif", "train.tif").warnings == []
