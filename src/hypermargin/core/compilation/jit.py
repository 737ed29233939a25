"""The decorator for compiled kernels."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.extending import is_jitted, register_jitable

from hypermargin.core.compilation import numba_internals

# The fastmath flags that allow vectorisation, without those that assume no NaN or infinity.
OPTIONS: Any = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}
_VECTOR_OPTIONS = OPTIONS | {"fastmath": {"contract"}}


def compiled(function: Callable[..., Any], options: Any = OPTIONS) -> Any:
    """Compile `function` on first use as a serial kernel that releases the GIL, cached on disk.

    Kernels from other modules must be imported by name before `function` is defined.
    Run kernels in parallel with `hypermargin.core.threads.thread_map`.
    """
    function.__qualname__ += _hash_imported_kernels(function)
    options = {"nogil": True, "no_cfunc_wrapper": True, **options}
    kernel = numba.njit(pipeline_class=numba_internals.SignalSafeCompiler, **options)(function)
    numba_internals.enable_disk_cache(kernel)
    return kernel


def vectorised(function: Callable[..., Any]) -> Any:
    """Compile a kernel that uses the vectors of `simd`, with its sums in the order written."""
    return compiled(function, _VECTOR_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile `function` into each kernel of its module that calls it, not as a call."""
    return register_jitable(forceinline=True, _nrt=False, **_VECTOR_OPTIONS)(function)


def _hash_imported_kernels(function: Callable[..., Any]) -> str:
    """Return a cache name suffix that changes with the kernels that `function` can call.

    Numba invalidates a cache entry only when the file that defines the kernel changes.
    """
    imported = [
        value.py_func
        for value in function.__globals__.values()
        if is_jitted(value) and value.py_func.__module__ != function.__module__
    ]
    digest = _hash_intrinsics().copy()
    for kernel in imported:
        digest.update(kernel.__qualname__.encode() + Path(kernel.__code__.co_filename).read_bytes())
    return "_" + digest.hexdigest()[:8]


@cache
def _hash_intrinsics() -> Any:
    paths = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths))


@register_jitable
def get_thread_index() -> tuple[int, int, int]:
    """Return the start indices of a kernel's loops. `cuda` makes them per-thread on a GPU."""
    return 0, 0, 0


@register_jitable
def get_thread_strides() -> tuple[int, int, int]:
    """Return the strides of a kernel's loops. `cuda` makes them the grid size on a GPU."""
    return 1, 1, 1
