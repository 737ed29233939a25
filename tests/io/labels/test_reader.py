import numpy as np
import pytest
from shapely import Point, box

import hypermargin as hm
from hypermargin.io.labels.reader import require_two_classes
from tests.io.labels.helpers import get_counts_by_name, make_class_features


def test_no_usable_pixel_error_reports_both_extents(features, scene):
    with pytest.raises(hm.InputError, match=r"x 13\.\d+ to .*x 400000 to 400300"):
        hm.read_labels(features(make_class_features((box(50, 50, 60, 60), "a"))), scene)


def test_missing_class_warns_and_single_class_is_rejected(features, scene):
    with pytest.warns(UserWarning, match="no usable pixel of: b"):
        labels = hm.read_labels(
            features(make_class_features((Point(1, 1), "a"), (Point(1.5, 11.5), "b"))), scene
        )
    with pytest.raises(hm.InputError, match=r"labels.geojson.*one class"):
        require_two_classes([labels])


def test_like_matches_classes_by_name(features, raster, scene, truth):
    def write_points(*names):
        return features(
            make_class_features(*((Point(i + 0.5, 0.5), n) for i, n in enumerate(names)))
        )

    first = hm.read_labels(write_points("grass", "tree", "water"), scene)
    second = hm.read_labels(write_points("Water", "bare"), scene, like=first)
    assert second.ids[0, :2].tolist() == [3, 4]
    assert second.legend.names == ("grass", "tree", "water", "bare")
    assert second.legend.get_colour(3) == "#3a6fc4"  # water is blue
    with pytest.raises(hm.InputError, match="matched by name"):
        hm.read_labels(raster("numbers.tif", truth), scene, like=first)


def test_new_class_does_not_reuse_id_of_class_zero(features, raster, scene):
    first = hm.read_labels(
        features(make_class_features((Point(0.5, 0.5), 0), (Point(1.5, 0.5), 1))), scene
    )
    ids = np.zeros((12, 10), np.uint8)
    ids[0, :2] = 1, 2
    assert get_counts_by_name(hm.read_labels(ids, scene, like=first)) == {"1": 1, "2": 1}


def test_pavia_truth_overlaps_training_pixels(shared_data):
    directory = shared_data / "scenes" / "pavia_university"
    truth, train = (hm.read_labels(directory / name) for name in ("truth.mat", "train.mat"))
    assert truth.pixels.find_shared_pixels(train.pixels).sum() == 2774
