"""Cross-validation folds that keep groups whole and every class in each training set.

An ``assign_*`` function returns each row's fold index, with −1 for a row that is never held out,
and `make_splits` converts those to ``(train, test)`` index arrays. Samples whose removal would
leave a training set without their class are never tested. There may be fewer than `n_folds` folds,
and none if no row can be held out.
"""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

Split = tuple[np.ndarray, np.ndarray]
Folds = list[Split]

# Holding out a larger fraction of a class leaves too few training samples.
MAX_FIELD_FRACTION = 0.85


def make_splits(fold_indices: np.ndarray) -> Folds:
    """Convert fold indices to ``(train, test)`` pairs, omitting a pair with no training rows."""
    masks = (fold_indices == fold for fold in np.unique(fold_indices[fold_indices >= 0]))
    return [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks if not mask.all()]


def make_group_folds(y: Any, groups: Any, n_folds: int = 5, random_state: Any = 0) -> Folds:
    """Make the splits of `assign_folds`."""
    return make_splits(assign_folds(y, groups, n_folds, random_state))


def make_spatial_folds(
    positions: np.ndarray, codes: Any, n_folds: int = 5, random_state: Any = 0
) -> Folds:
    """Make the splits of `assign_spatial_folds`."""
    return make_splits(assign_spatial_folds(positions, codes, n_folds, random_state))


def assign_folds(y: Any, groups: Any, n_folds: int = 5, random_state: Any = 0) -> np.ndarray:
    """Assign whole groups, or single rows if `groups` is None, to stratified folds.

    Fold indices are consecutive from 0. If a class would lie in one fold only, the group of its
    first row gets −1.
    """
    codes = _encode_values(y)
    group_ids = np.arange(len(codes)) if groups is None else _encode_values(groups)
    group_order = _order_groups(group_ids, codes, np.random.default_rng(random_state))
    fold_indices = (np.argsort(group_order) % n_folds)[group_ids]
    for code in range(codes.max() + 1):
        indices = np.flatnonzero(codes == code)
        if np.ptp(fold_indices[indices]) == 0:
            fold_indices[group_ids == group_ids[indices[0]]] = -1
    is_held_out = fold_indices >= 0
    fold_indices[is_held_out] = _encode_values(fold_indices[is_held_out])
    return fold_indices


def assign_shuffled_folds(
    codes: np.ndarray, n_folds: int, rng: np.random.RandomState
) -> np.ndarray:
    """Assign independent rows to folds round-robin, after one shuffle of each class.

    A class's only row gets −1.
    """
    fold_indices, offset = np.full(len(codes), -1), 0
    for code in np.unique(codes):
        indices = np.flatnonzero(codes == code)
        if len(indices) > 1:
            fold_indices[indices] = (offset + rng.permutation(len(indices))) % n_folds
            offset += len(indices)
    return fold_indices


def assign_spatial_folds(
    positions: np.ndarray, codes: Any, n_folds: int = 5, random_state: Any = 0
) -> np.ndarray:
    """Assign whole fields to folds, to prevent leakage between neighbouring pixels.

    A field above `MAX_FIELD_FRACTION` of its class is split into `n_folds` slices along its longer
    axis. `positions` is as in `find_fields`.
    """
    fields = find_fields(positions, codes)
    group_ids = fields * n_folds
    for field in np.unique(fields[is_dominant_field(fields, codes)]):
        indices = np.flatnonzero(fields == field)
        group_ids[indices] += slice_field(positions[indices], n_folds)
    return assign_folds(codes, group_ids, n_folds, random_state)


def slice_field(positions: np.ndarray, slice_count: int) -> np.ndarray:
    """Return each pixel's index among `slice_count` equal slices along the field's longer axis."""
    coordinates = positions[:, -2:]
    order = np.argsort(coordinates[:, np.ptp(coordinates, axis=0).argmax()], kind="stable")
    return np.argsort(order) * slice_count // len(order)


def find_fields(positions: np.ndarray, codes: Any, cell_size: int = 1) -> np.ndarray:
    """Return each pixel's field id: the index of its connected component within its class.

    `positions` holds (row, col) or (scene, row, col). Pixels are connected if their grid cells of
    `cell_size` × `cell_size` pixels are equal or adjacent, diagonals included.
    """
    rows, cols = (positions[:, -2:].astype(np.int64) // cell_size).T
    layer_ids = _encode_values(codes)
    if positions.shape[1] == 3:
        layer_ids = layer_ids + positions[:, 0].astype(np.int64) * (layer_ids.max() + 1)
    # One row and column of padding prevent adjacency between opposite borders.
    height, width = rows.max() + 2, cols.max() + 2
    cell_ids, cell_indices = np.unique(
        (layer_ids * height + rows) * width + cols, return_inverse=True
    )
    neighbour_ids = cell_ids[:, None] + [1, width - 1, width, width + 1]
    neighbour_indices = np.searchsorted(cell_ids, neighbour_ids).clip(max=len(cell_ids) - 1)
    is_occupied = cell_ids[neighbour_indices] == neighbour_ids
    edges = np.nonzero(is_occupied)[0], neighbour_indices[is_occupied]
    graph = coo_array((np.ones(len(edges[0]), bool), edges), shape=(len(cell_ids), len(cell_ids)))
    return connected_components(graph, directed=False)[1][cell_indices].astype(np.int64)


def is_dominant_field(fields: np.ndarray, codes: Any) -> np.ndarray:
    """Return whether each pixel's field exceeds `MAX_FIELD_FRACTION` of its class."""
    codes = _encode_values(codes)
    return np.bincount(fields)[fields] > MAX_FIELD_FRACTION * np.bincount(codes)[codes]


def _encode_values(values: Any) -> np.ndarray:
    return np.unique(np.asarray(values), return_inverse=True)[1].astype(np.int64)


def _order_groups(group_ids: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sort groups by their rarest class, and then by descending size with random jitter."""
    frequency_ranks = np.argsort(np.argsort(np.bincount(codes), kind="stable"))
    sizes = np.bincount(group_ids)
    min_ranks = np.full(len(sizes), len(frequency_ranks))
    np.minimum.at(min_ranks, group_ids, frequency_ranks[codes])
    return np.lexsort((-sizes * rng.uniform(1, 2, len(sizes)), min_ranks))
