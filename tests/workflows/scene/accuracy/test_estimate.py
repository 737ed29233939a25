from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

import hypermargin as hm
from hypermargin.spatial.base import SceneClassifier


class SeedLabelClassifier(SceneClassifier):
    """Predicts the seed label where there is one, and class 1 elsewhere."""

    training_positions: ClassVar[list] = []

    def _fit(self, training, progress):
        self.training_positions.append(
            {tuple(position) for position in training.positions.tolist()}
        )

    def _predict_block(self, block, known, core):
        return np.eye(len(self.classes_), dtype=np.float32)[known[core.slices].clip(min=0)]

    def _bytes_per_pixel(self):
        return 16


def test_held_out_labels_excluded_from_fit_and_seed_labels(synthetic_scene):
    SeedLabelClassifier.training_positions.clear()
    accuracy = hm.classify("cube.tif", "train.tif", method=SeedLabelClassifier()).accuracy
    assert accuracy.confusion.producers_accuracy.tolist() == [1, 0, 0]
    all_positions, *refits = SeedLabelClassifier.training_positions
    held_out = [all_positions - positions for positions in refits]
    assert sorted(pixel for fold in held_out for pixel in fold) == sorted(all_positions)
    fields = [{(row // 10, col // 10) for _, row, col in fold} for fold in held_out]
    assert sum(map(len, fields)) == 18


def test_random_field_spectra_give_chance_level_estimate(synthetic_scene):
    rng = np.random.default_rng(0)
    cube = np.kron(rng.random((4, 6, 5)), np.ones((10, 10, 1))) + rng.normal(0, 0.01, (40, 60, 5))
    synthetic_scene.write_raster("cube.tif", cube)
    result = hm.classify("cube.tif", "train.tif", method=KNeighborsClassifier(1))
    assert (result.map == synthetic_scene.train)[synthetic_scene.train > 0].all()
    low, high = result.accuracy.interval
    assert low < 1 / 3 < high < 0.8


def test_single_field_class_is_reported_untested(synthetic_scene, cli_runner):
    synthetic_scene.train[10:][synthetic_scene.train[10:] == 300] = 0
    synthetic_scene.train[:, 30:][synthetic_scene.train[:, 30:] == 300] = 0
    synthetic_scene.write_raster("train.tif", synthetic_scene.train)
    result = cli_runner.run("classify cube.tif --labels train.tif -o map.tif --method svm")
    assert "Overall accuracy (estimated)" in result.stdout
    assert "Not tested: 300." in result.stdout


def test_too_few_fields_skips_estimate_and_writes_map(synthetic_scene, cli_runner):
    synthetic_scene.train[10:] = synthetic_scene.train[:, 30:] = 0
    synthetic_scene.write_raster("train.tif", synthetic_scene.train)
    summary = cli_runner.run_json("classify cube.tif --labels train.tif -o map.tif --report r.html")
    assert (summary["overall_accuracy"], summary["accuracy_source"]) == (None, "none")
    assert "could not be estimated" in Path("r.html").read_text()
    assert np.mean(synthetic_scene.read_raster("map.tif") == synthetic_scene.truth) > 0.7


@pytest.mark.parametrize(
    ("groups", "expected_folds"), [("a A b b", [{0, 1}, {2, 3}]), ("a b  ", [{0}, {1}, {2}, {3}])]
)
def test_multiple_scans_are_held_out_by_group(synthetic_scene, groups, expected_folds):
    rows = ["Scene;Labels;Group"]
    for index, group in enumerate(groups.split(" ")):
        synthetic_scene.write_raster(
            f"lab/{index}.tif", synthetic_scene.make_cube(synthetic_scene.truth, index)
        )
        rows.append(f"{index}.tif;../train.tif;{group}")
    Path("lab/list.csv").write_text("\n".join(rows), encoding="utf-8-sig")
    SeedLabelClassifier.training_positions.clear()
    result = hm.classify(scenes="lab/list.csv", method=SeedLabelClassifier(), report="r.html")
    held_out = [
        {0, 1, 2, 3} - {scan for scan, _, _ in positions}
        for positions in SeedLabelClassifier.training_positions[1:]
    ]
    assert sorted(held_out, key=min) == expected_folds
    assert f"{len(expected_folds)} whole" in result.accuracy.description
