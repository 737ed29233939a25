"""Neighbourhoods as lists of (row, column) offsets."""

from numbers import Integral
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError


def check_window(size: Any, min_size: int = 1) -> int:
    """Return the window `size` as an int, after checking that it is odd and at least `min_size`."""
    if not isinstance(size, Integral) or int(size) < min_size or size % 2 == 0:
        raise InputError(
            f"The window size is {size!r}. "
            f"Give an odd number of at least {min_size}, such as 3 or 5."
        )
    return int(size)


def make_window_offsets(size: int) -> np.ndarray:
    """Return the offsets in a square window of odd `size`, excluding its centre."""
    offsets = np.indices((size, size)).reshape(2, -1).T - size // 2
    return offsets[offsets.any(axis=1)]


def make_rings(radius: float) -> dict[str, np.ndarray]:
    """Return the offsets at each Euclidean distance up to `radius`, by name, nearest first."""
    # The tolerance accepts 1.41 for √2 and 2.82 for √8.
    max_squared_distance = (radius + 0.01) ** 2
    offsets = make_window_offsets(2 * int(max_squared_distance**0.5) + 1)
    squared_distances = np.square(offsets).sum(axis=1)
    ring_squares = np.unique(squared_distances[squared_distances <= max_squared_distance])
    return {
        f"ring {_format_square_root(square)}": offsets[squared_distances == square]
        for square in ring_squares.tolist()
    }


def get_halo_radius(offsets: np.ndarray | None) -> int:
    """Return the maximum absolute row or column offset, or 0 if `offsets` is None."""
    return 0 if offsets is None else int(np.abs(offsets).max())


def _format_square_root(square: int) -> str:
    root = round(square**0.5)
    return str(root) if root * root == square else f"√{square}"
