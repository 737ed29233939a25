import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

from hypermargin.core.errors import InputError
from hypermargin.spatial.pixel import PixelClassifier


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, -3.4e38])
def test_invalid_value_in_one_band_is_nodata(make_scene, majority_model, invalid_value):
    cube = make_scene()[0]
    cube[5, 7, 3] = invalid_value
    assert np.argwhere(majority_model.predict(cube) == 0).tolist() == [[5, 7]]
    assert np.argwhere(np.isnan(majority_model.predict_proba(cube)).any(axis=2)).tolist() == [
        [5, 7]
    ]
    assert cube[5, 7, 0] > 0  # the caller's array is untouched


def test_all_nodata_bands_are_ignored(make_scene):
    cube, _, labels = make_scene()
    expected = PixelClassifier(GaussianNB()).fit_predict(cube, labels)
    with_nodata_bands = np.insert(cube, [0, 3], np.nan, axis=2)
    assert np.array_equal(
        PixelClassifier(GaussianNB()).fit_predict(with_nodata_bands, labels), expected
    )


def test_band_count_mismatch_raises(make_scene, majority_model):
    with pytest.raises(InputError, match=r"5 bands.*trained on 6"):
        majority_model.predict(make_scene(bands=5)[0])


def test_unfitted_model_raises(make_scene):
    with pytest.raises(NotFittedError):
        PixelClassifier().predict(make_scene()[0])
