"""Selection of an additive SVM's regularisation, and its out-of-fold scores."""

import numpy as np

from hypermargin.additive.solver.newton import PrimalSVM
from hypermargin.evaluation.folds import Folds

TOLERANCE = 1e-3
_FOLD_TOLERANCE = 0.02
_MAX_UPDATES = 6
_LOG_C_TOLERANCE = 0.15
# Degrees of freedom at which a coefficient block's estimate of C has the weight of the global C.
_TREND_POOLING, _HIGH_FREQUENCY_POOLING = 30.0, 1.5
_SHRINKAGE = 0.5  # the evidence overestimates C when the relevances come from the same rows


def tune_penalties(svm: PrimalSVM, is_high_frequency: np.ndarray | None = None) -> None:
    """Set C by MacKay's fixed-point iteration on the evidence, between Newton steps.

    If the coefficient mask `is_high_frequency` is given, C is adaptive: it is proportional to each
    variable's univariate relevance, and has a separate factor for each variable's block of trend
    coefficients and block of high-frequency coefficients.
    """
    variable_indices, temperature = svm.design.variable_indices, svm.loss.temperature
    relevances, factors = np.ones(len(variable_indices)), np.ones(len(variable_indices))
    if is_high_frequency is not None:
        relevances = _compute_relevances(svm)[variable_indices]
    C = svm.loss.initial_C / svm.design.positions.shape[1]
    for iteration in range(_MAX_UPDATES):
        svm.set_inverse_penalties(C * factors * relevances)
        svm.take_step()
        if iteration % 2:  # the Gram matrix dominates the cost
            svm.update_hessian()
            svm.take_step()
        dof = svm.compute_degrees_of_freedom()
        squares = svm.coefficients[:-1] ** 2 / relevances / temperature
        previous_C, C = C, ((squares / factors).sum() + 1e-3 * C) / (dof.sum() + 1e-3)
        if is_high_frequency is not None:
            factors = _compute_block_factors(squares / C, dof, variable_indices, is_high_frequency)
        if iteration % 2 and abs(np.log(C / previous_C)) < _LOG_C_TOLERANCE:
            break
    svm.set_inverse_penalties(
        C * factors * relevances * (1 if is_high_frequency is None else _SHRINKAGE)
    )


def _compute_block_factors(
    squares: np.ndarray,
    dof: np.ndarray,
    variable_indices: np.ndarray,
    is_high_frequency: np.ndarray,
) -> np.ndarray:
    """Return each coefficient's factor on C: Σ `squares` / Σ `dof` in its block, shrunk to 1."""
    block_ids = 2 * variable_indices + is_high_frequency
    pooling = np.where(is_high_frequency, _HIGH_FREQUENCY_POOLING, _TREND_POOLING)
    block_squares, block_dof = (
        np.bincount(block_ids, values)[block_ids] for values in (squares, dof)
    )
    return (block_squares + pooling) / (block_dof + pooling)


def _compute_relevances(svm: PrimalSVM) -> np.ndarray:
    """Return each variable's univariate relevance from its score test, scaled to mean 1."""
    indices = svm.design.variable_indices
    signal = np.bincount(indices, svm.compute_negative_gradient()[:-1] ** 2)
    noise = np.bincount(indices, svm.compute_gram_diagonal()[:-1]) * svm.loss.temperature
    relevances = np.sqrt(1 + signal / np.maximum(noise, 1e-12))
    return relevances / relevances[np.unique(indices)].mean() if len(indices) else relevances


def compute_out_of_fold_scores(svm: PrimalSVM, folds: Folds, shrink: bool) -> np.ndarray:
    """Return the scores of each fold's test rows from `svm` refitted without them.

    The evidence assumes independent rows, so it overestimates C for grouped rows. If `shrink` is
    true, the C of `svm` is divided by 3 repeatedly while the out-of-fold loss decreases.
    """
    fold_svms = [svm.copy_with_weights(_exclude_rows(svm.weights, test)) for _, test in folds]
    test_indices = np.concatenate([test for _, test in folds])

    def evaluate_penalties(C: np.ndarray) -> tuple[float, np.ndarray]:
        scores = svm.scores.copy()
        for fold_svm, (_, test) in zip(fold_svms, folds, strict=True):
            fold_svm.set_inverse_penalties(C)
            fold_svm.minimise_objective(_FOLD_TOLERANCE)
            scores[test] = fold_svm.scores[test]
        losses = svm.loss.compute_values(svm.signs[test_indices] * scores[test_indices])
        return float(svm.weights[test_indices] @ losses), scores

    C = svm.inverse_penalties
    best_loss, best_scores = evaluate_penalties(C)
    for _ in range(10 if shrink else 0):
        loss, scores = evaluate_penalties(C / 3)
        if loss > best_loss * (1 - 1e-3):
            break
        C, best_loss, best_scores = C / 3, loss, scores
    svm.set_inverse_penalties(C)
    return best_scores


def _exclude_rows(weights: np.ndarray, row_indices: np.ndarray) -> np.ndarray:
    """Return a copy of `weights` that is 0 at `row_indices`."""
    weights = weights.copy()
    weights[row_indices] = 0
    return weights
