import numpy as np
import pytest
from sklearn.model_selection import KFold, StratifiedKFold

from hypermargin.evaluation.splitters import resolve_cv


def to_lists(splits):
    return [(train.tolist(), test.tolist()) for train, test in splits]


@pytest.mark.parametrize(("stratify", "splitter"), [(True, StratifiedKFold), (False, KFold)])
def test_fold_count_matches_scikit_learn(stratify, splitter):
    y = np.arange(20) // 10
    splits = resolve_cv(3, y, y, None, stratify=stratify)
    assert to_lists(splits) == to_lists(splitter(3).split(y, y))


@pytest.mark.parametrize(("group_count", "expected"), [(1, 0), (3, 3), (10, 5)])
def test_fold_count_is_limited_by_group_count(group_count, expected):
    y = np.arange(20) // 10
    assert len(resolve_cv(5, y, y, np.arange(20) % group_count)) == expected


def test_boolean_masks_become_indices():
    y, mask = np.array([0, 1, 0]), np.array([True, True, False])
    assert to_lists(resolve_cv([(mask, ~mask)], y, y, None)) == [([0, 1], [2])]
