from math import sqrt

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng

from hypermargin.evaluation.sampling import (
    rank_within_groups,
    subsample_per_class,
    subsample_stratified,
    subsample_systematic,
    subsample_systematic_per_group,
)

code_lists = st.lists(st.integers(0, 4), max_size=50)
counts, seeds = st.integers(1, 60), st.integers(0, 1000)


def list_class_indices(codes, order):
    return [[index for index in order if codes[index] == code] for code in sorted(set(codes))]


@given(code_lists)
def test_ranks_match_brute_force(codes):
    expected = [
        (index, rank, len(indices))
        for indices in list_class_indices(codes, range(len(codes)))
        for rank, index in enumerate(indices)
    ]
    assert list(zip(*rank_within_groups(np.array(codes)), strict=True)) == expected


@given(code_lists, counts, seeds)
def test_proportional_sample_matches_brute_force(codes, count, seed):
    order = default_rng(seed).permutation(len(codes)).tolist()
    priorities = {
        index: rank / len(indices)
        for indices in list_class_indices(codes, order)
        for rank, index in enumerate(indices)
    }
    expected = sorted(sorted(order, key=priorities.get)[:count])
    assert subsample_stratified(np.array(codes), count, default_rng(seed)).tolist() == expected


@given(code_lists, counts, seeds)
def test_square_root_sample_matches_brute_force(codes, count, seed):
    rng = default_rng(seed)
    priorities = {
        index: (rank / sqrt(len(indices)), rng.random())
        for indices in list_class_indices(codes, rng.permutation(len(codes)))
        for rank, index in enumerate(indices)
    }
    sample = subsample_stratified(
        np.array(codes), count, default_rng(seed), size_exponent=0.5, redraw_ties=True
    )
    assert sample.tolist() == sorted(sorted(priorities, key=priorities.get)[:count])


@given(code_lists, counts, seeds)
def test_per_class_sample_matches_brute_force(codes, max_count, seed):
    classes = list_class_indices(codes, default_rng(seed).permutation(len(codes)))
    capped = subsample_per_class(np.array(codes), max_count, default_rng(seed))
    assert capped.tolist() == [index for indices in classes for index in indices[:max_count]]
    halved = subsample_per_class(np.array(codes), lambda sizes: sizes // 2, default_rng(seed))
    assert halved.tolist() == [i for indices in classes for i in indices[: len(indices) // 2]]


@given(code_lists.filter(len), counts)
def test_systematic_sample_is_proportional(codes, count):
    codes, count = np.array(codes), min(count, len(codes))
    sample = subsample_systematic(codes, count)
    assert len(set(sample)) == count
    for code in range(5):
        assert abs(np.sum(codes[sample] == code) - count * np.mean(codes == code)) < 2


@given(code_lists, st.integers(1, 12))
def test_systematic_sample_per_group_is_capped_and_evenly_spaced(group_ids, max_count):
    sample = subsample_systematic_per_group(np.array(group_ids), max_count)
    for indices in list_class_indices(group_ids, range(len(group_ids))):
        ranks = np.flatnonzero(np.isin(indices, sample))
        assert len(ranks) == min(max_count, len(indices))
        assert np.ptp(np.diff(ranks, prepend=-1)) <= 1
