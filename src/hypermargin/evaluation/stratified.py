"""Stratified random samples of a map: their allocation, and the estimates that they give.

The estimators are the combined ratio estimators of Stehman (2014). Where the strata are the map's
classes they equal those of Olofsson and others (2014).
"""

from typing import NamedTuple

import numpy as np

from hypermargin.evaluation.assessment import Assessment
from hypermargin.evaluation.metrics import (
    NORMAL_QUANTILE,
    compute_confusion,
    compute_wilson_interval,
)

MIN_STRATUM_COUNT = 2  # a variance needs two points
_RARE_STRATUM_COUNT = 50  # Olofsson and others advise 50 to 100


class SampleDesign(NamedTuple):
    """Each point's stratum index from 0, and the area that the point represents."""

    strata: np.ndarray
    weights: np.ndarray


def allocate_points(sizes: np.ndarray, count: int) -> np.ndarray:
    """Divide `count` among strata in proportion to their `sizes`, with a minimum for rare ones.

    The minimum takes at most half of `count`, and no stratum gets more than its size.
    """
    minimum = np.clip(count // (2 * len(sizes)), MIN_STRATUM_COUNT, _RARE_STRATUM_COUNT)
    floors = np.minimum(minimum, sizes)
    # The total is piecewise linear in the sampling fraction, with a knot where a floor ends.
    knots = np.r_[np.unique(floors / sizes), 1]
    totals = np.maximum(floors, knots[:, None] * sizes).sum(axis=1)
    quotas = np.maximum(floors, np.interp(count, totals, knots) * sizes)
    counts = quotas.astype(np.int64)
    counts[np.argsort(counts - quotas, kind="stable")[: count - counts.sum()]] += 1
    return counts


def assess_sample(
    truth: np.ndarray,
    predicted: np.ndarray,
    design: SampleDesign,
    classes: np.ndarray,
    description: str,
) -> Assessment:
    """Estimate accuracies and class areas. A point whose `predicted` id is 0 is outside the map."""
    is_mapped = predicted != 0
    confusion = compute_confusion(
        truth[is_mapped], predicted[is_mapped], classes, design.weights[is_mapped]
    )
    is_correct = truth == predicted
    class_intervals = []
    for class_id in confusion.classes:
        is_true, is_predicted = is_mapped & (truth == class_id), predicted == class_id
        ratios = (is_correct, is_true), (is_correct, is_predicted), (is_true, is_mapped)
        class_intervals.append([_compute_ratio_interval(*ratio, design) for ratio in ratios])
    producers, users, fractions = np.transpose(class_intervals, (1, 0, 2))
    return Assessment(
        "sample",
        description,
        confusion,
        _compute_ratio_interval(is_correct, is_mapped, design),
        "These figures speak for all classified pixels of the map.",
        producers_intervals=producers,
        users_intervals=users,
        area_intervals=fractions * design.weights[is_mapped].sum(),
    )


def _compute_ratio_interval(
    in_numerator: np.ndarray, in_denominator: np.ndarray, design: SampleDesign
) -> tuple[float, float]:
    """Compute the 95% interval of the part of the area `in_denominator` that is `in_numerator`."""
    strata, weights = design
    if not (total := weights[in_denominator].sum()):
        return np.nan, np.nan
    ratio = weights[in_numerator & in_denominator].sum() / total
    residuals = weights * in_denominator * (in_numerator - ratio)
    counts = np.bincount(strata)
    residuals -= (np.bincount(strata, residuals) / counts)[strata]
    variances = np.bincount(strata, residuals**2) * counts / np.maximum(counts - 1, 1)
    # A stratum's only point shows no variance, so it gets the largest that it could have.
    variances[counts == 1] = np.bincount(strata, (weights / 2) ** 2)[counts == 1]
    half_width = NORMAL_QUANTILE * np.sqrt(variances.sum()) / total
    if half_width < 1e-9:  # no stratum shows an error, which does not prove that there is none
        effective_count = total**2 / np.square(weights[in_denominator]).sum()
        return compute_wilson_interval(ratio, effective_count)
    return max(0.0, float(ratio - half_width)), min(1.0, float(ratio + half_width))
