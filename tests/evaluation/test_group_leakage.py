import numpy as np
import pytest

from hypermargin.evaluation.folds import assign_folds, make_group_folds, make_splits
from hypermargin.evaluation.holdout import hold_out_groups
from hypermargin.evaluation.splitters import resolve_cv
from hypermargin.selection.folds import make_wrapper_folds
from hypermargin.svm.calibration import assign_calibration_folds

GROUP_SPLITTERS = {
    "assign_folds": lambda y, groups, seed: make_splits(assign_folds(y, groups, 4, seed)),
    "make_group_folds": lambda y, groups, seed: make_group_folds(y, groups, 3, seed),
    "hold_out_groups": lambda y, groups, seed: make_splits(hold_out_groups(y, groups, 4, seed)[1]),
    "calibration_folds": lambda y, groups, seed: make_splits(
        assign_calibration_folds(y, np.ones(len(y), bool), groups, np.random.RandomState(seed))
    ),
    "resolve_cv": lambda y, groups, seed: resolve_cv(5, y, y, groups),
    "resolve_cv-unstratified": lambda y, groups, seed: resolve_cv(5, y, y, groups, stratify=False),
    "fix_folds": lambda y, groups, seed: make_wrapper_folds(5, y, y, groups, True, seed),
    "fix_folds-regression": lambda y, groups, seed: make_wrapper_folds(
        5, y, y, groups, False, seed
    ),
}


@pytest.mark.parametrize("name", GROUP_SPLITTERS)
def test_no_group_is_in_both_train_and_test(name):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        y = rng.choice(4, 60, p=[0.6, 0.3, 0.06, 0.04])
        groups = rng.integers(rng.integers(5, 25), size=60).astype(str)
        if seed % 2:
            groups[y == 3] = groups[0]  # a class within a single group
        splits = GROUP_SPLITTERS[name](y, groups, seed)
        assert splits
        for train, test in splits:
            assert not set(groups[train]) & set(groups[test])
            assert sorted([*train, *test]) == list(range(60))
