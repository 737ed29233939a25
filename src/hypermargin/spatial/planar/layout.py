"""The layout of planar images, conversion to and from it, and the launch of kernels on them.

An image is a C-ordered float32 array of shape (rows, channels, width). Its pixels start at column
`PADDING`, and the other columns count as nodata, so a kernel can read whole vectors at any pixel.
All values are finite, even at nodata. A mask is an image with one channel: 1 at data, else 0.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from hypermargin.core.compilation.cuda import BLOCK_SIZE, launch_kernel
from hypermargin.core.compilation.simd import LANE_COUNT
from hypermargin.core.devices import get_namespace, is_on_gpu, make_chunks

PADDING = LANE_COUNT

_CACHE_LINE_BYTES = 64
_CHUNK_VALUES = 2**18
_MAX_GPU_SCRATCH_VALUES = 2**26
_LIST_COLUMNS = 240  # of an image that holds a list of pixels


def allocate_image(
    like: np.ndarray, channel_count: int, padding_value: Any = 0, row_count: int | None = None
) -> np.ndarray:
    """Return an image with the rows, width and device of `like`. Only its padding is set."""
    shape = len(like) if row_count is None else row_count, channel_count, like.shape[2]
    return _allocate_padded(like, shape, padding_value)


def allocate_like_block(block: np.ndarray, channel_count: int) -> np.ndarray:
    """Return an image for the pixels of a (rows, cols, …) array. Only its padding is set."""
    rows, cols = block.shape[:2]
    width = 2 * PADDING + cols + -cols % LANE_COUNT
    if width % (4 * LANE_COUNT) == 0:  # a pixel's channels would share a few cache sets
        width += LANE_COUNT
    image = _allocate_padded(block, (rows, channel_count, width), 0)
    image[..., PADDING + cols : -PADDING] = 0
    return image


def copy_image(image: np.ndarray) -> np.ndarray:
    out = _allocate_aligned(image, image.shape)
    out[...] = image
    return out


def make_row_chunks(image: np.ndarray, channel_count: int) -> list[slice]:
    """Split the rows of `image`, so that `channel_count` channels of a chunk stay in the cache."""
    row_size = channel_count * image.shape[2]
    return make_chunks(image, _CHUNK_VALUES // row_size, 4 * row_size)


def map_row_chunks(function: Callable[[slice], None], image: np.ndarray) -> None:
    for rows in make_row_chunks(image, image.shape[1]):
        function(rows)


def get_pixel_view(image: np.ndarray, cols: int) -> np.ndarray:
    """Return a (rows, cols, channels) view of the first `cols` pixels of each row."""
    return image[..., PADDING : PADDING + cols].transpose(0, 2, 1)


def make_image(block: np.ndarray) -> np.ndarray:
    """Convert a finite (rows, cols, channels) array to an image."""
    image = allocate_like_block(block, block.shape[2])
    get_pixel_view(image, block.shape[1])[...] = block
    return image


def pack_pixels(pixels: np.ndarray) -> np.ndarray:
    """Arrange finite (pixels, channels) values as an image, for pixelwise operations."""
    count, channel_count = pixels.shape
    rows = max(1, -(-count // _LIST_COLUMNS))
    block = get_namespace(pixels).zeros((rows * _LIST_COLUMNS, channel_count), np.float32)
    block[:count] = pixels
    return make_image(block.reshape(rows, _LIST_COLUMNS, channel_count))


def unpack_pixels(image: np.ndarray, count: int) -> np.ndarray:
    """Return the first `count` pixels of an image that is arranged as by `pack_pixels`."""
    return get_pixel_view(image, _LIST_COLUMNS).copy().reshape(-1, image.shape[1])[:count]


def run_kernel(kernel: Any, *arguments: Any, scratch_shape: tuple[int, int] | None = None) -> None:
    """Run `kernel` on the device of its last argument, the output image.

    With `scratch_shape`, the kernel also receives an array of that shape for each lane or thread.
    """
    out = arguments[-1]
    if not is_on_gpu(out):
        scratch = [_allocate_aligned(out, (*scratch_shape, LANE_COUNT))] if scratch_shape else []
        kernel(*arguments, *scratch)
        return
    rows, cols, scratch = len(out), -(-out.shape[2] // BLOCK_SIZE) * BLOCK_SIZE, []
    if scratch_shape:
        rows = max(1, min(rows, _MAX_GPU_SCRATCH_VALUES // (prod(scratch_shape) * cols)))
        scratch = [_allocate_aligned(out, (*scratch_shape, rows * cols))]
    launch_kernel(kernel, (rows, 1, cols), *arguments, *scratch)


def _allocate_padded(like: np.ndarray, shape: tuple[int, int, int], value: float) -> np.ndarray:
    image = _allocate_aligned(like, shape)
    image[..., :PADDING] = value
    image[..., -PADDING:] = value
    return image


def _allocate_aligned(like: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return an uninitialised float32 array whose vectors do not straddle cache lines."""
    if is_on_gpu(like):
        return get_namespace(like).empty(shape, np.float32)
    size = 4 * prod(shape)
    buffer = np.empty(size + _CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, np.float32, buffer, -buffer.ctypes.data % _CACHE_LINE_BYTES)
