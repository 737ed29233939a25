"""Least-squares SVMs against scikit-learn, and the independence of held-out margins."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge

from hypermargin.core.progress import ignore_progress
from hypermargin.spatial.spatialboost.feature_table import make_feature_table
from hypermargin.spatial.spatialboost.learners import LearnerTrainer
from hypermargin.spatial.spatialboost.least_squares import Learner, fit_machine, predict_out_of_fold
from hypermargin.spatial.training import read_training


@pytest.mark.parametrize(
    ("kernel", "metric"), [("rbf", "sqeuclidean"), ("exponential", "euclidean")]
)
@pytest.mark.parametrize("copy_count", [1, 3])
def test_machine_matches_kernel_ridge(kernel, metric, copy_count):
    """With repeated rows, the distinct ones as centres span the exact solution."""
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(40, 4)).astype(np.float32), (copy_count, 1))
    targets, weights = np.eye(3)[rng.integers(3, size=len(X))], rng.uniform(0.5, 2, len(X))
    machine = fit_machine(
        Learner("", kernel, 0.7, 5, False), X, targets, weights, np.arange(40), 40
    )

    def compute_kernel(rows):
        scale = np.sqrt(X.var(axis=0).sum())
        return np.exp(-0.7 * cdist(rows / scale, X / scale, metric)) + 1

    oracle = KernelRidge(1 / 5, kernel="precomputed").fit(compute_kernel(X), targets, weights)
    queries = rng.normal(size=(30, 4)).astype(np.float32)
    expected = oracle.predict(compute_kernel(queries))
    np.testing.assert_allclose(machine.compute_margins(queries), expected, atol=0.03)


def test_centres_match_brute_force_forward_selection():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 3)).astype(np.float32)
    targets, weights = np.eye(3)[rng.integers(3, size=50)], rng.uniform(0.5, 2, 50)
    machine = fit_machine(Learner("", "rbf", 1, 5, False), X, targets, weights, np.arange(50), 6)
    points = (X - machine.projection.origin) @ machine.projection.axes
    kernel = np.exp(-cdist(points, points, "sqeuclidean")) + 1

    def compute_objective(indices):
        design, penalty = kernel[:, indices], kernel[np.ix_(indices, indices)] / 5
        weighted = design.T * weights
        coefficients = np.linalg.solve(weighted @ design + penalty, weighted @ targets)
        errors = np.sum((design @ coefficients - targets) ** 2, axis=1)
        return weights @ errors + np.trace(coefficients.T @ penalty @ coefficients)

    selected = []
    for _ in range(6):
        remaining = set(range(50)) - set(selected)
        selected.append(min(remaining, key=lambda index: compute_objective([*selected, index])))
    np.testing.assert_allclose(machine.centres, points[selected], atol=1e-6)


def test_whitening_damps_within_class_variation():
    rng = np.random.default_rng(0)
    codes = np.arange(200) % 2
    X = np.c_[codes + 0.1 * rng.normal(size=200), 10 * rng.normal(size=200)].astype(np.float32)
    ratios = []
    for whiten in (False, True):
        machine = fit_machine(
            Learner("", "rbf", 1, 1, whiten), X, np.eye(2)[codes], np.ones(200), np.arange(200), 9
        )
        ratios.append(np.divide(*np.linalg.norm(machine.projection.axes, axis=1)))
    assert ratios == pytest.approx([1, 3**0.5], rel=0.02)


def test_held_out_margins_ignore_held_out_targets():
    rng = np.random.default_rng(0)
    X, folds = rng.normal(size=(1, 60, 4)).astype(np.float32), np.arange(60) % 3
    targets = np.eye(2)[rng.integers(2, size=60)]
    flipped = np.where((folds == 1)[:, None], 1 - targets, targets)
    first, second = (
        predict_out_of_fold(Learner("", "rbf", 1, 10, True), X, y, np.ones(60), folds)
        for y in (targets, flipped)
    )
    np.testing.assert_array_equal(first[0, folds == 1], second[0, folds == 1])
    assert not np.allclose(first[0, folds == 0], second[0, folds == 0], atol=0.1)


def test_polygons_are_held_out_whole():
    """Each field has its own spectrum, unrelated to its class, so only a leak can predict it."""
    rng = np.random.default_rng(0)
    cube = np.kron(rng.normal(size=(8, 8, 6)), np.ones((8, 8, 1)))
    cube += 0.05 * rng.normal(size=cube.shape)
    square = np.pad(np.ones((4, 4), int), 2)
    training = read_training(cube, np.kron(rng.permutation(64).reshape(8, 8) % 4 + 1, square))
    table = make_feature_table(training, 0, rng, ignore_progress)
    validation = LearnerTrainer(training, table, rng).validate_learners(ignore_progress).validation
    assert validation.field_count > 50
    assert min(map(validation.compute_error, validation.margins)) > 0.55  # chance is 0.75
