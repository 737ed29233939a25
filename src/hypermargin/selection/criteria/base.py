"""The interface between searches and criteria."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from hypermargin.evaluation.folds import Folds

Columns = tuple[int, ...]


class Problem(NamedTuple):
    """The data on which a criterion evaluates subsets.

    Attributes
    ----------
    X : ndarray or DataFrame of shape (n_samples, n_columns)
        The input data; a finite float64 array if the criterion has `needs_numbers`.
    y : ndarray of shape (n_samples,)
        The target.
    folds : list of (ndarray, ndarray)
        The train and test row indices of each fold; empty for a filter.
    n_jobs : int, default=None
        The number of threads or joblib workers.
    groups : array-like of shape (n_samples,), default=None
        The group label of each row.
    """

    X: Any
    y: np.ndarray
    folds: Folds
    n_jobs: int | None = None
    groups: Any = None


class Criterion(BaseEstimator):
    """Base class of criteria: a score J of a subset of columns, where higher is better.

    A subclass implements `prepare` and `score`. It overrides `score_additions` and `score_removals`
    if a candidate can reuse the computation for its parent. All three scoring methods return one
    row per candidate and one column per fold (one column for a filter); J is the row mean. Scores
    must not depend on earlier batches, or a resumed search could diverge from the original.

    Attributes
    ----------
    monotone : bool, default=False
        Whether adding a column can never lower J.
    held_out : bool, default=False
        Whether J is a held-out score with a maximum of 1: True for wrappers, False for filters.
    needs_numbers : bool, default=True
        Whether `Problem.X` must be a finite float64 array. Otherwise it is passed unchanged.
    needs_classes : bool, default=True
        Whether `Problem.y` must contain class labels.
    measure : str, default="score"
        The name of J in axis labels and tables.

    Examples
    --------
    >>> import numpy as np
    >>> from hypermargin.selection import Criterion, SubsetSelector
    >>> class TotalVariance(Criterion):
    ...     def prepare(self, problem):
    ...         self._variances = problem.X.var(axis=0)
    ...         return self
    ...
    ...     def score(self, subsets):
    ...         return np.array([[self._variances[list(subset)].sum()] for subset in subsets])
    >>> selector = SubsetSelector(TotalVariance(), n_features=1)
    >>> selector.fit([[0, 0, 0], [1, 5, 2]], [0, 1]).get_support(indices=True)
    array([1])
    """

    monotone = False
    """Whether adding a column can never lower J."""
    held_out = False
    """Whether J is a held-out score with a maximum of 1: True for wrappers, False for filters."""
    needs_numbers = True
    """Whether `Problem.X` must be a finite float64 array. Otherwise it is passed unchanged."""
    needs_classes = True
    """Whether `Problem.y` must contain class labels."""
    measure = "score"
    """The name of J in axis labels and tables."""

    @property
    def batch_size(self) -> int:
        """The candidate count between deadline checks, checkpoint writes and progress calls."""
        return 1024

    def prepare(self, problem: Problem) -> Self:
        """Precompute the state that is common to all subsets.

        Parameters
        ----------
        problem : Problem
            The data and the folds.

        Returns
        -------
        self : Criterion
            The prepared criterion.
        """
        raise NotImplementedError

    def score(self, subsets: Sequence[Columns]) -> np.ndarray:
        """Score subsets of any sizes.

        Parameters
        ----------
        subsets : sequence of tuple of int
            The column indices of each subset. No subset is empty.

        Returns
        -------
        scores : ndarray of shape (len(subsets), n_folds)
            The scores of each candidate; a filter has one column.
        """
        raise NotImplementedError

    def score_additions(self, parent: Columns, columns: Sequence[int]) -> np.ndarray:
        """Score `parent` with each of `columns` added in turn.

        Parameters
        ----------
        parent : tuple of int
            The column indices of the current subset, which may be empty.
        columns : sequence of int
            Column indices that are not in `parent`.

        Returns
        -------
        scores : ndarray of shape (len(columns), n_folds)
            The scores of each candidate; a filter has one column.
        """
        return self.score([tuple(sorted((*parent, column))) for column in columns])

    def score_removals(self, parent: Columns, columns: Sequence[int]) -> np.ndarray:
        """Score `parent` with each of `columns` removed in turn.

        Parameters
        ----------
        parent : tuple of int
            The column indices of the current subset.
        columns : sequence of int
            Column indices that are in `parent`.

        Returns
        -------
        scores : ndarray of shape (len(columns), n_folds)
            The scores of each candidate; a filter has one column.
        """
        return self.score(
            [tuple(column for column in parent if column != removed) for removed in columns]
        )

    def standard_errors(self, values: np.ndarray) -> np.ndarray:
        """Compute the standard error of each candidate's mean score.

        Parameters
        ----------
        values : ndarray of shape (n_candidates, n_folds)
            The result of a scoring method.

        Returns
        -------
        errors : ndarray of shape (n_candidates,)
            The standard errors; zeros if `values` has one column.
        """
        fold_count = values.shape[1]
        return (
            values.std(axis=1, ddof=1) / np.sqrt(fold_count)
            if fold_count > 1
            else np.zeros(len(values))
        )
