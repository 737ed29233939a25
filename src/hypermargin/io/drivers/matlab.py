"""MATLAB v5 files. A field of a struct has the key ``variable.field``."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from hypermargin.io.drivers.arrays import open_archived_array
from hypermargin.io.drivers.raster import ArrayRequest, Raster, count_long_axes

_NON_NUMERIC_CLASSES = ("char", "cell", "struct", "object", "function", "opaque", "unknown")


def open_matlab(file: Path, request: ArrayRequest) -> Raster:
    variables = scipy.io.whosmat(file, appendmat=False)
    shapes = {key: shape for key, shape, kind in variables if kind not in _NON_NUMERIC_CLASSES}
    axis_count = 3 if request.layer_shape is None else 2
    if request.name:
        has_plain_array = request.name in shapes
    else:
        has_plain_array = axis_count in map(count_long_axes, shapes.values())
    if not has_plain_array:  # a struct's fields are unknown until it is decoded
        for variable in (key for key, _, kind in variables if kind == "struct"):
            fields = _iterate_arrays(variable, _load_variable(file, variable))
            shapes |= {key: array.shape for key, array in fields}
    return open_archived_array(file, request, "MATLAB", shapes, _read_array)


def _read_array(path: Path, key: str) -> np.ndarray:
    variable = key.partition(".")[0]
    return dict(_iterate_arrays(variable, _load_variable(path, variable)))[key]


def _load_variable(path: Path, variable: str) -> Any:
    return scipy.io.loadmat(path, variable_names=[variable], appendmat=False)[variable]


def _iterate_arrays(key: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """Yield `value` if it is numeric, or the numeric fields of a scalar struct at any depth."""
    array = value.toarray() if hasattr(value, "toarray") else np.asarray(value)
    if array.dtype.kind in "buifc":
        yield key, array
    elif array.size == 1:
        for field in array.dtype.names or ():
            yield from _iterate_arrays(f"{key}.{field}", array.flat[0][field])
