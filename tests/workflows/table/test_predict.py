import csv
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.special import expit

import hypermargin as hm
from hypermargin.workflows.table.predict import predict_table

RAW_CSV = (
    "code;Unit;urine;AGE;base excess;lactate\n"
    "007; Trauma;1200;81;-2,50;4,0\n"
    "=1+1;burns;900;35;;<0,5\n"
    "-2+3*A1;MÉDECINE;3000;455;+1;1\n"
)
PARSED_INPUTS = pd.DataFrame(
    {
        "age": [81, 35, 455],
        "lactate": [4, 0.5, 1],
        "base_excess": [-2.5, np.nan, 1],
        "urine": [1200, 900, 3000],
        "unit": ["trauma", "burns", "médecine"],
    }
)


@pytest.fixture
def model(patients, tmp_path):
    return hm.fit_table(patients, "outcome", tmp_path / "model.hm", folds=2).model


def test_cli_appends_predictions_to_raw_rows(model, write_table, cli_runner, tmp_path):
    write_table(RAW_CSV, encoding="cp1252")
    result = cli_runner.run("predict model.hm table.csv -o out.csv")
    assert "'burns'" in result.stderr
    assert "455 in row 4" in result.stderr
    assert "died" in result.stdout
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file, delimiter=";"))
    raw_input = RAW_CSV.replace("\n=", "\n'=").replace("\n-", "\n'-")
    assert [row[:6] for row in rows] == [line.split(";") for line in raw_input.splitlines()]
    assert rows[0][6:] == ["prediction", "probability_died", "probability_survived"]
    written = pd.read_csv(tmp_path / "out.csv", sep=";", decimal=",")
    np.testing.assert_allclose(written.iloc[:, 7:], model.estimator.predict_proba(PARSED_INPUTS))
    assert written["prediction"].tolist() == model.estimator.predict(PARSED_INPUTS).tolist()


def test_workbook_and_parquet_preserve_cell_types(model, write_table, tmp_path):
    for name in ("out.xlsx", "out.parquet"):
        predict_table(model, write_table(RAW_CSV), tmp_path / name)
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:3]] == [
        ("007", "s"),
        ("=1+1", "s"),
    ]
    table = pd.read_parquet(tmp_path / "out.parquet")
    assert table["code"][0] == "007"
    assert table["urine"][0] == sheet["C2"].value == 1200
    assert table["probability_died"][0] == pytest.approx(sheet["H2"].value)


def test_output_is_valid_input(patients, write_table, tmp_path):
    path = write_table(patients.replace("trauma", "+ve"), sep=";")
    model = hm.fit_table(path, "outcome", folds=2).model
    predict_table(model, path, tmp_path / "once.csv")
    predict_table(model, tmp_path / "once.csv", tmp_path / "twice.csv")
    twice = pd.read_csv(tmp_path / "twice.csv", sep=";")
    assert twice["probability_died"].equals(twice["probability_died (earlier)"])


def test_sparse_rows_are_not_skipped(model, write_table):
    text = "name,age,lactate,base_excess,urine,unit\nA,unknown,,,,\nB,70,2,1,900,trauma\n"
    text += "Anna de la Cruz,,,,,\n"
    assert len(predict_table(model, write_table(text), missing="unknown").predictions) == 3


def test_missing_column_fails_without_output(model, patients, write_table, cli_runner, tmp_path):
    write_table(patients.drop(columns="lactate"))
    result = cli_runner.run("predict model.hm table.csv -o out.csv", status=1)
    assert "'lactate'" in result.stderr
    assert not (tmp_path / "out.csv").exists()


def test_categorical_codes_and_missing_markers_follow_training(patients, write_table):
    patients["unit"] = patients["unit"].factorize()[0] + 1
    model = hm.fit_table(patients, "outcome", categorical="unit", missing="age=999", folds=2).model
    raw_input = write_table("age,lactate,base_excess,urine,unit\n999,2,1,900,2.0\n,2,1,900,2\n")
    result = predict_table(model, raw_input)
    assert result.predictions["probability_died"].nunique() == 1
    assert not result.notes


def test_unit_must_match_training(patients):
    in_years, in_months = (
        patients.assign(age=patients["age"].astype(str) + unit) for unit in (" y", " m")
    )
    model = hm.fit_table(in_years, "outcome", folds=2).model
    assert predict_table(model, in_years).predictions.equals(
        predict_table(model, patients).predictions
    )
    with pytest.raises(hm.InputError, match=r"column 'age'.* m'"):
        predict_table(model, in_months)


def test_plain_estimators_are_supported(patients, write_table):
    inputs, outcome, path = (
        patients.drop(columns="outcome"),
        patients["outcome"],
        write_table(patients),
    )
    numeric_inputs = inputs[["lactate", "age"]]
    for estimator, X in ((hm.AdditiveSVC(), inputs), (hm.ProximalSVC(), numeric_inputs)):
        predictions = predict_table(estimator.fit(X, outcome), path).predictions
        assert predictions["prediction"].tolist() == estimator.predict(X).tolist()

    array_estimator = hm.ProximalSVC().fit(numeric_inputs.to_numpy(), outcome)
    predictions = predict_table(array_estimator, write_table(numeric_inputs, "two.csv")).predictions
    assert (
        predictions["prediction"].tolist()
        == array_estimator.predict(numeric_inputs.to_numpy()).tolist()
    )
    with pytest.raises(hm.InputError, match="has 6 columns, but the model takes 2"):
        predict_table(array_estimator, path)
    with pytest.raises(hm.InputError, match=r"row 3, column 'b'.*empty cell"):
        predict_table(array_estimator, write_table("a,b\n1,2\n3,\n"))


def test_row_without_inputs_has_no_prediction(model, write_table, tmp_path):
    path = write_table("id,age,lactate,base_excess,urine,unit\n1,70,2,1,900,trauma\n2,,,,,\n")
    result = hm.predict(model, path, tmp_path / "out.csv", explain=1)
    assert result.notes == ["No prediction for 1 row without any input."]
    assert (tmp_path / "out.csv").read_text().splitlines()[2] == "2" + "," * 10
    assert model.predict(path)[1] is None
    assert np.isnan(model.predict_proba(path)).tolist() == [[False] * 2, [True] * 2]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("age", lambda x: x * np.nan, "is empty in 100%"),
        ("lactate", lambda x: x / 2.8, "has a median of"),
        ("lactate", lambda x: x * 9, "outside the training range"),
        ("age", lambda x: x.mask(x.index % 4 == 0, 0), "outside the training range"),
        ("age", lambda x: x.mask(x.index % 4 == 0), "is empty in 25%"),
        ("urine", lambda x: x * 0 + 900, "900 in every row"),
        ("unit", lambda x: x.str[0], "categories that training lacks"),
    ],
)
def test_shifted_column_raises_unless_accepted(model, patients, name, change, message):
    table = patients.assign(**{name: change(patients[name])})[:100]
    for predict in (model.predict_proba, partial(hm.predict, model)):
        with pytest.raises(hm.InputError, match=f"'{name}'.*{message}.*accept_shift='{name}'"):
            predict(table)
    result = hm.predict(model, table, accept_shift=name)
    assert result.predictions.notna().all(axis=None)
    assert message in result.notes[-1]


def test_case_mix_and_small_batches_are_not_shifts(model, patients):
    batches = [patients[start : start + size] for size in (1, 3, 12) for start in range(0, 96, 12)]
    batches += [patients[patients["age"] > 70], patients[patients["outcome"] == "died"]]
    for batch in batches:
        assert hm.predict(model, batch).notes == []


def test_explanations_are_largest_contributions(model, patients):
    predictions = hm.predict(model, patients, explain=9).predictions
    contributions = model.estimator.contributions(model.read(patients), event="died")
    assert predictions["contribution_1"].equals(contributions.iloc[:, 1:].abs().idxmax(axis=1))
    log_odds = contributions["(base)"] + predictions.filter(like="log_odds").sum(axis=1)
    np.testing.assert_allclose(expit(log_odds), predictions["probability_died"], atol=1e-3)


def test_codes_stay_apart_in_model_and_output(patients, write_table, tmp_path):
    codes = ["250", "250.0", "250.00"]
    path = write_table(
        patients.assign(
            code=codes * 80, outcome=np.arange(240) % 3 * 40 > np.arange(240) % 100 - 10
        )
    )
    model = hm.fit_table(path, "outcome", columns="code", folds=2).model
    result = hm.predict(model, path, tmp_path / "out.xlsx")
    assert result.predictions["probability_True"].nunique() == 3
    assert [cell.value for cell in openpyxl.load_workbook(result.output).active["G"][1:4]] == codes


def test_percentages_match_fractions_and_unit_of_saved_model(patients):
    percentages = patients.assign(age=patients["age"].astype(str) + "%")
    model = hm.fit_table(percentages, "outcome", folds=2).model
    fractions = patients.assign(age=patients["age"] / 100)
    with pytest.warns(hm.InputWarning, match="fractions"):
        np.testing.assert_array_equal(
            model.predict_proba(percentages), model.predict_proba(fractions)
        )
    model = hm.fit_table(patients, "outcome", folds=2).model
    model.variables[0].unit = "%"  # as formats 1 to 5 record a column of percentages
    assert hm.predict(model, percentages).predictions.equals(
        hm.predict(model, patients).predictions
    )


def test_one_case_with_one_varied_column_is_no_shift(model, patients):
    grid = patients.loc[[0] * 50].assign(age=np.linspace(30, 80, 50))
    assert np.ptp(model.predict_proba(grid)[:, 0]) > 0.1
