"""Rasters that GDAL reads: GeoTIFF, ERDAS, VRT, JPEG 2000 and other formats."""

import math
import os
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.env
from rasterio.enums import Interleaving, MaskFlags
from rasterio.errors import NotGeoreferencedWarning

from hypermargin.core.errors import DamagedFileWarning
from hypermargin.core.windows import Window
from hypermargin.io.drivers.categories import read_categories
from hypermargin.io.drivers.gdal_bands import read_bands, read_tags
from hypermargin.io.drivers.raster import SIGNATURE, Raster, check_data_size
from hypermargin.io.drivers.stores import (
    ARRAY_CACHE_BYTES,
    ChunkedStore,
    Store,
    choose_chunk_shape,
)
from hypermargin.io.gdal_messages import capture_undecodable_messages
from hypermargin.io.grids import Grid

Settings = dict[str, bool]

BLOCK_CACHE_BYTES = 64 << 20
# GDAL's direct I/O modes pad a truncated file with zeros.
_DEFAULT_SETTINGS = {"GTIFF_DIRECT_IO": False, "GDAL_ONE_BIG_READ": False}
_FORMAT_NAMES = {"GTiff": "GeoTIFF", "HFA": "ERDAS Imagine", "LAN": "ERDAS LAN"}

# Warning filters are global, so changes to them are serialized.
_open_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_open_lock.acquire,
        after_in_parent=_open_lock.release,
        after_in_child=_open_lock.release,
    )


@cache
def _limit_block_cache() -> None:
    """Limit GDAL's global block cache, which defaults to 5% of physical memory."""
    if "GDAL_CACHEMAX" not in os.environ:
        rasterio.env.set_gdal_config("GDAL_CACHEMAX", BLOCK_CACHE_BYTES)


@contextmanager
def open_dataset(
    address: str | Path, mode: str = "r", settings: Settings | None = None, **options: Any
) -> Iterator[Any]:
    """Yield a rasterio dataset, with the GDAL configuration options `settings` in effect."""
    _limit_block_cache()
    with rasterio.Env(**{**_DEFAULT_SETTINGS, **(settings or {})}):
        with (
            _open_lock,
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            capture_undecodable_messages() as undecodable_messages,
        ):
            dataset = rasterio.open(address, mode, **options)
        with dataset:
            if undecodable_messages:  # GDAL quotes the bytes that it could not parse
                warnings.warn(
                    f"{address} has a damaged tag, so its wavelengths or scale may be lost. "
                    "Export it again if it should have any.",
                    DamagedFileWarning,
                    stacklevel=1,
                )
            yield dataset


type DatasetOpener = Callable[[], AbstractContextManager[Any]]


@dataclass(frozen=True)
class GdalStore:
    """A store that reads each window through GDAL."""

    open: DatasetOpener
    dtype: np.dtype
    block_rows: int
    reads_full_rows: bool = False

    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        block = np.empty((*window.shape, len(bands)), self.dtype)
        with self.open() as dataset:
            out, numbers = np.moveaxis(block, 2, 0), [int(band) + 1 for band in bands]
            if len(set(dataset.dtypes)) == 1:
                dataset.read(numbers, window=to_ranges(window), out=out)
            else:  # a VRT over files of several types
                for band_number, layer in zip(numbers, out, strict=True):
                    layer[...] = dataset.read(band_number, window=to_ranges(window))
        return block


@dataclass(frozen=True)
class _MaskStore:
    """The mask that all of a file's bands share; 0 marks nodata."""

    open: DatasetOpener
    block_rows = 1

    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        with self.open() as dataset:
            return dataset.read_masks(1, window=to_ranges(window))[:, :, None]


@dataclass(frozen=True)
class _AlphaStore:
    """An alpha band as a mask. GDAL itself uses one only in files of two or four bands."""

    source: Store
    band: int
    block_rows = 1

    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        return self.source.read(window, [self.band])


def to_ranges(window: Window) -> tuple[tuple[int, int], tuple[int, int]]:
    return (window.top, window.bottom), (window.left, window.right)


def open_gdal(path: Path, name: str, address: str | None = None) -> Raster:
    """Open the file `path`, or the dataset within it that GDAL calls `address`."""
    address = address or str(path)
    with open_dataset(address) as dataset:
        settings = {}
        if dataset.driver == "GTiff" and not address.startswith("/vsi"):
            check_data_size(name, _get_last_block_end(dataset), path.stat().st_size)
            # The file is complete, so direct I/O is safe; it reads uncompressed strips partially.
            settings["GTIFF_DIRECT_IO"] = _is_striped(dataset) and (
                path.stat().st_size >= _count_bytes(dataset) > ARRAY_CACHE_BYTES // 2
            )
        opener = partial(open_dataset, address, settings=settings)
        # A VRT's modification time does not reflect its pixels.
        key = uuid.uuid4().hex if dataset.driver == "VRT" else address
        store = _make_store(dataset, opener, path, key, settings.get("GTIFF_DIRECT_IO", False))
        return _make_raster(dataset, opener, path, name, store)


def wrap_dataset(dataset: Any) -> Raster:
    """Wrap the caller's open rasterio dataset, which must stay open while it is read."""
    opener, name = partial(_borrow_dataset, dataset), str(dataset.name)
    store = _make_store(dataset, opener, None, uuid.uuid4().hex, False)
    return _make_raster(dataset, opener, None, name, store)


@contextmanager
def _borrow_dataset(dataset: Any) -> Iterator[Any]:
    with _open_lock:  # a dataset is not thread-safe
        yield dataset


def _make_raster(
    dataset: Any, opener: DatasetOpener, path: Path | None, name: str, store: Store
) -> Raster:
    bands, wavelength_error = read_bands(dataset, name)
    flags, alpha_bands = dataset.mask_flag_enums[0], [i for i, b in enumerate(bands) if b.is_alpha]
    mask: Store | None = _AlphaStore(store, alpha_bands[0]) if alpha_bands else None
    if MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags:
        mask = _MaskStore(opener)
    return Raster(
        name,
        path,
        _FORMAT_NAMES.get(dataset.driver, dataset.driver),
        store,
        _get_dtype(dataset),
        Grid.from_dataset(dataset),
        bands,
        mask=mask,
        classes=read_categories(dataset),
        is_lossy=dataset.driver == "JPEG" or "JPEG" in read_tags(dataset, 0).get("compression", ""),
        signature=read_signature(dataset, dataset.tags().get("TIFFTAG_SOFTWARE")),
        wavelength_error=wavelength_error,
    )


def read_signature(dataset: Any, software: str | None) -> str | None:
    """Return the role of a dataset that `software` wrote, if that is hypermargin."""
    if software != SIGNATURE:
        return None
    return {"class": "map", "labels": "labels"}.get(dataset.descriptions[0], "layers")


def _make_store(
    dataset: Any, opener: DatasetOpener, path: Path | None, key: str, is_direct: bool
) -> Store:
    dtype, shape = _get_dtype(dataset), (dataset.height, dataset.width, dataset.count)
    block_shape, is_striped = dataset.block_shapes[0], _is_striped(dataset)
    store = GdalStore(opener, dtype, block_shape[0], is_striped and not is_direct)
    is_tiff = dataset.driver == "GTiff"
    if is_tiff and dataset.compression is None and _count_bytes(dataset) > ARRAY_CACHE_BYTES // 2:
        return store
    min_factor = 1
    if dataset.driver == "JP2OpenJPEG":  # one block alone takes far longer than opening the file
        min_factor = 0
    elif is_striped and not is_tiff:  # formats such as PNG decode all the rows before a chunk
        min_factor = 16
    chunk_shape = choose_chunk_shape(shape, dtype, block_shape, min_factor)
    is_band_sequential = dataset.interleaving != Interleaving.pixel
    return ChunkedStore(store, path, key, dtype, shape, chunk_shape, is_band_sequential)


def _get_dtype(dataset: Any) -> np.dtype:
    return np.result_type(*(t.replace("complex_int16", "complex64") for t in set(dataset.dtypes)))


def _count_bytes(dataset: Any) -> int:
    return math.prod(dataset.shape) * dataset.count * _get_dtype(dataset).itemsize


def _is_striped(dataset: Any) -> bool:
    return dataset.block_shapes[0][1] == dataset.width


def _get_last_block_end(tiff: Any) -> int:
    height, width = tiff.block_shapes[-1]
    last_block = f"{(tiff.width - 1) // width}_{(tiff.height - 1) // height}"
    items = (f"BLOCK_{item}_{last_block}" for item in ("OFFSET", "SIZE"))
    return sum(int(tiff.get_tag_item(item, "TIFF", tiff.count) or 0) for item in items)
