"""The learners' training rows, their margins on held-out fields, and their final machines."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from hypermargin.core.progress import Progress
from hypermargin.core.threads import thread_map
from hypermargin.evaluation.holdout import select_holdout
from hypermargin.spatial.spatialboost.boosting import ValidationSet, compute_mean_field_size
from hypermargin.spatial.spatialboost.feature_table import FeatureTable, subsample_labels
from hypermargin.spatial.spatialboost.least_squares import fit_machine, predict_out_of_fold
from hypermargin.spatial.spatialboost.machines import KernelMachine
from hypermargin.spatial.spatialboost.recipe import LEARNERS
from hypermargin.spatial.training import TrainingSet

_FOLD_COUNT = 5
_MIN_FOLD_ROWS, _FOLD_ROWS_PER_CLASS, _MAX_FOLD_ROWS = 384, 32, 768
_MIN_CENTRES, _ROWS_PER_CENTRE = 32, 100
_REFERENCE_ROWS = 1000  # the subsample that sets the class balance and the fields' sizes
_DISTANCE_PIPELINE = "equalised components"


@dataclass
class LearnerOutputs:
    """What boosting and the gate need to know about the `LEARNERS`."""

    validation: ValidationSet
    pooled_margins: np.ndarray
    """The held-out margins with the spectral features pooled, which approximate pooled ones."""
    class_fractions: np.ndarray
    """Each class's fraction of the training weight."""
    class_distances: np.ndarray
    """(classes, classes) distances between mean spectra, in standard deviations of the scene."""
    class_separations: np.ndarray
    """(classes, classes) such distances in standard deviations of the two classes: d′."""


class LearnerTrainer:
    """Fits each of `LEARNERS` to the pixels of `training` that are in `table`."""

    def __init__(
        self, training: TrainingSet, table: FeatureTable, rng: np.random.Generator
    ) -> None:
        class_count, positions = len(training.classes), training.positions
        shape, min_class_count = training.shapes[positions[0, 0]], max(2, class_count / 2)
        holdout = select_holdout(
            positions, training.codes, shape, min_class_count, _FOLD_COUNT, rng
        )
        rows = table.find_rows(training.keys)
        is_included = rows >= 0
        self._table, self._rows = table, rows[is_included]
        self._codes = codes = training.codes[is_included]
        self._group_ids, self._fold_indices = (values[is_included] for values in holdout)
        self._targets = np.eye(class_count)[codes]
        size = max(_MIN_FOLD_ROWS, _FOLD_ROWS_PER_CLASS * class_count, len(codes) // 5)
        self._subsample = subsample_labels(codes, min(size, _MAX_FOLD_ROWS), rng)
        # All rows take the class balance of a subsample, which favours the small classes.
        weights, balanced = (
            training.weights[is_included],
            subsample_labels(codes, _REFERENCE_ROWS, rng),
        )
        held_out = balanced[self._fold_indices[balanced] >= 0]
        self._mean_field_size = compute_mean_field_size(codes[held_out], self._group_ids[held_out])
        self._class_fractions = np.bincount(codes[balanced], weights[balanced])
        self._class_fractions /= self._class_fractions.sum()
        self._weights = self._balance_weights(weights, codes, weights.sum())

    def validate_learners(self, progress: Progress) -> LearnerOutputs:
        """Fit each learner without each fold of whole fields, on a subsample of the rows."""
        subset = self._subsample
        codes, folds, rows = self._codes[subset], self._fold_indices[subset], self._rows[subset]
        total = self._weights.mean() * min(len(self._codes), _REFERENCE_ROWS)
        weights = self._balance_weights(self._weights[subset], codes, total)

        def validate_learner(index: int) -> np.ndarray:
            progress("Fitting learners", index, len(LEARNERS))
            name, targets = LEARNERS[index].pipeline, self._targets[subset]
            X = [self._table.get_features(name, rows)]
            if name in self._table.pooled:
                X.append(self._table.pooled[name][rows])
            return predict_out_of_fold(LEARNERS[index], np.stack(X), targets, weights, folds)

        results = thread_map(validate_learner, range(len(LEARNERS)))
        margins, pooled_margins = (np.stack([result[i] for result in results]) for i in (0, -1))
        progress("Fitting learners", len(LEARNERS), len(LEARNERS))
        field_ids = self._group_ids[subset[folds >= 0]]
        return LearnerOutputs(
            ValidationSet(margins, codes[folds >= 0], field_ids, self._mean_field_size),
            pooled_margins,
            self._class_fractions,
            *_compare_classes(
                self._table.get_features(_DISTANCE_PIPELINE, self._rows),
                self._codes,
                self._table.sample[_DISTANCE_PIPELINE],
            ),
        )

    def fit_machines(self, indices: np.ndarray) -> list[KernelMachine]:
        """Fit the learners at `indices` to all rows."""

        def fit_learner(index: int) -> KernelMachine:
            learner, (row_count, class_count) = LEARNERS[index], self._targets.shape
            X = self._table.get_features(learner.pipeline, self._rows)
            max_count = _MIN_CENTRES + learner.centres_per_class * class_count
            max_count += row_count // _ROWS_PER_CENTRE
            return fit_machine(learner, X, self._targets, self._weights, self._subsample, max_count)

        return thread_map(fit_learner, indices.tolist())

    def _balance_weights(self, weights: np.ndarray, codes: np.ndarray, total: float) -> np.ndarray:
        return weights * (total * self._class_fractions / np.bincount(codes, weights))[codes]


def _compare_classes(
    X: np.ndarray, codes: np.ndarray, sample: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `class_distances` and `class_separations` of `LearnerOutputs`."""
    class_rows = [X[codes == code].astype(float) for code in range(codes.max() + 1)]
    means = np.array([rows.mean(axis=0) for rows in class_rows])
    distances, scene_variances = cdist(means, means), sample.var(axis=0, dtype=float)
    variances = np.empty_like(distances)  # of each class, along the line to each other class
    for code, rows in enumerate(class_rows):
        directions = (means - means[code]) / distances[code, :, None].clip(min=1e-12)
        # One pseudo-observation with the scene's variance regularises small classes.
        scatter = np.sum(((rows - means[code]) @ directions.T) ** 2, axis=0)
        variances[code] = (scatter + directions**2 @ scene_variances) / len(rows)
    return (
        distances / np.sqrt(scene_variances.sum() + 1e-12),
        distances / np.sqrt((variances + variances.T) / 2 + 1e-12),
    )
