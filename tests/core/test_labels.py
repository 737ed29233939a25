import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hypermargin.core.labels import SparseLabels, as_sparse_labels
from hypermargin.core.windows import Window
from hypermargin.io.drivers.stores import split_window


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 12), st.integers(0, 99))
def test_sparse_operations_match_arrays(rows, cols, size, seed):
    rng = np.random.default_rng(seed)
    array, other = rng.integers(1, 4, (2, rows, cols)) * (rng.random((2, rows, cols)) < 0.3)
    windows = split_window(Window.from_shape(array.shape), size, size + 1)
    labels = SparseLabels.from_chunks(array.shape, ((w, array[w.slices]) for w in windows))
    np.testing.assert_array_equal(labels.positions, np.argwhere(array))
    np.testing.assert_array_equal(labels.make_array(size), array[::size, ::size])
    for window in windows:
        np.testing.assert_array_equal(labels.crop_window(window).make_array(), array[window.slices])
    is_shared = labels.find_shared_pixels(as_sparse_labels(other, other.shape))
    np.testing.assert_array_equal(is_shared, other[array > 0] > 0)
