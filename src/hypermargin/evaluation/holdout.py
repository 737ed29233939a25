"""Selection of held-out labels that are representative of the unlabelled pixels of a map."""

from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hypermargin.evaluation.distances import compute_training_distances
from hypermargin.evaluation.folds import (
    assign_folds,
    assign_spatial_folds,
    find_fields,
    is_dominant_field,
    make_group_folds,
    slice_field,
)
from hypermargin.evaluation.sampling import subsample_systematic_per_group

_MERGE_CELL_SIZES = (2, 4, 8)
_MIN_DISTANCE_RATIO = 2
_DENSE_BORDER_FRACTION = 0.3  # of labelled pixels, adjacent to another class
_MIN_SUBSAMPLE_SIZE = 30
_MAP_SAMPLE_SIZE = 500
_MAX_DISTANCE = 24  # pixels; beyond this, distance no longer affects a classifier


class Holdout(NamedTuple):
    """Each labelled pixel's group id and fold index, which is −1 if it is never held out."""

    group_ids: np.ndarray
    fold_indices: np.ndarray


def hold_out_groups(codes: np.ndarray, groups: Any, n_folds: int, random_state: Any) -> Holdout:
    """Hold out whole groups, such as scans or patients."""
    fold_indices = assign_folds(codes, groups, n_folds, random_state)
    return Holdout(np.unique(groups, return_inverse=True)[1], fold_indices)


def hold_out_fields(
    positions: np.ndarray,
    codes: np.ndarray,
    map_sample: np.ndarray,
    n_folds: int,
    random_state: Any,
) -> Holdout:
    """Hold out whole fields, with every class in fold 0, or square blocks if labels are dense.

    Clustered points leak like the pixels of one polygon. Nearby labels of a class are therefore
    merged into one field until the distance from held-out to training pixels approximates that
    from `map_sample` to all labels, after Milà and others (2022). `positions` is as in
    `find_fields`, and `map_sample` is a sample of the map's (row, col).
    """
    map_distance = _compute_median_distance(map_sample, positions[:, -2:])
    target_distance = 0.55 * min(_MAX_DISTANCE, map_distance)
    if _is_densely_labelled(positions, codes):
        block_ids = _assign_blocks(positions, target_distance)
        return hold_out_groups(codes, block_ids, n_folds, random_state)
    holdout = _assign_field_folds(positions, codes, 1, n_folds, random_state)
    tested_class_count = _count_tested_classes(holdout, codes)
    distance = _compute_holdout_distance(holdout, positions)
    for cell_size in _MERGE_CELL_SIZES:
        if distance >= target_distance:
            break
        candidate = _assign_field_folds(positions, codes, cell_size, n_folds, random_state)
        if _count_tested_classes(candidate, codes) < max(2, tested_class_count / 2):
            break
        # If classes are interspersed, merging adds no distance and only removes training samples.
        candidate_distance = _compute_holdout_distance(candidate, positions)
        if candidate_distance >= _MIN_DISTANCE_RATIO * distance:
            holdout, distance = candidate, candidate_distance
    return holdout


def select_holdout(
    positions: np.ndarray,
    codes: np.ndarray,
    map_shape: tuple[int, ...],
    min_class_count: float,
    n_folds: int,
    rng: np.random.Generator,
) -> Holdout:
    """Hold out whole scenes, else whole fields, else slices of fields.

    The first strategy that tests `min_class_count` classes is used. `positions` holds
    (scene, row, col). The result's groups are the intersections of fields with folds.
    """

    def has_min_class_count(fold_indices: np.ndarray) -> bool:
        return len(np.unique(codes[fold_indices >= 0])) >= min_class_count

    fold_indices = assign_folds(codes, positions[:, 0], n_folds, rng)
    if not has_min_class_count(fold_indices):
        map_sample = rng.random((_MAP_SAMPLE_SIZE, 2)) * map_shape[:2]
        fold_indices = hold_out_fields(positions, codes, map_sample, n_folds, rng).fold_indices
    if not has_min_class_count(fold_indices):
        fold_indices = assign_spatial_folds(positions, codes, n_folds, rng)
    return Holdout(find_fields(positions, codes) * n_folds + fold_indices.clip(min=0), fold_indices)


def assign_tuning_folds(
    positions: np.ndarray,
    codes: np.ndarray,
    map_shape: tuple[int, ...],
    n_folds: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Assign every pixel to one of at most `n_folds` folds, for tuning and calibration.

    Folds hold whole scenes if each class is then in two folds, and otherwise the groups of
    `hold_out_fields`. What that never holds out, such as a class's only field, is sliced, since
    calibration needs an out-of-fold prediction of each class. A class's only pixel gets −1.
    `positions` holds (scene, row, col).
    """
    fold_indices = assign_folds(codes, positions[:, 0], n_folds, rng)
    if (fold_indices >= 0).all():
        return fold_indices
    map_sample = rng.random((_MAP_SAMPLE_SIZE, 2)) * map_shape[:2]
    fold_indices = hold_out_fields(positions, codes, map_sample, n_folds, rng).fold_indices
    slice_count = max(2, fold_indices.max() + 1) if fold_indices.max() >= 0 else n_folds
    for code in np.unique(codes[fold_indices < 0]):
        indices = np.flatnonzero((codes == code) & (fold_indices < 0))
        if np.count_nonzero(codes == code) > 1:
            fold_indices[indices] = slice_field(positions[indices], slice_count)
    return fold_indices


def select_test_pixels(holdout: Holdout) -> np.ndarray:
    """Return the held-out pixels' indices, subsampling groups above the median size.

    Errors within a group are correlated, so one large field would dominate the estimate.
    """
    indices = np.flatnonzero(holdout.fold_indices >= 0)
    group_ids = holdout.group_ids[indices]
    group_sizes = np.unique(group_ids, return_counts=True)[1]
    max_count = max(_MIN_SUBSAMPLE_SIZE, int(np.median(group_sizes)))
    return indices[subsample_systematic_per_group(group_ids, max_count)]


def _is_densely_labelled(positions: np.ndarray, codes: np.ndarray) -> bool:
    """Return whether classes border each other, so that other classes surround a held-out field."""
    step = -(-len(codes) // 1000)
    distances, neighbour_indices = KDTree(positions, balanced_tree=False).query(
        positions[::step], k=range(1, 6)
    )
    is_adjacent = distances <= 1
    is_other_class = codes[np.where(is_adjacent, neighbour_indices, 0)] != codes[::step, None]
    return bool(np.mean((is_adjacent & is_other_class).any(axis=1)) > _DENSE_BORDER_FRACTION)


def _assign_blocks(positions: np.ndarray, distance: float) -> np.ndarray:
    """Return each pixel's id in a grid of square blocks.

    Pixels lie about `distance` from their block's edge, or less if there are few `positions`.
    """
    block_size = max(8, min(int(6 * distance), isqrt(len(positions) // 8)))
    cells = np.c_[positions[:, :-2], positions[:, -2:] // block_size]
    return np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1)


def _assign_field_folds(
    positions: np.ndarray, codes: np.ndarray, cell_size: int, n_folds: int, random_state: Any
) -> Holdout:
    fields = find_fields(positions, codes, cell_size)
    is_eligible = ~is_dominant_field(fields, codes)
    fold_indices = np.full(len(codes), -1)
    for code in np.unique(codes):
        indices = np.flatnonzero(codes == code)
        splits = make_group_folds(codes[indices], fields[indices], n_folds, random_state)
        test_sets = [indices[test][is_eligible[indices[test]]] for _, test in splits]
        # Fold 0 may be the only one evaluated, so it is the closest to 1 / n_folds of the class.
        test_sets.sort(key=lambda test_set: abs(len(test_set) - len(indices) / n_folds))
        for fold, test_set in enumerate(filter(len, test_sets)):
            fold_indices[test_set] = fold
    return Holdout(fields, fold_indices)


def _count_tested_classes(holdout: Holdout, codes: np.ndarray) -> int:
    return len(np.unique(codes[holdout.fold_indices >= 0]))


def _compute_holdout_distance(holdout: Holdout, positions: np.ndarray) -> float:
    """Compute the median distance from fold 0 to the other pixels; inf if fold 0 is empty."""
    is_held_out, coordinates = holdout.fold_indices == 0, positions[:, -2:]
    if not is_held_out.any():
        return np.inf
    return _compute_median_distance(coordinates[is_held_out], coordinates[~is_held_out])


def _compute_median_distance(queries: np.ndarray, positions: np.ndarray) -> float:
    step = -(-len(queries) // _MAP_SAMPLE_SIZE)
    return float(np.median(compute_training_distances(queries[::step], positions)))
