"""Searches that add or remove one feature at a time."""

import math
from collections.abc import Callable

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.selection.criteria.base import Criterion
from hypermargin.selection.score_cache import ScoreCache, ScoredSubset, Subset
from hypermargin.selection.searches.base import (
    EMPTY_SUBSET,
    Search,
    count_backward_subsets,
    count_forward_subsets,
)


class Ranking(Search):
    """Univariate ranking: select the features with the highest individual scores."""

    def count(self, n_features: int, sizes: range) -> int:
        return n_features + sizes[-1] - 1

    def run(self, score_cache: ScoreCache, sizes: range, rng: np.random.Generator) -> None:
        single_scores = score_cache.score_steps(EMPTY_SUBSET, sorted(score_cache.full_set))
        ranked = sorted(
            score_cache.full_set, key=lambda feature: (-single_scores[feature], feature)
        )
        score_cache.score([frozenset(ranked[:size]) for size in range(sizes[-1], 0, -1)])


class Forward(Search):
    """Sequential forward selection: from the empty set, add the best feature at each step."""

    def count(self, n_features: int, sizes: range) -> int:
        return count_forward_subsets(n_features, sizes[-1])

    def run(self, score_cache: ScoreCache, sizes: range, rng: np.random.Generator) -> None:
        subset = EMPTY_SUBSET
        while len(subset) < sizes[-1]:
            subset = score_cache.add_best(subset).subset


class Backward(Search):
    """Sequential backward selection: from the full set, remove the worst feature at each step."""

    def count(self, n_features: int, sizes: range) -> int:
        return count_backward_subsets(n_features, sizes[0])

    def run(self, score_cache: ScoreCache, sizes: range, rng: np.random.Generator) -> None:
        subset = score_cache.evaluate_subset(score_cache.full_set).subset
        while len(subset) > sizes[0]:
            subset = score_cache.remove_worst(subset).subset


class FloatingForward(Forward):
    """Sequential floating forward selection.

    After each addition, features are removed while that improves on the best subset of the
    resulting size and, for a wrapper, on the current subset.
    """

    def run(self, score_cache: ScoreCache, sizes: range, rng: np.random.Generator) -> None:
        _run_floating_search(
            score_cache, EMPTY_SUBSET, sizes[-1], score_cache.add_best, score_cache.remove_worst
        )


class FloatingBackward(Backward):
    """Sequential floating backward selection.

    After each removal, features are added while that improves on the best subset of the resulting
    size and, for a wrapper, on the current subset.
    """

    def run(self, score_cache: ScoreCache, sizes: range, rng: np.random.Generator) -> None:
        start = score_cache.evaluate_subset(score_cache.full_set).subset
        _run_floating_search(
            score_cache, start, sizes[0], score_cache.remove_worst, score_cache.add_best
        )


def _run_floating_search(
    cache: ScoreCache,
    start: Subset,
    size: int,
    take_step: Callable[[Subset], ScoredSubset],
    take_reverse_step: Callable[[Subset, Subset], ScoredSubset],
) -> None:
    subset, best_scores = start, dict[int, float]()
    while len(subset) != size:
        previous = subset
        subset, score, _ = take_step(previous)
        best_scores[len(subset)] = max(score, best_scores.get(len(subset), -math.inf))
        last_toggled = subset ^ previous
        while len(subset ^ start) > 2:
            reverted = take_reverse_step(subset, (subset ^ start) - last_toggled)
            # Held-out scores are noisy, so a reverse step must also improve on the current subset.
            if reverted.score <= best_scores[len(reverted.subset)] or (
                cache.criterion.held_out and reverted.score <= score
            ):
                break
            subset, score, _ = reverted
            best_scores[len(subset)] = score


class PlusMinus(Search):
    """Plus-l, minus-r selection: alternate forward and backward steps, the larger count first.

    Parameters
    ----------
    plus : int, default=2
        The number of forward steps per cycle. If it exceeds `minus`, the search starts from the
        empty set, and otherwise from the full set.
    minus : int, default=1
        The number of backward steps per cycle. It must differ from `plus`.
    """

    def __init__(self, plus: int = 2, minus: int = 1) -> None:
        self.plus = plus
        self.minus = minus

    def check(self, criterion: Criterion) -> None:
        self._check_counts(plus=0, minus=0)
        if self.plus == self.minus:
            raise InputError(
                f"plus and minus are both {self.plus}, so the search would never advance. "
                "Make plus the larger to grow a subset, or minus to shrink the full set."
            )

    def count(self, n_features: int, sizes: range) -> int:
        base_search = Forward() if self.plus > self.minus else Backward()
        step_count = max(self.plus, self.minus)
        return base_search.count(n_features, sizes) * step_count // abs(self.plus - self.minus)

    def run(self, score_cache: ScoreCache, sizes: range, rng: np.random.Generator) -> None:
        is_forward = self.plus > self.minus
        size_changes = [+1] * self.plus + [-1] * self.minus
        subset = (
            EMPTY_SUBSET if is_forward else score_cache.evaluate_subset(score_cache.full_set).subset
        )
        limit_size = len(score_cache.full_set) if is_forward else 1
        while len(subset) < sizes[-1] if is_forward else len(subset) > sizes[0]:
            reached_limit = False
            for size_change in size_changes if is_forward else reversed(size_changes):
                if 1 <= len(subset) + size_change <= len(score_cache.full_set):
                    take_step = (
                        score_cache.add_best if size_change > 0 else score_cache.remove_worst
                    )
                    subset = take_step(subset).subset
                reached_limit |= len(subset) == limit_size
            if reached_limit:
                break


class Bidirectional(Search):
    """Bidirectional search: alternate a forward and a backward search until they meet.

    Neither search reverts a step of the other.
    """

    def count(self, n_features: int, sizes: range) -> int:
        step_count = min(sizes[-1], n_features - sizes[0], (n_features + 1) // 2)
        return 1 + count_forward_subsets(n_features, min(2 * step_count, n_features))

    def run(self, score_cache: ScoreCache, sizes: range, rng: np.random.Generator) -> None:
        forward_subset, backward_subset = (
            EMPTY_SUBSET,
            score_cache.evaluate_subset(score_cache.full_set).subset,
        )
        while (
            forward_subset != backward_subset
            and len(forward_subset) < sizes[-1]
            and len(backward_subset) > sizes[0]
        ):
            forward_subset = score_cache.add_best(forward_subset, candidates=backward_subset).subset
            if forward_subset != backward_subset:
                backward_subset = score_cache.remove_worst(
                    backward_subset, candidates=backward_subset - forward_subset
                ).subset


class Beam(Search):
    """Beam search: extend each of the best subsets of one size by one feature.

    Parameters
    ----------
    width : int, default=3
        The number of subsets retained at each size.
    """

    def __init__(self, width: int = 3) -> None:
        self.width = width

    def check(self, criterion: Criterion) -> None:
        self._check_counts(width=1)

    def count(self, n_features: int, sizes: range) -> int:
        return n_features + self.width * count_forward_subsets(n_features - 1, sizes[-1] - 1)

    def run(self, score_cache: ScoreCache, sizes: range, rng: np.random.Generator) -> None:
        beam = [EMPTY_SUBSET]
        for _ in range(sizes[-1]):
            children: dict[Subset, float] = {}
            for parent in beam:
                features = sorted(score_cache.full_set - parent)
                scores = score_cache.score_steps(parent, features)
                children.update(zip((parent | {f} for f in features), scores, strict=True))
            beam = sorted(children, key=lambda child: -children[child])[: self.width]
