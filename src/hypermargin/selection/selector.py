"""A scikit-learn selector that combines any search with any criterion."""

import os
import warnings
from decimal import Decimal
from itertools import chain
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.threads import limit_blas_threads
from hypermargin.core.validation import GROUPED_FIT_REQUESTS
from hypermargin.selection.checkpoint import Checkpoint, compute_fingerprint
from hypermargin.selection.criteria.base import Criterion, Problem
from hypermargin.selection.features import Features, resolve_features
from hypermargin.selection.folds import make_wrapper_folds
from hypermargin.selection.registry import make_criterion, make_search
from hypermargin.selection.score_cache import (
    PROGRESS_STAGE,
    BudgetExhausted,
    ScoreCache,
    ScoredSubset,
    Subset,
)
from hypermargin.selection.searches.base import EMPTY_SUBSET, Search
from hypermargin.selection.sizes import choose_size


class SubsetSelector(SelectorMixin, BaseEstimator):
    """Search for the subset of features that maximises a criterion.

    Parameters
    ----------
    criterion : str, estimator, callable or Criterion, default="proximal"
        The score to maximise. The names are "proximal", "svm", "euclidean", "scatter",
        "bhattacharyya", "jeffries_matusita", "correlation", "mutual_information", "mrmr" and
        "joint_information". An estimator is scored by cross-validation. A callable is called as
        ``function(X, y)`` with the columns of a subset; higher is better.
    search : str or Search, default="floating_forward"
        The search strategy. The names are "ranking", "forward", "backward", "floating_forward",
        "floating_backward", "plus_minus", "bidirectional", "beam", "exhaustive",
        "branch_and_bound", "approximate_branch_and_bound", "random_sequential" and "genetic".
    n_features : int, float or "auto", default="auto"
        The number of features to select, including forced ones; a group counts as one. A float
        between 0 and 1 is a fraction of the features. "auto" selects the smallest subset within
        one standard error of the best or, for a filter whose curve does not fall, the knee.
    cv : int, splitter or list of (train, test), default=5
        The folds of a wrapper. A fold count never splits the `groups` passed to `fit`.
    n_jobs : int, default=None
        The number of threads for `RBFWrapper` (None: all cores), or of joblib workers for other
        estimators and callables (None: as set by `joblib.parallel_config`).
    random_state : int, RandomState or None, default=0
        The seed for stochastic searches and for the assignment of groups to folds.
    scoring : str or callable, default=None
        The metric of a wrapper. None uses the criterion's default.
    max_features : int, default=50
        The maximum size with ``n_features="auto"``.
    forced : list of int or str, default=None
        The indices or names of the columns to include in every subset.
    feature_groups : list of lists of int or str, default=None
        Disjoint groups of columns that are added and removed together.
    time_budget : float, default=None
        The time limit in seconds. On timeout, the best subset so far is selected, with a
        `ConvergenceWarning`.
    checkpoint : str or path-like, default=None
        A file that records every score. A fit with the same data and parameters resumes from it.
    max_subsets : int, default=2_000_000
        The number of scored subsets at which any search stops. A search that is estimated to need
        more raises `InputError`, unless `time_budget` is set.

    Attributes
    ----------
    support_ : ndarray of bool of shape (n_features_in_,)
        The mask of the selected columns.
    n_features_ : int
        The number of selected features.
    score_ : float
        The criterion's score of the selected subset. The search maximised it, so it is
        optimistically biased as an estimate of accuracy.
    path_ : list of dict
        The "size", "score", standard "error" and "columns" of the best subset of each scored size.
    measure_ : str
        The name of the score.
    n_subsets_ : int
        The number of subsets scored.
    complete_ : bool
        False if `time_budget` or `max_subsets` stopped the search.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`; defined only if they are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from hypermargin import SubsetSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> SubsetSelector("scatter", "forward", n_features=3).fit(X, y).transform(X).shape
    (178, 3)
    """

    __metadata_request__fit = GROUPED_FIT_REQUESTS

    def __init__(
        self,
        criterion: Any = "proximal",
        search: Any = "floating_forward",
        n_features: int | float | str | None = "auto",
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = 0,
        *,
        scoring: Any = None,
        max_features: int = 50,
        forced: Any = None,
        feature_groups: Any = None,
        time_budget: float | None = None,
        checkpoint: Any = None,
        max_subsets: int = 2_000_000,
    ) -> None:
        self.criterion = criterion
        self.search = search
        self.n_features = n_features
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.scoring = scoring
        self.max_features = max_features
        self.forced = forced
        self.feature_groups = feature_groups
        self.time_budget = time_budget
        self.checkpoint = checkpoint
        self.max_subsets = max_subsets

    def fit(
        self, X: Any, y: Any, groups: Any = None, *, progress: Progress = ignore_progress
    ) -> Self:
        """Run the search.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_columns)
            The input data. It must be numeric and finite if the criterion has `needs_numbers`.
        y : array-like of shape (n_samples,)
            The target.
        groups : array-like of shape (n_samples,), default=None
            Group labels. With a fold count as `cv`, no group is in both the train and test rows.
        progress : callable, default=ignore_progress
            Called as ``progress(stage, done, total)`` after each batch of subsets.

        Returns
        -------
        self : SubsetSelector
            The fitted selector.
        """
        criterion, search = make_criterion(self.criterion, self.scoring), make_search(self.search)
        search.check(criterion)
        X, y = self._validate_inputs(X, y, groups, criterion)
        names = list(getattr(self, "feature_names_in_", ()))
        features = resolve_features(X.shape[1], names, self.feature_groups, self.forced)
        requested_sizes, seed = self._resolve_free_sizes(features), self._draw_seed()
        sizes = range(max(requested_sizes.start, 1), requested_sizes.stop)
        expected_count = (
            self._estimate_subset_count(search, criterion, features, sizes) if sizes else 1
        )
        folds = []
        if criterion.held_out:
            folds = make_wrapper_folds(self.cv, X, y, groups, criterion.needs_classes, seed)
        fingerprint_inputs = X, y, groups, folds, criterion, search, features, requested_sizes, seed
        cache = ScoreCache(
            criterion,
            features.free,
            tuple(chain(*features.forced)),
            time_budget=self.time_budget,
            max_subsets=self.max_subsets,
            checkpoint=self.checkpoint
            and Checkpoint(self.checkpoint, compute_fingerprint(*fingerprint_inputs)),
            progress=progress,
        )
        cache.expected_count = expected_count
        criterion.prepare(Problem(X, y, folds, self.n_jobs, groups))
        search_result = self._run_search(search, cache, requested_sizes, sizes, seed)
        self._store_results(
            cache, _choose_subset(cache, requested_sizes, search_result), len(features.forced)
        )
        progress(PROGRESS_STAGE, len(cache), len(cache))
        return self

    def _validate_inputs(
        self, X: Any, y: Any, groups: Any, criterion: Criterion
    ) -> tuple[Any, Any]:
        if criterion.needs_numbers:
            X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        elif hasattr(X, "iloc"):
            X, y = validate_data(self, X, y, skip_check_array=True)
            y = column_or_1d(y)
        else:
            X, y = validate_data(
                self, X, y, dtype=None, ensure_all_finite=False, ensure_min_samples=2
            )
        check_consistent_length(X, y, groups)
        if criterion.needs_classes:
            check_classification_targets(y)
            if len(np.unique(y)) < 2:
                raise InputError("y holds only one class. Give rows of at least two.")
        return X, y

    def _resolve_free_sizes(self, features: Features) -> range:
        """Return the requested subset sizes, excluding forced features."""
        forced_count, size = len(features.forced), self.n_features
        feature_count, min_size = forced_count + len(features.free), max(forced_count, 1)
        if size in ("auto", None):
            return range(
                min_size - forced_count,
                max(min(feature_count, self.max_features), min_size) - forced_count + 1,
            )
        if isinstance(size, float) and 0 < size < 1:
            size = max(int(size * feature_count), min_size)
        if not isinstance(size, int | np.integer) or not min_size <= size <= feature_count:
            raise InputError(
                f"Cannot select {size!r} of {feature_count} feature(s), with {forced_count} "
                f'forced. Ask for {min_size} to {feature_count}, or "auto".'
            )
        return range(size - forced_count, size - forced_count + 1)

    def _draw_seed(self) -> int:
        if self.random_state is None and self.checkpoint:  # resuming requires the same seed
            return 0
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _estimate_subset_count(
        self, search: Search, criterion: Criterion, features: Features, sizes: range
    ) -> int:
        subset_count = search.count(len(features.free), sizes)
        pruning_factor = search.pruning(criterion)
        if self.time_budget is None and subset_count > self.max_subsets * pruning_factor:
            count_text = (
                f"{subset_count:,}" if subset_count < 10**18 else f"{Decimal(subset_count):.2e}"
            )
            raise InputError(
                f"This search would need {'up to ' if pruning_factor > 1 else ''}{count_text} "
                f"subsets, too many to finish within the limit of {self.max_subsets:,}. Use a "
                'cheaper search ("floating_forward", or for very many features "ranking"), ask '
                "for a smaller size, or set a time budget."
            )
        return min(subset_count, self.max_subsets)

    def _run_search(
        self, search: Search, cache: ScoreCache, requested_sizes: range, sizes: range, seed: int
    ) -> Subset | None:
        self.complete_ = True
        try:
            with limit_blas_threads():
                if 0 in requested_sizes:
                    cache.evaluate_subset(EMPTY_SUBSET)
                return search.run(cache, sizes, np.random.default_rng(seed)) if sizes else None
        except BudgetExhausted:
            self.complete_ = False
            return None

    def _store_results(self, cache: ScoreCache, selected: ScoredSubset, n_forced: int) -> None:
        self.support_ = np.isin(np.arange(self.n_features_in_), cache.get_columns(selected.subset))
        self.n_features_, self.score_ = len(selected.subset) + n_forced, selected.score
        self.measure_, self.n_subsets_ = cache.criterion.measure, len(cache)
        self.path_: list[dict[str, Any]] = [
            {
                "size": size + n_forced,
                "score": best.score,
                "error": best.error,
                "columns": list(cache.get_columns(best.subset)),
            }
            for size, best in sorted(cache.best.items())
        ]
        if not self.complete_:
            warnings.warn(
                f"The budget stopped the search after {len(cache):,} subsets; the best so far has "
                f"{self.n_features_} feature(s). Raise the budget, and use a checkpoint to resume.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_

    def __getstate__(self) -> dict[str, Any]:
        checkpoint = self.checkpoint and os.fspath(self.checkpoint)  # a Path cannot be saved
        return {**super().__getstate__(), "checkpoint": checkpoint}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        criterion = getattr(self.criterion, "estimator", self.criterion)
        if isinstance(criterion, Criterion):
            tags.input_tags.allow_nan = not criterion.needs_numbers
        elif isinstance(criterion, BaseEstimator):  # pipeline tags do not reflect an imputer
            tags.input_tags.allow_nan = get_tags(criterion).input_tags.allow_nan or hasattr(
                criterion, "steps"
            )
        return tags


def _choose_subset(
    cache: ScoreCache, requested_sizes: range, search_result: Subset | None
) -> ScoredSubset:
    path = [cache.best[size] for size in requested_sizes if size in cache.best]
    if search_result is not None:
        selected = cache.evaluate_subset(search_result)
    elif path:
        selected = choose_size(path, cache.criterion) if len(path) > 1 else path[0]
    else:  # the search stopped before any requested size
        selected = cache.best[min(cache.best, key=lambda size: abs(size - requested_sizes[-1]))]
    if selected.score == -np.inf:
        raise InputError("The criterion gave NaN for every subset. Check its scoring and folds.")
    return selected
