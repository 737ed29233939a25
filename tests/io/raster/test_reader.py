"""Band names, offsets, wavelengths, zero borders and calibration."""

import numpy as np
import pytest
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal

import hypermargin as hm
from hypermargin.spatial.training import read_training

NAMES = ["B02", "B03", "B04", "B08", "Red edge"]


@pytest.fixture
def named_raster(raster):
    def write_named(name, array, descriptions):
        return raster(name, array, lambda file: setattr(file, "descriptions", descriptions))

    return write_named


def test_bands_are_selected_and_matched_by_name(named_raster, cube):
    path = named_raster("a.tif", cube, NAMES)
    assert hm.read_scene(path, bands="red edge,b3 B8").band_numbers == (2, 4, 5)
    assert hm.read_scene(path, bands=["B02-B04"]).band_numbers == (1, 2, 3)
    with pytest.raises(hm.InputError, match="has the names 'B02'"):
        hm.read_scene(path, bands="B05")
    record = hm.read_scene(path, bands="1-3").band_record
    other = named_raster("b.tif", cube[:, :, [2, 3, 0, 1]], ["SR_B4", "SR_B8", "SR_B2", "SR_B3"])
    assert_array_equal(hm.read_scene(other).match_bands(record), cube[:, :, :3])
    renamed = hm.read_scene(named_raster("c.tif", cube, list("vwxyz"))).match_bands(record)
    assert "taken in order" in renamed.notes[0]
    with pytest.raises(hm.InputError, match="also needs 'B04'"):
        hm.read_scene(named_raster("d.tif", cube, ["B02", "B03", "B05", "B08", "x"])).match_bands(
            record
        )


@pytest.mark.parametrize("names", [["B1", "B2", "B10"], ["blue", "green", "nir"], ["1", "2", "10"]])
def test_file_names_identify_bands(raster, cube, names):
    june, july = (
        [raster(f"T33_{date}_{name}.tif", cube[:, :, band]) for band, name in enumerate(names)]
        for date in ("20230601", "20230701")
    )
    record = hm.read_scene(june).band_record
    assert_array_equal(hm.read_scene(july[::-1]).match_bands(record), cube[:, :, :3])


def test_training_scans_are_matched_by_name_and_keep_their_options(named_raster, cube):
    labels = np.repeat([1, 2], 60).reshape(12, 10)
    scenes = [
        hm.read_scene(named_raster("a.tif", cube, NAMES)),
        hm.read_scene(named_raster("b.tif", 2 * cube[:, :, ::-1], NAMES[::-1]), scale=0.5),
    ]
    training = read_training(scenes, [labels, labels])
    assert_array_equal(training.spectra, np.tile(cube.reshape(-1, 5), (2, 1)))


def test_offset_is_added_before_the_scale(raster, cube):
    def set_metadata(file):
        file.scales, file.offsets = [0.5] * 5, [9] * 5

    path = raster("x.tif", cube, set_metadata)
    assert_array_equal(hm.read_scene(path, offset=-1000), (cube - 1000) * 0.5)
    assert_array_equal(hm.read_scene(path, offset=-1000, scale=2), (cube - 1000) * 2)


@pytest.mark.parametrize("scale", [None, 1e-4])
def test_sentinel2_offset_is_refused_until_given(synthetic_scene, scale):
    synthetic_scene.write_raster("new.tif", synthetic_scene.cube + 1000)
    options = {"method": "svm", "estimate": False, "scale": scale}
    old = hm.classify("cube.tif", "train.tif", **options)
    with pytest.raises(hm.InputError, match="offset=-1000"):
        hm.predict(old, "new.tif")
    assert np.mean(hm.predict(old, "new.tif", offset=-1000).map == old.map) > 0.999
    new = hm.classify("new.tif", "train.tif", offset=-1000, **options)
    assert_array_equal(hm.predict(new, "new.tif").map, new.map)
    with pytest.raises(hm.InputError, match="offset=0"):
        hm.predict(new, "cube.tif")
    assert np.mean(hm.predict(new, "cube.tif", offset=0).map == new.map) > 0.999
    assert hm.predict(old, 1.4 * synthetic_scene.cube, scale=scale).map.all()


@pytest.mark.parametrize(
    "text",
    [
        "400\n500\n600\n700\n800\n",
        "\ufeffwavelength_1 (um)\r\n0.4\r\n0.5\r\n0.6\r\n0.7\r\n0.8",
        "ENVI\nbands = 5\nwavelength = {400, 500,\n600, 700, 800}",
    ],
)
def test_wavelengths_option(tmp_path, envi, cube, text):
    (tmp_path / "w.txt").write_text(text)
    path = envi(cube, "wavelength = {1, 2}")
    for option in (
        tmp_path / "w.txt",
        "400-800nm",
        "400, 500,600,700,800",
        np.linspace(0.4, 0.8, 5),
    ):
        assert hm.read_scene(path, wavelengths=option, bands="450-650nm").band_numbers == (2, 3)
    with pytest.raises(hm.InputError, match="gives 2 numbers"):
        hm.read_scene(path, wavelengths=[400, 500])


def test_zero_border_is_nodata_but_interior_zeros_are_data(raster, cube):
    cube[5, 5] = cube[0, :, 0] = 0
    assert_array_equal(hm.read_scene(cube), cube)
    cube[:, -2:] = 0
    expected = np.where(cube.any(axis=2, keepdims=True), cube - 10.0, np.nan)
    files = [raster(f"b{band}.tif", cube[:, :, band]) for band in range(5)]
    for source in (cube, raster("x.tif", cube), files):
        scene = hm.read_scene(source, offset=-10)
        assert_array_equal(scene, expected)
        assert "border that is 0" in scene.notes[0]
    assert_array_equal(hm.read_scene(cube, nodata=-1), cube)


@pytest.fixture
def references():
    """White and dark references of 14 columns, whose rows average to whole numbers."""
    rng, noise = np.random.default_rng(1), np.array([-3, 1, 2])[:, None, None]
    white, dark = rng.integers(6000, 9000, (14, 5)), rng.integers(10, 90, (14, 5))
    return (white + noise).astype(np.int16), (dark - noise).astype(np.int16)


def compute_reflectance(cube, white, dark):
    return (cube - dark.mean(axis=0)) / (white.mean(axis=0) - dark.mean(axis=0))


def test_references_are_detected_and_applied_per_column(envi, cube, references):
    white, dark = (reference[:, :10] for reference in references)
    for prefix, array in {"": cube, "WHITEREF_": white, "DARKREF_": dark}.items():
        path = envi(array, data=f"{prefix}x.raw", header=f"{prefix}x.hdr").with_name("x.hdr")
    expected = compute_reflectance(cube, white, dark)
    assert_allclose(hm.read_scene(path, bands="2,4"), expected[:, :, [1, 3]], rtol=1e-5)
    assert_allclose(hm.read_scene(cube, white=white, dark=dark.mean(axis=0)), expected, rtol=1e-5)
    assert_allclose(hm.read_scene(cube, white=white[1, 0]), cube / white[1, 0], rtol=1e-5)
    assert_allclose(hm.read_scene(path, dark="none"), cube / white.mean(axis=0), rtol=1e-5)
    means = xr.DataArray(white.mean(axis=0).T, dims=("band", "x"))
    assert_allclose(hm.read_scene(cube, white=means, dark=dark), expected, rtol=1e-5)
    uncalibrated = hm.read_scene(path, white="none")
    assert_array_equal(uncalibrated, cube)
    assert_array_equal(hm.read_scene(path).match_bands(uncalibrated.band_record), cube)
    with pytest.raises(hm.InputError, match="not comparable"):
        hm.PixelClassifier().fit([hm.read_scene(path), uncalibrated], [cube[:, :, 0] % 3] * 2)


def test_cropped_scan_is_aligned_to_wider_references(raster, cube, references):
    for prefix, array in zip(("WHITEREF_", "DARKREF_"), references, strict=True):
        raster(f"{prefix}x.tif", array, crs=None, transform=Affine(1, 0, 0, 0, -1, 3))
    path = raster("x.tif", cube, crs=None, transform=Affine(1, 0, 3, 0, -1, 900))
    expected = compute_reflectance(cube, *(reference[:, 3:13] for reference in references))
    assert_allclose(hm.read_scene(path), expected, rtol=1e-5)


def test_invalid_references_raise(envi, cube, references):
    white, dark = (reference[:, :10] for reference in references)
    visible = envi(cube, "wavelength = {400, 500, 600, 700, 800}")
    infrared = envi(white, "wavelength = {1, 1.2, 1.4, 1.6, 1.8}", "w.dat", "w.hdr")
    for scan, options, message in [
        (visible, {"white": infrared}, "other wavelengths"),
        (cube, {"white": references[0]}, "14 columns"),
        (cube, {"white": white[:, :, :4]}, "4 bands"),
        (cube, {"white": dark, "dark": white}, "swapped"),
        (cube / 5000, {"white": white, "dark": dark}, "calibrated already"),
    ]:
        with pytest.raises(hm.InputError, match=message):
            hm.read_scene(scan, **options)
