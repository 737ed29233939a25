"""The score cache through which every search calls its criterion."""

import hashlib
import math
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import batched, chain
from typing import NamedTuple

import numpy as np

from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.selection.checkpoint import Checkpoint, Scores
from hypermargin.selection.criteria.base import Columns, Criterion

Subset = frozenset[int]
PROGRESS_STAGE = "Scoring subsets"
_SIZE_MODULUS = 2**32


class ScoredSubset(NamedTuple):
    """A subset with its score J and the standard error of that score."""

    subset: Subset
    score: float
    error: float


class BudgetExhausted(Exception):
    """Raised to stop a search at `time_budget` or `max_subsets`; the cache remains valid."""


class ScoreCache:
    """A cache that scores each subset once and records the best subset of each size in `best`.

    Searches see only the free features, indexed from 0. `features` maps each to one or more
    columns, and the `forced` columns are added to every subset.
    """

    def __init__(
        self,
        criterion: Criterion,
        features: Sequence[Columns],
        forced: Columns = (),
        *,
        time_budget: float | None = None,
        max_subsets: float = math.inf,
        checkpoint: Checkpoint | None = None,
        progress: Progress = ignore_progress,
    ) -> None:
        self.criterion = criterion
        self.features = features
        self.forced = forced
        self.full_set: Subset = frozenset(range(len(features)))
        self.best: dict[int, ScoredSubset] = {}
        self.expected_count = 0
        self._feature_keys = [_compute_feature_key(feature) for feature in range(len(features))]
        self._scores: Scores = {}
        self._checkpoint = checkpoint
        self._deadline = math.inf if time_budget is None else time.monotonic() + time_budget
        self._max_subsets = max_subsets
        self._progress = progress

    def __len__(self) -> int:
        return len(self._scores)

    def get_columns(self, subset: Iterable[int]) -> Columns:
        """Return the sorted column indices of `subset`, including the forced columns."""
        return tuple(sorted(chain(self.forced, *(self.features[feature] for feature in subset))))

    def evaluate_subset(self, subset: Subset) -> ScoredSubset:
        """Return `subset` with its score and standard error."""
        self.score([subset])
        return ScoredSubset(subset, *self._scores[self._compute_key(subset)])

    def score(self, subsets: Sequence[Subset]) -> list[float]:
        """Return J of each of `subsets`."""
        return self._get_scores(
            [self._compute_key(subset) for subset in subsets],
            subsets.__getitem__,
            lambda indices: self.criterion.score([self.get_columns(subsets[i]) for i in indices]),
        )

    def score_steps(self, parent: Subset, features: Sequence[int]) -> list[float]:
        """Return J of `parent` with each of `features` toggled in turn.

        `features` must be all inside `parent` or all outside it.
        """
        key, feature_keys = self._compute_key(parent), self._feature_keys
        return self._get_scores(
            [key - feature_keys[f] if f in parent else key + feature_keys[f] for f in features],
            lambda index: parent ^ {features[index]},
            lambda indices: self._compute_step_scores(parent, [features[i] for i in indices]),
        )

    def add_best(self, subset: Subset, candidates: Subset | None = None) -> ScoredSubset:
        """Add the best of `candidates` (default: all); ties add the lowest index."""
        return self._find_best_step(subset, sorted((candidates or self.full_set) - subset))

    def remove_worst(self, subset: Subset, candidates: Subset | None = None) -> ScoredSubset:
        """Remove the worst of `candidates` (default: all); ties remove the highest index."""
        return self._find_best_step(subset, sorted(candidates or subset, reverse=True))

    def _compute_key(self, subset: Subset) -> int:
        return sum(map(self._feature_keys.__getitem__, subset))

    def _find_best_step(self, subset: Subset, features: list[int]) -> ScoredSubset:
        scores = self.score_steps(subset, features)
        return self.evaluate_subset(subset ^ {features[scores.index(max(scores))]})

    def _compute_step_scores(self, parent: Subset, features: list[int]) -> np.ndarray:
        criterion = self.criterion
        is_group = np.array([len(self.features[f]) > 1 for f in features])
        score_step = (
            criterion.score_removals if features[0] in parent else criterion.score_additions
        )
        single_columns = [self.features[f][0] for f in features if len(self.features[f]) == 1]
        group_subsets = [
            self.get_columns(parent ^ {f}) for f in features if len(self.features[f]) > 1
        ]
        score_blocks = (
            [score_step(self.get_columns(parent), single_columns)] if single_columns else []
        )
        score_blocks += [criterion.score(group_subsets)] if group_subsets else []
        return np.concatenate(score_blocks)[np.argsort(np.argsort(is_group, kind="stable"))]

    def _get_scores(
        self,
        keys: list[int],
        get_subset: Callable[[int], Subset],
        compute_scores: Callable[[list[int]], np.ndarray],
    ) -> list[float]:
        uncached_indices = list(
            {key: i for i, key in enumerate(keys) if key not in self._scores}.values()
        )
        for indices in batched(uncached_indices, self.criterion.batch_size, strict=False):
            self._scores.update(
                self._load_or_compute_scores({keys[i]: i for i in indices}, compute_scores)
            )
            for index in indices:
                self._update_best(keys[index], index, get_subset)
            self._progress(PROGRESS_STAGE, len(self), max(self.expected_count, len(self) + 1))
        return [self._scores[key][0] for key in keys]

    def _load_or_compute_scores(
        self, index_by_key: dict[int, int], compute_scores: Callable[[list[int]], np.ndarray]
    ) -> Scores:
        saved_scores = self._checkpoint.scores if self._checkpoint else {}
        if all(key in saved_scores for key in index_by_key):
            return {key: saved_scores[key] for key in index_by_key}
        if self._scores and (time.monotonic() > self._deadline or len(self) >= self._max_subsets):
            raise BudgetExhausted
        fold_scores = compute_scores(list(index_by_key.values()))
        means, errors = fold_scores.mean(axis=1), self.criterion.standard_errors(fold_scores)
        means[np.isnan(means)] = -np.inf  # a NaN score ranks below all others
        scores = dict(
            zip(index_by_key, zip(means.tolist(), errors.tolist(), strict=True), strict=True)
        )
        if self._checkpoint:
            self._checkpoint.append_scores(scores)
        return scores

    def _update_best(self, key: int, index: int, get_subset: Callable[[int], Subset]) -> None:
        size, (score, error) = key % _SIZE_MODULUS, self._scores[key]
        if size not in self.best or score > self.best[size].score:
            self.best[size] = ScoredSubset(get_subset(index), score, error)


def _compute_feature_key(feature: int) -> int:
    """Return the key of `feature`: a 128-bit hash in the high bits and a count of 1 in the low.

    A subset's key is the sum of its features' keys, so its length is independent of the feature
    count, and a step's key is one addition or subtraction from its parent's.
    """
    digest = hashlib.blake2b(str(feature).encode(), digest_size=16).digest()
    return int.from_bytes(digest) * _SIZE_MODULUS + 1
