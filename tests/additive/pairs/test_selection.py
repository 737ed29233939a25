import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import hypermargin as hm


def make_rows(n_rows, seed=0):
    """Return rows in which a acts with b, and c with the ward; d and e are noise."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=list("abcde"))
    X["ward"] = rng.choice(["x", "y", "z"], n_rows)
    log_odds = X["a"] + 1.5 * X["a"] * X["b"] + X["c"] * np.where(X["ward"] == "x", 2, -1)
    X.loc[::15, "b"] = np.nan
    return X, (rng.random(n_rows) < expit(log_odds)).astype(int), log_odds


@pytest.fixture(scope="module")
def model():
    return hm.AdditiveSVC(interactions="auto").fit(*make_rows(2000)[:2])


def test_true_pairs_are_selected_and_calibrated(model):
    assert {pair.name for pair in model.pairs()} == {"a × b", "c × ward"}
    X, y, log_odds = make_rows(20_000, seed=1)
    assert roc_auc_score(y, model.log_odds(X)) > roc_auc_score(y, log_odds) - 0.025
    risks = model.predict_proba(X)[:, 1]
    assert y[risks > 0.8].mean() == pytest.approx(risks[risks > 0.8].mean(), abs=0.03)


def test_additive_data_rarely_gets_a_pair(make_patients):
    models = [
        hm.AdditiveSVC(interactions="auto").fit(*make_patients(600, s)[:2]) for s in range(20)
    ]
    assert sum(bool(model.pairs()) for model in models) <= 2


def test_repeated_rows_of_a_group_do_not_validate_a_pair(make_patients):
    X, y, _ = make_patients(250)
    rows = np.arange(250).repeat(8)
    model = hm.AdditiveSVC(interactions="auto")
    assert model.fit(X.iloc[rows], y[rows]).pairs()
    assert not model.fit(X.iloc[rows], y[rows], groups=rows).pairs()


def test_explanations_include_pairs(model):
    X = make_rows(2000)[0]
    contributions = model.contributions(X, event=0)
    np.testing.assert_allclose(contributions.sum(axis=1), -model.log_odds(X), atol=1e-9)
    importances = model.importances()
    np.testing.assert_allclose(
        contributions[importances.index].abs().mean(), importances, atol=1e-3
    )
    assert (contributions["a × b"][X["b"].isna()] == 0).all()


def test_points_table_reproduces_pairs(model):
    points, X = model.points_table(), make_rows(40, seed=2)[0]
    X.loc[1, ["a", "ward"]] = 50, "unseen"
    contributions = model.contributions(X)
    for pair in model.pairs():
        rows = points[points["variable"] == pair.name]
        for index, case in X.iterrows():
            mask = True
            for name, suffix in zip(pair.names, ("", "_2"), strict=True):
                value = case[name]
                mask &= (
                    rows[f"level{suffix}"] == value
                    if name == "ward"
                    else (rows[f"start{suffix}"] <= value) & (value < rows[f"end{suffix}"])
                )
            assert rows["points"][mask].sum() == pytest.approx(contributions[pair.name][index])


def test_maximum_count_and_monotone_variables_limit_pairs():
    X, y, _ = make_rows(1000)
    assert len(hm.AdditiveSVC(interactions=1).fit(X, y).pairs()) == 1
    model = hm.AdditiveSVC(interactions="auto", monotone={"a": 1}).fit(X, y)
    assert [pair.name for pair in model.pairs()] == ["c × ward"]


@pytest.mark.parametrize("parameters", [{}, {"n_knots": 4, "loss": "proximal"}])
def test_multiclass_pairs_survive_saving_and_bootstrapping(tmp_path, parameters):
    X, y, _ = make_rows(900)
    y = np.where(X["d"] > 1, 2, y)
    model = hm.AdditiveSVC(interactions="auto", **parameters).fit(X, y)
    assert "a × b" in [pair.name for pair in model.pairs(event=1)]
    hm.save(model, tmp_path / "model.hm")
    np.testing.assert_array_equal(hm.load(tmp_path / "model.hm").log_odds(X), model.log_odds(X))
    assert len(model.curves(X, y, n_bootstrap=2)) == 6


@pytest.mark.parametrize("value", ["all", -1, 0.5, True])
def test_invalid_interactions_raises(value):
    with pytest.raises(hm.InputError, match="interactions is"):
        hm.AdditiveSVC(interactions=value).fit(*make_rows(50)[:2])
