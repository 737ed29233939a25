"""The generic boosting loop. A `Booster` proposes the candidates and weights the winner."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from hypermargin.core.progress import Progress, ignore_progress

_TIE_TOLERANCE = 1e-12


@dataclass(eq=False)
class Candidate:
    """A fitted learner that competes in one round."""

    name: str
    error: float
    """Any loss; lower is better."""
    learner: Any = None
    outputs: Any = None
    """The learner's outputs on the training rows, for the booster's update."""
    details: dict[str, Any] = field(default_factory=dict)
    """JSON values for the round record, if this candidate wins."""


class Booster(ABC):
    """The state of one boosting run."""

    @abstractmethod
    def propose_candidates(self, win_counts: Counter[str]) -> Iterable[Candidate]:
        """Return this round's candidates, given each name's `win_counts`; empty to stop."""

    @abstractmethod
    def compute_weight(self, winner: Candidate) -> float | None:
        """Return the winner's weight in the ensemble, or None to reject it."""

    @abstractmethod
    def accept_winner(self, winner: Candidate, weight: float) -> None:
        """Add the winner to the ensemble, and update the training state for the next round."""

    def prepare_retry(self, winner: Candidate) -> bool:
        """Adjust the state after a failed round and return True, or return False to stop."""
        return False


def run_boosting(
    booster: Booster, n_rounds: int, progress: Progress = ignore_progress, stage: str = "Boosting"
) -> list[dict[str, Any]]:
    """Run until `n_rounds` winners are accepted or the booster stops; return a record of each."""
    rounds: list[dict[str, Any]] = []
    win_counts: Counter[str] = Counter()
    while len(rounds) < n_rounds:
        progress(stage, len(rounds), n_rounds)
        candidates = list(booster.propose_candidates(win_counts))
        if not candidates:
            break
        winner = _select_winner(candidates, win_counts)
        weight = booster.compute_weight(winner)
        if weight is not None:
            booster.accept_winner(winner, weight)
            win_counts[winner.name] += 1
            rounds.append(make_round_record(winner, weight))
        elif not booster.prepare_retry(winner):
            break
    progress(stage, n_rounds, n_rounds)
    return rounds


def make_round_record(winner: Candidate, weight: float) -> dict[str, Any]:
    """Return the entry of ``rounds_`` for an accepted round."""
    summary = {"learner": winner.name, "error": float(winner.error), "weight": float(weight)}
    return summary | winner.details


def _select_winner(candidates: list[Candidate], win_counts: Counter[str]) -> Candidate:
    """Return the lowest-error candidate; ties go to the fewest wins, to avoid repeats."""
    min_error = min(candidate.error for candidate in candidates)
    tied = (candidate for candidate in candidates if candidate.error <= min_error + _TIE_TOLERANCE)
    return min(tied, key=lambda candidate: win_counts[candidate.name])
