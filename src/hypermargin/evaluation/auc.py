"""The area under the ROC curve, for inner loops where library calls are too slow."""

import numpy as np


def compute_aucs(scores: np.ndarray, is_event: np.ndarray) -> np.ndarray:
    """Compute the AUC of each row of float32 `scores`; 0.5 if `is_event` is constant.

    Scores tie if their 16 most significant bits agree, since a matrix product can round equal
    samples differently. Integers up to 65,536 therefore stay distinct.

    The class is stored in each score's lowest bit, so that a direct sort, which is much faster than
    an argsort, ranks it. Sorting with the bit set for each class in turn counts ties as half.
    """
    sample_count, event_count = len(is_event), int(is_event.sum())
    if event_count in (0, sample_count):
        return np.full(len(scores), 0.5)
    ranks, truncated = np.arange(sample_count, dtype=np.float64), scores.view(np.int32) & ~0xFF

    def sum_ranks(mask: np.ndarray) -> np.ndarray:
        keys = truncated | mask
        keys.view(np.float32).sort()
        return (keys & 1) @ ranks

    rank_sums = (sum_ranks(is_event) + ranks.sum() - sum_ranks(~is_event)) / 2
    pair_count = event_count * (sample_count - event_count)
    return (rank_sums - event_count * (event_count - 1) / 2) / pair_count
