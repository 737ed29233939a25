import numpy as np
import pytest
import scipy.io
from affine import Affine
from numpy.testing import assert_array_equal

import hypermargin as hm


def test_float_raster_masks_nodata_and_rejects_non_integers(raster, scene, truth):
    floats = np.where(truth, truth, 255).astype(np.float32)
    floats[5, 0], floats[5, 1], floats[5, 2] = np.nan, 0, -1
    assert_array_equal(hm.read_labels(raster("x.tif", floats, nodata=255), scene), truth)
    with pytest.raises(hm.InputError, match=r"0\.5.*nearest"):
        hm.read_labels(raster("x.tif", floats + 0.5), scene)


def test_raster_on_different_grid_is_aligned(raster, scene, truth):
    fine = raster(
        "fine.tif",
        np.kron(truth, np.ones((3, 3), "u2")),
        transform=Affine(10, 0, 4e5, 0, -10, 58e5),
    )
    crs = "+proj=tmerc +lon_0=15 +k=0.9996 +x_0=0 +datum=WGS84"
    reprojected = raster("other.tif", truth, crs=crs, transform=Affine(30, 0, -1e5, 0, -30, 58e5))
    padded = np.pad(truth, ((2, 0), (1, 0)), constant_values=1)
    shifted = raster("wide.tif", padded, transform=Affine(30, 0, 4e5 - 30, 0, -30, 58e5 + 60))
    for path in (fine, reprojected, shifted):
        labels = hm.read_labels(path, scene)
        assert_array_equal(labels, truth)
    assert "34 pixels" in labels.notes[0]


def test_ungeoreferenced_raster_requires_matching_shape(tmp_path, scene, cube, truth):
    scipy.io.savemat(tmp_path / "both.mat", {"cube": cube, "gt": truth.astype(float)})
    assert_array_equal(hm.read_labels(tmp_path / "both.mat", scene), truth)
    np.save(tmp_path / "x.npy", truth.T)
    with pytest.raises(hm.InputError, match=r"10 × 12.*12 × 10.*transposed"):
        hm.read_labels(tmp_path / "x.npy", scene)
