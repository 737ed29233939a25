import numpy as np
import pytest
import rasterio
from scipy import ndimage
from scipy.spatial.distance import cdist

from hypermargin.core.errors import InputError
from hypermargin.evaluation.protocols import split_labels

PROTOCOLS = ["per_class_10", "per_class_5pct", "patches", "patches_2", "patches_3pct", "fields"]


@pytest.fixture
def truth():
    """Class 1 has four fields of 400 pixels, class 7 two, and class 300 one of 8 pixels."""
    labels = np.zeros((70, 50), dtype=np.uint16)
    for index, (row, col) in enumerate(np.ndindex(3, 2)):
        labels[22 * row : 22 * row + 20, 22 * col : 22 * col + 20] = 1 if index < 4 else 7
    labels[68:, 46:] = 300
    return labels


def count_class_pixels(labels):
    return [np.count_nonzero(labels == label) for label in (1, 7, 300)]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_split_partitions_labels_and_trains_every_class(truth, protocol):
    train, test = split_labels(truth, protocol, 3)
    np.testing.assert_array_equal(train + test, truth)
    assert all(count_class_pixels(train))
    np.testing.assert_array_equal(split_labels(truth, protocol, 3)[0], train)
    assert any((split_labels(truth, protocol, seed)[0] != train).any() for seed in (4, 5))


def test_count_is_capped_at_half_of_class(truth):
    assert count_class_pixels(split_labels(truth, "per_class_10")[0]) == [10, 10, 4]


def test_percentage_samples_at_least_one_pixel(truth):
    assert count_class_pixels(split_labels(truth, "per_class_2.5pct")[0]) == [40, 20, 1]


def test_patch_contains_centre_and_labelled_neighbours(truth):
    train, _ = split_labels(truth, "patches_1", 1)
    rows, cols = np.nonzero(train == 7)
    assert 2 <= np.ptp(rows) <= 4
    assert len(rows) == (np.ptp(rows) + 1) * (np.ptp(cols) + 1)


def test_fields_protocol_keeps_fields_whole(truth):
    train, test = split_labels(truth, "fields")
    assert (count_class_pixels(train), count_class_pixels(test)) == ([800, 400, 8], [800, 400, 0])
    assert not (ndimage.maximum_filter(train, 3) * test).any()


@pytest.mark.parametrize(("buffer", "min_distance"), [(None, 4), (0, 1), (6, 7)])
def test_blocks_protocol_respects_buffer(truth, buffer, min_distance):
    train, test = split_labels(truth, "blocks_16", buffer=buffer)
    assert all(count_class_pixels(train))
    assert cdist(np.argwhere(test), np.argwhere(train), "chebyshev").min() == min_distance


@pytest.mark.parametrize("seed", range(5))
def test_polygon_is_whole_square_inside_large_field(truth, seed):
    train, _ = split_labels(np.pad(truth, 1), "polygons_1", seed)
    for label in (1, 7):
        assert train[ndimage.find_objects(train)[label - 1]].tolist() == [[label] * 5] * 5


def test_polygon_is_clipped_to_thin_class():
    truth = np.ones((30, 300), int)
    truth[15] = 2
    train, _ = split_labels(truth, "polygons_1")
    assert np.bincount(train.ravel())[2] == 5
    assert not train[[14, 16]][:, train[15] == 2].any()


def test_polygons_default_to_three_squares_and_buffer_of_two(truth):
    train, test = split_labels(truth, "polygons", 1)
    np.testing.assert_array_equal(train, split_labels(truth, "polygons_3", 1)[0])
    distances = cdist(np.argwhere(truth), np.argwhere(train), "chebyshev").min(axis=1)
    np.testing.assert_array_equal(test[truth != 0], np.where(distances > 2, truth[truth != 0], 0))
    assert count_class_pixels(split_labels(np.pad(truth, 1), "polygons_9999")[0]) == [1600, 800, 8]


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("scene", ["berlin_hymap", "jasper_ridge", "enmap_potsdam"])
def test_polygon_sizes_match_benchmark_draws(shared_data, scene):
    with rasterio.open(shared_data / "scenes" / scene / "truth.tif") as file:
        truth = file.read(1)
    reference = np.load(shared_data / "scenes" / scene / "draws.npz")["polygons_train"]
    draws = np.array([split_labels(truth, "polygons", seed)[0] for seed in range(100)])
    for label in np.unique(truth[truth != 0]):
        sizes, expected = ((maps == label).sum(axis=(1, 2)) for maps in (draws, reference))
        assert abs(sizes.mean() - expected.mean()) <= 1 + 3 * sizes.std() / np.sqrt(len(expected))


@pytest.mark.parametrize(
    "name",
    ["", "random", "polygons_0", "polygons_5pct", "per_class", "per_class_0", "per_class_100pct"],
)
def test_unknown_protocol_error_lists_valid_names(truth, name):
    with pytest.raises(InputError, match="per_class_30"):
        split_labels(truth, name)
