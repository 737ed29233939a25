"""Automatic selection of the subset size."""

from collections.abc import Sequence

import numpy as np

from hypermargin.selection.criteria.base import Criterion
from hypermargin.selection.score_cache import ScoredSubset


def choose_size(path: Sequence[ScoredSubset], criterion: Criterion) -> ScoredSubset:
    """Choose from `path`, the best subset of each size in ascending order of size.

    The result is the smallest subset within one standard error of the best. A filter whose curve
    rises or plateaus has no informative maximum, so its result is the knee of the curve.
    """
    best = max(path, key=lambda entry: entry.score)
    is_non_decreasing = criterion.monotone or path[-1].score >= best.score - 0.02 * abs(best.score)
    if is_non_decreasing and not criterion.held_out and not best.error:
        return _find_knee(path)
    return next(entry for entry in path if entry.score >= best.score - best.error)


def _find_knee(path: Sequence[ScoredSubset]) -> ScoredSubset:
    """Return the point furthest above the chord between the endpoints of `path`."""
    sizes, scores = np.array([(len(entry.subset), entry.score) for entry in path]).T
    chord_offsets = scores - np.interp(sizes, sizes[[0, -1]], scores[[0, -1]])
    knee_index = chord_offsets.argmax() if chord_offsets.max() > 0 else len(path) - 1
    # On a flat curve the maximum offset is noise, so stop at the start of the plateau.
    plateau_index = np.argmax(scores >= scores.max() - 0.01 * abs(scores.max()))
    return path[min(int(knee_index), int(plateau_index))]
