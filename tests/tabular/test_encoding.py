import numpy as np
import pandas as pd
import pytest

from hypermargin.tabular.encoding import TableEncoder


@pytest.mark.parametrize("scale", [1, 1e-300, 1e300])
def test_encoder_uses_training_statistics(scale):
    encoder = TableEncoder().fit(
        pd.DataFrame({"x": [0, 4 * scale, np.nan, 2 * scale], "c": ["b", "a", "b", "b"]})
    )
    unseen = pd.DataFrame({"x": [400 * scale, np.nan], "c": ["a", "new"]})
    np.testing.assert_allclose(encoder.transform(unseen), [[2**0.5, 0, 0, 1], [0, 1, 0, 0]])
    assert encoder.source_column_indices_.tolist() == [0, 0, 1, 1]
