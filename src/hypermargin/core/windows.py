"""Rectangular pixel windows, and scenes that can be read window by window."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from hypermargin.core.conversion import convert_scene
from hypermargin.core.errors import InputError
from hypermargin.core.threads import make_slices, thread_map

_CHUNK_VALUES = 2**22


class Window(NamedTuple):
    """Rows ``top:bottom`` and columns ``left:right`` of a scene."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def from_shape(cls, shape: tuple[int, ...]) -> Window:
        return cls(0, 0, shape[0], shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        """The row and column slices that index this window in a scene array."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def centre(self) -> tuple[float, float]:
        """The fractional row and column of the middle."""
        return (self.top + self.bottom) / 2, (self.left + self.right) / 2

    def intersect(self, other: Window) -> Window:
        """Return the part that `other` covers too. If there is none, a side is not positive."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        return Window(top, left, min(self.bottom, other.bottom), min(self.right, other.right))

    def overlaps(self, other: Window) -> bool:
        return min(self.intersect(other).shape) > 0

    def expand(self, halo: int, shape: tuple[int, ...]) -> Window:
        """Return this window with `halo` more pixels on each side, clipped to `shape`."""
        return Window(
            max(self.top - halo, 0),
            max(self.left - halo, 0),
            min(self.bottom + halo, shape[0]),
            min(self.right + halo, shape[1]),
        )

    def subsample(self, step: int) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """Return the slices of every `step`-th scene pixel: in this window, and among all such."""
        source = slice(-self.top % step, None, step), slice(-self.left % step, None, step)
        return source, Window(*(-(-edge // step) for edge in self)).slices

    def relative_to(self, outer: Window) -> Window:
        """Return this window in coordinates relative to the top left corner of `outer`."""
        return Window(
            self.top - outer.top,
            self.left - outer.left,
            self.bottom - outer.top,
            self.right - outer.left,
        )


class CacheLimits(NamedTuple):
    """How to traverse a compressed scene, so that adjacent tiles share its decoded blocks.

    A source may offer these as its attribute ``cache_limits``.
    """

    tile_rows: int
    """The maximum height of a tile with its halo."""
    panel_cols: int
    """The maximum width of the vertical panels that are finished one after another."""
    cache_bytes: int = 0
    """The memory that the decoded blocks take."""


@runtime_checkable
class WindowSource(Protocol):
    """A scene that need not fit in memory. Sources can be pickled, and read from any thread."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of rows, columns and bands."""

    def read(self, window: Window) -> np.ndarray:
        """Return a C-ordered float32 ``(rows, cols, bands)`` array, with NaN for nodata.

        The caller must not write to it. A pixel counts as nodata if any band is not finite.
        """


class ArraySource:
    """A window source backed by an in-memory or memory-mapped array."""

    def __init__(self, cube: Any) -> None:
        self.cube = np.asanyarray(cube)
        if self.cube.ndim != 3 or self.cube.dtype.kind not in "buif" or not self.cube.size:
            raise InputError(
                "A cube must be a numeric array of shape (rows, cols, bands), "
                f"but this is {self.cube.dtype} of shape {self.cube.shape}."
            )

    @property
    def shape(self) -> tuple[int, int, int]:
        rows, cols, bands = self.cube.shape
        return rows, cols, bands

    def read(self, window: Window) -> np.ndarray:
        block = self.cube[window.slices]
        if block.dtype == np.float32 and block.flags.c_contiguous:
            return np.asarray(np.ma.filled(block, np.nan))
        out = np.empty(block.shape, np.float32)

        def copy_rows(rows: slice) -> None:
            out[rows] = np.ma.filled(block[rows].astype(np.float32, copy=False), np.nan)

        thread_map(copy_rows, make_slices(len(out), 1 + _CHUNK_VALUES // out[0].size))
        return out


def as_source(cube: Any) -> WindowSource:
    """Return `cube` as a window source: itself, a scene, or an `ArraySource`."""
    cube = convert_scene(cube)
    return cube if isinstance(cube, WindowSource) else ArraySource(cube)
