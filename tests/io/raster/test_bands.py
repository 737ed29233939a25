import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hypermargin as hm
from hypermargin.core.bands import select_common_bands

WAVELENGTH_FIELD = "wavelength = {450, 550, 900, 880, 1600}\n"


@pytest.mark.parametrize(
    ("selection", "expected_numbers"),
    [
        ("1-2, 5", (1, 2, 5)),
        ("5 1", (1, 5)),
        (np.array([2, 4]), (2, 4)),
        (3, (3,)),
        ("500-890nm", (2, 4)),
        ("0.4 – 0.55 µm,5", (1, 2, 5)),
        ("450nm-0.9um", (1, 2, 3, 4)),
        ("885nm", (4,)),
    ],
)
def test_band_selection_is_parsed(envi, cube, selection, expected_numbers):
    scene = hm.read_scene(envi(cube, WAVELENGTH_FIELD), bands=selection)
    assert scene.band_numbers == expected_numbers
    assert_array_equal(scene, cube[:, :, np.array(expected_numbers) - 1])


@pytest.mark.parametrize(
    ("selection", "message"),
    [("0-3", "1 to 5"), ("450-900", "add the unit"), ("red", "not a band"), ("", "No bands"),
     ("2000-2400nm", "450 to 1600"), ("missing.json", "does not exist"), ("1.5", "1 to 5")],
)  # fmt: skip
def test_invalid_band_selection_raises(envi, cube, selection, message):
    with pytest.raises(hm.InputError, match=message):
        hm.read_scene(envi(cube, WAVELENGTH_FIELD), bands=selection)


def test_band_selection_is_read_from_subset_file(tmp_path, cube):
    (tmp_path / "subset.json").write_text(json.dumps({"bands": [4, 2]}))
    assert hm.read_scene(cube, bands=str(tmp_path / "subset.json")).band_numbers == (2, 4)


def test_match_bands_selects_recorded_bands(envi, cube):
    record = hm.read_scene(
        envi(cube, WAVELENGTH_FIELD + "bbl = {1,0,1,1,1}"), bands="1-4"
    ).band_record
    assert_array_equal(hm.read_scene(envi(cube)).match_bands(record), cube[:, :, [0, 2, 3]])
    band_subset = envi(cube[:, :, :3], "wavelength = {450.3, 900, 880}")
    assert hm.read_scene(band_subset).match_bands(record).band_numbers == (1, 2, 3)
    with pytest.raises(hm.InputError, match=r"has 4 bands.* 5\."):
        hm.read_scene(envi(cube[:, :, :4])).match_bands(record)
    with pytest.raises(hm.InputError, match="band 3 is at 950 nm, not 900"):
        hm.read_scene(envi(cube, WAVELENGTH_FIELD.replace("900", "950"))).match_bands(record)
    cube[:, :, 2] = -1
    with pytest.raises(hm.InputError, match="no data in band 3"):
        hm.read_scene(envi(cube, "data ignore value = -1")).match_bands(record)


def test_training_options_apply_only_to_same_dtype(raster, cube):
    cube[0, 0] = 0
    trained = hm.read_scene(raster("x.tif", cube), nodata=0, scale=0.5)
    assert_array_equal(
        hm.read_scene(raster("y.tif", cube)).match_bands(trained.band_record), trained
    )
    floats = raster("z.tif", cube.astype(np.float32))
    assert_array_equal(hm.read_scene(floats).match_bands(trained.band_record), cube)


def test_multiple_scenes_train_on_common_bands(cube):
    other, labels = cube.copy(), np.ones((12, 10), int)
    cube[:, :, 0], other[:, :, 4] = 1, 1
    scenes = select_common_bands([hm.read_scene(cube), hm.read_scene(other)], [labels, labels])
    assert [scene.band_numbers for scene in scenes] == [(2, 3, 4)] * 2
