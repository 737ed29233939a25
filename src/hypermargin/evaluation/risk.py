"""Discrimination and calibration of held-out risk predictions, with confidence intervals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from hypermargin.evaluation.metrics import (
    ConfusionMatrix,
    compute_accuracy_interval,
    compute_confusion,
    compute_t_quantile,
    compute_wilson_interval,
)


class Estimate(NamedTuple):
    """A metric and its 95% confidence interval.

    Attributes
    ----------
    value : float
        The point estimate.
    low, high : float
        The bounds of the interval.
    """

    value: float
    low: float
    high: float


_METRIC_FORMATS = {
    "overall_accuracy": ("Accuracy", ".1%"),
    "average_accuracy": ("Average accuracy", ".1%"),
    "auc": ("AUC", ".3f"),
    "gini": ("Gini", ".3f"),
    "sensitivity": ("Sensitivity", ".1%"),
    "specificity": ("Specificity", ".1%"),
    "brier": ("Brier score", ".3f"),
    "calibration_intercept": ("Calibration intercept", "z.2f"),
    "calibration_slope": ("Calibration slope", "z.2f"),
    "observed_to_expected": ("Observed/expected", ".2f"),
}


def format_metric_rows(estimates: dict[str, Estimate]) -> list[tuple[str, str, str]]:
    """Format each metric's display name, value and interval as text."""
    rows = []
    for key, (value, low, high) in estimates.items():
        name, format_spec = _METRIC_FORMATS[key]
        rows.append(
            (name, f"{value:{format_spec}}", f"{low:{format_spec}} to {high:{format_spec}}")
        )
    return rows


@dataclass(frozen=True)
class HeldOutPredictions:
    """Predictions for rows that the models were not trained on. Classes are given as indices.

    Attributes
    ----------
    truth, predicted : ndarray of shape (n_samples,)
        The true and the predicted class indices.
    probabilities : ndarray of shape (n_samples, n_classes)
        The predicted class probabilities.
    groups : ndarray of shape (n_samples,) or None
        Each row's group; None if rows are independent.
    event : int or None
        The index of the positive class. With None, the AUC is the one-vs-rest mean.
    """

    truth: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray
    groups: np.ndarray | None
    event: int | None

    @property
    def confusion(self) -> ConfusionMatrix:
        """The confusion matrix over all class indices."""
        return compute_confusion(self.truth, self.predicted, np.arange(self.probabilities.shape[1]))

    @property
    def events(self) -> list[int]:
        """The class indices to evaluate as positive: those with positive and negative rows."""
        present = np.unique(self.truth).tolist()
        return [code for code in present if self.event in (None, code) and len(present) > 1]

    def estimate_metrics(self) -> dict[str, Estimate]:
        """Estimate every metric that is defined for these rows.

        Returns
        -------
        dict of str to Estimate
            ``overall_accuracy`` and ``average_accuracy``; if `events` is not empty, also ``auc``,
            ``gini``, ``brier`` and, with an `event`, ``sensitivity`` and ``specificity``.
            Values are fractions, not percentages.
        """
        correct = self.truth == self.predicted
        metrics = {
            "overall_accuracy": self._estimate_proportion(correct, np.ones(len(correct), bool)),
            "average_accuracy": self._estimate_average_accuracy(),
        }
        if not self.events:
            return metrics
        metrics["auc"] = auc = self._estimate_auc()
        metrics["gini"] = Estimate(*(2 * value - 1 for value in auc))
        if self.event is not None:
            is_event, is_predicted_event = self.truth == self.event, self.predicted == self.event
            metrics["sensitivity"] = self._estimate_proportion(is_predicted_event, is_event)
            metrics["specificity"] = self._estimate_proportion(~is_predicted_event, ~is_event)
        metrics["brier"] = self._estimate_brier_score()
        return metrics

    def estimate_recall(self, code: int) -> Estimate:
        """Estimate the recall of one class.

        Parameters
        ----------
        code : int
            The index of a class that occurs in `truth`.

        Returns
        -------
        Estimate
            The fraction of that class's rows that are predicted correctly.
        """
        return self._estimate_proportion(self.predicted == code, self.truth == code)

    def _estimate_proportion(self, correct: np.ndarray, mask: np.ndarray) -> Estimate:
        groups = None if self.groups is None else self.groups[mask]
        interval = compute_accuracy_interval(correct[mask], groups)
        return Estimate(float(correct[mask].mean()), *interval)

    def _estimate_average_accuracy(self) -> Estimate:
        """Combine the per-class recall intervals by Zou and Donner's (2008) method."""
        recalls = [self.estimate_recall(code) for code in np.unique(self.truth)]
        value, low, high = np.transpose(recalls)
        lower_margin, upper_margin = (
            float(np.linalg.norm(bound - value)) / len(value) for bound in (low, high)
        )
        mean = float(value.mean())
        return Estimate(mean, mean - lower_margin, mean + upper_margin)

    def _estimate_auc(self) -> Estimate:
        results = [
            compute_auc_influence(self.probabilities[:, c], self.truth == c) for c in self.events
        ]
        auc, influence = (np.mean(values, axis=0) for values in zip(*results, strict=True))
        min_class_size = np.unique(self.truth, return_counts=True)[1].min().item()
        return estimate_auc(float(auc), influence, self.groups, min_class_size)

    def _estimate_brier_score(self) -> Estimate:
        """Estimate the mean squared error of `event`'s risk, or its sum over classes if None."""
        columns = range(self.probabilities.shape[1]) if self.event is None else [self.event]
        errors = np.sum([(self.probabilities[:, c] - (self.truth == c)) ** 2 for c in columns], 0)
        value = float(errors.mean())
        error, n_groups = compute_standard_error((errors - value) / len(errors), self.groups)
        margin = error * compute_t_quantile(n_groups)
        return Estimate(value, max(value - margin, 0.0), value + margin)


def compute_standard_error(influence: np.ndarray, groups: np.ndarray | None) -> tuple[float, int]:
    """Return the standard error of the sum of `influence`, and the number of independent units.

    A few groups estimate it poorly, so it is at least that of independent rows.
    """
    sums = influence
    if groups is not None:
        sums = np.bincount(np.unique(groups, return_inverse=True)[1], influence)
    variance = max(x @ x * len(x) / max(len(x) - 1, 1) for x in (influence, sums))
    return float(np.sqrt(variance)), len(sums)


def estimate_auc(
    auc: float, influence: np.ndarray, groups: np.ndarray | None, min_class_size: int
) -> Estimate:
    """Add an interval on the logit scale to the results of `compute_auc_influence`.

    The variance is DeLong's, summed within groups as in Obuchowski (1997).
    """
    error, n_groups = compute_standard_error(influence, groups)
    if not 0 < auc < 1 or not error > 0:
        return Estimate(auc, *compute_wilson_interval(auc, min_class_size))
    logit_margin = error * compute_t_quantile(n_groups) / (auc * (1 - auc))
    bounds = special.expit(special.logit(auc) + np.array([-logit_margin, logit_margin]))
    return Estimate(auc, *bounds.tolist())


def compute_auc_influence(risks: np.ndarray, is_event: np.ndarray) -> tuple[float, np.ndarray]:
    """Compute the AUC and each row's influence on it."""
    from scipy.stats import rankdata

    # A row's overall midrank minus that in its class counts the other class's rows below it.
    counts_below = rankdata(risks)
    for mask in (is_event, ~is_event):
        counts_below[mask] -= rankdata(risks[mask])
    placement = np.where(
        is_event, counts_below / (~is_event).sum(), 1 - counts_below / is_event.sum()
    )
    auc = float(placement[is_event].mean())
    return auc, (placement - auc) / np.where(is_event, is_event.sum(), (~is_event).sum())


class CalibrationBin(NamedTuple):
    """A bin's row count, mean predicted risk and observed event rate."""

    row_count: int
    predicted: float
    observed: Estimate


def compute_calibration_bins(risks: np.ndarray, is_event: np.ndarray) -> list[CalibrationBin]:
    """Compare predicted and observed risk in up to ten quantile bins, in ascending order."""
    bin_count = int(np.clip(len(risks) // 25, 2, 10))
    bin_indices = np.searchsorted(np.quantile(risks, np.arange(1, bin_count) / bin_count), risks)
    bins = []
    for mask in (bin_indices == index for index in np.unique(bin_indices)):
        row_count, event_rate = int(mask.sum()), float(is_event[mask].mean())
        observed = Estimate(event_rate, *compute_wilson_interval(event_rate, row_count))
        bins.append(CalibrationBin(row_count, float(risks[mask].mean()), observed))
    return bins
