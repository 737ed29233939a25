import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import arrays

import hypermargin as hm
from hypermargin.core.bands import BandSelectingSource, BandStatistics, select_common_bands
from hypermargin.core.windows import ArraySource
from hypermargin.spatial.blocks import read_sample
from hypermargin.spatial.training import read_training


@given(arrays(bool, (3, 4)))
def test_empty_bands_match_for_arrays_and_files(nodata_mask):
    spectra = np.where(nodata_mask, np.nan, 1.0)
    expected = nodata_mask.all(axis=0) & ~nodata_mask.all()
    assert np.array_equal(
        BandStatistics.from_spectra(spectra, np.zeros(3, int)).empty_bands, expected
    )
    _, bands = read_sample([ArraySource(spectra[None])], 100)
    assert np.array_equal(bands, np.flatnonzero(~expected))


def test_common_bands_match_for_workflows_and_estimators():
    first, second = np.random.default_rng(0).random((2, 6, 6, 5))
    first[:, :, 0], second[:, :, 4] = 1, np.nan
    scenes = [hm.read_scene(first), hm.read_scene(second)]
    labels = [hm.read_labels(np.eye(6, dtype=int) + 1, scene) for scene in scenes]
    assert isinstance(scenes[0], BandSelectingSource)
    assert [scene.band_numbers for scene in select_common_bands(scenes, labels)] == [(2, 3, 4)] * 2
    training = read_training(scenes, labels)
    assert (training.band_record.numbers, training.legend) == ((2, 3, 4), labels[-1].legend)

    # A plain array keeps its constant band.
    training = read_training([first, second], [item.ids for item in labels])
    assert training.bands.tolist() == [0, 1, 2, 3]
    assert training.band_record is None and training.legend is None
