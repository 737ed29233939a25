"""Principal axes and k-means for small samples, where scikit-learn's overhead would dominate."""

import numpy as np

from hypermargin.core.scaling import compute_gain, compute_moments


def compute_principal_axes(spectra: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Return the bands' means, their standardising gains, and at most `count` leading axes."""
    mean, std = compute_moments(spectra)
    gain = compute_gain(std)
    scaled = (spectra - mean) * gain
    return mean, gain, np.linalg.eigh(scaled.T @ scaled)[1][:, ::-1][:, :count]


def compute_squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the (points, centres) squared Euclidean distances."""
    distances = np.square(centres).sum(axis=1) - 2 * points @ centres.T
    distances += np.square(points).sum(axis=1)[:, None]
    return distances.clip(min=0)


def cluster_points(
    points: np.ndarray, max_count: int, step_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return Lloyd's (1982) centres, from evenly spaced rows, and each point's centre index."""
    count = min(max_count, max(1, len(points) // 2))
    centres = points[np.linspace(0, len(points) - 1, count).astype(int)]
    for _ in range(step_count):
        nearest = compute_squared_distances(points, centres).argmin(axis=1)
        is_member = nearest == np.arange(len(centres))[:, None]
        is_member = is_member[is_member.any(axis=1)]
        centres = is_member @ points / is_member.sum(axis=1, keepdims=True)
    return centres, is_member.argmax(axis=0)
