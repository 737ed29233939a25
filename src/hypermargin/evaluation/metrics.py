"""The confusion matrix, accuracy metrics and their confidence intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage, special

MIN_THIN_PIXEL_COUNT = 50
NORMAL_QUANTILE = float(special.ndtri(0.975))

ESTIMATE_INTERVAL_LEVEL = 0.9
# The constants of `compute_estimate_interval`, on the scale arcsin √accuracy. They were fitted to
# the draws of benchmarks/estimate.py.
_CONFIDENCE_PSEUDO_COUNT, _ESTIMATE_BIAS = 48, 0.06
_BASE_DEVIATION, _GROUP_DEVIATION, _SAMPLING_WEIGHT = 0.03, 0.37, 0.76
_OVERALL_QUANTILE, _CLASS_QUANTILE, _UNCALIBRATED_QUANTILE, _MIN_QUANTILE = 1.72, 2.1, 2.6, 0.5


@dataclass(frozen=True)
class ConfusionMatrix:
    """A confusion matrix and the accuracies computed from it.

    Accuracies are fractions, and NaN where their denominator is zero.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The class labels, in ascending order.
    counts : ndarray of shape (n_classes, n_classes)
        ``counts[i, j]`` samples of true class ``classes[i]`` were predicted as ``classes[j]``.
    weights : ndarray of shape (n_classes, n_classes) or None
        For a stratified sample, the area that each cell of `counts` represents. The accuracies are
        then computed from these.
    """

    classes: np.ndarray
    counts: np.ndarray
    weights: np.ndarray | None = None

    @property
    def _totals(self) -> np.ndarray:
        return self.counts if self.weights is None else self.weights

    @property
    def support(self) -> np.ndarray:
        """The number of samples of each true class."""
        return self.counts.sum(axis=1)

    @property
    def overall_accuracy(self) -> float:
        """The fraction of all samples that are predicted correctly."""
        return float(_divide_or_nan(np.trace(self._totals), self._totals.sum()))

    @property
    def producers_accuracy(self) -> np.ndarray:
        """The fraction of each true class that is predicted correctly: recall, or sensitivity."""
        return _divide_or_nan(np.diag(self._totals), self._totals.sum(axis=1))

    @property
    def users_accuracy(self) -> np.ndarray:
        """The fraction of each predicted class that is correct: precision."""
        return _divide_or_nan(np.diag(self._totals), self._totals.sum(axis=0))

    @property
    def average_accuracy(self) -> float:
        """The mean producer's accuracy of the classes that have samples."""
        has_samples = self.support > 0
        return float(_divide_or_nan(self.producers_accuracy[has_samples].sum(), has_samples.sum()))

    @property
    def kappa(self) -> float:
        """Cohen's kappa: the agreement beyond chance."""
        counts = self._totals.astype(float)
        chance_agreement = _divide_or_nan(
            counts.sum(axis=0) @ counts.sum(axis=1), counts.sum() ** 2
        )
        return float(_divide_or_nan(self.overall_accuracy - chance_agreement, 1 - chance_agreement))

    def expand_classes(self, classes: np.ndarray) -> ConfusionMatrix:
        """Return this matrix with empty rows and columns for further classes.

        Parameters
        ----------
        classes : ndarray of shape (n_all_classes,)
            Ascending labels that include those of this matrix.

        Returns
        -------
        ConfusionMatrix
        """
        selector = (classes[:, None] == self.classes).astype(int)
        weights = None if self.weights is None else selector @ self.weights @ selector.T
        return ConfusionMatrix(classes, selector @ self.counts @ selector.T, weights)

    def summary(self) -> dict[str, float]:
        """Return the scalar metrics.

        Returns
        -------
        dict of str to float
            ``overall_accuracy``, ``average_accuracy`` and ``kappa``.
        """
        return {
            "overall_accuracy": self.overall_accuracy,
            "average_accuracy": self.average_accuracy,
            "kappa": self.kappa,
        }


def _divide_or_nan(numerator: Any, denominator: Any) -> np.ndarray:
    return np.divide(
        numerator, denominator, out=np.full(np.shape(numerator), np.nan), where=denominator > 0
    )


def compute_confusion(
    truth: Any, predicted: Any, classes: Any = None, weights: np.ndarray | None = None
) -> ConfusionMatrix:
    """Compute the confusion matrix over the sorted union of `classes` and all labels present."""
    truth, predicted = np.ravel(truth), np.ravel(predicted)
    present = np.union1d(truth, predicted)
    classes = present if classes is None else np.union1d(classes, present)
    class_count = len(classes)
    flat_indices = np.searchsorted(classes, truth) * class_count + np.searchsorted(
        classes, predicted
    )

    def sum_cells(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(flat_indices, values, class_count**2).reshape(class_count, class_count)

    return ConfusionMatrix(
        classes, sum_cells(None), None if weights is None else sum_cells(weights)
    )


def find_thin_pixels(truth: Any) -> np.ndarray:
    """Return the mask of labelled pixels that a 3×3 opening of their class removes.

    `truth` is a (rows, cols) label map, where 0 is unlabelled. A pixel is thin unless it lies in
    a 3×3 square of its class that is wholly inside the image.
    """
    truth = np.asarray(truth)
    # Classes are disjoint, so one opening of the uniform windows equals one opening per class.
    is_uniform = ndimage.minimum_filter(truth, 3, mode="constant") == ndimage.maximum_filter(
        truth, 3, mode="constant"
    )
    return (truth != 0) & ~ndimage.maximum_filter(is_uniform, 3, mode="constant")


def compute_thin_accuracy(correct: np.ndarray, is_thin: np.ndarray) -> float:
    """Compute the mean of `correct` where `is_thin`; NaN below `MIN_THIN_PIXEL_COUNT` pixels.

    Both arguments are boolean, with one element per test pixel. See `find_thin_pixels`.
    """
    if np.count_nonzero(is_thin) < MIN_THIN_PIXEL_COUNT:
        return np.nan
    return float(correct[is_thin].mean())


def compute_t_quantile(n_groups: int) -> float:
    """Compute Student's t multiplier of a 95% interval for a standard error from `n_groups`."""
    return float(special.stdtrit(max(n_groups - 1, 1), 0.975))


def compute_wilson_interval(proportion: float, n: float) -> tuple[float, float]:
    """Compute Wilson's 95% score interval for a `proportion` of `n` independent samples."""
    if not n > 0:
        return 0.0, 1.0
    centre = proportion + NORMAL_QUANTILE**2 / (2 * n)
    half_width = NORMAL_QUANTILE * np.sqrt(
        proportion * (1 - proportion) / n + NORMAL_QUANTILE**2 / (4 * n * n)
    )
    low, high = np.clip(
        (centre + np.array([-half_width, half_width])) / (1 + NORMAL_QUANTILE**2 / n), 0, 1
    )
    return float(low), float(high)


def compute_accuracy_interval(correct: Any, groups: Any = None) -> tuple[float, float]:
    """Compute a 95% interval for the mean of `correct`, which may be correlated within `groups`.

    The pixels of one field are strongly correlated, so Wilson's interval uses the effective
    sample size that the between-group variance implies (Korn and Graubard, 1998).
    """
    correct = np.asarray(correct, dtype=float)
    proportion, n = correct.mean(), len(correct)
    if groups is None:
        return compute_wilson_interval(proportion, n)
    m, effective_group_count, variance = _measure_groups(correct, groups)
    if m == 1 or proportion in (0, 1):
        # The within-group correlation cannot be estimated, so assume that it is 1.
        return compute_wilson_interval(proportion, effective_group_count)
    effective_size = min(n, proportion * (1 - proportion) / max(variance, 1e-300))
    return compute_wilson_interval(
        proportion, effective_size * (NORMAL_QUANTILE / compute_t_quantile(m)) ** 2
    )


def compute_estimate_interval(
    correct: np.ndarray, groups: np.ndarray, confidence: float | None, is_one_class: bool = False
) -> tuple[float, float]:
    """Compute an interval for a map's accuracy, from whether held-out labels were `correct`.

    A few `groups` say little about the rest of a map. If the model's mean `confidence` is
    calibrated, the centre moves from their accuracy towards it, as far as their errors allow,
    which narrows the interval. It is None for other models.
    """
    proportion = float(correct.mean())
    _, group_count, variance = _measure_groups(correct, groups)
    sampling_variance = variance / (4 * max(proportion * (1 - proportion), 0.01))
    deviation = np.sqrt(
        _BASE_DEVIATION**2
        + _GROUP_DEVIATION**2 / group_count
        + _SAMPLING_WEIGHT**2 * sampling_variance
    )

    def compute_limits(centre: float, quantile: float, bias: float = 0) -> np.ndarray:
        angles = (
            np.arcsin(np.sqrt(min(centre, 1))) + bias + quantile * deviation * np.array([-1, 1])
        )
        return np.sin(angles.clip(0, np.pi / 2)) ** 2

    if confidence is None:
        limits = compute_limits(proportion, _UNCALIBRATED_QUANTILE)
    else:
        confidence = float(np.clip(confidence, *compute_wilson_interval(proportion, group_count)))
        weight = group_count / (group_count + _CONFIDENCE_PSEUDO_COUNT)
        quantile = _CLASS_QUANTILE if is_one_class else _OVERALL_QUANTILE
        blend = weight * proportion + (1 - weight) * confidence
        limits = np.r_[
            compute_limits(blend, quantile, _ESTIMATE_BIAS),
            compute_limits(proportion, _MIN_QUANTILE),
        ]
    if is_one_class:  # a class may have so few pixels that even independent ones would prove less
        limits = np.r_[limits, compute_wilson_interval(proportion, len(correct))]
    return float(limits.min()), float(limits.max())


def _measure_groups(correct: np.ndarray, groups: Any) -> tuple[int, float, float]:
    """Return the number of groups, Kish's effective number, and the variance of the mean."""
    _, group_ids, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    count, squares = len(sizes), np.bincount(group_ids, correct - correct.mean()) ** 2
    variance = squares.sum() / len(correct) ** 2 * count / max(count - 1, 1)
    return count, len(correct) ** 2 / np.square(sizes, dtype=float).sum(), variance
