import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import hypermargin as hm
from hypermargin.tabular.methods import METHODS


@pytest.mark.parametrize("method", METHODS)
def test_method_fits_raw_columns_and_round_trips(patients, tmp_path, method):
    result = hm.fit_table(patients, "outcome", tmp_path / "model.hm", method=method, folds=3)
    assert result.estimates["auc"].low > 0.55
    probabilities = hm.load(tmp_path / "model.hm").predict_proba(patients.iloc[:, ::-1])
    np.testing.assert_array_equal(probabilities, result.model.predict_proba(patients))
    assert probabilities[:, 0].mean() == pytest.approx(
        (patients["outcome"] == "died").mean(), abs=0.05
    )


@pytest.mark.parametrize("method", ["svm", "linear"])
def test_rare_event_is_ranked_and_calibrated(method):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(4000, 6))).add_prefix("x")
    risk = expit(table["x0"] + 0.5 * table["x1"] - 2.8)
    table["y"] = (rng.random(4000) < risk).astype(int)
    model = hm.fit_table(table[:700], "y", method=method, folds=2).model
    probabilities = model.predict_proba(table)[700:, 1]
    assert np.corrcoef(probabilities, risk[700:])[0, 1] > 0.85
    assert probabilities.mean() == pytest.approx(table["y"][:700].mean(), abs=0.02)


def test_duplicated_patients_do_not_inflate_auc():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(80, 20))).add_prefix("x").assign(y=rng.integers(0, 2, 80))
    duplicated = pd.concat([table.assign(patient_id=range(80))] * 4)
    grouped = hm.fit_table(duplicated, "y", method="svm").estimates["auc"]
    assert grouped.low < 0.5 < grouped.high
    assert (
        hm.fit_table(duplicated.drop(columns="patient_id"), "y", method="svm").estimates["auc"].low
        > 0.9
    )


def test_costs_shift_threshold(patients):
    unweighted, weighted = (
        hm.fit_table(patients, "outcome", costs=costs, folds=2) for costs in (None, "died=4")
    )
    assert weighted.model.threshold == pytest.approx(0.2)
    assert weighted.estimates["sensitivity"].value > unweighted.estimates["sensitivity"].value
    above_threshold = weighted.model.predict_proba(patients)[:, 0] > 0.2
    np.testing.assert_array_equal(weighted.model.predict(patients) == "died", above_threshold)


def test_cost_number_formats_are_parsed(patients):
    fit = hm.fit_table(patients, "outcome", costs="died=1E2", folds=2)
    assert fit.model.costs.tolist() == [100, 1]
    for text, cost in ("2,5", 2.5), ("1.125", 1.125):
        fit = hm.fit_table(patients, "outcome", costs=f"died={text}", folds=2)
        assert fit.model.costs.tolist() == [cost, 1]


@pytest.mark.parametrize("positive", ["died", "survived"])
def test_monotone_constraints_refer_to_positive_class(patients, positive):
    options = {"increasing": "lactate", "decreasing": "age", "folds": 2}
    model = hm.fit_table(patients, "outcome", positive=positive, **options).model
    curves = {curve.name: curve.effects for curve in model.estimator.curves(event=positive)}
    assert np.diff(curves["lactate"]).min() > -1e-9
    assert np.diff(curves["age"]).max() < 1e-9


def test_singleton_class_is_fitted_and_reported(patients):
    patients.loc[0, "outcome"] = "surviced"
    result = hm.fit_table(patients, "outcome", folds=2)
    assert len(result.held_out.truth) == 239
    assert "'surviced'" in result.notes[0]


def test_cli_prints_columns_event_and_metrics(patients, write_table, cli_runner):
    write_table(patients, sep=";", decimal=",")
    stdout = cli_runner.run("fit table.csv --target outcome").stdout
    for expected in ("outcome = died", "age, lactate, base_excess", "Gini", "Specificity", "95%"):
        assert expected in stdout
    summary = cli_runner.run_json("fit table.csv --target outcome")
    assert summary["auc"] == hm.fit_table(patients, "outcome").estimates["auc"].value
    assert summary["intervals"]["auc"][0] < summary["auc"] < summary["intervals"]["auc"][1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method forest", "additive, svm"),
        ("--method svm --points p.csv", "--method additive"),
        ("--points p.pdf", ".xlsx"),
        ("--increasing unit", "'unit' cannot be made monotone"),
        ("--increasing age", "--positive died"),
        ("--costs 5", "--positive died"),
        ("--method linear --interactions", "--method additive"),
        ("--compare unit --figures figures", "'unit'"),
        ("--costs died=-1", "above 0"),
        ("--costs died=1,000", "Write 1000 or 1.000"),
        ("--report table.csv --overwrite", "would replace the input"),
    ],
)
def test_cli_invalid_option_fails_without_output(
    patients, write_table, cli_runner, tmp_path, options, message
):
    write_table(patients)
    result = cli_runner.run(f"fit table.csv --target outcome -o model.hm {options}", status=1)
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def test_common_event_follows_increasing_constraint(patients):
    patients["outcome"] = (patients["age"] + 20 * np.sin(np.arange(240)) > 40).astype(int)
    assert patients["outcome"].mean() > 0.6
    result = hm.fit_table(patients, "outcome", increasing="age", keep="age", folds=2)
    assert result.estimates["auc"].value > 0.85


def test_compared_score_is_no_input_unless_named(patients):
    options = {"compare": "age", "subgroup": "unit", "folds": 2}
    summary = hm.fit_table(patients, "outcome", **options).summary()
    assert summary["columns"] == ["lactate", "base_excess", "urine", "unit"]
    assert summary["comparisons"][1]["difference"] < 0
    assert sum(subgroup["rows"] for subgroup in summary["subgroups"]) == 240
    assert "Too few events" in summary["warnings"][0]
    assert "age" in hm.fit_table(patients, "outcome", keep="age", **options).summary()["columns"]


def test_too_many_columns_are_refused_before_parsing():
    table = pd.DataFrame(np.eye(4, 3001)).add_prefix("x").assign(y=["only one class"] * 4)
    with pytest.raises(hm.InputError, match=r"3,001 columns.*limit of 3,000"):
        hm.fit_table(table, "y")
