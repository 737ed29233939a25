"""xarray's DataArray and Dataset: axes, bands and classes from their names and attributes."""

import re
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.windows import Window
from hypermargin.io.coordinates import find_spatial_role, read_grid
from hypermargin.io.drivers.attributes import get_value_dtype, is_numeric, read_labelled_bands
from hypermargin.io.drivers.gdal_bands import parse_band_name
from hypermargin.io.drivers.raster import (
    ArrayRequest,
    Raster,
    choose_array,
    choose_axes,
    count_long_axes,
    get_cube_shape,
)
from hypermargin.io.drivers.stores import Axes, ChunkedStore, choose_chunk_shape, slice_window
from hypermargin.io.drivers.wavelengths import (
    BAND_AXIS_PATTERN,
    WAVELENGTH_NAME_PATTERN,
)
from hypermargin.io.legend import FileClass

library_lock = threading.RLock()
"""Held while a lazy array is read, since the netCDF library is not thread-safe."""

_COORDINATE_PATTERN = re.compile(r"lat(itude)?|lon(gitude)?|.*_b(ou)?nds", re.IGNORECASE)
_ANCILLARY_PATTERN = re.compile(
    r"mask|flag|quality|cloud|label|class|truth|(?<![a-z])(scl|b?qa|gt|train|test)(?![a-z])", re.I
)


@dataclass(frozen=True)
class FileOrigin:
    """The file that arrays were opened from.

    `make_reader` returns a picklable, sliceable stand-in for the variable with a given key.
    """

    path: Path
    make_reader: Callable[[str], Any]
    is_bottom_up: bool


@dataclass(frozen=True)
class _LabelledStore:
    array: Any
    axes: Axes
    dtype: np.dtype
    block_rows: int
    is_flipped: bool

    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        if self.is_flipped:
            rows = self.array.shape[self.axes[0]]
            window = window._replace(top=rows - window.bottom, bottom=rows - window.top)
        with library_lock:
            block = slice_window(self.array, self.axes, window, bands)
        return block[:: -1 if self.is_flipped else 1].astype(self.dtype, copy=False)


def open_labelled(
    groups: Mapping[str, Any], name: str, request: ArrayRequest, origin: FileOrigin | None = None
) -> list[Raster]:
    """Open a cube or the 2-D variables of one grid, among Datasets keyed by their group's path."""
    arrays, vectors = {}, {}
    for path, dataset in groups.items():
        # Grid mappings, which are scalars, and a swath's positions are often plain variables.
        dataset = dataset.set_coords(
            [k for k, v in dataset.items() if not v.ndim or _COORDINATE_PATTERN.fullmatch(str(k))]
        )
        for key, item in dataset.variables.items():
            if item.ndim == 1:
                vectors[str(key)] = item
        for key, item in dataset.items():
            if item.ndim > 1 and item.dtype.kind in "buif":
                inherited = {k: v for k, v in dataset.attrs.items() if _is_inherited(str(k))}
                arrays[f"{path}/{key}".strip("/")] = item.assign_attrs(inherited | item.attrs)
    shapes = {key: array.shape for key, array in arrays.items()}
    cube_keys = [key for key, shape in shapes.items() if count_long_axes(shape) > 2]
    if origin is None and len(cube_keys) > 1:
        raise InputError(
            f"{name} has several variables of the dimensions {dict(arrays[cube_keys[0]].sizes)}. "
            "Select one variable or one date, or merge them with "
            '.to_dataarray().stack(band=("time", "variable")).'
        )
    keys = _list_band_variables(arrays, request) or [choose_array(name, shapes, request)]
    rasters = [
        _open_variable(
            arrays[key], key, f"{name}:{key}" if len(arrays) > 1 else name, vectors, request, origin
        )
        for key in keys
    ]
    return _name_bands(rasters, [arrays[key] for key in keys]) if len(keys) > 1 else rasters


def _is_inherited(attribute: str) -> bool:
    return attribute in ("crs", "transform") or bool(WAVELENGTH_NAME_PATTERN.match(attribute))


def _list_band_variables(arrays: dict[str, Any], request: ArrayRequest) -> list[str]:
    """Return the keys of the 2-D variables on the commonest grid, if they are the scene."""
    axis_counts = {key: count_long_axes(array.shape) for key, array in arrays.items()}
    if request.name or request.layer_shape is not None or max(axis_counts.values(), default=0) > 2:
        return []
    grids = {
        key: frozenset(item for item in array.sizes.items() if item[1] > 1)
        for key, array in arrays.items()
        if axis_counts[key] == 2
    }
    counts = Counter(grids.values())
    # Variables on other grids are bands too, if coordinates align them.
    return [
        key
        for key, grid in grids.items()
        if counts[grid] == max(counts.values())
        or all(dim in arrays[key].coords and find_spatial_role(arrays[key], dim) for dim, _ in grid)
    ]


def _name_bands(rasters: list[Raster], arrays: list[Any]) -> list[Raster]:
    """Name each band after its variable. Masks and labels are optional, so that none leaks in."""
    max_itemsize = max(raster.dtype.itemsize for raster in rasters)
    is_ancillary = [
        bool(_ANCILLARY_PATTERN.search(_get_variable_name(array) or ""))
        or not {"flag_values", "flag_masks"}.isdisjoint(array.attrs)
        or raster.dtype.itemsize == 1 < max_itemsize
        for raster, array in zip(rasters, arrays, strict=True)
    ]
    return [
        replace(
            raster,
            bands=(
                raster.bands[0]._replace(
                    name=_get_variable_name(array),
                    is_optional=is_optional and not all(is_ancillary),
                ),
            ),
        )
        for raster, array, is_optional in zip(rasters, arrays, is_ancillary, strict=True)
    ]


def _get_variable_name(array: Any) -> str | None:
    """Return the variable's name or, if GDAL or rioxarray only numbered it, its description."""
    if not re.fullmatch(r"[Bb]and_?\d+", str(array.name)):
        return str(array.name)
    description = array.attrs.get("long_name")
    is_own = isinstance(description, str) and not description.startswith("GDAL Band")
    return parse_band_name(description) if is_own else None


def _open_variable(
    array: Any,
    key: str,
    name: str,
    vectors: dict[str, Any],
    request: ArrayRequest,
    origin: FileOrigin | None,
) -> Raster:
    axes = _find_axes(array, name, request)
    dims, shape = [array.dims[axis] for axis in axes], get_cube_shape(array.shape, axes)
    grid = read_grid(array, dims[0], dims[1], name)
    # A file is shown north up, as by GDAL; an array in memory keeps its order, like its labels.
    is_flipped = origin is not None and (
        grid.transform.e > 0 and not grid.transform.b if grid.transform else origin.is_bottom_up
    )
    dtype = get_value_dtype(array.dtype, array.attrs)
    block_shape = _get_block_shape(array, axes)
    chunk_shape = choose_chunk_shape(shape, dtype, block_shape or (1, shape[1]))
    store: Any = _LabelledStore(
        origin.make_reader(key) if origin else array.variable,
        axes,
        dtype,
        min(block_shape[0], chunk_shape[0]) if block_shape else 1,
        is_flipped,
    )
    path = origin.path if origin else None
    if origin or block_shape:
        cache_key = (key, axes) if origin else uuid.uuid4().hex
        is_band_sequential = block_shape[2] == 1 if block_shape else axes[-1] < axes[0]
        store = ChunkedStore(store, path, cache_key, dtype, shape, chunk_shape, is_band_sequential)
    band_vectors = {k: v for k, v in vectors.items() if dims[2:] and v.dims == (dims[2],)}
    return Raster(
        name,
        path,
        "netCDF" if origin else "xarray",
        store,
        dtype,
        grid.flip_rows() if is_flipped else grid,
        read_labelled_bands(array, name, band_vectors, dtype, shape[2]),
        classes=_read_classes(array.attrs),
    )


def _find_axes(array: Any, name: str, request: ArrayRequest) -> Axes:
    """Return the row, column and band axes, from the dimensions' names and units if they tell."""
    roles = [find_spatial_role(array, dim) for dim in array.dims]
    long_axes = [axis for axis, size in enumerate(array.shape) if size > 1 or roles[axis]]
    if len(long_axes) > 3:
        raise InputError(
            f"{name} has the dimensions {dict(array.sizes)}, but a scene has rows, columns and "
            "bands. Select one value of the others, or merge them with xarray's stack."
        )
    other_axes = [axis for axis in long_axes if not roles[axis]]
    band_axes = [axis for axis in other_axes if BAND_AXIS_PATTERN.search(str(array.dims[axis]))]
    if len(long_axes) == 3 and not band_axes and (len(other_axes) == 1 or roles[-1] == "x"):
        band_axes = other_axes[:1]
    if band_axes and request.band_axis not in (None, band_axes[0], band_axes[0] - array.ndim):
        raise InputError(
            f"{name} has its bands along '{array.dims[band_axes[0]]}'. "
            f"Omit {format_option('band_axis')}."
        )
    spatial_axes = [axis for axis in long_axes if axis not in band_axes[:1]]
    if len(spatial_axes) != 2:
        return choose_axes(name, array.shape, request)
    if roles[spatial_axes[0]] == "x" or roles[spatial_axes[1]] == "y":
        spatial_axes.reverse()
    return *spatial_axes, *band_axes[:1]


def _get_block_shape(array: Any, axes: Axes) -> tuple[int, int, int] | None:
    """Return the shape that is computed or decoded at once; None for plain memory."""
    if array.chunks:
        return get_cube_shape([max(sizes) for sizes in array.chunks], axes)
    if chunks := array.encoding.get("preferred_chunks"):
        sizes = [chunks.get(dim, size) for dim, size in array.sizes.items()]
        return get_cube_shape([int(np.max(size)) for size in sizes], axes)
    return None


def _read_classes(attributes: dict[str, Any]) -> dict[int, FileClass]:
    values = attributes.get("flag_values", [])
    names = attributes.get("class_names", str(attributes.get("flag_meanings", "")).split())
    if not is_numeric(values) or np.size(values) != np.size(names):
        return {}
    colours = np.ravel(attributes.get("class_colours", [None] * np.size(names))).tolist()
    rows = zip(map(str, np.ravel(names)), map(int, np.ravel(values)), colours, strict=True)
    return {value: FileClass(name, value, colour) for name, value, colour in rows}
