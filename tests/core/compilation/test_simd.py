"""Each vector function against its scalar definition, in float64."""

import numba
import numpy as np
import pytest

from hypermargin.core.compilation import simd
from hypermargin.core.compilation.simd import LANE_COUNT, load, store


@pytest.mark.parametrize(
    ("function", "values", "tolerances"),
    [
        (simd.exp2, -np.geomspace(1e-6, 90, 4096), {"rtol": 5e-7}),
        (simd.log, np.geomspace(1e-9, 1e20, 4096), {"rtol": 2e-7, "atol": 2e-7}),
        (simd.sqrt, np.geomspace(1e-9, 1e20, 4096), {"rtol": 2e-7}),
        (simd.sin, np.linspace(-40, 40, 4096), {"atol": 6e-6}),
        (simd.cos, np.linspace(-40, 40, 4096), {"atol": 6e-6}),
    ],
)
def test_function_matches_definition(function, values, tolerances):
    @numba.njit
    def apply_function(array):
        for col in range(0, array.shape[2], LANE_COUNT):
            store(array, 0, 0, col, function(load(array, 0, 0, col)))

    array = values.astype(np.float32).reshape(1, 1, -1)
    expected = function(array.astype(float))
    apply_function(array)
    np.testing.assert_allclose(array, expected, **tolerances)
