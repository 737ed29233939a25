"""NumPy arrays and files, and the arrays of other formats that can only be decoded entirely."""

import math
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.io.drivers.raster import (
    ArrayRequest,
    Band,
    Raster,
    check_data_size,
    choose_array,
    choose_axes,
    get_cube_shape,
)
from hypermargin.io.drivers.stores import CachedArrayStore, MemoryStore, RawStore, load_cached
from hypermargin.io.drivers.wavelengths import WAVELENGTH_NAME_PATTERN, to_nanometres
from hypermargin.io.grids import Grid

Shapes = Mapping[str, tuple[int, ...]]

MAX_DECODED_VALUES = 2**31


def open_array(array: np.ndarray, name: str, request: ArrayRequest) -> Raster:
    """Wrap an in-memory array as a raster. Masked elements become nodata."""
    axes = choose_axes(name, array.shape, request)
    if np.ma.is_masked(array):
        array = np.ma.filled(array.astype(np.result_type(array, np.float32)), np.nan)
    rows, cols, band_count = get_cube_shape(array.shape, axes)
    store, bands = MemoryStore(np.asarray(array), axes), (Band(),) * band_count
    return Raster(name, None, "NumPy", store, array.dtype, Grid((rows, cols)), bands)


def open_npy(path: Path, name: str, request: ArrayRequest) -> Raster:
    with path.open("rb") as stream:
        shape, is_fortran_order, dtype = _read_npy_header(stream)
        offset = stream.tell()
    axes = choose_axes(name, shape, request)
    rows, cols, band_count = get_cube_shape(shape, axes)
    if is_fortran_order:
        shape, axes = shape[::-1], tuple(len(shape) - 1 - axis for axis in axes)
    store = RawStore(path, offset, dtype, shape, axes)
    check_data_size(name, store.end_offset, path.stat().st_size)
    bands = (Band(),) * band_count if all(shape) else ()
    return Raster(name, path, "NumPy", store, dtype, Grid((rows, cols)), bands)


def read_npz_shapes(path: Path) -> Shapes:
    shapes = {}
    with zipfile.ZipFile(path) as archive:
        for entry in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(entry) as stream:
                shape, _, dtype = _read_npy_header(stream)
            if dtype.kind in "buif":
                shapes[entry.removesuffix(".npy")] = shape
    return shapes


def read_npz_array(path: Path, key: str) -> np.ndarray:
    with np.load(path, allow_pickle=False) as archive:
        return archive[key]


def open_archived_array(
    file: Path,
    request: ArrayRequest,
    format_name: str,
    shapes: Shapes,
    read_array: Callable[[Path, str], np.ndarray],
) -> Raster:
    """Open one array of an ``.npz`` or MATLAB v5 file, which can only be decoded entirely."""
    path, key = file.absolute(), choose_array(file, shapes, request)
    name, shape = format_array_name(file, key, shapes), shapes[key]
    if math.prod(shape) > MAX_DECODED_VALUES:
        raise InputError(
            f"{name} has the shape {shape}, but this format is decoded entirely, and so is limited "
            f"to {MAX_DECODED_VALUES:,} values. Save it as .npy, GeoTIFF or HDF5."
        )
    axes = choose_axes(name, shape, request)
    rows, cols, band_count = get_cube_shape(shape, axes)
    dtype = load_cached(path, key, lambda: read_array(path, key)).dtype
    wavelength_keys = find_wavelength_arrays(shapes, (band_count,))
    wavelengths = (
        to_nanometres(read_array(path, wavelength_keys[0]))
        if wavelength_keys
        else [None] * band_count
    )
    bands = tuple(Band(wavelength=wavelength) for wavelength in wavelengths)
    store = CachedArrayStore(path, key, axes, read_array)
    return Raster(name, path, format_name, store, dtype, Grid((rows, cols)), bands)


def format_array_name(file: Path, key: str, shapes: Shapes) -> str:
    return f"{file}:{key}" if len(shapes) > 1 else str(file)


def find_wavelength_arrays(shapes: Shapes, band_counts: tuple[int, ...]) -> list[str]:
    """Return the keys of vectors with a wavelength name and a length in `band_counts`."""
    return [
        key
        for key, shape in shapes.items()
        if WAVELENGTH_NAME_PATTERN.fullmatch(key.replace(".", "/").rpartition("/")[2])
        and np.prod(shape) == max(shape, default=0)
        and max(shape) in band_counts
    ]


def _read_npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)
