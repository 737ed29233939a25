import numpy as np
import pytest

from hypermargin.evaluation.distances import compute_training_distances, summarize_distances


def test_distance_summary_reports_median_and_fractions():
    distances = compute_training_distances(np.array([[1, 1], [3, 4], [0, 9]]), np.array([[0, 0]]))
    assert summarize_distances(distances) == pytest.approx(
        {"median_distance": 5, "share_adjacent": 1 / 3, "share_within_5": 2 / 3}
    )
