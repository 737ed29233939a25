"""AdaBoost.M1 (Freund and Schapire, 1997): the update of sample weights and votes."""

from typing import Any

import numpy as np

from hypermargin.boosting.rounds import Booster, Candidate, make_round_record, run_boosting
from hypermargin.core.progress import Progress

# After an update the previous winner's error is exactly ½, and rounding must not let it win again.
FAILURE_THRESHOLD = 0.5 - 0.001


class M1Booster(Booster):
    """A booster with AdaBoost.M1's sample weight update.

    Subclasses score candidates with `evaluate_candidate`, and implement `store_learner`.
    """

    def __init__(self, codes: np.ndarray, weights: np.ndarray, n_classes: int) -> None:
        self.codes = codes
        self.initial_weights = weights / weights.sum()
        self.weights = self.initial_weights
        self.min_error = 1 / (2 * max(2, len(codes)))
        self.votes = np.zeros((len(codes), n_classes))
        self.best_failure: Candidate | None = None

    def fit_rounds(self, n_rounds: int, progress: Progress) -> list[dict[str, Any]]:
        """Run boosting; if no round is accepted, use the best rejected learner alone."""
        rounds = run_boosting(self, n_rounds, progress)
        if rounds or self.best_failure is None:
            return rounds
        self._add_vote(self.best_failure, 1.0)
        return [make_round_record(self.best_failure, 1.0)]

    def evaluate_candidate(
        self, name: str, learner: Any, predicted: np.ndarray, **details: Any
    ) -> Candidate:
        """Return a candidate with its weighted error, floored so that its vote is finite."""
        error = max(self.weights[predicted != self.codes].sum(), self.min_error)
        return Candidate(name, error, learner, predicted, details)

    def compute_weight(self, winner: Candidate) -> float | None:
        if winner.error < FAILURE_THRESHOLD:
            return float(np.log((1 - winner.error) / winner.error))
        if self.best_failure is None or winner.error < self.best_failure.error:
            self.best_failure = winner
        return None

    def accept_winner(self, winner: Candidate, weight: float) -> None:
        self._add_vote(winner, weight)
        correct = winner.outputs == self.codes
        # Zero error keeps the same `weights` object, so subclasses can reuse their fits.
        if self.weights[~correct].any():
            beta = winner.error / (1 - winner.error)
            weights = np.where(correct, beta * self.weights, self.weights)
            self.weights = weights / weights.sum()

    def store_learner(self, winner: Candidate, weight: float) -> None:
        """Store the winner's learner for prediction, before the sample weights are updated."""
        raise NotImplementedError

    def _add_vote(self, winner: Candidate, weight: float) -> None:
        self.store_learner(winner, weight)
        self.votes[np.arange(len(self.codes)), winner.outputs] += weight
        misclassified = self.votes.argmax(axis=1) != self.codes
        winner.details["training_error"] = float(self.initial_weights[misclassified].sum())
