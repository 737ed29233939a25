"""Logistic regression by Newton's method: unpenalised with a covariance, and ridge-penalised."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

_MAX_ITERATIONS = 50
_SEPARATION_PENALTY = 1e-8  # keeps the Hessian invertible where the classes are separable


class LogisticFit(NamedTuple):
    coefficients: np.ndarray
    covariance: np.ndarray


def fit_logistic(
    X: np.ndarray,
    is_event: np.ndarray,
    offset: np.ndarray | float = 0.0,
    groups: np.ndarray | None = None,
) -> LogisticFit:
    """Maximise the likelihood of ``expit(offset + X @ coefficients)``.

    With `groups`, the covariance is Liang and Zeger's sandwich estimate, if that is larger: a few
    groups estimate it poorly.
    """
    coefficients, penalties = np.zeros(X.shape[1]), np.full(X.shape[1], _SEPARATION_PENALTY)
    for _ in range(_MAX_ITERATIONS):
        coefficients, covariance, decrease = _take_step(
            X, is_event, offset, coefficients, penalties
        )
        if decrease < 1e-12:
            break
    if groups is not None:
        group_ids = np.unique(groups, return_inverse=True)[1]
        residuals = is_event - expit(offset + X @ coefficients)
        scores = np.array([np.bincount(group_ids, residuals * column) for column in X.T])
        n_groups = scores.shape[1]
        sandwich = covariance @ scores @ scores.T @ covariance * n_groups / max(n_groups - 1, 1)
        covariance = max(covariance, sandwich, key=lambda matrix: matrix[-1, -1])
    return LogisticFit(coefficients, covariance)


def fit_ridge_logistic(X: np.ndarray, is_event: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the coefficients, with the intercept last, and the penalty, by MacKay's updates."""
    if X.shape[1] > len(X):  # the solution lies in the span of the rows
        eigenvalues, vectors = np.linalg.eigh(X @ X.T)
        is_nonzero = eigenvalues > 1e-10 * eigenvalues[-1]
        vectors, scales = vectors[:, is_nonzero], np.sqrt(eigenvalues[is_nonzero])
        coefficients, penalty = fit_ridge_logistic(vectors * scales, is_event)
        return np.append(vectors @ (coefficients[:-1] / scales) @ X, coefficients[-1]), penalty
    X = np.column_stack([X, np.ones(len(X))])
    coefficients, penalty = np.zeros(X.shape[1]), float(X.shape[1])
    for iteration in range(_MAX_ITERATIONS):
        penalties = np.append(np.full(X.shape[1] - 1, penalty), _SEPARATION_PENALTY)
        coefficients, covariance, decrease = _take_step(X, is_event, 0.0, coefficients, penalties)
        dof = (1 - penalties * covariance.diagonal())[:-1].sum()
        updated = float(np.clip(dof / (coefficients[:-1] @ coefficients[:-1] + 1e-12), 0.01, 1e6))
        if iteration < 12 and abs(np.log(updated / penalty)) > 0.1:
            penalty = updated
        elif decrease < 1e-3:
            break
    return coefficients, penalty


def _take_step(
    X: np.ndarray,
    is_event: np.ndarray,
    offset: np.ndarray | float,
    coefficients: np.ndarray,
    penalties: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the next coefficients, the inverse Hessian, and the predicted decrease of the loss."""
    signs, scores = 2.0 * is_event - 1, offset + X @ coefficients

    def compute_loss(values: np.ndarray, scores: np.ndarray) -> float:
        return penalties @ values**2 / 2 - log_expit(signs * scores).sum()

    risks = expit(scores)
    weighted = X * np.sqrt(risks * (1 - risks))[:, None]
    inverse = np.linalg.inv(weighted.T @ weighted + np.diag(penalties))
    gradient = X.T @ (is_event - risks) - penalties * coefficients
    step, loss = inverse @ gradient, compute_loss(coefficients, scores)
    size, changes = 1.0, X @ step
    while size > 1e-12 and compute_loss(coefficients + size * step, scores + size * changes) > loss:
        size /= 2
    return coefficients + size * step, inverse, float(gradient @ step / 2)
