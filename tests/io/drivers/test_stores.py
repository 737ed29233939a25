import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hypermargin.io.drivers import stores

CACHE_BYTES = 1000


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A file to key the cache on, with an empty cache of `CACHE_BYTES`."""
    monkeypatch.setitem(stores._caches, "arrays", stores._ArrayCache(CACHE_BYTES))
    (tmp_path / "arrays").write_text("1")
    return tmp_path / "arrays"


def load_arrays(path, sizes):
    """Load one array for each of `sizes` in bytes, and return the sizes that were decoded."""
    decoded = []
    for size in sizes:

        def decode_array(size=size):
            decoded.append(size)
            return np.zeros(size, np.uint8)

        array = stores.load_cached(path, str(size), decode_array)
        assert array.nbytes == size and not array.flags.writeable
    return decoded


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        pytest.param([5000, 200, 300] * 3, [5000, 200, 300], id="oversized beside small"),
        pytest.param([5000, 501, 5000], [5000, 501, 5000], id="two large"),
        pytest.param([400, 401, 400, 402, 400, 401], [400, 401, 402, 401], id="LRU order"),
    ],
)
def test_cache_eviction(path, sizes, expected):
    assert load_arrays(path, sizes) == expected


def test_modified_file_is_decoded_again(path):
    load_arrays(path, [10])
    path.write_text("22")
    assert load_arrays(path, [10, 10]) == [10]


def test_concurrent_readers_decode_once(path):
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda _: load_arrays(path, [5000, 10]), range(32))
    assert sorted(size for decoded in results for size in decoded) == [10, 5000]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_during_decoding_does_not_deadlock(path):
    started, finished = threading.Event(), threading.Event()

    def decode_array():
        started.set()
        finished.wait()
        return np.zeros(1)

    thread = threading.Thread(target=stores.load_cached, args=(path, "blocked", decode_array))
    thread.start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=load_arrays, args=(path, [10]))
    try:
        child.start()
        child.join(timeout=30)
        assert child.exitcode == 0
    finally:
        finished.set()
        thread.join()
        child.kill()
