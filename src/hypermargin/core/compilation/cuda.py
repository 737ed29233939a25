"""Running the Python source of a compiled kernel on a GPU, through CuPy's compiler.

Such a kernel loops from `get_thread_index()` in steps of `get_thread_strides()`, which on the CPU
gives plain loops. It must use the subset that both compilers support: array and scalar arguments,
no slices, no allocation, no chained comparisons, and no constant assigned to a name inside a loop.
"""

import warnings
from functools import cache
from types import FunctionType
from typing import Any

from hypermargin.core.devices import get_array_module

BLOCK_SIZE = 256  # threads per block
_MAX_GRID_SIZE = 65_535  # blocks per axis


def launch_kernel(kernel: Any, thread_counts: tuple[int, int, int], *arguments: Any) -> None:
    """Launch `kernel` with about `thread_counts` threads on three axes, the last innermost."""
    rows, cols, lanes = (max(1, count) for count in thread_counts)
    x = min(lanes, BLOCK_SIZE)
    y = min(cols, BLOCK_SIZE // x)
    grid = (min(-(-count // size), _MAX_GRID_SIZE) for count, size in ((lanes, x), (cols, y)))
    _translate_kernel(kernel, False)((*grid, min(rows, _MAX_GRID_SIZE)), (x, y, 1), arguments)


@cache
def _translate_kernel(kernel: Any, is_device_function: bool) -> Any:
    """Compile `kernel` and its callees for the GPU, rebinding NumPy and the thread indices."""
    cupy = get_array_module("cuda")
    from cupyx import jit

    def get_grid_index() -> Any:
        x, y, z = jit.grid(3)
        return cupy.int32(z), cupy.int32(y), cupy.int32(x)

    def get_grid_strides() -> Any:
        x, y, z = jit.gridsize(3)
        return cupy.int32(z), cupy.int32(y), cupy.int32(x)

    # Users cannot act on either warning.
    warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental|Decorator compiled")
    source = getattr(kernel, "py_func", kernel)
    if replacement := {
        "get_thread_index": get_grid_index,
        "get_thread_strides": get_grid_strides,
    }.get(source.__name__):
        return jit.rawkernel(device=True)(replacement)
    global_names = source.__globals__ | {"np": cupy, "LANE_COUNT": 1}
    for name in find_callees(source):
        global_names[name] = _translate_kernel(global_names[name], True)
    return jit.rawkernel(device=is_device_function)(FunctionType(source.__code__, global_names))


def find_callees(source: Any) -> list[str]:
    """Return the global names of the Python functions and kernels that `source` calls."""
    # The names include attributes, such as ``log`` of ``np.log`` in the function ``log``.
    values = {name: source.__globals__.get(name) for name in source.__code__.co_names}
    return [
        name
        for name, value in values.items()
        if isinstance(getattr(value, "py_func", value), FunctionType) and value is not source
    ]
