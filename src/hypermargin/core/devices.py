"""Arrays on the CPU (NumPy) or an NVIDIA GPU (CuPy). Computation runs on its input's device."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError, import_extra
from hypermargin.core.threads import make_slices, thread_map

_GPU_CHUNK_VALUES = 2**27  # large enough that the launch overhead is negligible


def get_array_module(device: str) -> Any:
    """Return NumPy for "cpu" or CuPy for "cuda". Raise an error if `device` is unavailable."""
    if device == "cpu":
        return np
    if device != "cuda":
        raise InputError(f"There is no device named {device!r}. Use cpu or cuda.")
    cupy = import_extra("cupy", "cuda")
    try:
        cupy.cuda.runtime.memGetInfo()
    except RuntimeError as error:
        raise InputError(
            f"No NVIDIA GPU can be used ({error}). Check the driver with nvidia-smi, "
            "or use the device cpu."
        ) from error
    return cupy


def get_free_gpu_bytes() -> int:
    cupy = get_array_module("cuda")
    return int(cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())


def get_namespace(array: Any) -> Any:
    """Return the array module of `array`: CuPy or NumPy."""
    cupy = sys.modules.get("cupy")
    return cupy if cupy and isinstance(array, cupy.ndarray) else np


def is_on_gpu(array: Any) -> bool:
    return get_namespace(array) is not np


def to_device(array: np.ndarray, device: str) -> Any:
    """Copy `array` to `device`. CuPy's `asarray` would first copy it to page-locked memory."""
    if device == "cpu":
        return array
    device_array = get_array_module(device).empty(array.shape, array.dtype)
    device_array.set(array)
    return device_array


def to_host(array: Any) -> np.ndarray:
    return array.get() if is_on_gpu(array) else array


def make_chunks(array: Any, size: int, values_per_item: int) -> list[slice]:
    """Return slices of the first axis of `array`: of `size` on the CPU, and longer on a GPU.

    `values_per_item` is the number of float32 values that the computation allocates per item.
    """
    return make_slices(
        len(array), max(1, _GPU_CHUNK_VALUES // values_per_item if is_on_gpu(array) else size)
    )


def map_chunks[Result](
    function: Callable[[slice], Result], array: Any, size: int, values_per_item: int
) -> list[Result]:
    """Apply `function` to each slice of `make_chunks`: in parallel, or sequentially on a GPU."""
    chunks = make_chunks(array, size, values_per_item)
    return list(map(function, chunks)) if is_on_gpu(array) else thread_map(function, chunks)
