import json

import numpy as np
import pyogrio.raw
import pytest
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from shapely import Point, box

import hypermargin as hm
from tests.io.labels.helpers import get_counts_by_name, make_class_features

FIXTURE_SETTINGS = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def test_polygons_are_reprojected_and_keep_ids(features, scene, truth):
    path = features(
        make_class_features((box(0, 0, 4, 4), 1), (box(2, 6, 6, 10), 10), (box(8, 2, 10, 4), 300))
    )
    labels = hm.read_labels(path, scene)
    assert_array_equal(labels, truth)
    assert (labels.legend.values, labels.notes) == ((1, 10, 300), [])


@pytest.mark.parametrize("name", ["x.gpkg", "x.shp"])
def test_points_are_read_and_nonspatial_layer_is_ignored(tmp_path, scene, name):
    points = shapely.to_wkb(shapely.points([400_015, 400_075], [5_799_985, 5_799_895]))
    values = [np.array(["forêt", "eau"], object)]
    pyogrio.raw.write(
        tmp_path / name, points, values, ["c"], geometry_type="Point", crs="EPSG:32633"
    )
    if name.endswith("gpkg"):
        pyogrio.raw.write(tmp_path / name, None, values, ["qml"], layer="layer_styles")
    labels = hm.read_labels(tmp_path / name, scene)
    assert (labels.ids[0, 0], labels.ids[3, 2], labels.legend.names) == (2, 1, ("eau", "forêt"))


def test_multiple_layers_are_listed_and_selectable(tmp_path, scene):
    for layer in ("train", "test"):
        point, values = shapely.to_wkb([Point(400_015, 5_799_985)]), [np.array([layer], object)]
        options = {"layer": layer, "geometry_type": "Point", "crs": "EPSG:32633"}
        pyogrio.raw.write(tmp_path / "x.gpkg", point, values, ["c"], **options)
    with pytest.raises(hm.InputError, match=r"train, test.*x.gpkg:train"):
        hm.read_labels(tmp_path / "x.gpkg", scene)
    assert get_counts_by_name(hm.read_labels(f"{tmp_path}/x.gpkg:test", scene)) == {"test": 1}


def test_zero_is_class_and_null_is_excluded(features, scene):
    path = features(
        make_class_features((box(0, 0, 2, 2), 0), (box(4, 4, 5, 5), 1), (box(7, 7, 9, 9), None))
    )
    labels = hm.read_labels(path, scene)
    assert get_counts_by_name(labels) == {"0": 4, "1": 1}
    assert sorted(labels.legend.values) == [0, 1]
    assert "1 feature" in labels.notes[0] and "no class" in labels.notes[0]


def test_exclusions_are_counted_in_notes(features, scene):
    pairs = [(box(0, 0, 3, 2), "a"), (box(2, 0, 5, 2), "b"), (box(0, 0, 1, 2), " A"), (None, "a")]
    pairs += [(box(0, 10, 3, 12), "b"), (box(50, 50, 60, 60), "a"), (Point(-3, 2), "b")]
    labels = hm.read_labels(features(make_class_features(*pairs)), scene)
    assert get_counts_by_name(labels) == {"a": 4, "b": 7}
    expected = {"outside": "2 features", "overlap": "2 pixels", "no data": "3 pixels"}
    for reason, count in (expected | {"no geometry": "1 feature", "Merged": "'A'"}).items():
        assert any(count in note and reason in note for note in labels.notes)


def test_subpixel_polygon_labels_containing_pixel(features, scene):
    subpixel_polygons = box(3.1, 2.1, 3.3, 2.3).union(box(7.6, 8.6, 7.9, 8.9))
    labels = hm.read_labels(features(make_class_features((subpixel_polygons, 5))), scene)
    assert np.argwhere(labels.ids).tolist() == [[2, 3], [8, 7]]


def test_class_field_is_detected_or_candidates_are_listed(features, scene):
    rows = [{"id": i, "area": i + 0.5, "by": "me", "cover": "ab"[i % 2]} for i in range(4)]
    shapes = [Point(i + 0.5, 0.5) for i in range(4)]
    assert get_counts_by_name(hm.read_labels(features(zip(shapes, rows, strict=True)), scene)) == {
        "a": 2,
        "b": 2,
    }
    path = features(
        (shape, row | {"level": row["id"] // 2}) for shape, row in zip(shapes, rows, strict=True)
    )
    with pytest.raises(hm.InputError, match=r"class_field=.*cover \(2 values.*level"):
        hm.read_labels(path, scene)
    with pytest.raises(hm.InputError, match=r"no field 'kind'.*cover"):
        hm.read_labels(path, scene, class_field="kind")
    assert get_counts_by_name(hm.read_labels(path, scene, class_field="LEVEL")) == {"0": 2, "1": 2}


@pytest.mark.parametrize("sign", [1, -1])
def test_ungeoreferenced_scene_uses_pixel_coordinates(tmp_path, cube, sign):
    shape = shapely.geometry.mapping(box(1, 2 * sign, 4, 5 * sign))
    (tmp_path / "x.geojson").write_text(
        json.dumps({"type": "Feature", "geometry": shape, "properties": {"c": 2}})
    )
    assert (hm.read_labels(tmp_path / "x.geojson", cube).ids[2:5, 1:4] == 2).all()


COORDINATE = st.one_of(st.floats(-3, 15), st.floats(-3e3, 3e3))
POINTS = st.lists(st.tuples(COORDINATE, COORDINATE), min_size=3, max_size=5)
SHAPES = st.one_of(
    st.none(),
    *(
        POINTS.map(geometry_type)
        for geometry_type in (shapely.Polygon, shapely.LineString, shapely.MultiPoint)
    ),
)
FIELD_VALUES = st.one_of(
    st.none(),
    st.integers(),
    st.floats(-9, 9),
    st.text(max_size=3),
    st.booleans(),
    st.lists(st.integers(0, 3)),
)


@pytest.mark.filterwarnings("ignore:.*no usable pixel")
@settings(FIXTURE_SETTINGS, max_examples=60)
@given(pairs=st.lists(st.tuples(SHAPES, FIELD_VALUES), max_size=4))
def test_arbitrary_features_give_labels_or_input_error(features, scene, pairs):
    try:
        labels = hm.read_labels(features(make_class_features(*pairs)), scene)
    except hm.InputError as error:
        assert "labels.geojson" in str(error) and "cannot be read" not in str(error)
    else:
        assert sum(labels.counts.values()) == np.count_nonzero(labels.ids[:11])
        assert set(labels.counts) <= set(labels.legend.ids)


def test_landsat_polygons_keep_seven_classes(shared_data):
    directory = shared_data / "formats" / "pyspatialml"
    scene = hm.read_scene(sorted(directory.glob("*.tif")))
    labels = hm.read_labels(directory / "landsat96_polygons.shp", scene, class_field="label")
    assert (scene.band_numbers, len(labels.counts)) == ((1, 2, 3, 4, 5), 7)
