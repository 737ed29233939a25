"""Windowed writing of class maps and probability layers, as GeoTIFF, ENVI or polygons.

Windows are first written to a raw file, where the write order does not affect the cost and a full
disk raises immediately. That file is the ENVI data file, or is converted in parts.
"""

import errno
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.errors import RasterioError

from hypermargin.core.conversion import get_library
from hypermargin.core.errors import InputError
from hypermargin.core.windows import Window
from hypermargin.io.alignment import align_window, check_overlap
from hypermargin.io.drivers import envi
from hypermargin.io.drivers.categories import make_class_tags, parse_hex_colour, write_categories
from hypermargin.io.drivers.detection import open_rasters
from hypermargin.io.drivers.gdal import open_dataset, to_ranges
from hypermargin.io.drivers.raster import SIGNATURE
from hypermargin.io.drivers.stores import RawStore, split_window
from hypermargin.io.extensions import POLYGON_EXTENSION
from hypermargin.io.grids import Grid
from hypermargin.io.labels.reader import Labels, get_grid
from hypermargin.io.legend import MAX_ID, Legend
from hypermargin.io.outputs.errors import wrap_write_errors
from hypermargin.io.outputs.planning import get_envi_pair, plan_outputs
from hypermargin.io.outputs.staging import stage_outputs
from hypermargin.io.paths import PathLike, is_tiff

WindowWriter = Callable[[Window, np.ndarray], None]

_TILE_SIZE = 256
_MIN_MAP_COVERAGE = 0.6  # relative to the map that replaces it


@dataclass(frozen=True)
class _RasterLayout:
    grid: Grid
    dtype: np.dtype
    nodata: float
    band_names: Sequence[str]
    legend: Legend | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.grid.shape, len(self.band_names)


def write_map(
    path: PathLike,
    classes: Any,
    scene: Any = None,
    legend: Any = None,
    *,
    overwrite: bool = False,
) -> None:
    """Write an array of class ids as a GeoTIFF or ENVI map, or as polygons.

    The map and its sidecars are published together, or not at all.

    Parameters
    ----------
    path : str or path-like
        The output file. The extension selects the format: ``.tif`` or ``.tiff`` for GeoTIFF;
        ``.img``, ``.dat``, ``.bsq``, ``.hdr`` or none, among others, for ENVI; ``.gpkg`` for
        the polygons of its regions.
    classes : array-like of int, shape (rows, cols)
        Class ids from 1 to 65,534, and 0 for nodata. A DataArray is placed by its coordinates.
    scene : Scene, DataArray, Dataset or rasterio dataset, default None
        The source of the map's grid and CRS. Without it the map is not georeferenced.
    legend : Legend, Labels or fitted model, default None
        The source of class names and colours; a model must have been fitted on labels from a file.
        By default the legend of `classes` if it has one, or else the ids with default colours.
    overwrite : bool, default False
        Whether to replace a file that is not a raster map written by hypermargin. Labels count as
        another file: those written from `Labels`, and those far sparser than `classes`. The files
        of `scene` are never replaced.

    Raises
    ------
    InputError
        If `classes` has the wrong shape or dtype, or an id that is out of range or not in `legend`.
    OutputError
        If `path` has an unsupported extension, may not be replaced, or cannot be written.

    Examples
    --------
    >>> import numpy as np
    >>> import hypermargin as hm
    >>> hm.write_map("map.tif", np.array([[1, 1, 0], [2, 2, 2]]))
    >>> hm.read_labels("map.tif").legend.ids
    (1, 2)
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError("write_map(path, classes, scene) takes the path first.")
    ids, grid = np.asarray(classes), get_grid(scene)
    if get_library(classes) == "xarray":
        ids, grid, own_legend = _align_data_array(classes, grid)
        legend = own_legend if legend is None else legend
    grid = grid or Grid(ids.shape[:2])
    if ids.ndim != 2 or ids.shape != grid.shape or ids.dtype.kind not in "bui" or not ids.size:
        raise InputError(
            f"classes must be an integer array of shape (rows, cols), here {grid.shape}, "
            f"but is {ids.dtype} of shape {ids.shape}."
        )
    if not 0 <= ids.min() <= ids.max() <= MAX_ID:
        raise InputError(
            f"classes must contain ids from 0 to {MAX_ID:,}, not {ids.min()} to {ids.max()}."
        )
    is_replaceable = partial(_is_earlier_map, coverage=np.count_nonzero(ids) / ids.size)
    inputs = [scene] if overwrite else [scene, classes, legend]
    plan = plan_outputs({"map": path}, inputs, overwrite=overwrite, is_replaceable=is_replaceable)
    legend_source = classes if legend is None else legend
    legend = getattr(legend_source, "legend", getattr(legend_source, "legend_", legend))
    with stage_outputs(plan) as staged_paths:
        legend = legend or Legend.from_ids(np.unique(ids))
        write_class_ids(staged_paths["map"], ids, grid, legend, isinstance(classes, Labels))


def _align_data_array(array: Any, grid: Grid | None) -> tuple[np.ndarray, Grid, Legend | None]:
    """Return the values of `array` on `grid`, or on its own grid; that grid; and its legend."""
    (raster,) = open_rasters(array, "class", ())
    grid = grid or raster.grid
    check_overlap(raster.name, raster.grid, grid)

    def read_ids(window: Window) -> np.ndarray:
        return raster.read_stored(window, [0])[:, :, 0]

    ids = align_window(read_ids, raster.dtype.type, raster.grid, grid, Window(0, 0, *grid.shape))
    legend = Legend().merge_classes(list(raster.classes.values()))[0] if raster.classes else None
    return ids, grid, legend


def write_class_ids(
    path: Path, ids: np.ndarray, grid: Grid, legend: Legend, is_labels: bool = False
) -> None:
    """Write a ``(rows, cols)`` array of class ids directly to `path`, which the caller staged."""
    with open_map_writer(path, grid, legend, is_labels) as write_window:
        for window in split_window(Window.from_shape(grid.shape), _TILE_SIZE, grid.shape[1]):
            write_window(window, ids[window.slices])


@contextmanager
def open_map_writer(
    path: PathLike, grid: Grid, legend: Legend, is_labels: bool = False
) -> Iterator[WindowWriter]:
    """Yield ``write(window, ids)``. The file at `path` is complete when the block exits."""
    dtype = np.dtype("u1" if max(legend.values, default=0) < 255 else "<u2")
    nodata = np.iinfo(dtype).max if 0 in legend.values else 0
    legend_ids, values = np.array([0, *legend.ids]), np.array([nodata, *legend.values], dtype)

    with _open_writer(
        Path(path), _RasterLayout(grid, dtype, nodata, ["labels" if is_labels else "class"], legend)
    ) as write_window:

        def write_ids(window: Window, ids: np.ndarray) -> None:
            indices = np.searchsorted(legend_ids, ids).clip(max=len(legend_ids) - 1)
            if (unknown_ids := ids[legend_ids[indices] != ids]).size:
                raise InputError(
                    f"The map contains the id {unknown_ids[0]}, which its legend lacks."
                )
            write_window(window, values[indices])

        yield write_ids


@contextmanager
def open_layers_writer(path: PathLike, grid: Grid, names: Sequence[str]) -> Iterator[WindowWriter]:
    """Yield ``write(window, values)`` for float layers such as probabilities, NaN for nodata."""
    with _open_writer(
        Path(path), _RasterLayout(grid, np.dtype("<f4"), np.nan, names)
    ) as write_window:
        yield write_window


def _is_earlier_map(path: Path, coverage: float) -> bool:
    """Return whether hypermargin wrote `path` as a map, which a map of `coverage` may replace.

    An array does not say whether it is labels, but those cover far less of a scene than its map.
    """
    try:
        raster = open_rasters(path)[0]
        if raster.signature != "map":
            return False
        rows, cols = raster.grid.shape
        windows = split_window(Window(0, 0, rows, cols), _TILE_SIZE, cols)
        nodata = raster.bands[0].nodata
        pixel_count = sum(np.count_nonzero(raster.read_stored(w, [0]) != nodata) for w in windows)
    except InputError:
        return False
    return bool(pixel_count / (rows * cols) >= _MIN_MAP_COVERAGE * coverage)


@contextmanager
def _open_writer(path: Path, layout: _RasterLayout) -> Iterator[WindowWriter]:
    with wrap_write_errors(path):
        data_file, header = get_envi_pair(path)
        interleave = _choose_interleave(data_file, layout)
        is_polygons = path.suffix.lower() == POLYGON_EXTENSION
        if is_polygons or is_tiff(path):
            data_file = path.with_suffix(".raw")
        else:
            header.write_text(_format_envi_header(path, layout, interleave), encoding="utf-8")
        axes = envi.INTERLEAVE_AXES[interleave]
        shape = tuple(layout.shape[axis] for axis in np.argsort(axes))
        raw_store = RawStore(data_file, 0, layout.dtype, shape, axes)
        with _open_raw_writer(raw_store, layout.nodata) as write_window:
            yield write_window
        if is_polygons or is_tiff(path):
            (_convert_to_polygons if is_polygons else _convert_to_geotiff)(raw_store, path, layout)
            data_file.unlink()


def _convert_to_polygons(raw_store: RawStore, path: Path, layout: _RasterLayout) -> None:
    from hypermargin.io.vectors.regions import write_regions

    assert layout.legend is not None
    names = dict(zip(layout.legend.values, layout.legend.names, strict=True))
    write_regions(path, lambda window: raw_store.read(window, [0])[:, :, 0], layout.grid, names)


def _choose_interleave(data_file: Path, layout: _RasterLayout) -> str:
    """Return the interleave in the extension, if any; some programs use it, not the header."""
    extension = data_file.suffix.lower()[1:]
    if extension in envi.INTERLEAVE_AXES:
        return extension
    return "bip" if len(layout.band_names) > 1 else "bsq"


@contextmanager
def _open_raw_writer(raw_store: RawStore, nodata: float) -> Iterator[WindowWriter]:
    rows, cols, bands = shape = tuple(raw_store.shape[axis] for axis in raw_store.axes)
    axis_order = np.argsort(raw_store.axes)
    column_axis = raw_store.axes[1]  # from this axis on, a window is contiguous in the file
    lock = threading.Lock()
    with raw_store.path.open("wb") as stream:
        # Preallocation detects insufficient disk space before the computation starts.
        nodata_row = np.full((cols, bands), nodata, raw_store.dtype).tobytes()
        stream.writelines(nodata_row for _ in range(rows))

        def write_window(window: Window, values: np.ndarray) -> None:
            block = np.atleast_3d(values)
            if block.shape != (*window.shape, bands) or window != window.expand(0, shape):
                raise InputError(f"Values of shape {block.shape} do not fit {window} of {shape}.")
            stored = np.ascontiguousarray(block.transpose(axis_order), raw_store.dtype)
            origin = np.array([window.top, window.left, 0])[axis_order]
            with lock:
                for outer_index in np.ndindex(stored.shape[:column_axis]):
                    start = origin + (*outer_index, 0, 0)[:3]
                    stream.seek(
                        np.ravel_multi_index(start, raw_store.shape) * raw_store.dtype.itemsize
                    )
                    stream.write(stored[outer_index].data)

        yield write_window


def _convert_to_geotiff(raw_store: RawStore, path: Path, layout: _RasterLayout) -> None:
    """Convert `raw_store` to a GeoTIFF at `path`, and verify it by reading it back.

    GDAL may only log a failed write instead of raising.
    """
    windows = split_window(Window.from_shape(layout.shape), _TILE_SIZE, 4 * _TILE_SIZE)

    def read_layers(window: Window) -> np.ndarray:
        return np.moveaxis(raw_store.read(window, range(len(layout.band_names))), 2, 0)

    try:
        with open_dataset(path, "w", **_make_geotiff_profile(layout)) as dataset:
            _write_metadata(dataset, layout)
            for window in windows:
                dataset.write(read_layers(window), window=to_ranges(window))
        with open_dataset(path) as dataset:
            is_intact = dataset.tags().get("TIFFTAG_SOFTWARE") == SIGNATURE and all(
                np.array_equal(dataset.read(window=to_ranges(w)), read_layers(w), equal_nan=True)
                for w in windows
            )
    except RasterioError as error:
        raise OSError(errno.EIO, str(error.__cause__ or error).rstrip(".")) from error
    if not is_intact:
        raise OSError(errno.EIO, "it does not read back as it was written")
    if layout.legend is not None:
        write_categories(path, layout.legend)


def _make_geotiff_profile(layout: _RasterLayout) -> dict[str, Any]:
    rows, cols, band_count = layout.shape
    return {
        "driver": "GTiff",
        "height": rows,
        "width": cols,
        "count": band_count,
        "dtype": layout.dtype.name,
        "nodata": layout.nodata,
        **layout.grid.make_profile(),
        "tiled": True,
        "blockxsize": _TILE_SIZE,
        "blockysize": _TILE_SIZE,
        "interleave": "band",
        "compress": "deflate",
        "bigtiff": "if_safer",
    } | ({"photometric": "palette"} if layout.legend else {"predictor": 3, "zlevel": 1})


def _write_metadata(dataset: Any, layout: _RasterLayout) -> None:
    dataset.update_tags(TIFFTAG_SOFTWARE=SIGNATURE)
    dataset.descriptions = tuple(layout.band_names)
    if (legend := layout.legend) is not None:
        colours = {
            v: (*parse_hex_colour(c), 255)
            for v, c in zip(legend.values, legend.colours, strict=True)
        }
        dataset.write_colormap(1, {int(layout.nodata): (0, 0, 0, 0)} | colours)
        dataset.update_tags(1, **make_class_tags(legend))


def _format_envi_header(path: Path, layout: _RasterLayout, interleave: str) -> str:
    rows, cols, band_count = layout.shape
    type_codes = {np.dtype("<" + name): code for code, name in envi.DATA_TYPES.items()}
    fields = {
        "description": f"{{{SIGNATURE}}}",
        "samples": cols,
        "lines": rows,
        "bands": band_count,
        "header offset": 0,
        "file type": "ENVI Classification" if layout.legend else "ENVI Standard",
        "data type": type_codes[layout.dtype],
        "interleave": interleave,
        "byte order": 0,
        "data ignore value": layout.nodata,
        "band names": _format_envi_list(layout.band_names),
        **envi.make_georeferencing_fields(layout.grid, path),
    }
    if (legend := layout.legend) is not None:
        classes = dict(
            zip(legend.values, zip(legend.names, legend.colours, strict=True), strict=True)
        )
        unclassified = ("Unclassified", "#000000")
        names, colours = zip(
            *(classes.get(v, unclassified) for v in range(max(classes, default=0) + 1)), strict=True
        )
        fields["classes"] = len(names)
        fields["class names"] = _format_envi_list(names)
        fields["class lookup"] = _format_envi_list(
            [str(channel) for c in colours for channel in parse_hex_colour(c)]
        )
    return envi.format_header({key: str(value) for key, value in fields.items()})


def _format_envi_list(items: Sequence[str]) -> str:
    """Format `items` as an ENVI list, replacing commas and braces, which ENVI cannot escape."""
    sanitized = (" ".join(item.translate(str.maketrans(",{}", ";()")).split()) for item in items)
    return "{" + ", ".join(sanitized) + "}"
