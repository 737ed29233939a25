import json
import sys
from pathlib import Path
from subprocess import PIPE, Popen

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely

import hypermargin as hm
from hypermargin.io.labels.editor import LabelEditor
from hypermargin.io.vectors.writer import convert_to_coordinates


def open_editor(source="labels.gpkg", scene="cube.tif", **options):
    editor = LabelEditor(source, hm.read_scene(scene), **options)
    if editor.is_new:
        editor.create_layer()
    return editor


def paint_box(editor, name, top, left, bottom, right):
    editor.paint_outline(shapely.MultiPolygon([shapely.box(left, top, right, bottom)]), name)


def read_names(source="labels.gpkg", scene="cube.tif", **options):
    """Return the class name of each pixel as `classify` reads it, with "" for unlabelled."""
    labels = hm.read_labels(source, hm.read_scene(scene), **options)
    names = dict(zip(labels.legend.ids, labels.legend.names, strict=True))
    return np.vectorize(lambda class_id: names.get(class_id, ""), otypes=[object])(labels.ids)


def make_frame(shapes, crs="EPSG:32633", **fields):
    geometries = convert_to_coordinates(np.array(shapes), hm.read_scene("cube.tif").grid)
    return gpd.GeoDataFrame(fields, geometry=geometries, crs="EPSG:32633").to_crs(crs)


@pytest.mark.filterwarnings("ignore::hypermargin.MissingClassWarning")
@pytest.mark.parametrize("source", ["labels.gpkg", "labels.geojson"])
@pytest.mark.parametrize("start", ["new", "degrees", "no georeferencing"])
def test_random_edits_match_a_painted_array(synthetic_scene, source, start):
    scene = synthetic_scene.cube if start == "no georeferencing" else "cube.tif"
    history = [np.full((40, 60), "", object)]
    if start == "degrees":
        shapes = [
            shapely.Point(20, 20).buffer(9.3),
            shapely.Polygon([(31, 3), (55.2, 9), (40, 33)]),
        ]
        make_frame(shapes, "EPSG:4326", cover=["a", "b"]).to_file(source)
        history = [read_names(source)]
    editor, rng = open_editor(source, scene), np.random.default_rng(0)
    for name in "abc"[len(editor.state.classes) :]:
        editor.add_class(name)
    for name in ["a", "b", *rng.choice(["a", "b", "c", None], 14)]:
        (top, left), (height, width) = rng.integers(0, (30, 45)), rng.integers(1, (11, 16))
        expected = history[-1].copy()
        expected[top : top + height, left : left + width] = name or ""
        previous_state = editor.state
        paint_box(editor, name, top, left, top + height, left + width)
        np.testing.assert_array_equal(read_names(source, scene), expected)
        history += [expected] * (editor.state is not previous_state)
    counts = {item.name: item.pixel_count for item in editor.state.classes}
    assert counts == {name: np.sum(history[-1] == name) for name in "abc"}
    for expected in history[-2:0:-1]:
        editor.undo_edit()
        np.testing.assert_array_equal(read_names(source, scene), expected)
    for _ in history:
        editor.redo_edit()
    np.testing.assert_array_equal(read_names(source, scene), history[-1])
    assert open_editor(source, scene).state.classes == editor.state.classes


def test_new_file_has_the_scene_crs_and_the_colours(synthetic_scene):
    editor = open_editor()
    for index, name in enumerate(["water", "=1+1 <b>é</b>"]):
        editor.add_class(name)
        paint_box(editor, name, 0, 10 * index, 2, 10 * index + 3)
    editor.change_class("water", "lake", "#123456")
    frame = gpd.read_file("labels.gpkg")
    assert frame.crs == "EPSG:32633"
    assert list(frame["class"]) == ["lake", "=1+1 <b>é</b>"]
    assert frame.geometry[0].bounds == (500_000, 3_999_980, 500_030, 4_000_000)
    legend = hm.read_labels("labels.gpkg", hm.read_scene("cube.tif")).legend
    assert legend.colours[legend.names.index("lake")] == "#123456"
    assert [item.name for item in editor.state.classes] == list(frame["class"])


def test_class_without_pixels_is_kept(synthetic_scene):
    editor = open_editor()
    editor.add_class("a")
    editor.add_class("b")
    paint_box(editor, "a", 0, 0, 2, 2)
    paint_box(editor, None, 0, 0, 9, 9)
    assert sorted(item[::3] for item in open_editor().state.classes) == [("a", 0), ("b", 0)]
    editor.delete_class("a")
    editor.delete_class("b")
    assert open_editor().state.classes == []


def test_other_fields_and_layers_are_kept(synthetic_scene):
    frame = make_frame(
        [shapely.box(0, 0, 10, 10), shapely.box(20, 0, 30, 10), shapely.box(40, 0, 50, 10)],
        fid=[3, 7, 9],
        id=[1, 2, 3],
        cover=["a", "b", None],
        plot=pd.array([2**53 + 1, None, 2**53 + 1], "Int64"),
        height=[1.5, 2.25, None],
        visited=pd.to_datetime(["2024-05-01 10:30", None, "2024-06-02 00:00"]),
    )
    frame.geometry = frame.geometry.force_3d(12.5)
    frame.to_file("survey.gpkg", layer="fields", layer_metadata={"author": "me"})
    make_frame([shapely.Point(1, 1)], name=["well"]).to_file("survey.gpkg", layer="wells")
    pyogrio.write_dataframe(
        pd.DataFrame({"style": ["<qml/>"]}), "survey.gpkg", layer="layer_styles"
    )

    def read_table(layer):
        return pyogrio.read_arrow("survey.gpkg", layer, return_fids=True)[1]

    before = {layer: read_table(layer) for layer in ("fields", "wells", "layer_styles")}
    with pytest.raises(hm.InputError, match="several layers"):
        open_editor("survey.gpkg")
    editor = open_editor("survey.gpkg:fields")
    paint_box(editor, "b", 0, 4, 10, 6)  # splits the first polygon
    paint_box(editor, None, 0, 40, 10, 50)  # a feature without a class is no label

    assert all(read_table(layer) == before[layer] for layer in ("wells", "layer_styles"))
    names = before["fields"].column_names[:-1]
    assert read_table("fields").select(names).slice(0, 3) == before["fields"].select(names)
    assert pyogrio.read_info("survey.gpkg", "fields")["layer_metadata"] == {"author": "me"}
    edited = gpd.read_file("survey.gpkg", layer="fields")
    assert list(edited.area) == [8000, 10_000, 10_000, 2000]
    assert set(shapely.get_coordinates(edited.geometry[:3], include_z=True)[:, 2]) == {12.5}
    assert read_names("survey.gpkg:fields")[0, 3:7].tolist() == ["a", "b", "b", "a"]


def test_geojson_keeps_its_properties(synthetic_scene):
    properties = [
        {"class": name, "count": count, "seen": "2024-05-01", "tags": ["x", "y"], "more": {"k": 1}}
        for name, count in (("01", 1), ("02", "many"))
    ]
    collection = json.loads(make_frame([shapely.Point(1, 1), shapely.Point(9, 9)], 4326).to_json())
    for index, feature in enumerate(collection["features"]):
        feature.update(properties=properties[index], id=100 + index)
    Path("labels.geojson").write_text(json.dumps(collection | {"author": "me"}))
    paint_box(open_editor("labels.geojson", class_field="class"), "1", 20, 20, 22, 22)
    features = json.loads(Path("labels.geojson").read_text())["features"]
    for feature, original in zip(features, collection["features"], strict=False):
        assert feature["properties"].items() >= original["properties"].items()
        assert feature["geometry"]["coordinates"] == pytest.approx(
            original["geometry"]["coordinates"], abs=1e-12
        )
    assert [feature.get("id") for feature in features] == [100, 101, None]
    assert features[2]["properties"]["class"] == "01"
    assert json.loads(Path("labels.geojson").read_text())["author"] == "me"


def test_date_like_names_keep_their_order_and_can_merge(synthetic_scene):
    editor = open_editor("labels.geojson")
    for index, name in enumerate(["2020-06-01", "2020-05-01"]):
        editor.add_class(name)
        paint_box(editor, name, 0, 10 * index, 2, 10 * index + 2)
    editor = open_editor("labels.geojson")
    editor.add_class("water")
    assert [item.name for item in editor.state.classes] == ["2020-06-01", "2020-05-01", "water"]
    editor.change_class("2020-06-01", "Water", "#000000")
    assert [item[::3] for item in editor.state.classes] == [("2020-05-01", 4), ("water", 4)]


def test_labels_on_nodata_and_a_moved_file_are_reported(synthetic_scene):
    cube = synthetic_scene.cube.astype(float)
    cube[:2] = np.nan
    editor = open_editor(scene=cube)
    editor.add_class("a")
    paint_box(editor, "a", 0, 0, 3, 3)
    assert editor.state.notes == ["The scene has no data at 6 labelled pixels."]
    Path("labels.gpkg").rename("moved.gpkg")
    with pytest.raises(hm.InputError, match="moved or deleted"):
        editor.add_class("b")


def test_file_of_suggestions_can_be_labelled(synthetic_scene):
    hm.classify("cube.tif", "train.tif", suggest="labels.gpkg")
    editor = open_editor()
    assert editor.state[:3] == ([], None, [])
    editor.add_class("a")
    paint_box(editor, "a", 0, 0, 3, 3)
    assert np.sum(read_names() == "a") == 9


def test_new_layer_joins_an_existing_file(synthetic_scene):
    make_frame([shapely.Point(1, 1)], name=["well"]).to_file("survey.gpkg", layer="wells")
    open_editor("survey.gpkg:fields").add_class("a")
    assert set(pyogrio.list_layers("survey.gpkg")[:, 0]) == {"wells", "fields"}


def test_integer_classes_stay_integers(synthetic_scene):
    make_frame([shapely.box(0, 0, 5, 5), shapely.box(9, 0, 12, 5)], code=[1, 2]).to_file(
        "labels.gpkg"
    )
    editor = open_editor(class_names="1=water")
    assert [item[:2] for item in editor.state.classes] == [("1", "water"), ("2", "2")]
    with pytest.raises(hm.InputError, match="holds numbers"):
        editor.add_class("forest")
    editor.add_class("7")
    paint_box(editor, "7", 20, 20, 21, 21)
    assert gpd.read_file("labels.gpkg")["code"].tolist() == [1, 2, 7]


@pytest.mark.parametrize(("name", "message"), [(" ", "needs a name"), (" A", "already a class")])
def test_invalid_name_changes_nothing(synthetic_scene, name, message):
    editor = open_editor()
    editor.add_class("a")
    files = synthetic_scene.snapshot_files()
    with pytest.raises(hm.InputError, match=message):
        editor.add_class(name)
    assert synthetic_scene.snapshot_files() == files


def test_edits_of_two_processes_both_survive(synthetic_scene):
    first = open_editor()
    first.add_class("a")
    second = open_editor()
    paint_box(first, "a", 0, 0, 2, 2)
    paint_box(second, "a", 10, 10, 12, 12)
    first.undo_edit()  # would restore a state without the other's stroke
    assert np.sum(read_names() == "a") == first.state.classes[0].pixel_count == 8


def test_file_that_is_open_elsewhere_is_not_replaced(synthetic_scene):
    editor = open_editor()
    script = (
        "import sqlite3, sys; c = sqlite3.connect('labels.gpkg'); "
        "c.executescript('PRAGMA journal_mode=WAL; SELECT * FROM labels'); "
        "print(); sys.stdin.read()"
    )
    with Popen([sys.executable, "-uc", script], stdin=PIPE, stdout=PIPE) as process:
        process.stdout.readline()
        with pytest.raises(OSError, match="open in another program"):
            editor.add_class("a")
    editor.add_class("a")
    assert [item.name for item in open_editor().state.classes] == ["a"]


def test_failed_write_keeps_the_file_and_the_state(synthetic_scene, monkeypatch):
    editor = open_editor()
    editor.add_class("a")
    files, state = synthetic_scene.snapshot_files(), editor.state

    def write_partially(table, path, **options):
        path.write_bytes(b"partial")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pyogrio, "write_arrow", write_partially)
    with pytest.raises(OSError, match=r"labels\.gpkg could not be written: No space"):
        paint_box(editor, "a", 0, 0, 2, 2)
    assert (synthetic_scene.snapshot_files(), editor.state) == (files, state)
