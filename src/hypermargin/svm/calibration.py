"""Calibration of decision values to probabilities."""

from dataclasses import dataclass

import numpy as np
import scipy.special

from hypermargin.core.compilation.cuda import launch_kernel
from hypermargin.core.compilation.jit import compiled, get_thread_index, get_thread_strides
from hypermargin.core.devices import get_namespace, is_on_gpu
from hypermargin.evaluation.folds import assign_folds, assign_shuffled_folds
from hypermargin.svm.multiclass import get_class_pairs

N_FOLDS = 5
_MAX_SYSTEM_VALUES = 2**20
_MIN_SLOPE = 1e-3  # positive, so that calibration cannot invert a decision function
_MIN_PAIR_PROBABILITY = 1e-7
_MIN_CENTRED_SLOPE = 1.0  # a sample on the margin then has a probability of at least 0.73


@dataclass
class PairCalibration:
    """A sigmoid for each pairwise decision function."""

    slopes: np.ndarray
    offsets: np.ndarray
    min_probability: float = _MIN_PAIR_PROBABILITY

    def compute_probabilities(self, decisions: np.ndarray, class_mask: np.ndarray) -> np.ndarray:
        xp, (first, second) = get_namespace(decisions), get_class_pairs(len(class_mask))
        pair_mask = class_mask[first] & class_mask[second]
        slopes = xp.asarray(self.slopes[pair_mask, None])
        offsets = xp.asarray(self.offsets[pair_mask, None])
        pair_odds = -slopes * decisions[xp.asarray(pair_mask)] - offsets
        log_bound = np.log(self.min_probability)
        pair_odds = xp.exp(pair_odds.clip(log_bound, -log_bound, out=pair_odds), pair_odds)
        probabilities = xp.zeros((decisions.shape[1], len(class_mask)))
        probabilities[:, xp.asarray(class_mask)] = couple_probabilities(
            pair_odds, int(class_mask.sum())
        )
        return probabilities

    def centre_on_boundaries(self) -> None:
        """Make each sigmoid cross 0.5 where its decision function is 0, and bound its slope."""
        self.slopes = self.slopes.clip(min=_MIN_CENTRED_SLOPE)
        self.offsets = np.zeros_like(self.offsets)


@dataclass
class SoftmaxCalibration:
    """One scale for all class scores, and an offset for each."""

    scale: float
    offsets: np.ndarray

    def compute_probabilities(self, scores: np.ndarray, class_mask: np.ndarray) -> np.ndarray:
        logits = np.where(class_mask, self.scale * scores + self.offsets, -np.inf)
        return scipy.special.softmax(logits, axis=1)

    def centre_on_boundaries(self) -> None:
        """Make the class with the highest score the most probable one."""
        self.offsets = np.zeros_like(self.offsets)


def assign_calibration_folds(
    codes: np.ndarray, row_mask: np.ndarray, groups: np.ndarray | None, rng: np.random.RandomState
) -> np.ndarray:
    """Assign each row in `row_mask` a fold index, stratified by class, without splitting `groups`.

    A row or group that contains an entire class gets −1, and is calibrated on the decision values
    of the full fit.
    """
    folds = np.full(len(codes), -1)
    if groups is None:
        folds[row_mask] = assign_shuffled_folds(codes[row_mask], N_FOLDS, rng)
    else:
        folds[row_mask] = assign_folds(codes[row_mask], groups[row_mask], N_FOLDS, rng)
    return folds


def count_observations(weights: np.ndarray) -> np.ndarray:
    """Return the observations per row: `weights` if all are integers, else 1 where positive."""
    return weights if (weights == np.rint(weights)).all() else np.sign(weights)


def fit_sigmoid(
    decisions: np.ndarray, is_positive: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, float]:
    """Fit (a, b) so that ``expit(a · decision + b)`` is the probability of the positive class."""
    weights = np.ones(len(decisions)) if weights is None else np.array(weights, dtype=float)
    signs, indptr = np.where(is_positive, 1.0, -1.0), np.array([0, len(decisions)])
    values = np.array(decisions, dtype=float)
    slopes, offsets = fit_sigmoids(values, signs, weights, count_observations(weights), indptr)
    return float(slopes[0]), float(offsets[0])


@compiled
def fit_sigmoids(
    decisions: np.ndarray,
    signs: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    indptr: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit Platt's sigmoid to each segment of `indptr`, by Lin, Lin and Weng's Newton method."""
    slopes, offsets = np.zeros(len(indptr) - 1), np.zeros(len(indptr) - 1)
    for p in range(len(slopes)):
        entries = slice(indptr[p], indptr[p + 1])
        values = decisions[entries]
        sign = signs[entries]
        weight = weights[entries]
        count = counts[entries]
        n_positive, n_negative, total_weight = 0.0, 0.0, 0.0
        for i in range(len(values)):
            n_positive += count[i] * (sign[i] > 0)
            n_negative += count[i] * (sign[i] < 0)
            total_weight += weight[i]
        targets, mean_target = np.empty(len(values)), 0.0
        for i in range(len(values)):
            targets[i] = (
                (n_positive + 1) / (n_positive + 2) if sign[i] > 0 else 1 / (n_negative + 2)
            )
            mean_target += weight[i] * targets[i] / total_weight
        if not total_weight > 0:
            continue
        prior = np.log(max(mean_target, 1e-15) / max(1 - mean_target, 1e-15))
        a, b = 0.0, prior
        loss, da, db, slope = _compute_newton_step(values, targets, weight, a, b)
        for _ in range(100):
            step, improved = 1.0, False
            while -slope > 1e-10 * total_weight and step > 1e-10 and not improved:
                trial = _compute_newton_step(values, targets, weight, a + step * da, b + step * db)
                improved = trial[0] < loss + 1e-4 * step * slope
                if improved:
                    a, b = a + step * da, b + step * db
                    loss, da, db, slope = trial
                step /= 2
            if not improved:
                break
        slopes[p], offsets[p] = (a, b) if a > 0 else (_MIN_SLOPE, prior)
    return slopes, offsets


@compiled
def _compute_newton_step(
    values: np.ndarray, targets: np.ndarray, weights: np.ndarray, a: float, b: float
) -> tuple[float, float, float, float]:
    """Return the cross-entropy at (a, b), the Newton step, and the directional derivative."""
    loss = ga = gb = hab = 0.0
    haa = hbb = 1e-12
    for i in range(len(values)):
        logit = a * values[i] + b
        exp_term = np.exp(-abs(logit))
        residual = weights[i] * ((1.0 if logit > 0 else exp_term) / (1 + exp_term) - targets[i])
        curvature = weights[i] * exp_term / (1 + exp_term) ** 2
        loss += weights[i] * (max(logit, 0.0) + np.log(1 + exp_term) - targets[i] * logit)
        ga, gb = ga + residual * values[i], gb + residual
        haa, hab = haa + curvature * values[i] ** 2, hab + curvature * values[i]
        hbb += curvature
    determinant = haa * hbb - hab * hab
    da, db = (hab * gb - hbb * ga) / determinant, (hab * ga - haa * gb) / determinant
    return loss, da, db, ga * da + gb * db


def couple_probabilities(pair_odds: np.ndarray, k: int) -> np.ndarray:
    """Compute the probabilities of `k` classes by pairwise coupling.

    `pair_odds`, of shape (n_pairs, n_samples), holds the odds against each pair's lower class.
    Wu, Lin and Weng's second method minimises pᵀQp with Σp = 1, so p ∝ (Q + 11ᵀ)⁻¹1. That system
    is solved by Gaussian elimination, on one chunk of samples at a time.
    """
    xp, n = get_namespace(pair_odds), pair_odds.shape[1]
    out = xp.empty((n, k))
    if is_on_gpu(pair_odds):
        launch_kernel(_solve_coupling, (1, 1, n), pair_odds, xp.empty((k + 1, k + 1, n)), out)
    else:
        chunk_size = min(64, max(4, _MAX_SYSTEM_VALUES // k**2))
        _solve_coupling(pair_odds, np.empty((k + 1, k + 1, chunk_size)), out)
    return out


@compiled
def _solve_coupling(pair_odds: np.ndarray, system: np.ndarray, out: np.ndarray) -> None:
    """Write the coupled probabilities to `out`.

    `system` is scratch space for each sample's upper triangle, right-hand side and two scalars.
    """
    n, k, lane, n_lanes = len(out), len(system) - 1, get_thread_index()[2], get_thread_strides()[2]
    factor, total = system[k, 0], system[k, 1]
    for start in range(0, n, len(total)):
        size = min(len(total), n - start)
        for a in range(k):
            for b in range(a, k + 1):
                for i in range(lane, size, n_lanes):
                    system[a, b, i] = 1
        for a in range(k):
            for b in range(a + 1, k):
                odds = pair_odds[a * k - a * (a + 3) // 2 + b - 1]
                aa, ab, bb = system[a, a], system[a, b], system[b, b]
                for i in range(lane, size, n_lanes):
                    pair_probability = 1 / (1 + odds[np.uint64(start + i)])
                    aa[i] += (1 - pair_probability) * (1 - pair_probability)
                    bb[i] += pair_probability * pair_probability
                    ab[i] -= pair_probability * (1 - pair_probability)
        for a in range(k):
            for b in range(a + 1, k):
                for i in range(lane, size, n_lanes):
                    factor[i] = system[a, b, i] / system[a, a, i]
                for c in range(b, k + 1):
                    _subtract_product(system[b, c], factor, system[a, c], size)
        for i in range(lane, size, n_lanes):
            total[i] = 0
        for reverse_index in range(k):
            a = k - 1 - reverse_index
            for b in range(a + 1, k):
                _subtract_product(system[a, k], system[a, b], system[b, k], size)
            for i in range(lane, size, n_lanes):
                system[a, k, i] /= system[a, a, i]
                total[i] += max(system[a, k, i], 0.0)
        for i in range(lane, size, n_lanes):
            for a in range(k):
                out[start + i, a] = max(system[a, k, i], 0.0) / total[i]


@compiled
def _subtract_product(
    target: np.ndarray, factor: np.ndarray, source: np.ndarray, size: int
) -> None:
    """Subtract ``factor * source`` from the first `size` elements of `target`."""
    for i in range(get_thread_index()[2], size, get_thread_strides()[2]):
        target[i] -= factor[i] * source[i]


def fit_softmax(
    scores: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray | None = None,
    counts: np.ndarray | None = None,
) -> tuple[float, np.ndarray]:
    """Fit the scale and offsets with which ``softmax(scale · scores + offsets)`` predicts `codes`.

    Targets are smoothed as in Platt's method, so that separable classes give a finite scale.
    `counts` defaults to ``count_observations(weights)``.
    """
    from scipy.optimize import minimize

    n, k = scores.shape
    weights = np.ones(n) if weights is None else np.asarray(weights, dtype=float)
    counts = count_observations(weights) if counts is None else counts
    smoothing = 1 / (np.bincount(codes, counts, k)[codes] + 2)
    targets = np.repeat(smoothing[:, None] / (k - 1), k, axis=1)
    targets[np.arange(n), codes] = 1 - smoothing
    row_weights = weights[:, None] / weights.sum()
    scores = scores - scores.mean(axis=1, keepdims=True)
    std = float(scores.std()) or 1.0

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = scipy.special.log_softmax(
            parameters[0] / std * scores + parameters[1:], axis=1
        )
        residuals = row_weights * (np.exp(log_probabilities) - targets)
        gradient = np.r_[np.vdot(residuals, scores) / std, residuals.sum(axis=0)]
        return -np.vdot(row_weights * targets, log_probabilities), gradient

    bounds = [(_MIN_SLOPE, np.inf)] + [(-np.inf, np.inf)] * k
    optimum = minimize(
        compute_loss, np.r_[1.0, np.zeros(k)], jac=True, method="L-BFGS-B", bounds=bounds
    ).x
    return float(optimum[0] / std), optimum[1:]
