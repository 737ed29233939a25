import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hypermargin.core.windows import Window
from hypermargin.spatial.covers import cover_mask


@given(st.integers(10, 400), st.integers(10, 400), st.integers(0, 40), st.integers(0, 300))
def test_windows_are_disjoint_and_contain_the_mask(rows, cols, halo, point_count):
    mask = np.zeros((rows, cols), bool)
    mask.flat[np.random.default_rng(rows).integers(mask.size, size=point_count)] = True
    core, counts = Window(3, 5, rows - 2, cols - 1), np.zeros(mask.shape, int)
    for window in cover_mask(mask, core, halo):
        counts[window.slices] += 1
    assert counts.max() <= 1 and counts.sum() == counts[core.slices].sum()
    assert counts[core.slices][mask[core.slices]].all()
