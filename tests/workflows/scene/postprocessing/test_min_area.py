from pathlib import Path

import numpy as np
import pytest
import rasterio
from scipy import ndimage

import hypermargin as hm
from hypermargin.workflows.scene.postprocessing.min_area import MinArea

CLASSIFY = "classify cube.tif --labels train.tif --method svm"


def find_min_region_size(class_map):
    region_maps = (ndimage.label(class_map == i, np.ones((3, 3)))[0] for i in (1, 10, 300))
    return min(np.bincount(region_ids.ravel())[1:].min() for region_ids in region_maps)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (9, 9),
        (np.int64(9), 9),
        ("9 px", 9),
        ("0.5ha", 50),
        ("0.07 HA", 7),
        ("900m2", 9),
        ("901 m²", 10),
        (".01km2", 100),
        ("1m2", 1),
    ],
)
def test_area_is_converted_to_pixels(synthetic_scene, value, expected):
    assert MinArea.parse(value).count_pixels(hm.read_scene("cube.tif")) == expected


def test_area_accounts_for_crs_in_feet(synthetic_scene):
    with rasterio.open("cube.tif", "r+") as file:
        file.crs, file.transform = "EPSG:2263", rasterio.Affine(10, 0, 1e6, 0, -10, 2e5)
    assert MinArea.parse("92m2").count_pixels(hm.read_scene("cube.tif")) == 10  # of 9.29 m²


@pytest.mark.parametrize("value", [0, -3, 2.5, True, np.nan, np.inf, "", "0ha", "5m", "2acre", [9]])
def test_invalid_value_raises(value):
    with pytest.raises(hm.InputError, match=r"min_area=.*0\.5ha"):
        MinArea.parse(value)


def test_unsuitable_area_raises_before_fit(synthetic_scene, cli_runner, monkeypatch):
    monkeypatch.delattr(hm.PixelClassifier, "_fit")
    for flags, message in [
        ("-o map.tif --min-area 24ha", "2,400 pixels"),
        ("--save-model m.hm --min-area 9", "hypermargin predict"),
    ]:
        assert message in cli_runner.run(f"{CLASSIFY} {flags}", status=1).stderr
    with rasterio.open("cube.tif", "r+") as file:
        file.crs, file.transform = "EPSG:4326", rasterio.Affine(1e-4, 0, 15, 0, -1e-4, 36)
    for scene in "cube.tif", synthetic_scene.cube:
        with pytest.raises(hm.InputError, match="needs a projected CRS"):
            hm.classify(scene, synthetic_scene.train, method="svm", min_area="1ha")


def test_outputs_describe_final_map(synthetic_scene, cli_runner):
    cube = synthetic_scene.cube.copy()
    cube[32:34, 2:4] = cube[:, 59] = -1
    synthetic_scene.write_raster("cube.tif", cube, nodata=-1)
    cli_runner.run(f"{CLASSIFY} -o raw.tif --probabilities raw_p.tif --no-estimate")
    summary = cli_runner.run_json(
        f"{CLASSIFY} -o map.tif --min-area 0.1ha --test truth.tif --probabilities p.tif "
        "--confidence c.tif --report r.html"
    )
    raw, class_map, probabilities, confidence = (
        synthetic_scene.read_raster(f"{name}.tif") for name in ("raw", "map", "p", "c")
    )
    assert find_min_region_size(raw) == 1
    assert find_min_region_size(class_map) >= summary["min_area_pixels"] == 10
    np.testing.assert_array_equal(class_map == 0, cube[..., 0] == -1)
    np.testing.assert_array_equal(probabilities, synthetic_scene.read_raster("raw_p.tif"))
    for index, row in enumerate(summary["classes"]):
        mask = class_map == row["value"]
        np.testing.assert_array_equal(confidence[mask], probabilities[mask, index])
        assert (row["pixels"], row["area_m2"]) == (mask.sum(), 100 * mask.sum())
        assert row["mean_confidence"] == pytest.approx(confidence[mask].mean())
    is_tested = (synthetic_scene.train == 0) & (class_map != 0)
    expected = np.mean((class_map == synthetic_scene.truth)[is_tested])
    assert summary["overall_accuracy"] == pytest.approx(expected)
    assert "Minimum mapping unit" in Path("r.html").read_text("utf-8")


def test_min_confidence_applies_after_merging(synthetic_scene):
    options = {"method": "svm", "min_area": 10}
    merged = hm.classify("cube.tif", "train.tif", confidence="c.tif", **options)
    np.testing.assert_array_equal(merged.statistics.preview_classes, merged.map)
    assert "does not include the effect of min_area=10" in merged.accuracy.description
    thresholded = hm.classify("cube.tif", "train.tif", min_confidence=0.6, **options)
    expected = np.where(synthetic_scene.read_raster("c.tif") >= 0.6, merged.map, 0)
    np.testing.assert_array_equal(thresholded.map, expected)


def test_predict_gives_same_map_for_any_tiles_and_for_directory(
    synthetic_scene, saved_model, cli_runner
):
    synthetic_scene.write_raster("scans/a.tif", synthetic_scene.cube)
    result = cli_runner.run("predict m.hm cube.tif -o whole.tif --min-area 10")
    assert "Minimum mapping unit: 10 pixels" in result.stdout
    cli_runner.run("predict m.hm cube.tif -o tiled.tif --min-area 10 --memory 150kB")
    [scan] = cli_runner.run_json("predict m.hm scans -o maps --min-area 1000m2")["scans"]
    expected = synthetic_scene.read_raster("whole.tif")
    assert find_min_region_size(expected) >= 10
    for path in "tiled.tif", "maps/a.tif":
        np.testing.assert_array_equal(synthetic_scene.read_raster(path), expected)
    assert scan["shares"] == pytest.approx([np.mean(expected == i) for i in synthetic_scene.ids])
    assert not list(Path().rglob(".*"))
