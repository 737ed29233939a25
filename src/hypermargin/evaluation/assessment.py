"""A map's accuracy, with its intervals and a description of the method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hypermargin.evaluation.metrics import (
    ESTIMATE_INTERVAL_LEVEL,
    ConfusionMatrix,
    compute_accuracy_interval,
    compute_confusion,
    compute_estimate_interval,
)


@dataclass(frozen=True)
class Assessment:
    """The accuracy of a map, and how it was measured.

    Attributes
    ----------
    source : {"test", "sample", "held_out", "none"}
        Whether accuracy was measured on test labels or on a stratified random sample, estimated on
        held-out training labels, or is unavailable.
    description : str
        The method, or the reason why accuracy is unavailable.
    confusion : ConfusionMatrix
        The counts of the test pixels, from which all accuracies are computed.
    interval : tuple of (float, float)
        The interval of the overall accuracy, at `interval_level`; NaN if unavailable.
    scope : str
        One sentence on the ground that the figures speak for.
    producers_intervals, users_intervals : ndarray of shape (n_classes, 2) or None
        The intervals of each class of `confusion`; NaN where it has no pixel.
    area_intervals : ndarray of shape (n_classes, 2) or None
        For a sample, the intervals of the true class areas, in the unit of ``confusion.weights``.
    """

    source: str
    description: str
    confusion: ConfusionMatrix
    interval: tuple[float, float] = (np.nan, np.nan)
    scope: str = ""
    producers_intervals: np.ndarray | None = None
    users_intervals: np.ndarray | None = None
    area_intervals: np.ndarray | None = None

    @classmethod
    def make_unavailable(cls, reason: str, classes: Any) -> Assessment:
        """Return an assessment with no test pixels, whose description is `reason`."""
        return cls("none", reason, compute_confusion(classes[:0], classes[:0], classes))

    @property
    def overall_accuracy(self) -> float:
        """The fraction of test pixels, or of a sample's area, that is correct; NaN if none."""
        return self.confusion.overall_accuracy

    @property
    def interval_level(self) -> float:
        """The fraction of the intervals that are meant to hold the true value."""
        return ESTIMATE_INTERVAL_LEVEL if self.source == "held_out" else 0.95

    @property
    def untested_classes(self) -> np.ndarray:
        """The ids of the classes that have no test pixel."""
        return self.confusion.classes[self.confusion.support == 0]

    def summary(self) -> dict[str, Any]:
        """Return the assessment as plain Python values.

        Returns
        -------
        dict
            The keys of `ConfusionMatrix.summary`, and ``overall_accuracy_interval``,
            ``interval_level``, ``accuracy_source``, ``accuracy_method``, ``accuracy_scope``,
            ``tested_pixels`` and ``confusion_matrix``. A sample adds ``area_matrix``, which is
            that matrix in fractions of the area.
        """
        summary = {
            **self.confusion.summary(),
            "overall_accuracy_interval": list(self.interval),
            "interval_level": self.interval_level,
            "accuracy_source": self.source,
            "accuracy_method": self.description,
            "accuracy_scope": self.scope,
            "tested_pixels": int(self.confusion.counts.sum()),
            "confusion_matrix": self.confusion.counts.tolist(),
        }
        if (weights := self.confusion.weights) is not None:
            summary["area_matrix"] = (weights / weights.sum()).tolist()
        return summary

    def summarize_classes(self, is_in_square_metres: bool) -> dict[str, np.ndarray | None]:
        """Return the accuracies and estimated areas, with one item per class of `confusion`.

        Parameters
        ----------
        is_in_square_metres : bool
            Whether a sample's weights are areas in m², and not counts of pixels.

        Returns
        -------
        dict of str to ndarray or None
        """
        confusion = self.confusion
        # Every prediction of an untested class is an error, so its 0 would be meaningless.
        has_users_accuracy = (confusion.support > 0) | (self.source == "sample")
        columns = {
            "tested_pixels": confusion.support,
            "producers_accuracy": confusion.producers_accuracy,
            "producers_accuracy_interval": self.producers_intervals,
            "users_accuracy": np.where(has_users_accuracy, confusion.users_accuracy, np.nan),
            "users_accuracy_interval": self.users_intervals,
        }
        if confusion.weights is not None and self.area_intervals is not None:
            areas, total = confusion.weights.sum(axis=1), confusion.weights.sum()
            unit = "area_m2" if is_in_square_metres else "pixels"
            for name, divisor in (unit, 1), ("share", total):
                columns[f"estimated_{name}"] = areas / divisor
                columns[f"estimated_{name}_interval"] = self.area_intervals / divisor
        return columns


class Predictions(NamedTuple):
    """The true class, predicted class, confidence, novelty and group id of each test pixel."""

    truth: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    novelty: np.ndarray
    group_ids: np.ndarray


def _omit_unclassified(
    predictions: Predictions, min_confidence: float, reject_unknown: bool
) -> tuple[np.ndarray, str]:
    """Return the mask of the `predictions` that stay in a map, and a sentence on any others."""
    is_omitted = {
        "below the minimum confidence": predictions.confidence < min_confidence,
        "on unknown ground": reject_unknown & (predictions.novelty > 1),
    }
    is_classified = ~np.logical_or(*is_omitted.values())
    if is_classified.all():
        return is_classified, ""
    reasons = " or ".join(reason for reason, mask in is_omitted.items() if mask.any())
    return is_classified, (
        f" {np.count_nonzero(~is_classified):,} of the pixels lie {reasons} and are left out"
    )


def assess_predictions(
    predictions: Predictions,
    classes: np.ndarray,
    description: str,
    min_confidence: float = 0,
    reject_unknown: bool = False,
    *,
    is_held_out: bool = False,
    is_calibrated: bool = False,
    map_confidence: tuple[np.ndarray, np.ndarray] | None = None,
) -> Assessment:
    """Assess the `predictions` that stay in the map, on test labels or on held-out labels.

    If their confidence `is_calibrated`, it informs the intervals of held-out labels, as does
    `map_confidence`: the pixel count and the mean confidence of each of `classes` in the map.
    """
    is_classified, omission = _omit_unclassified(predictions, min_confidence, reject_unknown)
    if omission:
        accuracy = np.mean(predictions.truth == predictions.predicted)
        description += f"{omission}; with them, overall accuracy is {accuracy:.1%}."
    if not is_classified.any():
        return Assessment.make_unavailable(description, classes)
    predictions = Predictions(*(values[is_classified] for values in predictions))
    truth, predicted, confidence, _, group_ids = predictions
    confusion, correct = compute_confusion(truth, predicted, classes), truth == predicted

    def compute_class_interval(mask: np.ndarray) -> tuple[float, float]:
        if is_held_out:
            mean_confidence = float(confidence[mask].mean()) if is_calibrated else None
            return compute_estimate_interval(correct[mask], group_ids[mask], mean_confidence, True)
        return compute_accuracy_interval(correct[mask], group_ids[mask])

    if is_held_out:
        mean_confidence = _average_confidence(predictions, classes, map_confidence)
        interval = compute_estimate_interval(
            correct, group_ids, mean_confidence if is_calibrated else None
        )
        scope = "ground like the labelled areas, not for boundaries, mixed pixels or unknown ground"
    else:
        interval = compute_accuracy_interval(correct, group_ids)
        scope = "ground like the test labels, in their proportions and not the map's"
    return Assessment(
        "held_out" if is_held_out else "test",
        description,
        confusion,
        interval,
        f"These figures speak for {scope}.",
        *(_map_classes(compute_class_interval, ids, confusion) for ids in (truth, predicted)),
    )


def _map_classes(
    function: Callable[[np.ndarray], tuple[float, float]],
    ids: np.ndarray,
    confusion: ConfusionMatrix,
) -> np.ndarray:
    """Return `function` of each tested class's mask in `ids`, and NaN for the other classes."""
    intervals = np.full((len(confusion.classes), 2), np.nan)
    for index in np.flatnonzero(confusion.support):
        if (mask := ids == confusion.classes[index]).any():
            intervals[index] = function(mask)
    return intervals


def _average_confidence(
    predictions: Predictions,
    classes: np.ndarray,
    map_confidence: tuple[np.ndarray, np.ndarray] | None,
) -> float:
    """Return the mean of the held-out confidence, in the map's proportions, and the map's own."""
    if map_confidence is None or not map_confidence[0].any():
        return float(predictions.confidence.mean())
    counts, means = map_confidence
    codes = np.searchsorted(classes, predictions.truth)
    weights = (counts[codes] + 1) / np.bincount(codes)[codes]
    held_out_mean = np.average(predictions.confidence, weights=weights)
    return float(held_out_mean + np.average(np.nan_to_num(means), weights=counts)) / 2
