"""Reading and sampling of pixel blocks and labels for scene classifiers."""

import numpy as np

from hypermargin.core.bands import find_empty_bands
from hypermargin.core.devices import get_namespace, to_device
from hypermargin.core.errors import InputError
from hypermargin.core.sampling import sample_windows
from hypermargin.core.threads import thread_map
from hypermargin.core.windows import Window, WindowSource


def has_data(block: np.ndarray) -> np.ndarray:
    """Return the mask of the pixels with data in a block from `read_block`."""
    return ~np.isnan(block[..., 0])


def read_block(
    source: WindowSource, window: Window, bands: np.ndarray, device: str = "cpu"
) -> np.ndarray:
    """Read the `bands` of `window` as float32; each pixel is all finite or all NaN."""
    return _clean_block(to_device(source.read(window), device), bands)


def _clean_block(block: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """Select `bands`, and set every band to NaN at pixels where any is nodata."""
    if len(bands) < block.shape[2]:
        block = block.take(get_namespace(block).asarray(bands), axis=2)
    with np.errstate(over="ignore", invalid="ignore"):
        # The common nodata sentinel −3.4e38 overflows when squared, so it counts as nodata.
        nodata_mask = ~np.isfinite(np.einsum("ijk,ijk->ij", block, block))
    nodata_value_count = np.count_nonzero(nodata_mask) * block.shape[2]
    if nodata_value_count and np.count_nonzero(np.isnan(block)) < nodata_value_count:
        block = np.where(nodata_mask[..., None], np.float32(np.nan), block)
    return block


def read_sample(
    sources: list[WindowSource], max_pixels: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return blocks sampled from `sources`, and their bands: those with data in every scene."""
    blocks: list[np.ndarray] = []
    band_mask = np.ones(sources[0].shape[2], dtype=bool)
    for source in sources:
        windows = sample_windows(source.shape, max_pixels // len(sources))
        source_blocks = thread_map(source.read, windows)
        has_finite_values = np.any(
            [np.isfinite(block).any(axis=(0, 1)) for block in source_blocks], axis=0
        )
        band_mask &= ~find_empty_bands(has_finite_values)
        blocks += source_blocks
    if not band_mask.any():
        raise InputError("No band contains data in every scene. Give scenes with the same bands.")
    bands = np.flatnonzero(band_mask)
    cleaned = (_clean_block(block, bands) for block in blocks)
    return [block for block in cleaned if has_data(block).any()], bands


def sample_pixels(blocks: list[np.ndarray], max_count: int) -> np.ndarray:
    """Return up to about `max_count` spectra, at a regular stride over the pixels with data."""
    block_indices = [np.flatnonzero(has_data(block)) for block in blocks]
    return _gather_at_stride(blocks, block_indices, max_count)


def sample_adjacent_pixels(
    blocks: list[np.ndarray], lags: tuple[int, ...], max_count: int
) -> np.ndarray:
    """Return up to about `max_count` transects along rows and columns, with no nodata.

    The result has shape (transects, lags, bands). `lags` are ascending pixel offsets from 0.
    """
    block_indices = []
    for block in blocks:
        valid_mask, (rows, cols) = has_data(block), block.shape[:2]
        flat_indices = np.arange(rows * cols).reshape(rows, cols)
        starts = (
            (flat_indices[:, : max(0, cols - lags[-1])], 1),
            (flat_indices[: max(0, rows - lags[-1])], cols),
        )
        indices = np.concatenate(
            [start.reshape(-1, 1) + step * np.array(lags) for start, step in starts]
        )
        block_indices.append(indices[valid_mask.ravel()[indices].all(axis=1)])
    return _gather_at_stride(blocks, block_indices, max_count)


def _gather_at_stride(
    blocks: list[np.ndarray], block_indices: list[np.ndarray], max_count: int
) -> np.ndarray:
    step = max(1, -(-sum(map(len, block_indices)) // max_count))
    return np.concatenate(
        [
            block.reshape(-1, block.shape[2])[flat_indices[::step]]
            for block, flat_indices in zip(blocks, block_indices, strict=True)
        ]
    )
