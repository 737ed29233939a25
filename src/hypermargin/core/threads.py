"""Parallelism: serial compiled kernels on a thread pool, with BLAS limited to one thread."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any

import joblib
import scipy.linalg  # noqa: F401  (loads the BLAS that Numba calls, so that it is limited too)
from threadpoolctl import ThreadpoolController

from hypermargin.core.errors import InputError

_thread_state = threading.local()


class _ProcessState:
    """The thread pool and the BLAS limit, shared by all concurrent callers."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(4 * _count_cores(), thread_name_prefix="hypermargin")
        self.blas_lock = threading.Lock()


@cache
def _count_cores() -> int:
    # joblib and Dask set this variable to the number of cores of each worker process.
    omp_threads = os.environ.get("OMP_NUM_THREADS", "")
    return (
        min(joblib.cpu_count(), int(omp_threads))
        if omp_threads.isdigit() and int(omp_threads)
        else joblib.cpu_count()
    )


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_process = _ProcessState()
if hasattr(os, "register_at_fork"):
    # A forked child inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=lambda: _ProcessState.__init__(_process))


def get_thread_count(n_jobs: int | None = None) -> int:
    """Return the thread count for `n_jobs`: all cores for None or -1, within the current limit.

    The limit is set by `limit_threads`, and is 1 inside a parallel `thread_map`.
    """
    if n_jobs == 0:
        raise InputError("n_jobs is 0. Give a number of threads, or -1 for all cores.")
    limit = getattr(_thread_state, "limit", None)
    if n_jobs is None:
        return limit or _count_cores()
    requested = max(1, int(n_jobs if n_jobs > 0 else _count_cores() + 1 + n_jobs))
    return min(requested, limit or requested)


@contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """Limit the work started by the current thread to `n_jobs` threads within the block."""
    previous = getattr(_thread_state, "limit", None)
    _thread_state.limit = get_thread_count(n_jobs)
    try:
        yield
    finally:
        _thread_state.limit = previous


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread within the block, unless an enclosing or concurrent one does.

    threadpoolctl lets only the thread that set a limit restore it, so one block owns the limit.
    """
    if not (lock := _process.blas_lock).acquire(blocking=False):
        yield
        return
    try:
        with _get_blas_controller().limit(limits=1):
            yield
    finally:
        lock.release()


@contextmanager
def watch_errors(errors: list[BaseException]) -> Iterator[None]:
    """Cancel the maps in the block as soon as any thread adds an item to `errors`."""
    previous = getattr(_thread_state, "error_lists", ())
    _thread_state.error_lists = (*previous, errors)
    try:
        yield
    finally:
        _thread_state.error_lists = previous


def check_cancellation() -> None:
    """Raise `CancelledError` if an enclosing map has failed or has been interrupted."""
    if any(getattr(_thread_state, "error_lists", ())):
        raise CancelledError


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None
) -> list[Result]:
    """Apply `function` to every item on several threads, and return the results in order.

    The calling thread also processes items. After an exception or Ctrl-C no further item starts,
    in this call or in any nested one.
    """
    item_list = list(items)
    n_threads = min(get_thread_count(n_jobs), len(item_list))
    results: list[Any] = [None] * len(item_list)
    indices = iter(range(len(item_list)))
    errors: list[BaseException] = []
    error_lists = (*getattr(_thread_state, "error_lists", ()), errors)

    def process_items() -> None:
        previous = getattr(_thread_state, "error_lists", ())
        _thread_state.error_lists = error_lists
        try:
            # A single item may still use several threads itself.
            with limit_threads(1 if n_threads > 1 else n_jobs):
                for index in indices:
                    check_cancellation()
                    results[index] = function(item_list[index])
        except BaseException as error:
            errors.append(error)
        finally:
            _thread_state.error_lists = previous

    with limit_blas_threads():
        # The pool references a task until a thread dequeues it, even if cancelled. A weak
        # reference keeps the task's arrays from adding to the peak memory of later work.
        futures = [
            _process.pool.submit(copy_context().run, weakref.proxy(process_items))
            for _ in range(n_threads - 1)
        ]
        process_items()
        try:
            for future in futures:
                if not future.cancel():
                    future.result()
        except KeyboardInterrupt as interrupt:
            errors.append(interrupt)
    if errors:
        raise errors[0]
    return results


def thread_imap[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], worker_count: int
) -> Iterator[Result]:
    """Yield `function` of each item in order, while `worker_count` threads compute the next ones.

    The workers share the caller's threads. One worker is the calling thread itself.
    """
    if worker_count == 1:
        yield from map(function, items)
        return
    threads_per_worker = -(-get_thread_count() // worker_count)
    errors: list[BaseException] = []
    error_lists = (*getattr(_thread_state, "error_lists", ()), errors)

    def process_item(item: Item) -> Result:
        _thread_state.error_lists = error_lists
        with limit_threads(threads_per_worker):
            return function(item)

    pool = ThreadPoolExecutor(worker_count, thread_name_prefix="hypermargin")
    pending: deque[Future[Result]] = deque()
    with limit_blas_threads():
        try:
            for item in items:
                pending.append(pool.submit(copy_context().run, process_item, item))
                if len(pending) > 1.5 * worker_count:  # keeps workers busy behind a slow item
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            errors.append(CancelledError())  # stops the `thread_map` calls of running items
            pool.shutdown(cancel_futures=True)


def make_slices(total: int, size: int) -> list[slice]:
    """Split ``range(total)`` into consecutive slices of at most `size` items."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
