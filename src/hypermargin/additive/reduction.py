"""Backward elimination of an additive model's variables by out-of-bag AUC."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from hypermargin.additive.bootstrap import BootstrapSample, select_test_rows
from hypermargin.additive.columns import as_frame, get_column_indices
from hypermargin.additive.encoding import BasisSettings, encode_table
from hypermargin.additive.parameters import draw_seed
from hypermargin.additive.solver.design import DesignMatrix
from hypermargin.additive.solver.losses import ProximalLoss
from hypermargin.additive.solver.newton import PrimalSVM
from hypermargin.additive.solver.tuning import tune_penalties
from hypermargin.additive.validation import check_training_rows
from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.threads import limit_blas_threads, thread_map
from hypermargin.core.validation import check_count
from hypermargin.selection.criteria.base import Columns, Criterion, Problem
from hypermargin.selection.score_cache import ScoreCache
from hypermargin.selection.searches.sequential import Backward

_MAX_BASIS_SIZE = 4  # per variable
_MAX_TOTAL_BASIS_SIZE = 700  # summed over the variables
_MAX_BYTES = 4e9


class OutOfBagAUC(Criterion):
    """The out-of-bag AUC of an additive proximal SVM, as a selection criterion.

    With more than two classes, the score is the mean one-vs-rest AUC. `X` may contain text,
    categories and missing values.

    Parameters
    ----------
    n_bootstrap : int, default=30
        Number of bootstrap samples, at least 2.
    categorical : list of str or int, default=None
        Names or indices of numeric columns to treat as categorical, as in `AdditiveSVC`.
    random_state : int, RandomState instance or None, default=0
        Seed of the bootstrap samples.
    """

    held_out = True
    needs_numbers = False
    measure = "out-of-bag AUC"

    def __init__(
        self, n_bootstrap: int = 30, categorical: Any = None, random_state: Any = 0
    ) -> None:
        self.n_bootstrap = n_bootstrap
        self.categorical = categorical
        self.random_state = random_state

    def prepare(self, problem: Problem) -> Self:
        """Tune C on all rows, and build the normal equations of each bootstrap sample.

        Parameters
        ----------
        problem : Problem
            The data. If it has `groups`, whole groups are resampled. Its `folds` are not used.

        Returns
        -------
        self : OutOfBagAUC
        """
        check_count("n_bootstrap", self.n_bootstrap, 2)
        rows = check_training_rows(problem.X, problem.y, groups=problem.groups)
        settings = BasisSettings(
            basis_size=max(1, min(_MAX_BASIS_SIZE, _MAX_TOTAL_BASIS_SIZE // rows.frame.shape[1]))
        )
        categorical_indices = get_column_indices(rows.frame, self.categorical, "categorical")
        variables, positions = encode_table(rows.frame, rows.weights, settings, categorical_indices)
        design = DesignMatrix(
            positions, [variable.bases[0] for variable in variables], problem.n_jobs
        )
        if 16 * self.n_bootstrap * design.n_columns**2 > _MAX_BYTES:
            raise InputError(
                f"{self.n_bootstrap} bootstrap samples of {len(variables):,} variables need more "
                "than 4 GB. Use fewer samples, or rank the variables with a filter first."
            )
        positive_classes = np.arange(len(rows.classes))[1 if len(rows.classes) == 2 else 0 :]
        targets = np.where(rows.class_indices[:, None] == positive_classes, 1.0, -1.0)
        with limit_blas_threads():
            svm = PrimalSVM(design, targets[:, 0] > 0, rows.weights, ProximalLoss())
            tune_penalties(svm)

        def draw_sample(rng: np.random.Generator) -> BootstrapSample:
            draw_counts = rows.draw_bootstrap_weights(rng)
            test_indices = select_test_rows(rows.class_indices, draw_counts, rng)
            return BootstrapSample(design, targets, draw_counts, svm.penalties, test_indices)

        rngs = np.random.default_rng(draw_seed(self.random_state)).spawn(self.n_bootstrap)
        self._n_jobs, self._samples = problem.n_jobs, thread_map(draw_sample, rngs, problem.n_jobs)
        return self

    def score(self, subsets: Sequence[Columns]) -> np.ndarray:
        """Score each subset on each bootstrap sample.

        Parameters
        ----------
        subsets : sequence of tuple of int
            Column indices of each subset.

        Returns
        -------
        aucs : ndarray of shape (n_subsets, n_bootstrap)
        """
        return self._map_samples(lambda sample: [sample.score(subset) for subset in subsets])

    def score_additions(self, parent: Columns, columns: Sequence[int]) -> np.ndarray:
        """Score `parent` with each of `columns` added in turn, by block updates.

        Parameters
        ----------
        parent : tuple of int
            Column indices of the current subset, which may be empty.
        columns : sequence of int
            Candidate column indices, none of them in `parent`.

        Returns
        -------
        aucs : ndarray of shape (len(columns), n_bootstrap)
        """
        return self._map_samples(lambda sample: sample.score_additions(parent, columns))

    def score_removals(self, parent: Columns, columns: Sequence[int]) -> np.ndarray:
        """Score `parent` with each of `columns` removed in turn, by block updates.

        Parameters
        ----------
        parent : tuple of int
            Column indices of the current subset.
        columns : sequence of int
            Candidate column indices, all of them in `parent`.

        Returns
        -------
        aucs : ndarray of shape (len(columns), n_bootstrap)
        """
        return self._map_samples(lambda sample: sample.score_removals(parent, columns))

    def standard_errors(self, values: np.ndarray) -> np.ndarray:
        """Return the standard error of each subset's mean AUC.

        Each sample is tested on a fraction 1/e of the rows, so the error is the standard
        deviation divided by √e. It does not decrease with `n_bootstrap`, which adds no data.

        Parameters
        ----------
        values : ndarray of shape (n_subsets, n_bootstrap)
            AUCs from `score`, `score_additions` or `score_removals`.

        Returns
        -------
        errors : ndarray of shape (n_subsets,)
        """
        return values.std(axis=1) / np.exp(0.5)

    def split_by_sample(self) -> list[OutOfBagAUC]:
        """Split this prepared criterion by bootstrap sample.

        Returns
        -------
        criteria : list of OutOfBagAUC
            `n_bootstrap` shallow copies, each of which scores on one sample.
        """
        criteria = [copy(self) for _ in self._samples]
        for criterion, sample in zip(criteria, self._samples, strict=True):
            criterion._samples = [sample]
        return criteria

    def _map_samples(self, function: Callable[[BootstrapSample], Any]) -> np.ndarray:
        return np.array(thread_map(function, self._samples, self._n_jobs)).T


@dataclass(frozen=True)
class Reduction:
    """The result of `reduce_variables`: the elimination order and its stability.

    Attributes
    ----------
    path : DataFrame of shape (n_variables, 3)
        Indexed by subset size, from 1. "variable" is the variable that this subset adds to the
        next smaller one. "auc" is the out-of-bag AUC and "error" its standard error; the search
        maximised that AUC, so it is optimistically biased.
    ranks : DataFrame of shape (n_bootstrap, n_variables)
        The smallest subset size that contains the variable, when the elimination is run on that
        bootstrap sample only. Rank 1 is the last remaining variable.
    """

    path: pd.DataFrame
    ranks: pd.DataFrame

    def columns(self, size: int) -> list[Any]:
        """Return the variables of the subset of a given size.

        Parameters
        ----------
        size : int
            Subset size, from 1 to n_variables.

        Returns
        -------
        columns : list
            Column labels, in reverse order of elimination.
        """
        if size not in self.path.index:
            raise InputError(f"size is {size!r}. It must be an integer from 1 to {len(self.path)}.")
        return self.path["variable"].iloc[:size].tolist()

    def survival(self, size: int) -> pd.Series:
        """Return the fraction of bootstrap samples that select each variable.

        Parameters
        ----------
        size : int
            Subset size. A sample selects the variables whose rank is at most `size`.

        Returns
        -------
        fractions : Series of shape (n_variables,)
            Indexed by column label, in descending order.
        """
        fractions = (self.ranks <= size).mean().rename("survival")
        return fractions.sort_values(ascending=False, kind="stable")


def reduce_variables(
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    n_bootstrap: int = 30,
    categorical: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    progress: Progress = ignore_progress,
) -> Reduction:
    """Rank variables by backward elimination on the out-of-bag AUC of an additive SVM.

    Each step removes the variable whose removal leaves the highest mean AUC. The elimination is
    then repeated on each bootstrap sample separately, to measure the stability of the order.

    Parameters
    ----------
    X : DataFrame or array-like of shape (n_samples, n_variables)
        Numbers, text or categories, with missing values allowed.
    y : array-like of shape (n_samples,)
        Class labels.
    groups : array-like of shape (n_samples,), default=None
        Group labels. Rows of one group are resampled together.
    n_bootstrap : int, default=30
        Number of bootstrap samples, at least 2.
    categorical : list of str or int, default=None
        Names or indices of numeric columns to treat as categorical.
    n_jobs : int, default=None
        Number of threads. None uses all cores.
    random_state : int, RandomState instance or None, default=0
        Seed of the bootstrap samples.
    progress : callable, default=ignore_progress
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    reduction : Reduction
        The elimination path, and the variables' ranks in each sample.

    Examples
    --------
    >>> import numpy as np
    >>> import hypermargin as hm
    >>> X = np.random.default_rng(0).normal(size=(300, 4))
    >>> y = 2 * X[:, 1] + X[:, 3] > 0
    >>> hm.reduce_variables(X, y, n_bootstrap=5).columns(2)
    [1, 3]
    """
    frame = as_frame(X)
    criterion = OutOfBagAUC(n_bootstrap, categorical, random_state)
    criterion.prepare(Problem(frame, y, [], n_jobs, groups=groups))
    cache, completed = _eliminate_variables(criterion, frame.shape[1], progress), []

    def compute_ranks(sample_criterion: OutOfBagAUC) -> np.ndarray:
        order = _sort_variables(
            _eliminate_variables(sample_criterion, frame.shape[1], ignore_progress)
        )
        completed.append(True)
        progress("Reducing each sample", len(completed), n_bootstrap)
        return np.argsort(order) + 1

    sizes = pd.RangeIndex(1, frame.shape[1] + 1, name="size")
    path = {
        "variable": frame.columns[_sort_variables(cache)],
        "auc": [cache.best[size].score for size in sizes],
        "error": [cache.best[size].error for size in sizes],
    }
    ranks = thread_map(compute_ranks, criterion.split_by_sample(), n_jobs)
    return Reduction(pd.DataFrame(path, sizes), pd.DataFrame(ranks, columns=frame.columns))


def _eliminate_variables(
    criterion: OutOfBagAUC, n_variables: int, progress: Progress
) -> ScoreCache:
    search, sizes = Backward(), range(1, n_variables + 1)
    cache = ScoreCache(criterion, [(column,) for column in range(n_variables)], progress=progress)
    cache.expected_count = search.count(n_variables, sizes)
    with limit_blas_threads():
        search.run(cache, sizes, np.random.default_rng(0))
    return cache


def _sort_variables(cache: ScoreCache) -> list[int]:
    """Return the variable indices of a backward search, in reverse order of elimination."""
    subsets = [cache.best[size].subset for size in sorted(cache.best)]
    return sorted(cache.full_set, key=lambda index: -sum(index in subset for subset in subsets))
