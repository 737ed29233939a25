"""EMIT Level-2A products: NASA's netCDF swath, with a lookup table that orthorectifies it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from hypermargin.core.windows import Window
from hypermargin.io.alignment import gather_pixels
from hypermargin.io.drivers.raster import Band, Raster
from hypermargin.io.drivers.stores import ChunkedStore, Store
from hypermargin.io.grids import Grid
from hypermargin.io.masks import RasterMask, ValueRule
from hypermargin.io.paths import wrap_read_errors
from hypermargin.io.products.product import Product, ProductFiles

ANCHOR_PATTERN = r"EMIT_L2A_RFL_[^/]*\.nc"

_NODATA = -9999
_MASKED_FLAGS = ("cloud flag", "cirrus flag", "spacecraft flag", "dilated cloud flag")
# Square chunks keep the rotated swath's window near their own size.
_CHUNK_SHAPE = (64, 64)


@dataclass(frozen=True)
class _OrthorectifiedStore:
    """The pixels of `swath` at the 1-based rows and columns of `lookup`, where 0 is nodata."""

    swath: Store
    swath_shape: tuple[int, ...]
    lookup: tuple[Store, ...]
    block_rows = 1

    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        rows, cols = (store.read(window, [0])[:, :, 0].astype(np.intp) - 1 for store in self.lookup)
        block = np.full((*window.shape, len(bands)), _NODATA, np.float32)
        gather_pixels(partial(self.swath.read, bands=bands), self.swath_shape, rows, cols, block)
        return block


def has_layout(file: Any) -> bool:
    """Return whether the open HDF5 `file` is such a product."""
    return "reflectance" in file and "location/glt_x" in file


def open_product(files: ProductFiles) -> Product:
    from hypermargin.io.drivers.hdf5 import open_file, read_bands

    path = files.get_local_path(files.anchor)
    with open_file(path) as file:
        raster = _open_orthorectified(file, path, files.name, "reflectance")
        bands = read_bands(file["reflectance"], files.name, len(raster.bands))
    bands = tuple(band._replace(nodata=_NODATA, name=f"B{n}") for n, band in enumerate(bands, 1))
    product = Product("EMIT L2A", [replace(raster, bands=bands)])
    start_time = re.search(r"\d{8}T\d{6}", files.anchor_name)
    mask_name = start_time and files.find_name(rf"EMIT_L2A_MASK_\d+_{start_time[0]}[^/]*\.nc")
    if not mask_name:  # it is a separate download
        note = f"No EMIT_L2A_MASK file is beside {files.name}, so clouds are mapped as ground."
        return replace(product, notes=[note])
    return replace(
        product, masks=[_open_mask(files, mask_name)], masked_content="clouds and cirrus"
    )


def _open_mask(files: ProductFiles, name: str) -> RasterMask:
    from hypermargin.io.drivers.hdf5 import decode_text, open_file

    path, display_name = files.get_local_path(name), files.tree.format_name(name)
    with wrap_read_errors(display_name, "an EMIT mask"), open_file(path) as file:
        names = [decode_text(text).lower() for text in file["sensor_band_parameters/mask_bands"]]
        flags = tuple(index for index, text in enumerate(names) if text in _MASKED_FLAGS)
        if not flags:
            raise ValueError("it has no cloud flag")
        return RasterMask(
            _open_orthorectified(file, path, display_name, "mask"), ValueRule(((0, 0),)), flags
        )


def _open_orthorectified(file: Any, path: Path, name: str, key: str) -> Raster:
    from hypermargin.io.drivers.hdf5 import decode_text, make_store

    swath, tables = file[key], [file[f"location/glt_{axis}"] for axis in "yx"]
    lookup = tuple(make_store(path, table, (0, 1)) for table in tables)
    source = _OrthorectifiedStore(make_store(path, swath, (0, 1, 2)), swath.shape, lookup)
    (rows, cols), dtype = tables[0].shape, np.dtype(np.float32)
    shape = (rows, cols, swath.shape[2])
    store = ChunkedStore(source, path, ("orthorectified", key), dtype, shape, _CHUNK_SHAPE)
    crs = CRS.from_wkt(decode_text(file.attrs["spatial_ref"]))
    grid = Grid((rows, cols), crs, Affine.from_gdal(*map(float, file.attrs["geotransform"])))
    return Raster(name, path, "netCDF", store, dtype, grid, (Band(_NODATA),) * shape[2])
