"""Criteria that call a user's estimator or function on each subset, through joblib."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import joblib
import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils.parallel import Parallel, delayed

from hypermargin.evaluation.folds import Folds
from hypermargin.selection.criteria.base import Columns, Criterion, Problem


class _JoblibCriterion(Criterion):
    @property
    def batch_size(self) -> int:
        worker_count = joblib.effective_n_jobs(self._problem.n_jobs)
        return 16 * worker_count if worker_count > 1 else 1

    def prepare(self, problem: Problem) -> Self:
        self._problem = problem
        return self

    def _make_task(self, X: Any) -> Any:
        raise NotImplementedError

    def score(self, subsets: Sequence[Columns]) -> np.ndarray:
        X = self._problem.X
        tasks = (self._make_task(_take_indices(X, subset, axis=1)) for subset in subsets)
        scores = Parallel(n_jobs=self._problem.n_jobs)(tasks)
        return np.array(scores, dtype=float).reshape(len(subsets), -1)


class Wrapper(_JoblibCriterion):
    """The cross-validated score of any scikit-learn estimator, refitted for each subset.

    Parameters
    ----------
    estimator : estimator
        A classifier or regressor. It receives the subset's columns unchanged.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. None uses the estimator's ``score`` method.
    """

    held_out = True
    needs_numbers = False

    def __init__(self, estimator: Any, scoring: Any = None) -> None:
        self.estimator = estimator
        self.scoring = scoring

    @property
    def needs_classes(self) -> bool:  # type: ignore[override]
        return is_classifier(self.estimator)

    @property
    def measure(self) -> str:  # type: ignore[override]
        default_name = "accuracy" if self.scoring is None and self.needs_classes else "score"
        return f"cross-validated {self.scoring if isinstance(self.scoring, str) else default_name}"

    def _make_task(self, X: Any) -> Any:
        scorer = check_scoring(self.estimator, self.scoring)
        return delayed(_score_folds)(
            self.estimator, scorer, X, self._problem.y, self._problem.folds
        )


class FunctionCriterion(_JoblibCriterion):
    """A criterion that calls ``function(X, y)`` with the columns of each subset.

    Parameters
    ----------
    function : callable
        Returns one score, or one score per fold if it cross-validates. Higher is better.
    monotone : bool, default=False
        Whether adding a column can never lower the score, as `BranchAndBound` requires.
    """

    needs_classes = False

    def __init__(self, function: Callable[..., Any], monotone: bool = False) -> None:
        self.function = function
        self.monotone = monotone

    def _make_task(self, X: Any) -> Any:
        return delayed(self.function)(X, self._problem.y)


def _score_folds(estimator: Any, scorer: Any, X: Any, y: np.ndarray, folds: Folds) -> list[float]:
    return [
        scorer(
            clone(estimator).fit(_take_indices(X, train), y[train]), _take_indices(X, test), y[test]
        )
        for train, test in folds
    ]


def _take_indices(X: Any, indices: Any, axis: int = 0) -> Any:
    """Return the rows or columns at `indices` of an array or a DataFrame."""
    return X.take(np.asarray(indices), axis=axis)
