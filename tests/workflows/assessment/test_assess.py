import os
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

import hypermargin as hm


def read_points(path):
    if path.endswith(".xlsx"):
        return pd.read_excel(path, engine="openpyxl")
    return pd.read_csv(path) if path.endswith(".csv") else gpd.read_file(path)


def fill_points(path, truth, transform):
    """Fill in the reference classes, and return the points and their (rows, cols)."""
    points = read_points(path)
    located = points.geometry if "geometry" in points else points
    indices = rasterio.transform.rowcol(transform, located.x, located.y)
    points["reference_class"] = truth[indices]
    if "geometry" in points:
        points.to_file(path)
    else:
        (points.to_csv if path.endswith(".csv") else points.to_excel)(path, index=False)
    return points, indices


@pytest.fixture
def skewed(raster, cli_runner):
    """``map.tif``, whose rare class 2 is right where it is mapped, but only a third is found."""
    truth = np.where(np.arange(200) < 60, 2, 1).astype(np.uint8) * np.ones((100, 1), np.uint8)
    class_map = np.where(np.arange(200) < 20, truth, 1)
    with rasterio.open(raster("map.tif", class_map, nodata=0)) as file:
        return truth, class_map, file.transform


def test_worked_example_of_olofsson_and_others(raster, cli_runner):
    """Tables 8 and 9, and the results in section 5.2, of Olofsson and others (2014)."""
    counts = [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]
    row_counts = np.array([200_000, 150_000, 3_200_000, 6_450_000]) // 2000
    class_map = np.repeat(np.uint8([1, 2, 3, 4]), row_counts)[:, None].repeat(2000, axis=1)
    raster("map.tif", class_map, nodata=0)
    rows = [
        (top, column, reference)
        for top, row in zip(np.cumsum(row_counts) - 1, counts, strict=True)
        for column, reference in enumerate(np.repeat([1, 2, 3, 4], row))
    ]
    pd.DataFrame(rows, columns=["row", "column", "reference_class"]).to_csv("p.csv", index=False)
    summary = cli_runner.run_json("assess map.tif --reference p.csv")

    def get_column(key):
        values = np.array([[row[key], row[f"{key}_interval"][0]] for row in summary["classes"]])
        return np.array([values[:, 0], values[:, 0] - values[:, 1]])

    low, high = summary["interval"]
    assert np.round([summary["overall_accuracy"], (high - low) / 2], 2).tolist() == [0.95, 0.02]
    hectares = [[21_158, 11_686, 285_770, 581_386], [6158, 3756, 15_510, 16_282]]
    np.testing.assert_allclose(get_column("estimated_area_m2") / 1e4, hectares, atol=1)
    users = [[0.88, 0.73, 0.93, 0.96], [0.07, 0.10, 0.04, 0.02]]
    assert get_column("users_accuracy").round(2).tolist() == users
    producers = get_column("producers_accuracy").round(2)
    assert producers[0].tolist() == [0.75, 0.85, 0.93, 0.96]
    assert producers[1, [0, 2]].tolist() == [0.21, 0.03]


@pytest.mark.parametrize("extension", ["gpkg", "geojson", "csv", "xlsx"])
def test_sample_round_trips_through_each_format(extension, skewed, cli_runner):
    (truth, class_map, transform), path = skewed, f"points.{extension}"
    cli_runner.run(f"sample map.tif --count 200 -o {path}")
    assert read_points(path)["reference_class"].isna().all()
    points, indices = fill_points(path, truth, transform)
    assert len(set(zip(*indices, strict=True))) == 200
    assert points["stratum"].astype(int).tolist() == class_map[indices].tolist()
    summary = cli_runner.run_json(f"assess map.tif --reference {path} --report r.html")
    is_correct, is_rare = (truth == class_map)[indices], class_map[indices] == 2
    assert is_rare.sum() == 50
    assert summary["overall_accuracy"] == pytest.approx(0.1 + 0.9 * is_correct[~is_rare].mean())
    low, high = summary["classes"][1]["estimated_area_m2_interval"]
    assert low < 900 * np.sum(truth == 2) < high
    assert f"{summary['overall_accuracy']:.1%}" in Path("r.html").read_text()


def test_pixels_are_drawn_uniformly_across_windows(monkeypatch):
    monkeypatch.setattr("hypermargin.io.labels.class_maps._CHUNK_SIZE", 4)
    class_map = np.random.default_rng(0).integers(0, 3, (9, 10))
    hits = np.zeros(class_map.shape)
    for seed in range(300):
        result = hm.sample(class_map, count=20, seed=seed)
        hits[tuple(result.positions.T)] += 1 / 300
    rates = np.array([0, *(row["points"] / row["pixels"] for row in result.classes)])
    np.testing.assert_allclose(hits, rates[class_map], atol=0.1)
    assert not hits[class_map == 0].any()


def test_sample_of_one_map_assesses_another(skewed, raster):
    truth, _, transform = skewed
    hm.sample("map.tif", "p.gpkg", count=400)
    points, (rows, cols) = fill_points("p.gpkg", truth, transform)
    other_map = np.where(np.arange(100)[:, None] < 50, truth, 3 - truth)
    weights = points["stratum_pixels"] / points.groupby("stratum")["id"].transform("size")
    for cols_kept in 200, 100:  # half of the sample lies outside the narrower map
        result = hm.assess(raster(f"{cols_kept}.tif", other_map[:, :cols_kept]), "p.gpkg")
        expected = np.average(np.less(rows, 50), weights=weights * np.less(cols, cols_kept))
        assert result.accuracy.overall_accuracy == pytest.approx(expected)
    wider_map = raster("wide.tif", np.tile(other_map, 2))
    assert "only for the 50%" in hm.assess(wider_map, "p.gpkg").accuracy.scope


def test_names_values_blanks_and_other_classes_are_read(skewed):
    truth, _, transform = skewed
    hm.sample("map.tif", "p.gpkg", count=200)
    points, _ = fill_points("p.gpkg", truth, transform)
    expected = hm.assess("map.tif", points[10:]).accuracy.overall_accuracy
    typed = points["reference_class"].map({1: " Forest", 2: "2"})
    points["reference_class"] = typed.where(points.index >= 10)
    result = hm.assess("map.tif", points, class_names="1=forest,2=town")
    assert result.accuracy.overall_accuracy == pytest.approx(expected)
    assert "10 points" in result.notes[0]
    points.loc[0, "reference_class"] = "forrest"
    assert "forrest" in hm.assess("map.tif", points, class_names="1=forest").warnings[0]


@pytest.mark.filterwarnings("ignore:Column names", "ignore:Normalized")
@pytest.mark.parametrize("name", ["p.shp", "p.kml", "doubled.gpkg", "renamed.gpkg", "titled.gpkg"])
def test_resaved_sample_gives_the_same_interval(name, skewed, raster):
    truth, _, transform = skewed
    hm.sample("map.tif", "p.gpkg", count=100)
    points, _ = fill_points("p.gpkg", truth, transform)
    scene = raster(
        "scene.tif", truth[..., None] + np.random.default_rng(0).normal(0, 1, (100, 200, 2))
    )
    model = hm.PixelClassifier().fit(np.arange(16.0).reshape(4, 2, 2) % 4 - 0.1, [[1, 2]] * 4)
    edits = {
        "doubled.gpkg": pd.concat([points, points[:30]]),
        "titled.gpkg": points.rename(columns={"reference_class": "Reference Class"}),
        "renamed.gpkg": points.assign(truth=points["reference_class"], reference_class=1),
    }
    edits.get(name, points).to_file(name, driver="LIBKML" if name == "p.kml" else None)
    options = {"class_field": "truth" if name == "renamed.gpkg" else None, "adapt": False}
    expected, actual = (
        hm.predict(model, scene, test=p, **options).accuracy for p in ("p.gpkg", name)
    )
    assert (actual.source, actual.interval) == ("sample", pytest.approx(expected.interval))


def test_ascii_terminal_prints_the_tables(skewed):
    hm.sample("map.tif", "p.gpkg", count=40)
    points, _ = fill_points("p.gpkg", skewed[0], skewed[2])
    points.assign(reference_class=["forêt", *points["stratum"][1:]]).to_file("p.gpkg")
    command = [sys.executable, "-m", "hypermargin", "assess", "map.tif", "--reference", "p.gpkg"]
    assert b"for?t" in subprocess.check_output(
        command, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )


def test_areas_allow_for_latitude(raster, cli_runner):
    truth = np.repeat(np.uint8([1, 2]), 40)[:, None].repeat(50, axis=1)
    transform = rasterio.Affine(1, 0, 0, 0, -1, 80)
    class_map = np.ones_like(truth)
    class_map[:, 0] = 2
    raster("map.tif", class_map, crs="EPSG:4326", transform=transform, nodata=0)
    hm.sample("map.tif", "p.gpkg", count=2000)
    fill_points("p.gpkg", truth, transform)
    share = hm.assess("map.tif", "p.gpkg").summary()["classes"][1]["estimated_share"]
    assert share == pytest.approx(np.sin(np.radians(40)) / np.sin(np.radians(80)), abs=0.02)


@pytest.mark.parametrize(
    ("values", "file_nodata", "nodata", "expected"),
    [
        ([0, 1, 2], None, None, [1, 2]),
        ([0, 1, 1], None, None, [0, 1]),
        ([0, 1, 1], 0, None, [1]),
        ([0, 1, 255], 255, None, [0, 1]),
        ([0, 1, 255], None, 255, [0, 1]),
        ([0, 1, 255], None, "0,255", [1]),
    ],
)
def test_zero_is_a_class_where_nodata_is_another_value(
    values, file_nodata, nodata, expected, raster
):
    path = raster("map.tif", np.uint8(values).repeat(20).reshape(6, 10), nodata=file_nodata)
    classes = hm.sample(path, count=10, nodata=nodata).classes
    assert sorted(row["value"] for row in classes) == expected


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda p: p.assign(reference_class=None), "is empty"),
        (lambda p: p.assign(reference_class="x"), "match none"),
        (lambda p: p.assign(reference_class=p.stratum.where(p.stratum == "1")), "10% of the map"),
        (lambda p: p[p.stratum == "1"], "10% of the map"),
        (lambda p: p.assign(geometry=p.buffer(5)), "not a random sample"),
        (lambda p: p.assign(geometry=p.translate(1e5)), "lies in the map"),
        (lambda p: p.assign(stratum_pixels=p.id), "disagree"),
        (lambda p: p.assign(stratum_pixels=p.stratum_pixels.where(p.id > 1)), "were added"),
    ],
)
def test_invalid_reference_raises(edit, message, skewed):
    hm.sample("map.tif", "p.gpkg", count=40)
    points, _ = fill_points("p.gpkg", skewed[0], skewed[2])
    with pytest.raises(hm.InputError, match=message):
        hm.assess("map.tif", edit(points), report="r.html")
    assert not Path("r.html").exists()


def test_invalid_sample_requests_raise_and_keep_files(skewed, raster, cli_runner):
    raster("fill.tif", np.uint8([[0, 1, 2, 255]]))
    raster("negative.tif", np.int16([[-1, 1, 2, -9999]]), nodata=-9999)
    raster("scene.tif", np.random.default_rng(0).random((4, 4, 5)))
    gpd.GeoSeries([shapely.box(0, 0, 1, 1)], crs=32633).to_file("filled.gpkg")
    contents = Path("filled.gpkg").read_bytes()
    for line, message in {
        "map.tif --count 3 -o p.csv": "Give 4 to 20,000",
        "map.tif --count 9 -o filled.gpkg": "already exists",
        "map.tif --count 9 -o p.shp": "no supported extension",
        "fill.tif --count 3 -o p.csv": "either 0 or 255",
        "negative.tif --count 3 -o p.csv": "negative values",
        "scene.tif --count 3 -o p.csv": "5 bands",
        "filled.gpkg --count 3 -o p.csv": "as a raster",
    }.items():
        assert message in cli_runner.run(f"sample {line}", status=1).stderr
    assert Path("filled.gpkg").read_bytes() == contents


@pytest.mark.parametrize("has_strata", [True, False])
def test_test_option_weights_a_sample_as_assess_does(has_strata, synthetic_scene, cli_runner):
    truth = np.where(np.arange(60) < 45, 1, synthetic_scene.truth).astype(np.uint16)
    synthetic_scene.write_raster("new.tif", synthetic_scene.make_cube(truth, seed=1, noise=220))
    options = "--labels train.tif --method svm"
    cli_runner.run(f"classify cube.tif {options} --no-estimate --save-model m.hm")
    cli_runner.run("predict m.hm new.tif -o map.tif")
    cli_runner.run("sample map.tif --count 300 -o p.gpkg")
    with rasterio.open("map.tif") as file:
        points, indices = fill_points("p.gpkg", truth, file.transform)
    if not has_strata:
        points[["reference_class", "geometry"]].to_file("p.gpkg")
    expected = cli_runner.run_json("assess map.tif --reference p.gpkg")
    summary = cli_runner.run_json("predict m.hm new.tif -o b.tif --test p.gpkg --class-field other")
    assert summary["overall_accuracy_interval"] == pytest.approx(expected["interval"])
    for key in "producers_accuracy", "estimated_area_m2":
        values = [[row[key] for row in item["classes"]] for item in (summary, expected)]
        assert values[0] == pytest.approx(values[1])
    is_correct = synthetic_scene.read_raster("map.tif") == truth
    assert abs(summary["overall_accuracy"] - is_correct[indices].mean()) > 0.01
    assert summary["overall_accuracy"] == pytest.approx(is_correct.mean(), abs=0.04)

    classified, evaluated = (
        cli_runner.run_json(f"{command} cube.tif {options} --test p.gpkg")
        for command in ("classify", "evaluate")
    )
    assert classified["accuracy_source"] == "sample"
    assert classified["test_pixels_in_training"] == np.count_nonzero(synthetic_scene.train[indices])
    accuracy = evaluated["methods"]["svm"]["overall_accuracy"]
    assert accuracy == pytest.approx(classified["overall_accuracy"], abs=0.03)
