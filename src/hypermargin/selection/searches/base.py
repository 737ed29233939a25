"""The base class of searches."""

import numpy as np
from sklearn.base import BaseEstimator

from hypermargin.core.validation import check_count
from hypermargin.selection.criteria.base import Criterion
from hypermargin.selection.score_cache import ScoreCache, Subset

EMPTY_SUBSET: Subset = frozenset()


class Search(BaseEstimator):
    """Base class of searches: a strategy that decides which subsets to score.

    A subclass implements `count` and `run`, and may override `check` and `pruning`. Feature counts
    and subset sizes exclude forced features.
    """

    def check(self, criterion: Criterion) -> None:
        """Validate the parameters of the search, and its compatibility with `criterion`.

        Parameters
        ----------
        criterion : Criterion
            The criterion to maximise.

        Raises
        ------
        InputError
            If a parameter is invalid or `criterion` is unsupported.
        """

    def count(self, n_features: int, sizes: range) -> int:
        """Estimate the number of subsets that the search scores without pruning.

        Parameters
        ----------
        n_features : int
            The number of candidate features.
        sizes : range
            The requested subset sizes: one size, or all candidates for an automatic size.

        Returns
        -------
        subset_count : int
            The approximate number of subsets.
        """
        raise NotImplementedError

    def pruning(self, criterion: Criterion) -> int:
        """Return an optimistic estimate of the factor by which pruning reduces `count`.

        Parameters
        ----------
        criterion : Criterion
            The criterion to maximise.

        Returns
        -------
        factor : int
            The reduction factor; 1 for a search that does not prune.
        """
        return 1

    def run(self, score_cache: ScoreCache, sizes: range, rng: np.random.Generator) -> Subset | None:
        """Score subsets through the score cache.

        Parameters
        ----------
        score_cache : ScoreCache
            The cache that scores subsets and records the best of each size.
        sizes : range
            The requested subset sizes: one size, or all candidates for an automatic size.
        random : numpy.random.Generator
            The random number generator.

        Returns
        -------
        subset : frozenset of int or None
            The selected feature indices if the search has a selection rule. With None, the selector
            chooses among the best cached subsets of each size.
        """
        raise NotImplementedError

    def _check_counts(self, **minimums: int) -> None:
        for name, minimum in minimums.items():
            check_count(f"{type(self).__name__}'s {name}", getattr(self, name), minimum)


def count_forward_subsets(n_features: int, size: int) -> int:
    """Return the number of subsets that forward steps score from the empty set to `size`."""
    return sum(range(n_features - size + 1, n_features + 1))


def count_backward_subsets(n_features: int, size: int) -> int:
    """Return the number of subsets that backward steps score from the full set to `size`."""
    return 1 + sum(range(size + 1, n_features + 1))
