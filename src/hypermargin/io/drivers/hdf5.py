"""HDF5 files, including MATLAB v7.3."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hypermargin.core.windows import Window
from hypermargin.io.drivers.arrays import find_wavelength_arrays, format_array_name
from hypermargin.io.drivers.attributes import is_numeric, make_bands
from hypermargin.io.drivers.raster import (
    ArrayRequest,
    Band,
    Raster,
    choose_array,
    choose_axes,
    get_cube_shape,
)
from hypermargin.io.drivers.stores import (
    ARRAY_CACHE_BYTES,
    Axes,
    CachedArrayStore,
    ChunkedStore,
    RawStore,
    Store,
    choose_chunk_shape,
    slice_window,
)
from hypermargin.io.drivers.wavelengths import (
    BAND_AXIS_PATTERN,
    WAVELENGTH_NAME_PATTERN,
    normalize_tag_name,
    to_nanometres,
)
from hypermargin.io.grids import Grid


@dataclass(frozen=True)
class HdfStore:
    path: Path
    key: str
    axes: Axes
    block_rows: int

    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        with open_file(self.path) as file:
            return slice_window(file[self.key], self.axes, window, bands)


def open_file(path: Path) -> h5py.File:
    return h5py.File(path, "r", locking=False)


def is_netcdf4(path: Path) -> bool:
    """Return whether the file has netCDF's marker, or an image whose axes all have scales."""
    with open_file(path) as file:
        return "_NCProperties" in file.attrs or any(
            array.ndim > 1 and all(len(dim) for dim in array.dims)
            for array in _find_numeric_arrays(file).values()
        )


def open_hdf5(file: Path, request: ArrayRequest) -> Raster:
    with open_file(file) as hdf_file:
        arrays = _find_numeric_arrays(hdf_file)
        # MATLAB arrays are column-major, so their axes are reversed in HDF5.
        has_matlab_class = any("MATLAB_class" in array.attrs for array in arrays.values())
        is_matlab = has_matlab_class or _has_matlab_header(file)
        shapes = {key: array.shape[:: -1 if is_matlab else 1] for key, array in arrays.items()}
        key = choose_array(file, shapes, request)
        array, name = arrays[key], format_array_name(file, key, shapes)
        if request.band_axis is None and not is_matlab:
            request = request._replace(band_axis=_infer_band_axis(array, arrays))
        axes = choose_axes(name, shapes[key], request)
        axes = tuple(array.ndim - 1 - axis for axis in axes) if is_matlab else axes
        rows, cols, band_count = get_cube_shape(array.shape, axes)
        return Raster(
            name,
            file.absolute(),
            "MATLAB v7.3" if is_matlab else "HDF5",
            make_store(file.absolute(), array, axes),
            array.dtype,
            Grid((rows, cols)),
            read_bands(array, name, band_count),
        )


def _has_matlab_header(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(6) == b"MATLAB"


def _find_numeric_arrays(file: h5py.File) -> dict[str, h5py.Dataset]:
    arrays = {}

    def visit_item(key: str, item: Any) -> None:
        is_array = isinstance(item, h5py.Dataset) and item.shape and item.dtype.kind in "buif"
        if is_array and not key.startswith("#") and item.attrs.get("MATLAB_class") != b"char":
            arrays[key] = item

    file.visititems(visit_item)
    return arrays


def make_store(path: Path, array: h5py.Dataset, axes: Axes) -> Store:
    offset = array.id.get_offset()
    if offset is not None and array.id.get_storage_size():
        # Contiguous data is read directly, since the HDF5 library serializes threads.
        return RawStore(path, offset, array.dtype, array.shape, axes)
    if array.nbytes <= ARRAY_CACHE_BYTES // 8:
        return CachedArrayStore(path, array.name, axes, _read_array)
    shape = get_cube_shape(array.shape, axes)
    block_shape = get_cube_shape(array.chunks or array.shape, axes)
    chunk_shape = choose_chunk_shape(shape, array.dtype, block_shape)
    store = HdfStore(path, array.name, axes, min(block_shape[0], chunk_shape[0]))
    return ChunkedStore(
        store, path, array.name, array.dtype, shape, chunk_shape, block_shape[2] == 1
    )


def _read_array(path: Path, key: str) -> np.ndarray:
    with open_file(path) as file:
        return file[key][...]


def _infer_band_axis(array: h5py.Dataset, arrays: dict[str, h5py.Dataset]) -> int | None:
    """Return the band axis if the axes' names or the number of wavelengths shows it."""
    names = [
        " ".join([dim.label, *(s.name.rpartition("/")[2] for s in dim.values())]).strip()
        for dim in array.dims
    ]
    axes_by_name = [axis for axis, name in enumerate(names) if BAND_AXIS_PATTERN.search(name)]
    wavelengths, _ = _read_wavelengths(array, arrays, array.shape)
    axes_by_length = [
        axis for axis in (-1, *range(array.ndim)) if array.shape[axis] == len(wavelengths) > 1
    ]
    axes_by_elimination = [-3] if names[-1].lower() in ("x", "lon", "longitude") else []
    return next(iter([*axes_by_name, *axes_by_length, *axes_by_elimination]), None)


def _read_wavelengths(
    array: h5py.Dataset, arrays: dict[str, h5py.Dataset], band_counts: tuple[int, ...]
) -> tuple[np.ndarray, str]:
    """Return the wavelengths and their unit, from an attribute or from a vector in the file."""
    for attributes in (_read_attributes(array), _read_attributes(array.file)):
        for key, value in attributes.items():
            if (
                WAVELENGTH_NAME_PATTERN.fullmatch(key)
                and is_numeric(value)
                and np.size(value) in band_counts
            ):
                return np.ravel(value), decode_text(attributes.get("wavelength_units", ""))
    for key in find_wavelength_arrays(
        {key: item.shape for key, item in arrays.items()}, band_counts
    ):
        return np.ravel(arrays[key]), decode_text(_read_attributes(arrays[key]).get("units", ""))
    return np.empty(0), ""


def read_bands(array: h5py.Dataset, name: str, band_count: int) -> tuple[Band, ...]:
    """Return the band metadata in the attributes of `array`, and in the vectors of its file."""
    arrays = _find_numeric_arrays(array.file)
    attributes = {key: array.attrs[key] for key in array.attrs if not key.endswith("_LIST")}
    attributes |= {
        key.rpartition("/")[2]: item[...]
        for key, item in arrays.items()
        if item.shape == (band_count,)
    }
    values, unit = _read_wavelengths(array, arrays, (band_count,))
    wavelengths = to_nanometres(values, unit) if len(values) else [None] * band_count
    bands = make_bands(name, attributes, array.dtype, band_count)
    return tuple(b._replace(wavelength=w) for b, w in zip(bands, wavelengths, strict=True))


def _read_attributes(item: Any) -> dict[str, Any]:
    return {
        normalize_tag_name(key): item.attrs[key] for key in item.attrs if not key.endswith("_LIST")
    }


def decode_text(value: Any) -> str:
    """Return the text of an HDF5 string, which may be wrapped in an array of one item."""
    value = np.ravel(value)[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
