"""The rasters of one scene, read as a single float32 cube on one grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.threads import thread_map
from hypermargin.core.windows import CacheLimits, Window
from hypermargin.io.alignment import find_source_window, resample_window
from hypermargin.io.archives import ScratchDirectory
from hypermargin.io.drivers.raster import Band, Raster
from hypermargin.io.drivers.stores import ARRAY_CACHE_BYTES, ChunkedStore, split_window
from hypermargin.io.grids import Grid
from hypermargin.io.masks import Mask
from hypermargin.io.raster.band_names import list_band_names

_MAX_CHUNK_VALUES = 1_000_000
_CACHE_FRACTION = 0.9  # the rest is for masks and labels
_PANEL_TILE_ROWS = 640


class Calibration(NamedTuple):
    """Reflectance is ``(value - dark) * gain``; both are ``(cols, all bands)``.

    It `is_automatic` if its references were found by their names.
    """

    dark: np.ndarray
    gain: np.ndarray
    is_automatic: bool


class _RasterRead(NamedTuple):
    """The 0-based `bands` of `raster` that fill `band_slice` of a cube in file order."""

    raster: Raster
    bands: list[int]
    band_slice: slice
    is_on_grid: bool


@dataclass(frozen=True)
class Stack:
    """A window source over the bands `numbers`, which are 1-based across all `rasters`.

    A pixel that is 0 in all bands of one of `zero_fill_groups` is nodata. `notes` are keyed by
    topic, so that a changed option replaces its note.
    """

    name: str
    rasters: tuple[Raster, ...]
    grid: Grid
    numbers: tuple[int, ...] = ()
    files: tuple[Path, ...] = ()
    sensor: str | None = None
    mask: Mask | None = None
    quality_masks: tuple[Mask, ...] = ()
    nodata: float | None = None
    scale: float | None = None
    offset: float | None = None
    zero_fill_groups: tuple[frozenset[int], ...] = ()
    calibration: Calibration | None = None
    notes: Mapping[str, str] = field(default_factory=dict)
    scratch_directories: tuple[ScratchDirectory, ...] = ()

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.grid.shape, len(self.numbers)

    @cached_property
    def bands(self) -> list[Band]:
        """All bands of all rasters, selected or not, with the `scale` and `offset` options."""
        return [self._apply_scaling(band) for raster in self.rasters for band in raster.bands]

    @cached_property
    def band_names(self) -> tuple[str, ...] | None:
        return list_band_names(self.rasters)

    @property
    def wavelengths(self) -> np.ndarray | None:
        """The wavelengths of the selected bands; None unless each has one."""
        values = np.array([self.bands[number - 1].wavelength for number in self.numbers], float)
        return values if np.isfinite(values).all() else None

    @property
    def dtype(self) -> str:
        return ", ".join(dict.fromkeys(raster.dtype.name for raster in self.rasters))

    @property
    def reads_full_rows(self) -> bool:
        """Whether any raster decodes full-width rows to read a window."""
        return any(getattr(raster.store, "reads_full_rows", False) for raster in self.rasters)

    @property
    def cache_limits(self) -> CacheLimits:
        """How to traverse the rasters, so that the cache keeps the chunks that tiles share."""
        rows, cols, _ = self.shape
        pixel_bytes, chunk_rows, chunk_cols = 0.0, 0, 0
        for raster, bands, _, _ in self._read_plan:
            window = find_source_window(raster.grid, self.grid, Window(0, 0, rows, cols))
            if isinstance(store := raster.store, ChunkedStore) and window:
                zoom = math.sqrt(rows * cols / math.prod(window.shape))
                pixel_bytes += len(store.list_decoded_bands(bands)) * store.dtype.itemsize / zoom**2
                chunk_rows = max(chunk_rows, round(zoom * store.chunk_shape[0]))
                chunk_cols = max(chunk_cols, round(zoom * store.chunk_shape[1]))
        cached_pixels = int(_CACHE_FRACTION * ARRAY_CACHE_BYTES / max(pixel_bytes, 1))
        if not pixel_bytes or cached_pixels >= rows * cols:
            return CacheLimits(rows, cols, int(pixel_bytes * rows * cols))
        if chunk_cols >= cols:
            return CacheLimits(cached_pixels // cols - 2 * chunk_rows, cols, ARRAY_CACHE_BYTES)
        panel_cols = cached_pixels // (_PANEL_TILE_ROWS + 2 * chunk_rows) - chunk_cols
        return CacheLimits(_PANEL_TILE_ROWS, max(panel_cols, 1), ARRAY_CACHE_BYTES)

    def select_bands(self, numbers: Sequence[int]) -> Stack:
        return replace(self, numbers=tuple(map(int, numbers)))

    def set_note(self, topic: str, note: str | None) -> Stack:
        """Return a copy whose note on `topic` is `note`, or is removed if that is None."""
        notes = {**self.notes, topic: note}
        return replace(self, notes={key: text for key, text in notes.items() if text})

    def _apply_scaling(self, band: Band) -> Band:
        if self.scale is None and self.offset is None:
            return band
        scale = band.scale if self.scale is None else self.scale
        return band._replace(scale=scale, offset=(self.offset or 0.0) * scale)

    @cached_property
    def _read_plan(self) -> list[_RasterRead]:
        plan, first_number, start, numbers = [], 1, 0, sorted(self.numbers)
        for raster in self.rasters:
            stop_number = first_number + len(raster.bands)
            if indices := [n - first_number for n in numbers if first_number <= n < stop_number]:
                raster = replace(
                    raster, bands=tuple(self.bands[first_number - 1 : stop_number - 1])
                )
                band_slice = slice(start, start + len(indices))
                plan.append(
                    _RasterRead(raster, indices, band_slice, raster.grid.is_same_grid(self.grid))
                )
            first_number, start = stop_number, start + len(indices)
        return plan

    def read(self, window: Window) -> np.ndarray:
        if window != window.expand(0, self.shape) or min(window.shape) < 0:
            raise InputError(f"{window} is not within {self.shape[0]} × {self.shape[1]} pixels.")
        cube = np.empty((*window.shape, len(self.numbers)), np.float32)
        is_used = None
        for mask in filter(None, (self.mask, *self.quality_masks) if cube.size else ()):
            is_selected = mask.read(self.grid, window)
            is_used = is_selected if is_used is None else is_used & is_selected

        def read_chunk(chunk: Window) -> None:
            slices = chunk.relative_to(window).slices
            if is_used is None or is_used[slices].any():
                self._read_block(chunk, cube[slices])
            if is_used is not None:
                cube[slices][~is_used[slices]] = np.nan

        thread_map(read_chunk, self._split_into_chunks(window))
        return cube

    def _read_block(self, window: Window, out: np.ndarray) -> None:
        for raster, bands, band_slice, is_on_grid in self._read_plan:
            if is_on_grid:
                raster.read_measurements(window, bands, out[:, :, band_slice], self.nodata)
            else:
                layers = np.full((*window.shape, len(bands)), np.nan, np.float32)
                read_window = partial(self._read_measurements, raster, bands)
                resample_window(read_window, raster.grid, self.grid, window, layers)
                out[:, :, band_slice] = layers
        if list(self.numbers) != sorted(self.numbers):
            out[...] = out.take(np.argsort(np.argsort(self.numbers)), axis=2)
        for group in self.zero_fill_groups:
            if (is_zero := self.find_zero_pixels(out, group)).any():
                out[is_zero] = np.nan
        if self.calibration is not None:
            indices = slice(window.left, window.right), np.subtract(self.numbers, 1)
            out -= self.calibration.dark[indices]
            out *= self.calibration.gain[indices]

    def _read_measurements(self, raster: Raster, bands: list[int], window: Window) -> np.ndarray:
        block = np.empty((*window.shape, len(bands)), np.float32)
        raster.read_measurements(window, bands, block, self.nodata)
        return block

    def find_zero_pixels(self, block: np.ndarray, group: frozenset[int]) -> np.ndarray:
        """Return the mask of the pixels of `block` that store 0 in all the bands in `group`."""
        indices = [index for index, number in enumerate(self.numbers) if number in group]
        if not indices:
            return np.zeros(block.shape[:2], bool)
        zeros = np.array([self.bands[self.numbers[i] - 1].offset for i in indices], np.float32)
        is_zero = block[:, :, indices[0]] == zeros[0]
        is_zero[is_zero] = (block[is_zero][:, indices] == zeros).all(axis=1)
        return is_zero

    def _split_into_chunks(self, window: Window) -> list[Window]:
        """Split `window` into block-aligned chunks, small enough to bound temporary arrays."""
        width = max(window.shape[1], 1)
        block_rows = max(raster.store.block_rows for raster in self.rasters)
        height = max(1, _MAX_CHUNK_VALUES // (width * len(self.numbers)) // block_rows) * block_rows
        return split_window(window, height, width)
