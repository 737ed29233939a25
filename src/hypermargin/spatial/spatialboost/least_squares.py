"""Least-squares SVMs (Suykens and Vandewalle, 1999) with one-hot targets."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from hypermargin.core.compilation.jit import compiled, inlined
from hypermargin.core.threads import make_slices
from hypermargin.spatial.planar.pixelwise import MAX_MAGNITUDE
from hypermargin.spatial.spatialboost.machines import KernelMachine
from hypermargin.spatial.spatialboost.operators import Projection
from hypermargin.svm.kernels.blocks import (
    EXPONENTIAL,
    RBF,
    KernelParameters,
    compute_kernel_block,
)
from hypermargin.svm.kernels.functions import make_dense_rows

_KERNEL_TYPES = {"rbf": RBF, "exponential": EXPONENTIAL}
_JITTER = 1e-3  # on the centres' kernel, which bounds the coefficients for float32 prediction
_MIN_RELATIVE_GAIN = 3e-6  # in the mean squared error, for a centre to be worth its time
_OUTLIER_RATIO = 100
_CHUNK_ROWS = 2048


class Learner(NamedTuple):
    """The hyperparameters of one SVM. Its features are scaled to a total variance of 1."""

    pipeline: str
    kernel: str
    gamma: float
    C: float
    whiten: bool
    """Whether to damp the directions of high within-class variance, such as brightness."""
    centres_per_class: int = 0
    """The centres that each class adds to its machine's limit."""


def fit_machine(
    learner: Learner,
    features: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    candidates: np.ndarray,
    max_centre_count: int,
) -> KernelMachine:
    """Minimise ``C * Σ weights * |margins − targets|² + |margins|²``, in the kernel's norm.

    This is the reduced SVM of Lee and Mangasarian (2001), with centres among the rows `candidates`.
    """
    is_inlier = _find_inliers(features)
    projection = _fit_projection(features[is_inlier], targets[is_inlier], learner.whiten)
    points = _project_rows(projection, features)
    centres = points[candidates]
    kernel = _compute_kernel(learner, centres, centres)
    penalty = (kernel + _JITTER * np.eye(len(kernel))) / learner.C
    # The candidates stand for all rows during the selection.
    root_weights = np.sqrt(weights[candidates] * weights.sum() / weights[candidates].sum())[:, None]
    design = kernel * root_weights
    selected = _select_centres(
        design.T @ design + penalty,
        (root_weights * targets[candidates]).T @ design,
        max_centre_count,
        _MIN_RELATIVE_GAIN * weights.sum(),
    )
    centres, system = centres[selected], penalty[np.ix_(selected, selected)]
    right_side = np.zeros((len(centres), targets.shape[1]))
    for chunk in make_slices(len(features), _CHUNK_ROWS):
        root_weights = np.sqrt(weights[chunk])[:, None]
        design = _compute_kernel(learner, points[chunk], centres)
        design *= root_weights
        system += design.T @ design
        right_side += design.T @ (root_weights * targets[chunk])
    coefficients = _solve_positive(system, right_side)
    return KernelMachine(
        learner.pipeline, projection, learner.kernel, learner.gamma, centres, coefficients
    )


def predict_out_of_fold(
    learner: Learner, X: np.ndarray, targets: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Fit the exact SVM to ``X[0]`` without each fold, and predict that fold in each array of `X`.

    The result has shape (len(X), rows where `folds` is not −1, classes).
    """
    margins = np.zeros((len(X), *targets.shape), np.float32)
    kernel, is_inlier = None, _find_inliers(X[0])
    for fold in np.unique(folds[folds >= 0]):
        if not (train := folds != fold).any():
            continue
        if learner.whiten or kernel is None:  # only whitening depends on the classes
            rows = is_inlier & train if learner.whiten else is_inlier
            rows = rows if rows.any() else train
            points = _project_rows(_fit_projection(X[0, rows], targets[rows], learner.whiten), X)
            kernel = _compute_kernel(learner, points.reshape(-1, points.shape[2]), points[0])
            kernel = kernel.reshape(len(X), len(folds), -1)
        system = kernel[0, train].compress(train, axis=1)
        system[np.diag_indices(len(system))] += 1 / (learner.C * weights[train])
        coefficients = np.zeros(targets.shape)
        coefficients[train] = _solve_positive(system, targets[train])
        margins[:, ~train] = kernel[:, ~train] @ coefficients
    return margins[:, folds >= 0]


def _project_rows(projection: Projection, features: np.ndarray) -> np.ndarray:
    return ((features - projection.origin) @ projection.axes).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)


def _compute_kernel(learner: Learner, points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the kernel values plus 1, which gives the machine an intercept."""
    parameters = KernelParameters(_KERNEL_TYPES[learner.kernel], float(learner.gamma), 0.0, 0)
    rows, columns = make_dense_rows(points, 0.0), make_dense_rows(centres, 0.0)
    kernel = compute_kernel_block(parameters, rows, columns)
    kernel += 1
    return kernel


def _solve_positive(system: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    system[np.diag_indices(len(system))] += 1e-14 * system.trace()
    factor = np.linalg.cholesky(system).T, False
    return scipy.linalg.cho_solve(factor, right_side, check_finite=False)


@compiled
def _select_centres(
    system: np.ndarray, residuals: np.ndarray, max_count: int, min_gain: float
) -> np.ndarray:
    """Add the unknown that most lowers the objective, in turn (Smola and Bartlett, 2001).

    This is a pivoted Cholesky factorisation of the normal equations `system`. Each row of
    `residuals` is a right side, and is overwritten.
    """
    size = len(system)
    factor, pivots = np.empty((min(max_count, size), size)), np.empty(size, np.int64)
    diagonal, squares = np.empty(size), np.empty(size)
    for i in range(size):
        diagonal[i] = system[i, i]
    for step in range(len(factor)):
        for i in range(size):
            squares[i] = 0
        for j in range(len(residuals)):
            for i in range(size):
                squares[i] += residuals[j, i] * residuals[j, i]
        pivot, gain = 0, -1.0
        for i in range(size):
            if diagonal[i] > 1e-13 * system[i, i] and squares[i] > gain * diagonal[i]:
                pivot, gain = i, squares[i] / diagonal[i]
        if step and gain < min_gain:
            return pivots[:step]
        pivots[step], scale = pivot, 1 / np.sqrt(diagonal[pivot])
        for i in range(size):
            factor[step, i] = system[pivot, i] * scale
        for j in range(step):
            _subtract_multiple(factor[step], factor[j, pivot] * scale, factor[j])
        for j in range(len(residuals)):
            _subtract_multiple(residuals[j], residuals[j, pivot] * scale, factor[step])
        for i in range(size):
            diagonal[i] -= factor[step, i] * factor[step, i]
        diagonal[pivot] = 0
    return pivots[: len(factor)]


@inlined
def _subtract_multiple(target: np.ndarray, weight: float, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] -= weight * source[i]


def _find_inliers(features: np.ndarray) -> np.ndarray:
    """Return the mask of all but extreme rows: one hot pixel would set the scale of the kernel."""
    sample = np.sort(features[:: len(features) // 64 + 1], axis=0)
    distances = np.abs(features - sample[len(sample) // 2]).sum(axis=1)
    typical_distance = np.sort(distances)[int(0.9 * (len(distances) - 1))]
    return distances <= (_OUTLIER_RATIO * typical_distance or np.inf)


def _fit_projection(features: np.ndarray, targets: np.ndarray, whiten: bool) -> Projection:
    origin = features.mean(axis=0)
    centred = (features - origin).astype(float)
    covariance = centred.T @ centred / len(centred)
    axes = np.eye(len(covariance))
    if whiten:
        class_sums = targets.T @ centred
        class_means = class_sums.T / targets.sum(axis=0).clip(min=1)
        within = covariance - class_means @ class_sums / len(centred)
        ridge = max(within.diagonal().mean(), 0) + 1e-3 * covariance.diagonal().mean() + 1e-12
        # Triangular axes halve the cost of the projection.
        axes = np.triu(np.linalg.inv(np.linalg.cholesky(within + ridge * axes)).T)
    total_variance = max((axes * (covariance @ axes)).sum(), 1e-12)
    return Projection(origin, (axes / np.sqrt(total_variance)).astype(np.float32))
