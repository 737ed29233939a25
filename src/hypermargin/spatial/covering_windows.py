"""Recovery of the windows in which labels were drawn, since a label map records no centres."""

import heapq

import numpy as np

from hypermargin.spatial.offsets import make_window_offsets
from hypermargin.spatial.training import TrainingSet


def find_covering_windows(training: TrainingSet, size: int) -> np.ndarray:
    """Cover each class's pixels with `size` × `size` windows, by lazy greedy set cover.

    Each row contains the `training` indices of one window's pixels, centre first, with −1 for
    pixels that are unlabelled or of another class.
    """
    neighbours = _find_same_class_neighbours(training, size)
    uncovered = np.r_[np.ones(len(neighbours), dtype=bool), False]  # a sentinel for index −1
    gains = np.count_nonzero(neighbours >= 0, axis=1)
    queue = sorted(zip((-gains).tolist(), range(len(neighbours)), strict=True))
    centres = []
    while queue:
        cached_priority, centre = heapq.heappop(queue)
        gain = np.count_nonzero(uncovered[neighbours[centre]])
        if gain == -cached_priority:
            centres.append(centre)
            uncovered[neighbours[centre]] = False
        elif gain:
            heapq.heappush(queue, (-gain, centre))
    return neighbours[centres]


def _find_same_class_neighbours(training: TrainingSet, size: int) -> np.ndarray:
    # Padding by `size` prevents an offset from wrapping into another row or scene.
    _, height, width = training.positions.max(axis=0) + size
    keys = training.positions @ (height * width, width, 1)
    neighbour_keys = keys[:, None] + np.r_[0, make_window_offsets(size) @ (width, 1)]
    indices = np.searchsorted(keys, neighbour_keys).clip(max=len(keys) - 1)
    is_labelled = keys[indices] == neighbour_keys
    is_same_class = training.codes[indices] == training.codes[:, None]
    return np.where(is_labelled & is_same_class, indices, -1)
