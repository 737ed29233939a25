"""SpatialBoost's rounds: stagewise weights for the learners of each ensemble.

An ensemble's objective is the logarithm of its held-out squared error, plus the Kullback-Leibler
divergence of its weights from their priors. Each round is a step of Frank and Wolfe (1956): the
weights move towards the one learner that lowers the objective most.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hypermargin.boosting.rounds import Booster, Candidate

MAX_ROUNDS = 30
_STEP_SIZES = 0.8 * 0.7 ** np.arange(12)
_MIN_IMPROVEMENT = 2e-4
_LOSS_OFFSET = 0.02  # losses well below this count as equal


class ValidationSet:
    """The learners' held-out margins, with weights that count fields more than pixels.

    Parameters
    ----------
    margins : ndarray of shape (n_learners, n_pixels, n_classes)
    codes, field_ids : ndarray of shape (n_pixels,)
        Each pixel's class index, and its field, numbered from 0.
    mean_field_size : float, optional
        If the pixels are a subsample, the `compute_mean_field_size` of all.
    """

    def __init__(
        self,
        margins: np.ndarray,
        codes: np.ndarray,
        field_ids: np.ndarray,
        mean_field_size: float | None = None,
    ) -> None:
        self.margins, self.codes = margins, codes
        self.weights = _compute_pixel_weights(codes, field_ids)
        squared_field_weights = float(np.sum(np.bincount(field_ids, self.weights) ** 2))
        self.field_count = 1 / squared_field_weights if len(codes) else 0.0
        """The effective number of fields (Kish, 1965)."""
        self.mean_field_size = mean_field_size or compute_mean_field_size(codes, field_ids)
        residuals = (margins - np.eye(margins.shape[2])[codes]) * np.sqrt(self.weights)[:, None]
        residuals = residuals.reshape(len(margins), -1)
        self._residual_products = residuals @ residuals.T

    def compute_log_loss(self, learner_weights: np.ndarray) -> np.ndarray:
        """Return the logarithm of the mean squared error of each mixture along the last axis."""
        losses = np.sum(learner_weights @ self._residual_products * learner_weights, axis=-1)
        return np.log(losses + _LOSS_OFFSET)

    def mix_margins(self, learner_weights: np.ndarray) -> np.ndarray:
        return np.tensordot(learner_weights.astype(np.float32), self.margins, 1)

    def compute_error(self, margins: np.ndarray) -> float:
        """Return the weighted error rate of (pixels, classes) `margins`; NaN without pixels."""
        is_wrong = margins.argmax(axis=1) != self.codes
        return float(self.weights @ is_wrong) if len(self.codes) else np.nan


def compute_mean_field_size(codes: np.ndarray, field_ids: np.ndarray) -> float:
    field_sizes = np.bincount(field_ids)[field_ids]
    return max(1.0, float(_compute_pixel_weights(codes, field_ids) @ field_sizes))


def _compute_pixel_weights(codes: np.ndarray, field_ids: np.ndarray) -> np.ndarray:
    # The pixels of a field are not independent tests, and a large class must not dominate.
    weights = np.bincount(field_ids)[field_ids] ** -0.5
    weights /= np.bincount(codes, weights)[codes] ** 0.5
    return weights / (weights.sum() or 1)


class _Step(NamedTuple):
    ensemble_index: int
    size: float
    weights: np.ndarray
    objective: float


class WeightBooster(Booster):
    """Holds `weights`, with a row for each ensemble that sums to 1.

    Parameters
    ----------
    validation : ValidationSet
    names : sequence of str
        The learners' names.
    priors : ndarray of shape (n_ensembles, n_learners)
        The starting weights. Each learner has a positive one in exactly one ensemble.
    strengths : ndarray of shape (n_ensembles,)
        For each ensemble, the weight of the held-out loss relative to the divergence.
    """

    def __init__(
        self,
        validation: ValidationSet,
        names: Sequence[str],
        priors: np.ndarray,
        strengths: np.ndarray,
    ) -> None:
        self._validation, self._names = validation, names
        self._priors, self._strengths = priors, strengths
        self.weights = priors.copy()
        self._objectives = validation.compute_log_loss(priors)

    def compute_error(self) -> float:
        """Return the held-out error of the mean of the ensembles."""
        return self._validation.compute_error(self._validation.mix_margins(self.weights.mean(0)))

    def propose_candidates(self, win_counts: Counter[str]) -> Iterator[Candidate]:
        for index, (prior, strength) in enumerate(zip(self._priors, self._strengths, strict=True)):
            if not strength > 0:
                continue
            members, weights = np.flatnonzero(prior), self.weights[index]
            directions = np.eye(len(prior))[members] - weights
            trials = weights + _STEP_SIZES[:, None] * directions[:, None]
            positive = trials[..., members]
            divergences = np.sum(positive * np.log(positive / prior[members]), axis=-1)
            objectives = self._validation.compute_log_loss(trials) + divergences / strength
            for row, best in enumerate(objectives.argmin(axis=1)):
                step = _Step(index, _STEP_SIZES[best], trials[row, best], objectives[row, best])
                change = step.objective - self._objectives[index]
                yield Candidate(self._names[members[row]], change, outputs=step)

    def compute_weight(self, winner: Candidate) -> float | None:
        return winner.outputs.size if winner.error < -_MIN_IMPROVEMENT else None

    def accept_winner(self, winner: Candidate, weight: float) -> None:
        step = winner.outputs
        self.weights[step.ensemble_index] = step.weights
        self._objectives[step.ensemble_index] = step.objective
        winner.details["loss"] = float(np.exp(self._objectives.mean()))
        winner.error = self.compute_error()
