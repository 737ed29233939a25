import threading
import weakref
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from hypermargin.core import threads
from hypermargin.core.threads import get_thread_count, make_slices, thread_map


def test_thread_map_preserves_order():
    assert thread_map(lambda x: x * x, range(50), n_jobs=3) == [x * x for x in range(50)]


def test_nested_map_uses_one_thread_and_restores_blas():
    before = threadpool_info()
    assert thread_map(lambda _: get_thread_count(), range(4), n_jobs=2) == [1] * 4
    assert threadpool_info() == before


def test_error_cancels_nested_maps():
    started, outcomes = threading.Event(), []

    def process_item(item):
        if item == 0:
            started.wait(30)
            raise KeyError("first")
        started.set()
        try:
            thread_map(lambda _: threading.Event().wait(0.01), range(3000))
        except CancelledError:
            outcomes.append("cancelled")

    with pytest.raises(KeyError, match="first"):
        thread_map(process_item, range(2), n_jobs=2)
    assert outcomes == ["cancelled"]


def test_busy_pool_releases_finished_map_arrays(monkeypatch):
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(threads._process, "pool", pool)
        pool.submit(done.wait, 30)
        operand, items = np.ones(3), [np.ones(3), np.ones(3)]
        results = thread_map(operand.__add__, items, n_jobs=2)
        arrays = list(map(weakref.ref, [operand, *items, *results]))
        del operand, items, results
        alive = [array() is not None for array in arrays]
        done.set()
    assert alive == [False] * 5


@given(st.integers(0, 200), st.integers(1, 50))
def test_make_slices_partitions_range(total, size):
    assert [i for chunk in make_slices(total, size) for i in range(total)[chunk]] == list(
        range(total)
    )


@pytest.mark.usefixtures("two_threads")
def test_imap_is_ordered_lazy_and_limits_blas():
    items, before = iter(range(100)), threadpool_info()

    def describe_thread(item):
        pools = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return item, get_thread_count(), max(pools)

    results = threads.thread_imap(describe_thread, items, 2)
    assert [next(results) for _ in range(3)] == [(0, 1, 1), (1, 1, 1), (2, 1, 1)]
    results.close()
    assert len(list(items)) > 90 and threadpool_info() == before


def test_imap_computes_while_caller_holds_a_result():
    is_started = threading.Event()
    results = threads.thread_imap(lambda item: item == 3 and is_started.set(), range(9), 2)
    next(results)
    assert is_started.wait(30)
    results.close()


def test_blas_limit_works_on_another_thread_after_main_thread():
    def get_max_blas_threads():
        with threads.limit_blas_threads():
            return max(p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas")

    assert get_max_blas_threads() == 1
    assert threads._process.pool.submit(get_max_blas_threads).result() == 1
