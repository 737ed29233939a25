import re
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import shapely

import hypermargin as hm

NAMES = {1: "crop", 10: "<b>wood", 300: "water"}


@pytest.fixture
def polygons(synthetic_scene):
    """One 4×4 square in each of the 24 fields, in longitude and latitude."""
    rows, cols = (10 * np.indices((4, 6)) + 3).reshape(2, -1)
    xs, ys = 500_000 + 10 * cols, 4_000_000 - 10 * rows
    fields = {"class": [NAMES[i] for i in synthetic_scene.truth[rows, cols]], "Rank": rows + 0.5}
    boxes = shapely.box(xs, ys - 40, xs + 40, ys)
    return gpd.GeoDataFrame(fields, geometry=boxes, crs="EPSG:32633").to_crs(4326)


@pytest.mark.parametrize("options", ["", "--test truth.tif --class-names 1=crop", "--no-estimate"])
def test_relabelled_polygon_is_first_in_audit_and_report(options, polygons, cli_runner):
    polygons.loc[7, "class"] = "<b>wood"
    polygons.to_file("fields.gpkg")
    line = "classify cube.tif --labels fields.gpkg --audit audit.gpkg --report r.html"
    summary = cli_runner.run_json(f"{line} {options}")
    (area,) = summary["audit"]["contradicted"]
    assert (area["feature"], area["class"], area["predicted_class"]) == (8, "<b>wood", "water")
    assert 13 <= area["row"] < 17 and 13 <= area["column"] < 17
    audit = gpd.read_file("audit.gpkg")
    assert audit["status"].tolist() == ["contradicted"] + 23 * ["confirmed"]
    assert (audit["pixels"] == 16).all()
    original = polygons.iloc[audit["feature"] - 1].reset_index().to_crs(audit.crs)
    assert audit["source_Rank"].tolist() == original["Rank"].tolist()
    assert audit.geom_equals_exact(original, 1e-3).all()
    page = Path("r.html").read_text()
    assert page.index("contradict 1 of 24") < page.index("<h2>Map")
    assert "feature 8" in page and "<b>" not in page


def test_touching_polygons_of_one_class_are_audited_separately(polygons):
    polygons = polygons.to_crs(32633)
    polygons.loc[24] = "crop", 0, polygons.translate(40, 0)[0]
    summary = hm.classify("cube.tif", polygons.set_crs(32633, allow_override=True)).summary()
    assert summary["audit"]["labelled_areas"] == summary["audit"]["tested_areas"] == 25


def test_parts_of_a_feature_are_audited_separately_and_unused_ones_listed(polygons):
    polygons.loc[7, "class"] = "crop"
    dissolved = polygons.dissolve("class").reset_index()
    dissolved.loc[3] = "water", polygons.geometry[0], 0
    hm.classify("cube.tif", dissolved, audit="audit.gpkg")
    audit = gpd.read_file("audit.gpkg")
    assert audit["status"].tolist() == ["contradicted", *22 * ["confirmed"], "unused", "unused"]
    assert audit.geometry[0].centroid.distance(shapely.Point(500_150, 3_999_850)) < 1e-3


def test_raster_labels_are_audited_by_field(synthetic_scene):
    labels = synthetic_scene.train.copy()
    labels[14:17, 14:17], labels[35, 5] = 1, 7
    hm.classify("cube.tif", labels, audit="audit.gpkg")
    audit = gpd.read_file("audit.gpkg")
    assert audit.geometry[0].equals(shapely.box(500_140, 3_999_830, 500_170, 3_999_860))
    assert audit["status"].tolist() == ["contradicted", *17 * ["confirmed"], "untested"]


def test_audit_is_written_when_nothing_can_be_held_out(synthetic_scene):
    synthetic_scene.train[10:] = synthetic_scene.train[:, 30:] = 0
    hm.classify("cube.tif", synthetic_scene.train, audit="audit.gpkg", method="svm")
    assert gpd.read_file("audit.gpkg")["status"].tolist() == 3 * ["untested"]


def test_one_class_under_two_names_is_an_inseparable_pair(synthetic_scene):
    labels = np.where(np.indices((40, 60)).sum(axis=0) % 7 == 0, synthetic_scene.truth, 0)
    labels[(labels == 1) & (np.random.default_rng(0).random(labels.shape) < 0.5)] = 2
    result = hm.classify("cube.tif", labels, method="svm", report="r.html")
    (pair,) = result.summary()["audit"]["inseparable_pairs"]
    assert pair["classes"] == ["1", "2"]
    assert re.search("cannot be told apart: 1 and 2", Path("r.html").read_text())
