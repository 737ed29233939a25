"""Labels as a list of pixels, whose memory does not depend on the size of the scene."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.threads import make_slices
from hypermargin.core.windows import Window

_CHUNK_PIXELS = 2**22


@dataclass(frozen=True, eq=False)
class SparseLabels:
    """The labelled pixels of a grid of `shape`, in row-major order."""

    shape: tuple[int, int]
    rows: np.ndarray
    cols: np.ndarray
    ids: np.ndarray

    @classmethod
    def from_chunks(
        cls, shape: tuple[int, ...], chunks: Iterable[tuple[Window, np.ndarray]]
    ) -> SparseLabels:
        """Collect the values other than 0 and NaN from disjoint windows and their arrays."""
        index_dtype = np.int32 if max(shape) < 2**31 else np.int64
        parts: list[Any] = [
            (np.empty(0, index_dtype), np.empty(0, index_dtype), np.empty(0, np.uint8))
        ]
        is_sorted = True
        for window, values in chunks:
            rows, cols = np.nonzero((values != 0) & (values == values))
            positions = rows + window.top, cols + window.left
            parts.append((*(axis.astype(index_dtype) for axis in positions), values[rows, cols]))
            is_sorted &= window.left == 0
        rows, cols, ids = map(np.concatenate, zip(*parts, strict=True))
        labels = cls((shape[0], shape[1]), rows, cols, ids)
        # Windows come in row-major order, so each row's columns already ascend.
        return labels if is_sorted else labels.select_pixels(np.argsort(rows, kind="stable"))

    @property
    def positions(self) -> np.ndarray:
        """The (pixels, 2) rows and columns."""
        return np.stack([self.rows, self.cols], axis=1, dtype=np.int64)

    def select_pixels(self, selection: np.ndarray) -> SparseLabels:
        """Return the pixels at `selection`, a mask or indices."""
        return SparseLabels(
            self.shape, self.rows[selection], self.cols[selection], self.ids[selection]
        )

    def crop_window(self, window: Window) -> SparseLabels:
        """Return the labels in `window`, on its own grid."""
        bounds = np.array([window.top, window.bottom], self.rows.dtype)
        span = slice(*self.rows.searchsorted(bounds))
        rows, cols, ids = (
            self.rows[span] - window.top,
            self.cols[span] - window.left,
            self.ids[span],
        )
        is_inside = (cols >= 0) & (cols < window.shape[1])
        return SparseLabels(window.shape, rows, cols, ids).select_pixels(is_inside)

    def find_shared_pixels(self, other: SparseLabels) -> np.ndarray:
        """Return the mask of the pixels that `other` labels too."""
        own, others = (np.ravel_multi_index((x.rows, x.cols), self.shape) for x in (self, other))
        return np.isin(own, others, kind="sort")

    def make_array(self, step: int = 1) -> np.ndarray:
        """Return every `step`-th row and column of the label map, with 0 for unlabelled."""
        labels = self.select_pixels((self.rows % step == 0) & (self.cols % step == 0))
        array = np.zeros([-(-size // step) for size in self.shape], self.ids.dtype)
        array[labels.rows // step, labels.cols // step] = labels.ids
        return array


def as_sparse_labels(labels: Any, shape: tuple[int, ...]) -> SparseLabels:
    """Validate `labels` for a scene of `shape`: an array, or an object with sparse `pixels`."""
    if isinstance(pixels := getattr(labels, "pixels", labels), SparseLabels):
        labels = pixels
    else:
        labels = np.asanyarray(labels)
    if labels.shape != tuple(shape[:2]):
        raise InputError(
            f"The labels have shape {labels.shape}, but the scene has {shape[0]} rows and "
            f"{shape[1]} columns. Give one label per pixel, with 0 for unlabelled."
        )
    if isinstance(labels, SparseLabels):
        return labels
    if labels.dtype.kind not in "buif":
        raise InputError(
            f"The labels are of type {labels.dtype}. Give whole numbers, with 0 for unlabelled."
        )
    sparse = SparseLabels.from_chunks(
        shape,
        (
            (Window(rows.start, 0, rows.stop, shape[1]), np.ma.filled(labels[rows], 0))
            for rows in make_slices(shape[0], max(1, _CHUNK_PIXELS // shape[1]))
        ),
    )
    ids = sparse.ids
    if (is_invalid := (ids < 0) | (ids != np.floor(ids)) | np.isinf(ids)).any():
        raise InputError(
            f"The labels contain the value {ids[is_invalid][0]}. "
            "Give positive whole numbers as classes, with 0 for unlabelled."
        )
    return SparseLabels(sparse.shape, sparse.rows, sparse.cols, ids.astype(np.int64))
