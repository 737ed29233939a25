"""Compute band statistics from a sample of a scene, and from its labelled pixels."""

import math

import numpy as np

from hypermargin.core.bands import BandStatistics
from hypermargin.core.labels import SparseLabels
from hypermargin.core.sampling import is_large_scene, list_lattice_windows, list_sample_sites
from hypermargin.core.threads import thread_map
from hypermargin.core.windows import Window, WindowSource
from hypermargin.io.drivers.stores import split_window
from hypermargin.io.raster.stacks import Stack

_MAX_SAMPLE_VALUES = 8_000_000
_SAMPLE_WINDOW_COUNT = 48
_MAX_CHUNK_VALUES = 2_000_000


def compute_sample_statistics(source: WindowSource) -> BandStatistics:
    """Compute band statistics from windows sampled across `source`."""

    def compute_window_statistics(window: Window) -> BandStatistics:
        spectra = source.read(window).reshape(-1, source.shape[2])
        return BandStatistics.from_spectra(spectra, np.zeros(len(spectra), int))

    first, *remaining = thread_map(compute_window_statistics, _choose_sample_windows(source.shape))
    return first.merge_statistics(remaining)


def compute_label_statistics(source: Stack, labels: SparseLabels) -> list[BandStatistics]:
    """Compute band statistics per chunk, reading only the bounding box of its labels."""

    def compute_window_statistics(indices: np.ndarray) -> BandStatistics:
        rows, cols = labels.rows[indices], labels.cols[indices]
        box = Window(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)
        spectra = source.read(box)[rows - box.top, cols - box.left]
        return BandStatistics.from_spectra(spectra, labels.ids[indices])

    height, width = _choose_chunk_shape(source.shape, source.reads_full_rows)
    chunk_ids = labels.positions // (height, width) @ (source.shape[1], 1)
    order = np.argsort(chunk_ids, kind="stable")
    chunks = np.split(order, np.flatnonzero(np.diff(chunk_ids[order])) + 1)
    return thread_map(compute_window_statistics, filter(len, chunks))


def _choose_chunk_shape(shape: tuple[int, ...], use_full_rows: bool = False) -> tuple[int, int]:
    pixel_count = max(_MAX_CHUNK_VALUES // shape[2], 1)
    width = shape[1] if use_full_rows else 2 ** int(math.log2(pixel_count) / 2)
    return min(width, max(pixel_count // width, 8)), width


def _choose_sample_windows(shape: tuple[int, int, int]) -> list[Window]:
    """Return windows that cover a small scene, or that sample all parts of a larger one."""
    rows, cols, _ = shape
    if math.prod(shape) <= _MAX_SAMPLE_VALUES:
        return split_window(Window.from_shape(shape), *_choose_chunk_shape(shape))
    if is_large_scene(shape):
        return list_sample_sites(shape)
    height = min(rows, 8)
    width = min(cols, max(1, _MAX_SAMPLE_VALUES // (2 * _SAMPLE_WINDOW_COUNT * height * shape[2])))
    return list_lattice_windows(shape, _SAMPLE_WINDOW_COUNT, height, width)
