"""Each product gives reflectance, band metadata, its grid and its quality mask."""

import gzip
import shutil

import numpy as np
import pytest
import rasterio
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal

import hypermargin as hm
from tests.fixtures import products
from tests.fixtures.products import ORIGIN, SENTINEL2_BANDS, make_counts


def list_masked_pixels(scene):
    return np.argwhere(np.isnan(scene).any(axis=2)).tolist()


@pytest.mark.parametrize("level", ["1C", "2A"])
@pytest.mark.parametrize("offset", [0, -1000])
def test_sentinel2_gives_reflectance_on_the_finest_grid(tmp_path, level, offset):
    safe = products.write_sentinel2(tmp_path, level, offset)
    scene = hm.read_scene(safe)
    bands = {name: item for name, item in SENTINEL2_BANDS.items() if item[0] < 60}
    assert scene.band_names == tuple(bands)
    assert scene.wavelengths.tolist() == [wavelength for _, wavelength in bands.values()]
    assert scene.grid.transform == ORIGIN @ Affine.scale(10, -10)
    layers = [
        np.kron(
            make_counts(360 // size, list(SENTINEL2_BANDS).index(name)), np.ones((size // 10,) * 2)
        )
        for name, (size, _) in bands.items()
    ]
    expected = (np.dstack(layers) + offset) / 10_000
    assert_allclose(hm.read_scene(safe, quality_mask=False), expected, atol=1e-6)
    expected[:6, :6] = np.nan
    assert_allclose(scene, expected, atol=1e-6)
    assert hm.read_scene(safe, bands="b1, B8a-B9").band_names == ("B01", "B8A", "B09")


def test_sentinel2_model_transfers_across_baselines_and_levels(tmp_path):
    def write_product(level, offset):
        def make_band(size, index):
            fields = np.arange(size) * 2 // size
            return (make_counts(size, index) // 50 + 40 * index * fields - offset).astype(np.uint16)

        return products.write_sentinel2(tmp_path / f"{level}{offset}", level, offset, make_band)

    labels = np.zeros((36, 36), int)
    labels[10::4, 3], labels[10::4, 30] = 1, 2
    result = hm.classify(write_product("2A", 0), labels, method="svm", estimate=False)
    assert_array_equal(result.map[6:], np.repeat([[1] * 18 + [2] * 18], 30, axis=0))
    for level in ("2A", "1C"):
        assert_array_equal(hm.predict(result, write_product(level, -1000)).map, result.map)


def test_missing_quality_layer_raises_and_missing_band_is_noted(tmp_path):
    safe = products.write_sentinel2(tmp_path)
    for pattern in ("*SCL*", "*B05*"):
        next(safe.rglob(pattern)).unlink()
    with pytest.raises(hm.InputError, match=r"SCL.*quality_mask=False"):
        hm.read_scene(safe)
    scene = hm.read_scene(safe / "MTD_MSIL2A.xml", quality_mask=False)
    assert scene.shape[2] == 9
    assert "B05 are missing" in scene.notes[0]


@pytest.mark.parametrize(
    ("layer", "band_prefix", "values", "masked_count", "scale", "offset"),
    [
        # The values are from the USGS's tables: clear, water and snow come last.
        (
            "QA_PIXEL",
            "SR_B",
            [1, 21826, 22280, 23888, 54596, 21824, 21952, 30048],
            5,
            2.75e-5,
            -0.2,
        ),
        ("QA_PIXEL", "B", [1, 22280, 21824], 2, 4e-5, -0.2),
        ("BQA", "B", [1, 2800, 2976, 6816, 2720, 2752, 3744], 4, 4e-5, -0.2),
        ("pixel_qa", "sr_band", [1, 328, 352, 834, 322, 324, 336], 4, 1e-4, 0),
    ],
)
def test_landsat_scaling_and_quality_bits(
    tmp_path, layer, band_prefix, values, masked_count, scale, offset
):
    quality = np.full((10, 10), values[-1])
    quality[0, : len(values)] = values
    scene = hm.read_scene(products.write_landsat(tmp_path, quality, layer, band_prefix))
    assert scene.band_names == tuple(f"B{number}" for number in range(1, 8))
    assert list_masked_pixels(scene) == [[0, col] for col in range(masked_count)]
    assert_allclose(
        np.asarray(scene)[1:, :, 3], (make_counts(10, 4)[1:] + 7000) * scale + offset, atol=1e-6
    )


def test_landsat_thermal_band_is_not_reflectance(tmp_path):
    scene = hm.read_scene(
        products.write_landsat(tmp_path, np.zeros((8, 8)), band_prefix="B", sensor="ETM")
    )
    assert dict(zip(scene.band_names, scene.wavelengths, strict=True))["B7"] == 2220
    assert "B6" not in scene.band_names


@pytest.mark.parametrize("extension", ["TIF", "BSQ"])
def test_enmap(tmp_path, cube, extension):
    cube[5, 5], cube[6, 6], cube[7, 7, 0] = -32768, 0, 0
    scene = hm.read_scene(
        products.write_enmap(tmp_path, cube, [420, 900, 1400, 1600, 2200], extension)
    )
    assert scene.wavelengths.tolist() == [420, 900, 1600, 2200]
    assert list_masked_pixels(scene) == [[0, 0], [0, 1], [0, 2], [5, 5], [6, 6]]
    assert_allclose(np.asarray(scene)[7:], cube[7:, :, [0, 1, 3, 4]] / 10_000 + 0.01, rtol=1e-5)


def test_prisma(tmp_path, cube):
    cube[0, 0] = 0
    scene = hm.read_scene(products.write_prisma(tmp_path, cube))
    assert scene.wavelengths.tolist() == [450, 600, 900, 1600, 2200]
    assert (scene.grid.crs, scene.grid.transform) == ("EPSG:32633", ORIGIN @ Affine.scale(30, -30))
    expected = 0.01 + cube * (np.array([0.5, 0.5, 0.5, 0.8, 0.8]) - 0.01) / 65535
    expected[0, 0] = np.nan
    assert_allclose(scene, expected, rtol=1e-5)


def test_emit_is_orthorectified_and_masked(tmp_path, cube):
    rng, swath = np.random.default_rng(0), np.float32(cube / 10_000)
    rows, cols = rng.integers(0, 13, (70, 90)), rng.integers(1, 11, (70, 90))
    cols[rows == 0] = 0
    path = products.write_emit(tmp_path, "RFL", swath, rows, cols)
    expected = np.where(rows[:, :, None] > 0, swath[rows - 1, cols - 1], np.nan)[:, :, [0, 1, 3, 4]]
    scene = hm.read_scene(path)
    assert_array_equal(scene, expected)
    assert scene.grid.transform == Affine(0.0005, 0, 15, 0, -0.0005, 45)
    assert "No EMIT_L2A_MASK" in scene.notes[0]
    flags = np.dstack([np.eye(12, 10), np.ones((12, 10)), np.full((12, 10), 0.3)])
    products.write_emit(tmp_path, "MASK", flags, rows, cols)
    expected[rows == cols] = np.nan
    for source in (path, tmp_path):
        assert_array_equal(hm.read_scene(source), expected)
    assert hm.read_scene(f"{path}:reflectance").shape == (12, 10, 4)


def test_neon(tmp_path, cube):
    cube[1, 1], classes = -9999, np.full((12, 10), 5, np.uint8)
    classes[0, :4] = 15, 3, 1, 17
    path = products.write_neon(tmp_path, cube, classes).rename(tmp_path / "renamed.h5")
    scene = hm.read_scene(path)
    assert scene.band_names == ("B1", "B2", "B4", "B5")
    assert (scene.grid.crs, scene.grid.transform) == ("EPSG:32633", ORIGIN @ Affine.scale(1, -1))
    assert list_masked_pixels(scene) == [[0, 0], [0, 1], [1, 1]]
    assert_allclose(np.asarray(scene)[2:], cube[2:, :, [0, 1, 3, 4]] / 10_000, rtol=1e-6)


def test_real_landsat_product(shared_data):
    directory = shared_data / "formats" / "landsat8"
    with rasterio.open(next(directory.glob("*_B4.TIF"))) as file:
        expected = (file.read(1) * 2e-5 - 0.1) / np.sin(np.radians(58.9967518))
    assert_allclose(hm.read_scene(directory, bands="B4"), expected[:, :, None], atol=1e-6)


@pytest.mark.parametrize(("prefix", "offset"), [("S2A", 0), ("S2B", -1000)])
def test_real_sentinel2_metadata(shared_data, tmp_path, prefix, offset):
    source = next((shared_data / "formats" / "sentinel2").glob(f"{prefix}*"))
    safe = products.write_sentinel2(tmp_path)
    shutil.copyfile(source / "MTD_MSIL2A.xml", safe / "MTD_MSIL2A.xml")
    scene = hm.read_scene(safe, bands="B02,B03,B04,B08", quality_mask=False)
    assert_allclose(
        np.asarray(scene)[:, :, 0], (make_counts(36, 1) + np.float32(offset)) / 10_000, atol=1e-6
    )
    assert_allclose(scene.wavelengths, [492, 559, 665, 833], atol=1)


def test_real_enmap_metadata(shared_data, tmp_path):
    cube = np.random.default_rng(0).integers(1, 5000, (4, 4, 218)).astype(np.int16)
    directory = products.write_enmap(tmp_path, cube, [])
    metadata = gzip.decompress(next((shared_data / "formats" / "enmap-l2a").iterdir()).read_bytes())
    next(directory.glob("*.XML")).write_bytes(metadata)
    scene = hm.read_scene(directory)
    assert scene.wavelengths[0] == 423.03
    assert_allclose(np.asarray(scene)[1:, :, 0], cube[1:, :, 0] / 10_000, rtol=1e-6)
