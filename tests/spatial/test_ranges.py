import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

from hypermargin.core.errors import InputError
from hypermargin.spatial.pixel import PixelClassifier
from hypermargin.spatial.ranges import BandScaler
from hypermargin.spatial.tiles import predict_tiles
from hypermargin.spatial.training import read_training


@pytest.mark.parametrize("factor", [1e-4, 0.01, 10, 1e4])
def test_unit_mismatch_error_reports_both_ranges(make_scene, majority_model, factor):
    with pytest.raises(InputError, match=r"run from \S+ to \S+ .*values from \d+\S* to \d+"):
        majority_model.predict(make_scene()[0] * factor)


@pytest.mark.parametrize("factor", [0.01, 0.1])
def test_missing_scale_factor_raises_but_dark_scene_passes(make_scene, factor):
    cube, _, labels = make_scene()
    cube[:8] *= factor * np.linspace(1.7, 0.3, 6)  # water, as dark as the rescaled scene
    model = PixelClassifier(GaussianNB()).fit(cube, labels)
    assert model.predict(cube[:8]).all() and model.predict(cube[8:] * 0.8).all()
    with pytest.raises(InputError, match="scale factor"):
        model.predict(cube * factor)


def test_outlier_pixels_have_low_confidence(make_scene):
    cube, _, labels = make_scene(noise=50)
    model = PixelClassifier(GaussianNB()).fit(cube, labels)
    cube[:10] *= 20
    confidence = np.concatenate(
        [tile.probabilities.max(axis=2) for _, tile in predict_tiles(model, cube, memory=200_000)]
    )
    assert confidence[:10].max() < 0.4 and np.quantile(confidence[10:], 0.01) > 0.95
    assert np.array_equal(model.classes_[model.predict_proba(cube).argmax(2)], model.predict(cube))


def test_band_scaler_ignores_hot_pixel(make_scene):
    cube, _, labels = make_scene()
    clean = cube.copy()
    cube[tuple(np.argwhere(labels == 0)[0])] = 1e9
    scaled = BandScaler(read_training(cube, labels))(clean)
    np.testing.assert_allclose(scaled.min(axis=(0, 1)), 0, atol=1e-6)
    np.testing.assert_allclose(scaled.max(axis=(0, 1)), 1, atol=1e-6)
