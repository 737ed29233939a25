"""A test of equal accuracy for two methods, whose observations are fields instead of pixels."""

from typing import NamedTuple

import numpy as np
from scipy import fft, special

from hypermargin.evaluation.folds import find_fields

_GRID_SIZE = 4  # cells along each axis of the image


class McNemarResult(NamedTuple):
    """The counts of samples that only one method predicts correctly, and the two-sided p-value."""

    only_first: int
    only_second: int
    p_value: float


def find_test_fields(truth: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the field id of each labelled (row, col) in `positions`.

    Fields are the connected labelled areas of `truth`, whatever their classes, since errors are
    correlated across a shared boundary too. An area with over 1/16 of the labels is split by a
    4 × 4 grid over the image, or wall-to-wall truth would be one observation: each single-class
    region goes to the cell of its centroid, or is cut along the grid if it is larger than a cell.
    """
    flat_indices = np.flatnonzero(truth)
    labelled = np.column_stack(np.unravel_index(flat_indices, truth.shape))
    area_ids = find_fields(labelled, np.zeros(len(labelled), int))
    region_ids = find_fields(labelled, truth.flat[flat_indices])
    area_sizes, region_sizes = np.bincount(area_ids), np.bincount(region_ids)
    centroids = np.column_stack([np.bincount(region_ids, c) // region_sizes for c in labelled.T])
    test_indices = np.searchsorted(flat_indices, np.ravel_multi_index(positions.T, truth.shape))
    area_ids, region_ids = area_ids[test_indices], region_ids[test_indices]
    cell_area = truth.size / _GRID_SIZE**2
    points = np.where(region_sizes[region_ids, None] > cell_area, positions, centroids[region_ids])
    cell_ids = (points.astype(int) * _GRID_SIZE // truth.shape) @ [_GRID_SIZE, 1]
    cell_ids[area_sizes[area_ids] <= len(labelled) / _GRID_SIZE**2] = 0
    return np.unique(area_ids * _GRID_SIZE**2 + cell_ids, return_inverse=True)[1]


def compute_mcnemar_test(
    first_correct: np.ndarray, second_correct: np.ndarray, field_ids: np.ndarray
) -> McNemarResult:
    """Compute McNemar's exact test for samples that are correlated within fields.

    This is Fisher's (1935) sign-flip permutation test on each field's difference in correct
    samples: under the null hypothesis, the methods are exchangeable in each field. If every field
    is one sample, it equals McNemar's exact test. `field_ids` are non-negative integers.
    """
    differences = first_correct.astype(np.int8) - second_correct
    only_first, only_second = (int(np.count_nonzero(differences == sign)) for sign in (1, -1))
    field_differences = np.bincount(field_ids, differences).astype(np.int64)
    positive_sum = field_differences.clip(min=0).sum()
    negative_sum = -field_differences.clip(max=0).sum()
    if positive_sum == negative_sum:
        return McNemarResult(only_first, only_second, 1.0)
    magnitudes = np.abs(field_differences[field_differences != 0])
    distribution = _compute_subset_sum_distribution(*np.unique(magnitudes, return_counts=True))
    tail = distribution[: min(positive_sum, negative_sum) + 1].sum()
    return McNemarResult(only_first, only_second, float(np.clip(2 * tail, 0, 1)))


def _compute_subset_sum_distribution(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Compute the probability of each sum of a random subset of `counts` copies of `values`."""
    size = int(values @ counts) + 1
    if len(values) == 1:
        distribution = np.zeros(size)
        cumulative = special.bdtr(np.arange(counts[0] + 1), counts[0], 0.5)
        distribution[:: values[0]] = np.diff(cumulative, prepend=0)
        return distribution
    fft_size = fft.next_fast_len(size, real=True)
    first, second = (
        fft.rfft(_compute_subset_sum_distribution(values[start::2], counts[start::2]), fft_size)
        for start in (0, 1)
    )
    return fft.irfft(first * second, fft_size)[:size]
