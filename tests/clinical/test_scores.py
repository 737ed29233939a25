import io

import numpy as np
import pandas as pd
import pytest

import hypermargin as hm
from hypermargin import clinical
from hypermargin.workflows.table.score import score_table

# Three worked cases per score, as "item value1 value2 value3". Where a case specifies A-aDO2 or
# PaO2/FiO2, the blood gas values are chosen to reproduce it.
CASE_INPUTS = {
    "apache2": """
        temperature 37.2 39.4 33.5 | mean_arterial_pressure 85 62 48 | heart_rate 112 128 145
        respiratory_rate 18 32 8 | fio2 0.21 0.7 0.4 | pao2 88 69.1 58 | paco2 40 40 40
        ph 7.38 7.28 7.12 | bicarbonate NA NA NA | sodium 138 131 156 | potassium 4.1 5.6 2.8
        creatinine 0.9 2.4 1.7 | haematocrit 34 28 19 | wbc 11 22 2.5 | age 58 71 80
        acute_renal_failure no yes no | gcs 15 12 6 | chronic_disease yes no yes
        admission elective_surgery medical emergency_surgery
        diagnosis heart_valve sepsis gi_perforation_or_obstruction""",
    "saps2": """
        age 45 72 81 | heart_rate 88 125 165 | systolic_pressure 125 85 65
        temperature 37.1 39.3 36 | ventilated no yes yes | pao2 NA 90 72 | fio2 NA 0.5 0.8
        urine 1800 700 300 | bun 14 40 90 | wbc 9 22 0.8 | potassium 4.2 5.2 2.8
        sodium 139 146 122 | bicarbonate 25 19 13 | bilirubin 0.8 1.5 6.5 | gcs 15 13 8
        comorbidity none none haematological_malignancy
        admission scheduled_surgery medical unscheduled_surgery""",
    "mpm2": """
        age 45 60 78 | heart_rate 80 149 100 | systolic_pressure 120 90 91 | coma 0 0 1
        chronic_renal_insufficiency 0 0 0 | cirrhosis 0 1 0 | metastatic_cancer 0 0 0
        acute_renal_failure 0 0 1 | dysrhythmia 0 0 1 | cerebrovascular_incident 0 0 0
        gi_bleeding 0 1 0 | intracranial_mass 0 0 0 | cpr 0 0 1 | ventilated 0 0 1
        admission elective_surgery medical medical""",
    "apache3": """
        heart_rate 125 110 145 | mean_arterial_pressure 75 82 55 | temperature 39.8 37.5 34.5
        respiratory_rate 36 10 28 | ventilated yes yes no | fio2 0.7 0.4 0.6 | pao2 68 95 65
        haematocrit 24 32 52 | wbc 1.2 12 26 | creatinine 2.2 1.8 3.1 | urine 1200 1800 350
        chronic_dialysis no no no | bun 85 22 60 | sodium 136 142 130 | albumin 2.4 2.8 1.8
        bilirubin 3.3 2.5 5.5 | glucose 246 190 50 | ph 7.24 7.42 7.15 | paco2 26 38 55
        gcs_eye 4 3 2 | gcs_verbal 4 5 2 | gcs_motor 6 6 4 | age 56 79 67
        comorbidity leukaemia none cirrhosis | admission medical medical medical""",
}
EXPECTED_RESULTS = {
    "apache2": {"score": [7, 32, 50], "probability": [0.0228, 0.7804, 0.9884]},
    "saps2": {"score": [7, 67, 136], "probability": [0.0056, 0.7993, 0.9992]},
    "mpm2": {"logit": [-4.09271, 0.15143, 2.71705], "probability": [0.0164, 0.5378, 0.9380]},
    "apache3": {"aps": [92, 28, 149], "score": [107, 45, 166]},
}


def make_cases(name):
    items = [item.split() for item in CASE_INPUTS[name].strip().replace("\n", "|").split("|")]
    return pd.read_csv(io.StringIO("\n".join(map(",".join, zip(*items, strict=True)))))


def score_first_case(name, **overrides):
    return clinical.SCORES[name]({**make_cases(name).iloc[0], **overrides}).iloc[0]


@pytest.mark.parametrize("name", CASE_INPUTS)
def test_worked_cases_match_expected_results(name):
    results = clinical.SCORES[name](make_cases(name))
    for column, expected in EXPECTED_RESULTS[name].items():
        np.testing.assert_allclose(results[column], expected, atol=5e-5)
    assert not results["unmeasured"].any()


@pytest.mark.parametrize(("name", "max_score"), [("apache2", 71), ("saps2", 163), ("apache3", 299)])
def test_extreme_values_give_published_maximum(name, max_score):
    extreme_values = {
        **{"age": 90, "temperature": 25, "mean_arterial_pressure": 30, "systolic_pressure": 50},
        **{"heart_rate": 190, "respiratory_rate": 55, "sodium": 185, "potassium": 8, "wbc": 0.5},
        **{"ventilated": True, "fio2": 1, "pao2": 40, "paco2": 40, "ph": 7.0, "bicarbonate": 10},
        **{"creatinine": 5, "acute_renal_failure": True, "urine": 100, "bun": 100, "albumin": 1},
        **{"haematocrit": 15, "bilirubin": 10, "glucose": 50, "chronic_disease": True},
        **{"gcs": 3, "gcs_eye": 1, "gcs_verbal": 1, "gcs_motor": 1, "diagnosis": "sepsis"},
        **{"comorbidity": "metastatic cancer + AIDS", "admission": "emergency_surgery"},
    }
    if name == "saps2":
        extreme_values |= {"temperature": 40, "heart_rate": 30, "sodium": 120}
    if name == "apache3":
        extreme_values["fio2"] = 0.4
    assert score_first_case(name, **extreme_values)["score"] == max_score


@pytest.mark.parametrize(
    ("name", "overrides", "item", "points"),
    [
        ("apache2", {"temperature": 38.45}, "temperature", 0),
        ("apache2", {"temperature": 38.5}, "temperature", 1),
        ("apache2", {"pao2": 70.4}, "oxygenation", 1),
        ("apache2", {"pao2": 70.5}, "oxygenation", 0),
        ("apache2", {"bicarbonate": 14}, "acid_base", 0),
        ("apache2", {"bicarbonate": 14, "ph": None}, "acid_base", 4),
        ("saps2", {"ventilated": "Y", "pao2": 56, "fio2": 0.28}, "oxygenation", 6),
        ("saps2", {"ventilated": "N", "pao2": 50, "fio2": 1}, "oxygenation", 0),
        ("apache3", {"urine": 300, "chronic_dialysis": True}, "creatinine", 7),
        ("apache3", {"admission": "Elective surgery"}, "comorbidity", 0),
        ("apache3", {"ph": 7.45, "paco2": 45}, "acid_base", 12),
        ("mpm2", {"heart_rate": 150}, "heart_rate", 0.45603),
        ("mpm2", {"chronic_renal_insufficiency": 1}, "chronic_renal_insufficiency", 0.91906),
        (
            "mpm2",
            {"chronic_renal_insufficiency": 1, "acute_renal_failure": 1},
            "chronic_renal_insufficiency",
            0,
        ),
    ],
)
def test_thresholds_and_special_cases(name, overrides, item, points):
    assert score_first_case(name, **overrides)[item] == points


def test_unmeasured_item_scores_zero_and_is_counted():
    result = score_first_case("apache2", heart_rate=np.nan, diagnosis="")
    assert (result["score"], result["unmeasured"]) == (5, 1)
    assert np.isnan(result["probability"])
    assert np.isnan(score_first_case("mpm2", age=None)["probability"])


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("apache2", {"temperature": 98.6}),
        ("apache2", {"fio2": 40}),
        ("apache2", {"creatinine": 88}),
        ("apache2", {"haematocrit": 0.35}),
        ("apache2", {"diagnosis": "copd"}),
        ("saps2", {"gcs": 12.5}),
        ("saps2", {"sodium": "high"}),
        ("saps2", {"admission": "urgent"}),
        ("mpm2", {"coma": 2}),
        ("apache3", {"gcs_verbal": 5, "gcs_eye": 1}),
    ],
)
def test_invalid_value_raises(name, overrides):
    item, value = next(iter(overrides.items()))
    with pytest.raises(hm.InputError, match=f"{item} is '{value}'"):
        score_first_case(name, **overrides)


def test_missing_column_error_includes_unit():
    for compute_score in (clinical.saps2, lambda table: score_table("saps2", table)):
        with pytest.raises(hm.InputError, match=r"bilirubin \(mg/dL\)"):
            compute_score(make_cases("saps2").drop(columns="bilirubin"))


def test_unit_suffix_in_cells_raises():
    with pytest.raises(hm.InputError, match="17 umol/L"):
        score_table("saps2", make_cases("saps2").assign(bilirubin="17 umol/L"))


@pytest.mark.parametrize("name", CASE_INPUTS)
def test_command_scores_semicolon_csv(name, cli_runner):
    table = make_cases(name).rename(columns={"age": "Alter", "heart_rate": "Heart Rate"})
    table.to_csv("in.csv", sep=";", decimal=",", index=False)
    summary = cli_runner.run_json(f"score {name} in.csv -o out.csv --use age=Alter")
    assert summary["rows"] == 3
    output_table = hm.read_table("out.csv")
    for column, expected in EXPECTED_RESULTS[name].items():
        np.testing.assert_allclose(output_table[f"{name}_{column}"], expected, atol=5e-5)


def test_command_error_includes_file_and_row(cli_runner, tmp_path):
    make_cases("saps2").assign(gcs=[15, 16, 3]).to_csv("in.csv", index=False)
    result = cli_runner.run("score saps2 in.csv -o out.csv", status=1)
    assert "in.csv: In row 3, gcs is '16'" in result.stderr
    assert (result.exit_code, (tmp_path / "out.csv").exists()) == (1, False)


@pytest.mark.parametrize("name", CASE_INPUTS)
def test_child_and_empty_row_have_no_score(name):
    cases = make_cases(name).astype(object)
    cases.loc[cases.index[0], "age"] = 12
    cases.iloc[1] = None
    result = score_table(name, cases)
    totals = result.totals.drop(columns="unmeasured")
    assert totals.isna().all(axis=1).tolist() == [True, True, False]
    assert [note.startswith("No score for 1 row") for note in result.notes] == [True, True]
