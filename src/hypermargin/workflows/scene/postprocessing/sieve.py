"""Merging of a map's small regions into their neighbours, in bounded memory.

rasterio's sieve works on arrays, so the map is stored in a temporary file and sieved in place, one
block at a time. The blocks depend on the map's shape alone, and not on the tiles of prediction.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise, product
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import rasterio.features
from scipy import ndimage

from hypermargin.core.progress import Progress
from hypermargin.core.windows import Window
from hypermargin.spatial.tiles import Tile

_MAX_BLOCK_SIZE = 2048
_MAX_HALO = 512
_CODE_DTYPE = np.dtype(np.uint16)  # 0 is nodata, and i + 1 is the class at index i
_STAGE = "Merging small regions"


def sieve_tiles(
    tiles: Iterable[tuple[Window, Tile]],
    shape: tuple[int, int],
    classes: np.ndarray,
    min_pixel_count: int,
    temporary_directory: Path | None,
    progress: Progress,
) -> Iterator[tuple[Window, Tile]]:
    """Consume all `tiles`, then yield them with regions below `min_pixel_count` merged.

    Regions are 8-connected. Probabilities are unchanged. The temporary files take 2 bytes a pixel,
    and 4 more for the novelty and for each of `classes`.
    """
    ids = np.concatenate([np.zeros(1, classes.dtype), classes])
    with (
        TemporaryFile(dir=temporary_directory) as code_file,
        TemporaryFile(dir=temporary_directory) as probability_file,
    ):
        # A full disk raises here, whereas a write to a sparse memory map would crash.
        code_file.writelines(bytes(shape[1] * _CODE_DTYPE.itemsize) for _ in range(shape[0]))
        code_file.flush()
        windows = []
        for window, tile in tiles:
            assert tile.probabilities is not None and tile.novelty is not None
            windows.append(window)
            _map_codes(code_file, shape)[window.slices] = np.searchsorted(ids, tile.classes)
            for layers in tile.probabilities, tile.novelty:
                probability_file.write(np.ascontiguousarray(layers, np.float32).data)
        blocks = _plan_blocks(shape, min(min_pixel_count, _MAX_HALO))
        for done, block in enumerate(blocks):
            progress(_STAGE, done, len(blocks))
            _sieve_block(_map_codes(code_file, shape), block, min_pixel_count)
        progress(_STAGE, len(blocks), len(blocks))
        probability_file.seek(0)
        for window in windows:
            probabilities = np.empty((*window.shape, len(classes)), np.float32)
            novelty = np.empty(window.shape, np.float32)
            for layers in probabilities, novelty:
                probability_file.readinto(layers.data)
            codes = _map_codes(code_file, shape)[window.slices].astype(int)
            confidence = np.take_along_axis(probabilities, codes[..., None] - 1, axis=2)[..., 0]
            yield window, Tile(ids[codes], novelty, confidence, probabilities)


def _map_codes(code_file: IO[bytes], shape: tuple[int, int]) -> np.ndarray:
    """Return a memory map for one access, since mapped pages count as resident memory."""
    return np.memmap(code_file, _CODE_DTYPE, "r+", shape=shape)


def _plan_blocks(shape: tuple[int, int], halo: int) -> list[Window]:
    """Return a grid of blocks of near-equal size, each expanded by `halo`."""
    row_ranges, col_ranges = (
        pairwise(np.linspace(0, size, -(-size // _MAX_BLOCK_SIZE) + 1, dtype=int).tolist())
        for size in shape
    )
    return [
        Window(top, left, bottom, right).expand(halo, shape)
        for (top, bottom), (left, right) in product(row_ranges, col_ranges)
    ]


def _sieve_block(map_codes: np.ndarray, block: Window, min_pixel_count: int) -> None:
    """Sieve `block` of `map_codes` in place, except for regions whose size it does not show."""
    codes = np.array(map_codes[block.slices])
    mask = codes != 0
    # In the order of the edges that np.rot90 turns to the top.
    is_inner_edge = (
        block.top > 0,
        block.right < map_codes.shape[1],
        block.bottom < map_codes.shape[0],
        block.left > 0,
    )
    for turn_count in np.flatnonzero(is_inner_edge):
        _exclude_cut_regions(
            np.rot90(codes, turn_count), np.rot90(mask, turn_count), min_pixel_count
        )
    # One pass leaves two small regions that are each other's largest neighbour.
    while True:
        sieved = rasterio.features.sieve(codes, min_pixel_count, mask=mask, connectivity=8)
        if np.array_equal(sieved, codes):
            break
        codes = sieved
    map_codes[block.slices] = codes


def _exclude_cut_regions(codes: np.ndarray, mask: np.ndarray, min_pixel_count: int) -> None:
    """Clear `mask` at small regions that touch the top row, since they may continue above it."""
    strip = codes[:min_pixel_count]  # a region that extends beyond this is not small
    for code in np.setdiff1d(strip[0], [0]):
        region_ids, _ = ndimage.label(strip == code, np.ones((3, 3)))
        edge_ids = np.setdiff1d(region_ids[0], [0])
        sizes = np.bincount(region_ids[region_ids > 0])[edge_ids]
        mask[:min_pixel_count][np.isin(region_ids, edge_ids[sizes < min_pixel_count])] = False
