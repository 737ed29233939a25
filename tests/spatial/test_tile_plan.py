import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypermargin.core.errors import InputError
from hypermargin.core.windows import CacheLimits
from hypermargin.spatial.tile_plan import plan_tiles


@given(
    st.tuples(st.integers(1, 700), st.integers(1, 700)),
    st.integers(0, 64),
    st.floats(1, 30),
    st.integers(1, 16),
    st.none() | st.builds(CacheLimits, st.integers(-5, 300), st.integers(1, 700)),
)
def test_tiles_partition_scene_within_memory_budget(shape, halo, factor, max_workers, limits):
    memory = int(factor * 10 * (32 + 2 * halo) ** 2)
    cover_counts = np.zeros(shape, int)
    windows, worker_count = plan_tiles(shape, halo, 10, memory, max_workers, 200, limits)
    for window in windows:
        cover_counts[window.slices] += 1
        assert 0 < worker_count * 10 * np.prod(window.expand(halo, shape).shape) <= memory
    assert (cover_counts == 1).all() and worker_count <= min(max_workers, len(windows))


def test_wide_halo_gives_large_square_tiles():
    height, width = plan_tiles((5000, 5000), 64, 1000, 400 * 10**6).windows[0].shape
    assert height * width > 450**2 and 0.6 < height / width < 1.4


@pytest.mark.parametrize("max_workers", [2, 16])
@pytest.mark.parametrize("shape", [(1200, 900), (10_980, 10_980)])
def test_every_core_gets_an_equal_part(shape, max_workers):
    windows, worker_count = plan_tiles(shape, 33, 1000, None, max_workers, 640)
    round_count = -(-len(windows) // max_workers)
    assert worker_count == max_workers and len(windows) > 0.93 * round_count * max_workers


def test_insufficient_memory_error_reports_exact_minimum():
    with pytest.raises(InputError, match="too small") as error_info:
        plan_tiles((5000, 5000), 64, 1000, 10**6)
    minimum = int(re.search(r"minimum is (\d+) MB", str(error_info.value))[1])
    assert plan_tiles((5000, 5000), 64, 1000, minimum * 10**6).windows
    with pytest.raises(InputError):
        plan_tiles((5000, 5000), 64, 1000, (minimum - 1) * 10**6)
