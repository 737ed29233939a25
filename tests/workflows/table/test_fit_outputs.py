"""The points table, calculator workbook and HTML report that `fit_table` writes."""

import html

import formulas
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import hypermargin as hm
from hypermargin.report.table import nomogram


def test_points_reproduce_model(patients, tmp_path):
    model = hm.fit_table(patients, "outcome", points=tmp_path / "points.csv", folds=2).model
    points = pd.read_csv(tmp_path / "points.csv")

    def compute_points(name, value):
        rows = points[points["variable"] == name]
        if pd.isna(value) or isinstance(value, str):
            return rows["points"][
                (rows["kind"] == "missing") if pd.isna(value) else rows["level"] == value
            ].item()
        row = rows.iloc[max(1, (rows["start"] <= value).sum()) - 1]
        return row["points"] + row["slope"] * (value - row["start"])

    cases = patients.drop(columns="outcome").head(20)
    scores = [sum(compute_points(*item) for item in case.items()) for _, case in cases.iterrows()]
    np.testing.assert_allclose(
        expit(points["points"][0] + np.array(scores)), model.predict_proba(cases)[:, 0]
    )


def calculate_case(path, case):
    """Type `case` into the calculator at `path`, and return its first probability."""
    workbook = openpyxl.load_workbook(path)
    for name, value, *_ in workbook["Calculator"].iter_rows(min_row=6):
        value.value = case.get(name.value)
    workbook.save(path)
    cells = formulas.ExcelModel().loads(str(path)).finish().calculate()
    return cells["'[p.xlsx]CALCULATOR'!C3"].value[0, 0]


CASE = {"age": 99, "lactate": 2.345, "base_excess": None, "urine": 900, "unit": "Trauma"}


@pytest.mark.parametrize(
    ("target", "marker"), [("outcome", "0"), ("unit", "0"), ("outcome", " 0E1")]
)
def test_calculator_formulas_reproduce_model(patients, tmp_path, target, marker):
    path = tmp_path / "p.xlsx"
    model = hm.fit_table(patients, target, points=path, missing=f"urine={marker}", folds=2).model
    case = CASE | {"urine": 0, "outcome": "died"}
    expected = model.predict_proba(pd.DataFrame([case]))[0, 0]
    assert calculate_case(path, case) == pytest.approx(expected)


def test_calculator_rejects_invalid_input(patients, tmp_path):
    hm.fit_table(patients, "outcome", points=(path := tmp_path / "p.xlsx"), folds=2)
    for change in ({"age": 455}, {"lactate": -1}, {"age": "old"}, {"unit": "burns"}):
        assert calculate_case(path, CASE | change) == "Correct the input", change
    assert calculate_case(path, {}) == "Type a case"
    rules = openpyxl.load_workbook(path)["Calculator"].data_validations.dataValidation
    assert [rule.showErrorMessage for rule in rules] == [True] * 5


def test_calculator_and_report_include_pairs(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 2)), columns=["a", "b"])
    table["gene"] = rng.choice(["AA", "Aa", "aa"], 600)
    log_odds = 3 * table["a"] * (table["b"] + 2 * (table["gene"] == "aa") - 0.7)
    table["y"] = (rng.random(600) < expit(log_odds)).astype(int)
    outputs = {"points": tmp_path / "p.xlsx", "figures": tmp_path / "figures"}
    result = hm.fit_table(table, "y", interactions=True, folds=2, **outputs)
    assert {"a × b", "a × gene"} <= set(result.summary()["pairs"])
    for case in ({"a": 0.8, "b": -1.1, "gene": "aa"}, {"a": -2, "b": None, "gene": "Aa"}):
        expected = result.model.predict_proba(pd.DataFrame([case]))[0, 1]
        assert calculate_case(outputs["points"], case) == pytest.approx(expected)
    assert ">gene<" in (outputs["figures"] / "pairs.svg").read_text()
    assert not (outputs["figures"] / "nomogram.svg").exists()


def test_figures_are_vector_files_with_named_axes(patients, tmp_path):
    hm.fit_table(patients, "outcome", figures=tmp_path, folds=2)
    labels = {
        "roc": "Sensitivity",
        "calibration": "Predicted probability",
        "decision_curve": "Net benefit",
        "curves": "lactate",
        "nomogram": "Total points",
        "score": "Risk of outcome = died",
    }
    assert {p.name for p in tmp_path.iterdir()} == {
        f"{n}.{e}" for n in labels for e in ("svg", "pdf")
    }
    for name, label in labels.items():
        svg = (tmp_path / f"{name}.svg").read_text()
        assert f">{label}<" in svg
        assert "<image" not in svg
    with pytest.raises(hm.HypermarginError, match="already exists"):
        hm.fit_table(patients, "outcome", figures=tmp_path)


def test_nomogram_positions_give_model_risk(patients, tmp_path, monkeypatch):
    scales = []
    monkeypatch.setattr(
        nomogram, "_draw_scale", lambda axes, y, name, ticks, _: scales.append((name, ticks))
    )
    options = {"columns": "age,unit", "increasing": "age", "positive": "died"}
    model = hm.fit_table(patients, "outcome", report=tmp_path / "r.html", folds=2, **options).model
    *variables, (_, totals), (_, risks) = scales[1:]
    points = {label: x for _, ticks in variables for x, label in ticks}
    age = dict(variables)["age"][-3][1]
    x = (points[age] + points["trauma"]) * 100 / float(totals[-1][1])
    log_odds = np.polyval(
        np.polyfit(*zip(*[(x, logit(float(t[:-1]) / 100)) for x, t in risks], strict=True), 1), x
    )
    case = pd.DataFrame({"age": [float(age)], "unit": ["trauma"]})
    assert expit(log_odds) == pytest.approx(model.predict_proba(case)[0, 0])


def test_held_out_predictions_reproduce_metrics(patients, write_table, tmp_path):
    patients.loc[3, "outcome"] = None
    source = write_table(patients.assign(patient=range(1000, 1240)))
    result = hm.fit_table(source, "outcome", predictions=tmp_path / "held.csv", folds=3)
    rows = pd.read_csv(tmp_path / "held.csv")
    assert rows["patient"].tolist() == [n for n in range(1000, 1240) if n != 1003]
    assert set(rows["fold"]) == {1, 2, 3}
    aucs = [
        roc_auc_score(rows["outcome"] == "died", rows[f"{x}probability_died"])
        for x in ("", "logistic_")
    ]
    assert aucs == pytest.approx(
        [result.estimates["auc"].value, result.summary()["comparisons"][0]["auc"]]
    )


def test_user_text_is_escaped_in_report_and_calculator(patients, tmp_path):
    table = patients[["age", "unit", "outcome"]].rename(columns={"age": "<script>", "unit": "=1+1"})
    table = table.replace({"trauma": "=2+2 $^$", "died": "<b>"})
    hm.fit_table(table, "outcome", report=tmp_path / "r.html", points=tmp_path / "p.xlsx", folds=2)
    page = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "<b>" not in page
    assert page.count("<img") == 6
    cells = [
        cell
        for sheet in openpyxl.load_workbook(tmp_path / "p.xlsx")
        for row in sheet
        for cell in row
    ]
    assert {cell.data_type for cell in cells if cell.value in ("=1+1", "=2+2 $^$")} == {"s"}


def test_report_quotes_dict_arguments(patients, tmp_path):
    page = tmp_path / "r.html"
    hm.fit_table(patients, "outcome", method="proximal", costs={"died": 4}, report=page)
    assert "costs={'died': 4}" in html.unescape(page.read_text())


def test_multiclass_report_has_roc_per_class(patients, tmp_path):
    hm.fit_table(patients, "unit", method="proximal", report=tmp_path / "r.html")
    assert "ROC curve of each class" in (tmp_path / "r.html").read_text()
