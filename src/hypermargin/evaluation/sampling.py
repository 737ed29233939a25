"""Subsamples of rows by class or by group. Every subsampler returns indices into its input."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

type RandomSource = np.random.Generator | np.random.RandomState


class GroupRanks(NamedTuple):
    """Rows in stable order of their group, with each one's rank in that group and its size."""

    indices: np.ndarray
    ranks: np.ndarray
    sizes: np.ndarray


def rank_within_groups(group_ids: np.ndarray, rng: RandomSource | None = None) -> GroupRanks:
    """Rank each group's rows from 0: in input order, or in random order if `rng` is given."""
    indices = np.arange(len(group_ids)) if rng is None else rng.permutation(len(group_ids))
    indices = indices[np.argsort(group_ids[indices], kind="stable")]
    sorted_ids = group_ids[indices]
    indptr = np.r_[0, np.flatnonzero(sorted_ids[1:] != sorted_ids[:-1]) + 1, len(indices)]
    sizes = np.diff(indptr)
    ranks = np.arange(len(indices)) - indptr[:-1].repeat(sizes)
    return GroupRanks(indices, ranks, sizes.repeat(sizes))


def subsample_stratified(
    codes: np.ndarray,
    count: int,
    rng: RandomSource,
    *,
    size_exponent: float = 1.0,
    redraw_ties: bool = False,
) -> np.ndarray:
    """Draw `count` rows, or all if there are fewer, and return their indices in ascending order.

    Each class gets one row before any gets two, and then rows in proportion to its size to the
    power `size_exponent`. Where classes tie for the last rows, the shuffle that ranks the rows
    decides, or with `redraw_ties` a second draw from `rng`.
    """
    permutation = rng.permutation(len(codes))
    indices, ranks, sizes = rank_within_groups(codes[permutation])
    priorities = ranks / sizes.astype(float) ** size_exponent
    tie_breakers = rng.random(len(codes)) if redraw_ties else indices
    return np.sort(permutation[indices[np.lexsort((tie_breakers, priorities))[:count]]])


def subsample_per_class(
    codes: np.ndarray, max_count: int | Callable[[np.ndarray], np.ndarray], rng: RandomSource
) -> np.ndarray:
    """Draw at most `max_count` rows of each class, and return their indices class by class.

    `max_count` may be an elementwise function of the class's size.
    """
    indices, ranks, sizes = rank_within_groups(codes, rng)
    return indices[ranks < (max_count(sizes) if callable(max_count) else max_count)]


def subsample_systematic(codes: np.ndarray, count: int) -> np.ndarray:
    """Take `count` rows at even steps through the rows sorted by class, without randomness."""
    steps = np.linspace(0, len(codes) - 1, count).astype(int)
    return np.unique(rank_within_groups(codes).indices[steps])


def subsample_systematic_per_group(group_ids: np.ndarray, max_count: int) -> np.ndarray:
    """Take at most `max_count` rows at even steps through each group, without randomness."""
    indices, ranks, sizes = rank_within_groups(group_ids)
    return np.sort(indices[(ranks + 1) * max_count // sizes > ranks * max_count // sizes])
