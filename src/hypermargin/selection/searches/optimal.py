"""Searches that either score or prune every subset."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched, combinations

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.selection.criteria.base import Criterion
from hypermargin.selection.score_cache import ScoreCache, ScoredSubset, Subset
from hypermargin.selection.searches.base import Search
from hypermargin.selection.searches.sequential import FloatingForward, Forward


class Exhaustive(Search):
    """Exhaustive search: score every subset of the requested sizes."""

    def count(self, n_features: int, sizes: range) -> int:
        return sum(math.comb(n_features, size) for size in sizes)

    def run(self, score_cache: ScoreCache, sizes: range, rng: np.random.Generator) -> Subset | None:
        for size in sizes:
            subsets = map(frozenset, combinations(sorted(score_cache.full_set), size))
            for batch in batched(subsets, 4096, strict=False):
                score_cache.score(batch)
        return None


class _PrunedSearch(Exhaustive):
    def pruning(self, criterion: Criterion) -> int:
        return 10_000 if criterion.monotone else 1


class BranchAndBound(_PrunedSearch):
    """Branch and bound: find the optimal subset for a monotone criterion.

    Each tree edge removes a feature, and a node that scores below the best leaf is pruned.
    """

    def check(self, criterion: Criterion) -> None:
        if not criterion.monotone:
            raise InputError(
                "Branch and bound needs a monotone criterion, such as scatter, but adding a "
                f"feature can lower {type(criterion).__name__}'s score. "
                'Use the search "approximate_branch_and_bound".'
            )

    def run(self, score_cache: ScoreCache, sizes: range, rng: np.random.Generator) -> None:
        FloatingForward().run(score_cache, sizes, rng)  # provides a tight initial bound
        for size in sizes:
            _search_tree(score_cache, size, partial(_exceeds_best, score_cache, size))


def _exceeds_best(cache: ScoreCache, size: int, score: float) -> bool:
    return score > cache.best[size].score


class ApproximateBranchAndBound(_PrunedSearch):
    """Branch and bound for a criterion that is nearly monotone.

    A subset is feasible if its error is at most `threshold`. The error is 1 − J for a wrapper, and
    the fraction of the full set's J that is lost for a filter. The search selects the smallest
    feasible subset with an automatic size, and the best feasible subset with a fixed size.

    Parameters
    ----------
    threshold : float, default=None
        The maximum error of a feasible subset. With an automatic size, None means the full set's
        error plus one standard error, or 0.05 for a filter. With a fixed size, None means the
        minimum error so far at that size.
    tolerance : float, default=0.1
        Nodes whose error is at most ``threshold * (1 + tolerance)`` are expanded.
    """

    def __init__(self, threshold: float | None = None, tolerance: float = 0.1) -> None:
        self.threshold = threshold
        self.tolerance = tolerance

    def check(self, criterion: Criterion) -> None:
        if self.tolerance < 0 or (self.threshold or 0) < 0:
            raise InputError(
                f"threshold is {self.threshold} and tolerance is {self.tolerance}, but neither "
                "may be negative. Give 0 or more."
            )

    def run(self, score_cache: ScoreCache, sizes: range, rng: np.random.Generator) -> Subset:
        full_entry = score_cache.evaluate_subset(score_cache.full_set)

        def compute_error(score: float) -> float:
            if score_cache.criterion.held_out:
                return 1 - score
            return (full_entry.score - score) / (abs(full_entry.score) or 1)

        def get_threshold() -> float:
            if self.threshold is not None:
                return self.threshold
            if len(sizes) == 1:
                return compute_error(score_cache.best[sizes[0]].score)
            return (
                compute_error(full_entry.score - full_entry.error)
                if score_cache.criterion.held_out
                else 0.05
            )

        def should_expand(score: float) -> bool:
            return compute_error(score) <= get_threshold() + abs(get_threshold()) * self.tolerance

        def find_smallest_feasible() -> ScoredSubset | None:
            best_entries = (score_cache.best[size] for size in sizes if size in score_cache.best)
            return next(
                (best for best in best_entries if compute_error(best.score) <= get_threshold()),
                None,
            )

        Forward().run(score_cache, sizes, rng)
        size = len(feasible.subset) if (feasible := find_smallest_feasible()) else sizes[-1]
        for target_size in range(size, sizes[0] - 1, -1):
            _search_tree(score_cache, target_size, should_expand)
        if feasible := find_smallest_feasible():
            return feasible.subset
        raise InputError(
            f"No subset of the requested size has an error of {get_threshold():.4g} or less; the "
            f"minimum is {min(compute_error(score_cache.best[size].score) for size in sizes):.4g}. "
            "Raise the threshold, the tolerance or the size."
        )


def _search_tree(cache: ScoreCache, size: int, should_expand: Callable[[float], bool]) -> None:
    """Score the subsets of `size` depth first, pruning nodes that fail `should_expand`."""
    root = cache.evaluate_subset(cache.full_set)
    stack = [iter([(root.subset, root.score, sorted(root.subset))])]
    while stack:
        node = next(stack[-1], None)
        if node is None:
            stack.pop()
        elif len(node[0]) > size and should_expand(node[1]):
            stack.append(_generate_children(cache, node[0], node[2], len(node[0]) - size))


def _generate_children(
    cache: ScoreCache, subset: Subset, removable: list[int], removal_count: int
) -> Iterator[tuple[Subset, float, list[int]]]:
    """Yield each child of `subset`, its score, and the features removable in its subtree."""
    if removal_count == len(removable):  # the subtree has one leaf, so score it directly
        cache.score([subset.difference(removable)])
        return
    # The lowest-scoring child gets the largest subtree, since it is the most likely to be pruned.
    ranked = sorted(zip(cache.score_steps(subset, removable), removable, strict=True))
    for index in range(len(ranked) - removal_count, -1, -1):
        score, feature = ranked[index]
        yield subset - {feature}, score, [remaining for _, remaining in ranked[index + 1 :]]
