"""Comparison of methods over repeated draws of training and test pixels."""

from collections import defaultdict
from itertools import combinations
from typing import Any

import numpy as np

from hypermargin.evaluation.distances import compute_training_distances, summarize_distances
from hypermargin.evaluation.metrics import (
    ConfusionMatrix,
    compute_confusion,
    compute_thin_accuracy,
    find_thin_pixels,
)
from hypermargin.evaluation.significance import (
    McNemarResult,
    compute_mcnemar_test,
    find_test_fields,
)

SIGNIFICANCE_LEVEL = 0.05


class Comparison:
    """The accuracies, run times and pairwise tests of several methods on the same draws.

    For each draw, call `start_draw` and then `add_result` once per method.

    Parameters
    ----------
    classes : ndarray of shape (n_classes,)
        The class ids.

    Attributes
    ----------
    confusions : dict of str to list of ConfusionMatrix
        Each method's confusion matrix on each draw.
    thin_accuracies : dict of str to list of float
        Each method's accuracy on thin structures on each draw; NaN if it has under 50 such pixels.
    seconds : dict of str to list of float
        Each method's run time on each draw.
    draws : list of dict
        Each draw's pixel and field counts, and statistics of the distance from test to training
        pixels.
    """

    def __init__(self, classes: np.ndarray) -> None:
        self.classes = classes
        self.draws: list[dict[str, float]] = []
        self.confusions: dict[str, list[ConfusionMatrix]] = defaultdict(list)
        self.thin_accuracies: dict[str, list[float]] = defaultdict(list)
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self._mcnemar_results: dict[tuple[str, str], list[McNemarResult]] = defaultdict(list)

    def start_draw(self, training: np.ndarray, tested: np.ndarray, truth: np.ndarray) -> None:
        """Start recording a draw.

        Parameters
        ----------
        training : ndarray of shape (n_train, 2)
            The (row, col) of the training pixels.
        tested : ndarray of shape (n_test, 2)
            The (row, col) of the test pixels.
        truth : ndarray of shape (rows, cols)
            The whole ground truth, training pixels included, with 0 for unlabelled.
        """
        self._truth = truth[tuple(tested.T)]
        self._is_thin = find_thin_pixels(truth)[tuple(tested.T)]
        self._field_ids = find_test_fields(truth, tested)
        counts = {
            "training_pixels": len(training),
            "test_pixels": len(tested),
            "thin_pixels": int(np.count_nonzero(self._is_thin)),
            "test_fields": int(self._field_ids.max()) + 1,
        }
        self.draws.append(
            counts | summarize_distances(compute_training_distances(tested, training))
        )
        self._correct: dict[str, np.ndarray] = {}

    def add_result(
        self,
        method: str,
        predicted: np.ndarray,
        seconds: float,
        weighted: ConfusionMatrix | None = None,
    ) -> None:
        """Record one method's result on the current draw.

        Parameters
        ----------
        method : str
            The method's name.
        predicted : ndarray of shape (n_test,)
            The predicted class ids of the test pixels, with 0 for nodata.
        seconds : float
            The method's run time.
        weighted : ConfusionMatrix, default=None
            If the test pixels are a stratified sample, their weighted confusion matrix.
        """
        is_mapped, correct = predicted != 0, predicted == self._truth
        if weighted is None:
            confusion = compute_confusion(
                self._truth[is_mapped], predicted[is_mapped], self.classes
            )
        else:
            confusion = weighted.expand_classes(self.classes)
        self.confusions[method].append(confusion)
        self.thin_accuracies[method].append(
            compute_thin_accuracy(correct, self._is_thin & is_mapped)
        )
        self.seconds[method].append(seconds)
        for other_method, other_correct in self._correct.items():
            self._mcnemar_results[other_method, method].append(
                compute_mcnemar_test(other_correct, correct, self._field_ids)
            )
        self._correct[method] = correct

    def summary(self) -> dict[str, Any]:
        """Return the comparison as plain Python values.

        Returns
        -------
        dict
            ``repeats``, the number of draws; the mean of each key of `draws`; ``methods``, the
            means and standard deviations of each method's metrics; and ``mcnemar``, the tests
            of each pair of methods, by field. A method's ``thin_accuracy`` is NaN if that of any
            draw is.
        """
        return {
            "repeats": len(self.draws),
            **{key: float(np.mean([draw[key] for draw in self.draws])) for key in self.draws[0]},
            "methods": {method: self._summarize_method(method) for method in self.confusions},
            "mcnemar": [self._summarize_pair(*pair) for pair in combinations(self.confusions, 2)],
        }

    def _summarize_method(self, method: str) -> dict[str, Any]:
        draw_metrics = [
            confusion.summary() | {"thin_accuracy": thin_accuracy}
            for confusion, thin_accuracy in zip(
                self.confusions[method], self.thin_accuracies[method], strict=True
            )
        ]
        metrics: dict[str, Any] = {}
        for key in draw_metrics[0]:
            values = [draw[key] for draw in draw_metrics]
            metrics[key] = float(np.mean(values))
            metrics[f"{key}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else np.nan
        class_accuracies = np.ma.masked_invalid(
            [c.producers_accuracy for c in self.confusions[method]]
        )
        return metrics | {
            "seconds": float(np.median(self.seconds[method])),  # the first draw may compile
            "class_accuracy": class_accuracies.mean(axis=0).filled(np.nan).tolist(),
            "draws": draw_metrics,
        }

    def _summarize_pair(self, first: str, second: str) -> dict[str, Any]:
        tests = self._mcnemar_results[first, second]
        significant = [test for test in tests if test.p_value < SIGNIFICANCE_LEVEL]
        return {
            "first": first,
            "second": second,
            "first_better": sum(test.only_first > test.only_second for test in significant),
            "second_better": sum(test.only_first < test.only_second for test in significant),
            "median_p_value": float(np.median([test.p_value for test in tests])),
            "draws": [test._asdict() for test in tests],
        }
