import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.datasets import load_iris

from hypermargin import AdditiveSVC, InputError


def score_from_points_table(table, row):
    """Return the log-odds of `row` by the lookup rule in docs/additive.md."""
    score = table.loc[table["kind"] == "base", "points"].item()
    for name, cell in row.items():
        variable_rows = table[table["variable"] == name]
        if pd.isna(cell):
            score += variable_rows.loc[variable_rows["kind"] == "missing", "points"].item()
        elif (variable_rows["kind"] == "level").any():
            score += variable_rows.loc[variable_rows["level"] == cell, "points"].sum()
        else:
            segment = variable_rows.iloc[max(1, (variable_rows["start"] <= cell).sum()) - 1]
            score += segment["points"] + segment["slope"] * (cell - segment["start"])
    return score


@pytest.mark.parametrize("params", [{}, {"n_knots": 4}, {"extrapolation": "linear"}])
def test_points_table_reproduces_probabilities(make_patients, tmp_path, params):
    X, y, _ = make_patients(500)
    model = AdditiveSVC(**params).fit(X, y)
    edge_cases = X.head(3).assign(age=[-5, 455, np.nan], ward=["burns", None, "medical"])
    X_test = pd.concat(
        [make_patients(15, seed=1)[0], edge_cases, X.nsmallest(1, "age"), X.nlargest(1, "age")]
    )
    model.points_table().to_csv(tmp_path / "points.csv", index=False)
    table = pd.read_csv(tmp_path / "points.csv")
    scores = np.array([score_from_points_table(table, row) for _, row in X_test.iterrows()])
    np.testing.assert_allclose(expit(scores), model.predict_proba(X_test)[:, 1], atol=1e-12)


@pytest.mark.parametrize("age", [-5, 47.3, 455])
def test_documented_spreadsheet_formula_matches_contribution(make_patients, tmp_path, age):
    formulas = pytest.importorskip("formulas")
    manual_text = (Path(__file__).parents[2] / "docs" / "additive.md").read_text(encoding="utf-8")
    X, y, _ = make_patients(500)
    model = AdditiveSVC(extrapolation="linear").fit(X, y)
    with pd.ExcelWriter(tmp_path / "p.xlsx", engine="openpyxl") as writer:
        model.points_table().to_excel(writer, sheet_name="P", index=False)
        writer.sheets["P"]["H1"] = age
        writer.sheets["P"]["H2"] = re.search("^=SUMPRODUCT.*", manual_text, re.MULTILINE)[0]
    cells = formulas.ExcelModel().loads(str(tmp_path / "p.xlsx")).finish().calculate()
    expected = model.contributions(X.head(1).assign(age=age))["age"].item()
    assert cells["'[p.xlsx]P'!H2"].value[0, 0] == pytest.approx(expected)


def test_multiclass_points_tables_reproduce_probabilities():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model, row = AdditiveSVC().fit(X, y), X.iloc[70]
    scores = [score_from_points_table(model.points_table(event=event), row) for event in range(3)]
    np.testing.assert_allclose(softmax(scores), model.predict_proba(X)[70], atol=1e-12)


def test_contributions_sum_to_event_log_odds(make_patients):
    X, y, _ = make_patients(500)
    model = AdditiveSVC().fit(X, y)
    scores = model.decision_function(X)
    np.testing.assert_allclose(model.contributions(X).sum(axis=1), scores, atol=1e-12)
    np.testing.assert_allclose(model.contributions(X, event="alive").sum(axis=1), -scores)


@pytest.mark.parametrize("params", [{}, {"n_knots": 4}, {"monotone": {"pulse": 1}}])
def test_effects_are_centred_and_importances_match(make_patients, params):
    X, y, _ = make_patients(1000)
    weights = np.random.default_rng(0).random(1000)
    model = AdditiveSVC(**params).fit(X, y, weights)
    contributions = model.contributions(X)[X.columns]
    np.testing.assert_allclose(np.average(contributions, 0, weights), 0, atol=1e-9)
    expected = np.average(contributions.abs(), 0, weights)
    np.testing.assert_allclose(model.importances()[X.columns], expected, atol=1e-5)
    assert model.importances().index[-1] == "noise"


def test_curves_match_true_effects_and_histograms(make_patients):
    X, y, _ = make_patients(10_000)
    age, pulse, ward, lactate, _ = AdditiveSVC().fit(X, y).curves()
    np.testing.assert_allclose(age.effects, 0.04 * (age.values - 55), atol=0.25)
    expected_pulse = ((pulse.values - 90) / 35) ** 2 - (((X["pulse"] - 90) / 35) ** 2).mean()
    np.testing.assert_allclose(pulse.effects, expected_pulse, atol=0.35)
    assert ward.effects[1] - ward.effects[0] == pytest.approx(0.8, abs=0.15)
    assert lactate.missing_effect == pytest.approx(-0.7 * 1.5, abs=0.15)
    assert lactate.missing_share == pytest.approx(X["lactate"].isna().mean())
    np.testing.assert_allclose(lactate.shares, np.histogram(X["lactate"], lactate.edges)[0] / 1e4)
    np.testing.assert_allclose(ward.shares, X["ward"].value_counts(True).sort_index())


@pytest.mark.parametrize("step", [1, 0.1])
def test_uniform_discrete_values_give_flat_histogram(step):
    values = np.tile(np.arange(300, 347), 10) * step
    fractions = AdditiveSVC().fit(values[:, None], values > 320 * step).curves()[0].shares
    assert np.ptp(fractions[:-1]) < 1e-12
    assert fractions.sum() == pytest.approx(1)


def test_band_width_matches_sampling_variability(make_patients):
    def interpolate_at_35(curve, effects):
        return np.interp(35, curve.values, effects)

    independent_curves = [
        AdditiveSVC().fit(*make_patients(1000, seed)[:2]).curves()[0] for seed in range(40)
    ]
    sampling_std = np.std([interpolate_at_35(curve, curve.effects) for curve in independent_curves])
    X, y, _ = make_patients(1000)
    age = AdditiveSVC().fit(X, y).curves(X, y)[0]
    low, high = (interpolate_at_35(age, limit) for limit in age.band)
    assert low < interpolate_at_35(age, age.effects) < high
    assert high - low == pytest.approx(2 * 1.96 * sampling_std, rel=0.35)


def test_bands_resample_whole_groups(make_patients):
    X, y, _ = make_patients(300)
    row_indices = np.arange(300).repeat(9)
    X, y = X.iloc[row_indices], y[row_indices]
    ungrouped_width, grouped_width = (
        np.diff(
            AdditiveSVC(C=0.1).fit(X, y, groups=groups).curves(X, y, groups=groups)[2].band, axis=0
        ).mean()
        for groups in (None, row_indices)
    )
    assert grouped_width > 1.5 * ungrouped_width


def test_bands_with_other_rows_raise(make_patients):
    model = AdditiveSVC().fit(*make_patients(300)[:2])
    with pytest.raises(InputError, match="pass the same X"):
        model.curves(*make_patients(300, seed=1)[:2])
