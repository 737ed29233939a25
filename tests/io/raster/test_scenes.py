import numpy as np
import pytest
import shapely
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal

import hypermargin as hm
from hypermargin.core.bands import select_common_bands
from hypermargin.core.windows import Window
from hypermargin.io.raster import band_statistics


def get_nodata_mask(scene):
    return np.isnan(scene).any(axis=2)


def test_unusable_bands_are_dropped_before_masking(envi, cube):
    cube[:, :, 1], cube[:, :, 2], cube[3, 4, 4] = -1, 7, -1
    scene = hm.read_scene(envi(cube, "data ignore value = -1\nbbl = {1, 1, 1, 0, 1}\n"))
    assert scene.band_numbers == (1, 5)
    assert np.argwhere(get_nodata_mask(scene)).tolist() == [[3, 4]]
    assert [note.split()[2] for note in scene.notes] == ["4", "2", "3"]


@pytest.mark.parametrize(("nodata_count", "expected_band_count"), [(6, 5), (7, 3)])
def test_band_above_nodata_threshold_is_dropped(cube, nodata_count, expected_band_count):
    cube = cube.astype(float)
    cube[6:], cube[0, :nodata_count, :2] = np.nan, np.nan
    assert hm.read_scene(cube).shape[2] == expected_band_count


def test_band_without_data_for_one_class_is_dropped(cube):
    cube, labels = cube.astype(float), np.zeros((12, 10), int)
    labels[0, :2], labels[5, :4], cube[0, :3, 1] = 1, 2, np.nan
    scene = hm.read_scene(cube)
    assert hm.read_labels(labels, scene).counts == {1: 2, 2: 4}
    (trained,) = select_common_bands([scene], [labels])
    assert (scene.shape[2], trained.band_numbers) == (5, (1, 3, 4, 5))
    assert "hide a whole class" in trained.notes[0]


def test_band_constant_only_in_sample_is_restored(monkeypatch):
    monkeypatch.setattr(band_statistics, "_MAX_SAMPLE_VALUES", 1000)
    cube, labels = np.random.default_rng(0).random((900, 50, 3)), np.zeros((900, 50), int)
    cube[:, :, 1], cube[0, 0, 1], labels[0, :2] = 0, 1, (1, 2)
    scene = hm.read_scene(cube)
    assert (scene.band_numbers, scene.select_training_bands(labels).band_numbers) == (
        (1, 3),
        (1, 2, 3),
    )


@pytest.mark.parametrize(
    ("fill", "file_nodata", "user_nodata"),
    [
        (0, 0, None),
        (0.1, None, 0.1),
        (np.nan, None, None),
        (-np.inf, None, None),
        (-3.4e38, None, None),
        (-3.4028235e38, -3.4e38, None),
        (-9999, None, None),
    ],
)
def test_nodata_variants_are_masked(raster, cube, fill, file_nodata, user_nodata):
    cube = cube.astype(np.float32)
    cube[2, 3] = fill
    scene = hm.read_scene(raster("x.tif", cube, nodata=file_nodata), nodata=user_nodata)
    assert np.argwhere(get_nodata_mask(scene)).tolist() == [[2, 3]]


def test_nodata_outside_dtype_range_masks_nothing(raster, cube):
    cube = np.arange(600).reshape(12, 10, 5).astype(np.uint8)
    assert not get_nodata_mask(hm.read_scene(raster("x.tif", cube), nodata=-9999)).any()


def test_internal_mask_and_alpha_band_are_applied(raster, cube):
    valid = np.arange(120).reshape(12, 10) > 30
    assert_array_equal(
        get_nodata_mask(hm.read_scene(raster("m.tif", cube, lambda d: d.write_mask(valid)))), ~valid
    )
    rgba = (cube[:, :, :4] % 250).astype(np.uint8)
    assert hm.read_scene(raster("infrared.tif", rgba)).shape[2] == 4
    rgba[:, :, 3] = valid * 255
    scene = hm.read_scene(raster("alpha.tif", rgba))
    assert scene.shape[2] == 3
    assert_array_equal(get_nodata_mask(scene), ~valid)


def test_raster_and_polygon_masks_are_applied(raster, features, cube):
    path, mask_values = raster("x.tif", cube), np.zeros((12, 10), np.uint8)
    mask_values[2:8, 4:] = 1
    coarse = raster("coarse.tif", mask_values[::2, ::2], transform=Affine(60, 0, 4e5, 0, -60, 58e5))
    for mask in (
        raster("mask.tif", mask_values),
        coarse,
        features([(shapely.box(4, 2, 10, 8), {})]),
    ):
        scene = hm.read_scene(path, mask=mask)
        assert_array_equal(get_nodata_mask(scene), mask_values == 0)
        assert_array_equal(
            get_nodata_mask(scene.read(Window(1, 3, 9, 6))), mask_values[1:9, 3:6] == 0
        )
    with pytest.raises(hm.InputError, match="same area"):
        hm.read_scene(
            path, mask=raster("disjoint.tif", mask_values, transform=Affine(30, 0, 0, 0, -30, 0))
        )


def test_scales_are_applied(raster, envi, cube):
    def set_scales(dataset):
        dataset.scales, dataset.offsets = [1e-4] * 5, [-0.1] * 5

    path = raster("x.tif", cube, set_scales)
    assert_allclose(hm.read_scene(path), cube * 1e-4 - 0.1, atol=1e-7)
    assert_array_equal(hm.read_scene(path, scale=2), cube * 2)
    assert_allclose(hm.read_scene(envi(cube, "reflectance scale factor = 1e4\n")), cube / 1e4, 1e-6)
    assert_array_equal(
        hm.read_scene(envi(cube, "data gain values = {1,2,3,4,5}\n")), cube * np.arange(1, 6)
    )


@pytest.mark.parametrize(
    "edit",
    [
        lambda d: [d.update_tags(i, wavelength=300 + 100 * i) for i in (1, 2)],
        lambda d: [
            d.update_tags(i, ns="IMAGERY", CENTRAL_WAVELENGTH_UM=f"0.{3 + i}") for i in (1, 2)
        ],
        lambda d: d.update_tags(ns="ENVI", wavelength="{0.4, 0.5}", wavelength_units="nm"),
        lambda d: d.update_tags(wavelength="25000, 20000", wavelength_units="Wavenumber"),
        lambda d: setattr(d, "descriptions", ("band 1 (400 Nanometers)", "B2 500nm")),
    ],
)
def test_wavelengths_are_read_from_tags(raster, cube, edit):
    assert_allclose(hm.read_scene(raster("x.tif", cube[:, :, :2], edit)).wavelengths, [400, 500])


def test_stacked_files_use_per_file_dtype_and_nodata(raster, cube):
    first, second = cube[:, :, 0].astype(np.float32), cube[:, :, 1]
    first[0, 0], second[1, 1] = -5, -7
    paths = [raster("a.tif", first, nodata=-5), raster("b.tif", second, nodata=-7)]
    assert np.argwhere(np.isnan(hm.read_scene(paths))).tolist() == [[0, 0, 0], [1, 1, 1]]
    with pytest.raises(hm.InputError, match="stack=True"):
        hm.read_scene([*paths, raster("c.tif", cube)])
    assert hm.read_scene([*paths, raster("c.tif", cube)], stack=True, bands="2-3").shape[2] == 2


def test_preview_is_strided_subsample(cube, monkeypatch):
    monkeypatch.setattr("hypermargin.io.raster.scenes._MAX_PREVIEW_CHUNK_VALUES", 100)
    preview, step = hm.read_scene(cube).read_preview(4, [3, 0])
    assert_array_equal(preview, cube[::step, ::step, [3, 0]])
    assert step == 3
