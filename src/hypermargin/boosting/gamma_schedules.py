"""Schedules that narrow an RBF kernel when boosting stalls (Li, Wang and Sung, 2005)."""

from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.validation import is_positive

_MAX_SCHEDULE_LENGTH = 10_000


def make_gamma_schedule(setting: Any, name: str) -> list[float]:
    """Expand `setting`, a number or ``(first, step, maximum)``, to a list of γ values."""
    if is_positive(setting):
        return [float(setting)]
    if _is_range(setting):
        first, step, maximum = map(float, setting)
        length = int((maximum - first) / step + 1e-9) + 1  # the maximum is inclusive
        if length <= _MAX_SCHEDULE_LENGTH:
            return [float(f"{first + i * step:.12g}") for i in range(length)]
    raise InputError(
        f'{name} is {setting!r}. Give "auto", a positive number, or (first, step, maximum) '
        f"with at most {_MAX_SCHEDULE_LENGTH} increasing steps."
    )


def make_automatic_schedule(X: np.ndarray) -> list[float]:
    """Return γ = 1/σ² for σ = 12d, 12d/2, …, d; d is the mean nearest-neighbour distance."""
    from sklearn.neighbors import NearestNeighbors  # slow to import

    unique_rows = np.unique(X, axis=0)  # duplicate rows would bias the distances to 0
    if len(unique_rows) < 2:
        return [1.0]
    unique_rows = unique_rows - unique_rows.mean(axis=0)
    queries = unique_rows[:: -(-len(unique_rows) // 1000)]
    distances, _ = NearestNeighbors(n_neighbors=2).fit(unique_rows).kneighbors(queries)
    spacing = float(distances[:, 1].mean()) or 1.0
    return [(step / (12 * spacing)) ** 2 for step in range(1, 13)]


def _is_range(setting: Any) -> bool:
    return (
        isinstance(setting, list | tuple)
        and len(setting) == 3
        and all(map(is_positive, setting))
        and setting[0] <= setting[2]
    )


def is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == "auto"
