"""Windowed access to stored pixel values.

A file's store keeps a path and no open handle, so it is thread-safe and fork-safe, and can be
pickled for cluster workers.
"""

import math
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from cachetools import LRUCache, cached

from hypermargin.core.sampling import MAX_SITE_PIXELS
from hypermargin.core.windows import Window

ARRAY_CACHE_BYTES = 256 << 20
_SAMPLE_CACHE_BYTES = 64 << 20
_MAX_MAPPED_BYTES = 16 << 20
_MIN_CHUNK_BYTES = 2 << 20  # decoding this outweighs opening the file
_MAX_CHUNK_BYTES = ARRAY_CACHE_BYTES // 2

Axes = tuple[int, ...]
"""The indices of a stored array's row axis, column axis and, if any, band axis.

Any other axis has length 1.
"""


class Store(Protocol):
    @property
    def block_rows(self) -> int:
        """The number of rows that are decoded together, and so should be read together."""

    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        """Return a ``(rows, cols, bands)`` array of the stored dtype. `bands` ascend from 0."""


def slice_window(array: Any, axes: Axes, window: Window, bands: Sequence[int]) -> np.ndarray:
    """Return `window` and `bands` of a sliceable array, in ``(rows, cols, bands)`` order."""
    first, last = min(bands), max(bands)
    slices = (*window.slices, slice(first, last + 1))
    key = tuple(slices[axes.index(axis)] if axis in axes else 0 for axis in range(array.ndim))
    block = np.atleast_3d(np.asarray(array[key]).transpose(np.argsort(np.argsort(axes))))
    if len(bands) == block.shape[2]:
        return block
    return block[:, :, np.subtract(bands, first)]


@dataclass(frozen=True)
class RawStore:
    """An uncompressed array at byte `offset` of a file."""

    path: Path
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]
    axes: Axes
    block_rows = 1

    @property
    def end_offset(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        block = np.empty((*window.shape, len(bands)), self.dtype.newbyteorder("="))
        # Mapped pages count as resident memory, so the file is mapped again for each chunk.
        split_axis = int(self.axes[1] < self.axes[0])
        stride_bytes = (self.end_offset - self.offset) // self.shape[self.axes[split_axis]]
        step = max(1, _MAX_MAPPED_BYTES // stride_bytes)
        for chunk in split_window(
            window, *((window.shape[0], step) if split_axis else (step, window.shape[1]))
        ):
            mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape)
            block[chunk.relative_to(window).slices] = slice_window(mapped, self.axes, chunk, bands)
        return block


@dataclass(frozen=True)
class CachedArrayStore:
    """An array that can only be decoded entirely, by ``decode(path, name)``, and so is cached."""

    path: Path
    name: str
    axes: Axes
    decode: Callable[[Path, str], np.ndarray]
    block_rows = 1

    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        array = load_cached(self.path, self.name, lambda: self.decode(self.path, self.name))
        return slice_window(array, self.axes, window, bands)


@dataclass(frozen=True)
class MemoryStore:
    """An array in this process: NumPy's, or one that computes its slices on demand."""

    array: Any
    axes: Axes
    block_rows = 1

    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        return slice_window(self.array, self.axes, window, bands)


@dataclass(frozen=True)
class ChunkedStore:
    """A cache in front of `source`, which is decoded in chunks of `chunk_shape`.

    `key` identifies the array within `path`, or by itself if `path` is None.
    """

    source: Store
    path: Path | None
    key: Hashable
    dtype: np.dtype
    shape: tuple[int, int, int]
    chunk_shape: tuple[int, int]
    is_band_sequential: bool = False

    @property
    def block_rows(self) -> int:
        return self.source.block_rows

    @property
    def reads_full_rows(self) -> bool:
        """Whether any window costs as much as the full width of its rows."""
        return self.chunk_shape[1] >= self.shape[1]

    def list_decoded_bands(self, bands: Sequence[int]) -> tuple[int, ...]:
        """Return the bands of the chunks that serve `bands`: all, unless few are far cheaper."""
        is_subset_cheaper = self.is_band_sequential and 4 * len(bands) <= self.shape[2]
        return tuple(bands if is_subset_cheaper else range(self.shape[2]))

    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        if math.prod(window.shape) > MAX_SITE_PIXELS:
            return self._read_chunks(window, bands)
        decoded_bands = self.list_decoded_bands(bands)
        read_window = partial(self._read_chunks, window, decoded_bands)
        key = self.key, window, decoded_bands
        pixels = load_cached(self.path, key, read_window, is_sample=True)
        return pixels.take(np.searchsorted(decoded_bands, bands), axis=2)

    def _read_chunks(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        (height, width), decoded_bands = self.chunk_shape, self.list_decoded_bands(bands)
        indices = np.searchsorted(decoded_bands, bands).tolist()
        block = np.empty((*window.shape, len(bands)), self.dtype.newbyteorder("="))
        for top, left in product(
            range(window.top - window.top % height, window.bottom, height),
            range(window.left - window.left % width, window.right, width),
        ):
            chunk = Window(top, left, top + height, left + width).expand(0, self.shape)
            decode_chunk = partial(self.source.read, chunk, decoded_bands)
            pixels = load_cached(self.path, (self.key, chunk, decoded_bands), decode_chunk)
            overlap = window.relative_to(chunk).expand(0, chunk.shape)
            target = chunk.relative_to(window).expand(0, window.shape)
            block[target.slices] = slice_window(pixels, (0, 1, 2), overlap, indices)
        return block


def choose_chunk_shape(
    shape: tuple[int, int, int],
    dtype: np.dtype,
    block_shape: Sequence[int],
    min_factor: int = 1,
) -> tuple[int, int]:
    """Return enough whole blocks to be worth decoding, or part of one too large to cache."""
    block_rows, block_cols = min(block_shape[0], shape[0]), min(block_shape[1], shape[1])
    row_bytes = block_cols * shape[2] * dtype.itemsize
    if (split_count := math.ceil(block_rows * row_bytes / _MAX_CHUNK_BYTES)) > 1:
        return math.ceil(block_rows / split_count), block_cols
    block_count = max(1, min_factor * _MIN_CHUNK_BYTES // (block_rows * row_bytes))
    across = 1 if block_cols == shape[1] else math.isqrt(block_count)
    return block_rows * (block_count // across), block_cols * across


def split_window(window: Window, height: int, width: int) -> list[Window]:
    """Split `window` along a grid of `height` × `width` tiles; an axis that fits is not split."""
    return [
        Window(top, left, bottom, right)
        for top, bottom in _split_range(window.top, window.bottom, height)
        for left, right in _split_range(window.left, window.right, width)
    ]


def _split_range(start: int, stop: int, size: int) -> list[tuple[int, int]]:
    if stop - start <= size:
        return [(start, stop)] if stop > start else []
    edges = [start, *range(start - start % size + size, stop, size), stop]
    return list(pairwise(edges))


class _ArrayCache:
    """A process-wide LRU cache of decoded arrays."""

    def __init__(self, capacity: int) -> None:
        # An item's size is capped at just over half the capacity, so one array of any size fits
        # with small ones (a scene with its mask), but two large ones never fit together.
        arrays: LRUCache[Hashable, np.ndarray] = LRUCache(
            capacity + 1, getsizeof=lambda array: min(array.nbytes, capacity // 2 + 1)
        )
        # With the condition, a thread waits for another that decodes the same key.
        self.load = cached(arrays, lambda key, _: key, condition=threading.Condition())(
            _decode_read_only
        )


def _decode_read_only(key: Hashable, decode: Callable[[], np.ndarray]) -> np.ndarray:
    array = decode().view()  # the decoder may return memory that is the caller's
    array.flags.writeable = False
    return array


def _reset_caches() -> None:
    _caches.update(arrays=_ArrayCache(ARRAY_CACHE_BYTES), samples=_ArrayCache(_SAMPLE_CACHE_BYTES))


_caches: dict[str, _ArrayCache] = {}
_reset_caches()
if hasattr(os, "register_at_fork"):
    # Another thread may hold a lock at the fork, and it does not exist in the child.
    os.register_at_fork(after_in_child=_reset_caches)


def load_cached(
    path: Path | None, name: Hashable, decode: Callable[[], np.ndarray], is_sample: bool = False
) -> np.ndarray:
    """Return the array `name` of `path`; call `decode` if it is not cached or the file changed.

    Samples have a cache of their own, so that the chunks that they are cut from do not evict them.
    """
    key = name
    if path is not None:
        status = path.stat()
        key = (path, name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _caches["samples" if is_sample else "arrays"].load(key, decode)
