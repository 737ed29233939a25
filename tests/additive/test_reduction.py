import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import roc_auc_score

from hypermargin import InputError, SubsetSelector
from hypermargin.additive.reduction import OutOfBagAUC, reduce_variables
from hypermargin.selection.criteria.base import Problem


@pytest.mark.parametrize("multiclass", [False, True])
def test_block_updates_match_refits(make_patients, multiclass):
    X, y = make_patients(600)[:2]
    X, y = load_wine(return_X_y=True) if multiclass else (X.assign(constant=1), y)
    criterion = OutOfBagAUC(n_bootstrap=3).prepare(Problem(X, y, []))
    for parent in [(0, 1, 2, 3, 4, 5), (0, 2, 3, 5), (2, 3)]:
        reduced_subsets = [
            tuple(column for column in parent if column != removed) for removed in parent
        ]
        actual = criterion.score_removals(parent, parent)
        np.testing.assert_allclose(actual, criterion.score(reduced_subsets), atol=1e-3)
    for parent in [(), (1,), (1, 4)]:
        extended_subsets = [tuple(sorted((*parent, added))) for added in (3, 0, 2, 5)]
        actual = criterion.score_additions(parent, (3, 0, 2, 5))
        np.testing.assert_allclose(actual, criterion.score(extended_subsets), atol=1e-3)


def test_noise_variables_are_eliminated_first(make_patients):
    X, y, true_logits = make_patients(2000)
    X = X.assign(**{f"noise{j}": np.random.default_rng(j + 1).normal(size=2000) for j in range(5)})
    reduction = reduce_variables(X, y)
    informative = ["age", "lactate", "pulse", "ward"]
    assert sorted(reduction.columns(4)) == informative
    assert reduction.survival(4)[informative].min() > 0.8
    assert reduction.survival(4).sum() == pytest.approx(4)
    oracle_auc = roc_auc_score(y == "died", true_logits)
    assert reduction.path.loc[4, "auc"] == pytest.approx(oracle_auc, abs=0.025)
    with pytest.raises(InputError, match="1 to 10"):
        reduction.columns(11)


@pytest.mark.parametrize("search", ["backward", "floating_forward"])
def test_criterion_in_subset_selector_selects_informative_variables(make_patients, search):
    X, y, _ = make_patients(2000)
    selector = SubsetSelector(OutOfBagAUC(10), search, 4).fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["age", "pulse", "ward", "lactate"]


def test_bootstrap_resamples_whole_groups():
    rng = np.random.default_rng(0)
    groups = np.arange(60).repeat(10)
    X, y = rng.normal(size=(60, 12))[groups], (rng.random(60) < 0.5)[groups]
    assert reduce_variables(X, y, n_bootstrap=8).path.loc[12, "auc"] > 0.9
    assert reduce_variables(X, y, groups, n_bootstrap=8).path.loc[12, "auc"] < 0.65
