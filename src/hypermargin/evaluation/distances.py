"""Distances from pixels to the nearest training pixel."""

import numpy as np
from scipy.spatial import KDTree


def compute_training_distances(positions: np.ndarray, training_positions: np.ndarray) -> np.ndarray:
    """Compute the distance in pixels from each (row, col) to the nearest training position."""
    return KDTree(training_positions, balanced_tree=False).query(positions)[0]


def summarize_distances(distances: np.ndarray) -> dict[str, float]:
    """Return the median distance, and the fractions that are adjacent and within 5 pixels."""
    return {
        "median_distance": float(np.median(distances)),
        "share_adjacent": float(np.mean(distances < 1.5)),
        "share_within_5": float(np.mean(distances <= 5)),
    }
