import json

import numpy as np
import pandas as pd
import pytest

import hypermargin as hm
from hypermargin.tabular.inputs import prepare_table

INPUT_NAMES = ["age", "lactate", "base_excess", "urine", "unit"]
ROW_INDICES = np.arange(240)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("PatientID", ROW_INDICES * 7919 % 10007),
        ("Fallnummer", ROW_INDICES * 7 % 240 + 1000),
        ("ref", [f"A-{i * 31}" for i in ROW_INDICES]),
        ("seen", 45_300 + ROW_INDICES * 7 % 400),
        ("dob", 12_000 + ROW_INDICES * 7919 % 20_000),
        ("visit", pd.date_range("2020-01-01", periods=240).strftime("%Y%m%d").astype(int)),
        ("bp", [f"{100 + i % 7 * 10}/{60 + i % 5 * 10}" for i in ROW_INDICES]),
        ("month", pd.date_range("2020-01-01", periods=240, freq="7D").strftime("%Y-%m")),
        ("seen", pd.date_range("2020-01-01", periods=240).strftime("%d%b%Y")),
        ("clock", [f"{i % 12 + 1}:{i % 5}5 PM" for i in ROW_INDICES]),
        ("gestation", [f"{34 + i % 6}+{i % 7}" for i in ROW_INDICES]),
        ("Unnamed: 0", ROW_INDICES),
        ("admitted", pd.date_range("2020-01-01", periods=240).strftime("%d.%m.%Y")),
    ],
)
def test_identifiers_and_dates_are_excluded_unless_kept(patients, name, values):
    patients[name] = values
    data = prepare_table(patients, "outcome")
    assert list(data.inputs) == INPUT_NAMES
    assert data.groups is None
    assert name in data.notes[0]
    assert name in prepare_table(patients, "outcome", keep=name).inputs


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("platelets", 150_000 + ROW_INDICES * 7919 % 300_000),
        ("salary", 100_000 + ROW_INDICES % 60 * 2500),
        ("wage", 40_000 + ROW_INDICES % 50 * 100),
        ("dx", [f"I{10 + i % 30}" for i in ROW_INDICES]),
        ("tumour", [f"C{10 + i % 30}.0" for i in ROW_INDICES]),
        ("band", [f"{i % 20 * 5}-{i % 20 * 5 + 4}" for i in ROW_INDICES]),
        ("titre", [f"1:{10 * 2 ** (i % 4)}" for i in ROW_INDICES]),
        ("sedated_minutes", ROW_INDICES * 7919 % 14_000),
        ("pressure", 101_300 + ROW_INDICES * 7 % 60),
        ("day", ROW_INDICES % 30 + 1),
        ("PT", ROW_INDICES % 23 + 10),
        ("patient_age", ROW_INDICES % 60),
        ("ward_id", ROW_INDICES % 4),
    ],
)
def test_measurements_are_not_identifiers(patients, name, values):
    assert name in prepare_table(patients.assign(**{name: values}), "outcome").inputs


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("subject", ROW_INDICES % 60),
        ("SEQN", ROW_INDICES % 60 + 4000),
        ("PID", ROW_INDICES % 60),
        ("patient_nbr", ROW_INDICES % 60),
        ("who", [f"P{i % 60}" for i in ROW_INDICES]),
        ("nr", ROW_INDICES // 4 + 1),
        ("dossier", 200_000 + ROW_INDICES % 60 * 977),
        ("key", [f"{i % 60 * 2654435761 % 2**32:08x}" for i in ROW_INDICES.tolist()]),
    ],
)
def test_repeating_identifier_defines_groups(patients, name, values):
    data = prepare_table(patients.assign(**{name: values}), "outcome")
    assert data.group_name == name
    assert len(set(zip(data.groups, values, strict=True))) == len(set(data.groups)) == 60


def test_groups_never_split_patient(patients):
    patients = patients.assign(patient=ROW_INDICES % 60, visit_id=ROW_INDICES // 20)
    assert prepare_table(patients, "outcome").group_name == "patient"
    assert (
        prepare_table(patients.assign(site_id=ROW_INDICES % 15), "outcome").group_name == "site_id"
    )


def test_target_spellings_are_merged_and_unlabelled_rows_dropped(patients):
    patients.loc[:4, "outcome"] = ["Died ", "SURVIVED", "survived.", "", "?"]
    data = prepare_table(patients, "Outcome")
    assert set(data.target) == {"died", "survived"}
    assert data.inputs["age"].tolist() == patients["age"].drop([3, 4]).tolist()
    assert "merged" in data.notes[0]
    assert "2 rows without" in data.notes[1]


def test_positive_defaults_to_rarer_class(patients):
    assert prepare_table(patients, "outcome").positive == "died"
    assert prepare_table(patients, "outcome", positive="Survived").positive == "survived"
    assert prepare_table(patients, "unit").positive is None


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("lactate", {}, "continuous"),
        ("age", {}, "continuous"),
        ("outcom", {}, "Did you mean 'outcome'"),
        ("outcome", {"positive": "dead"}, "no class 'dead'"),
        ("outcome", {"drop": INPUT_NAMES}, "no column to predict"),
        ("outcome", {"columns": "absent.json"}, "absent.json"),
    ],
)
def test_invalid_option_raises(patients, target, options, message):
    with pytest.raises(hm.InputError, match=message):
        prepare_table(patients, target, **options)


def test_dropped_column_is_not_parsed(patients):
    patients["lactate"] = ["haemolysed", *patients["lactate"][1:]]
    with pytest.raises(hm.InputError, match="haemolysed"):
        prepare_table(patients, "outcome")
    assert "lactate" not in prepare_table(patients, "outcome", drop="lactate").inputs
    assert prepare_table(patients, "outcome", missing="haemolysed").inputs["lactate"].hasnans


@pytest.mark.parametrize("sentinel", [999, -1, 0])
def test_sentinel_is_reported_until_declared_missing(patients, sentinel):
    patients.loc[::20, "age"] = sentinel
    assert f"missing='age={sentinel}'" in prepare_table(patients, "outcome").notes[0]
    data = prepare_table(patients, "outcome", missing=f"age={sentinel}")
    assert data.inputs["age"].isna().sum() == 12
    assert not data.notes


def test_global_missing_zero_keeps_class_zero(patients):
    patients["outcome"] = (patients["outcome"] == "died").astype(int)
    assert len(prepare_table(patients, "outcome", missing="0").target) == 240


@pytest.mark.parametrize(
    "leaks", [["cause"], ["days"], ["cause", "days"], ["bill", "days"], ["bill", "stay"]]
)
def test_leak_raises_unless_dropped_or_kept(patients, leaks):
    died = patients["outcome"] == "died"
    leak_columns = {"cause": np.where(died, "sepsis", ""), "days": ROW_INDICES % 17 + 20 * ~died}
    for name, seed in ("bill", 0), ("stay", 1):
        leak_columns[name] = np.random.default_rng(seed).normal(3.2 * died)
    patients = patients.assign(**{name: leak_columns[name] for name in leaks})
    with pytest.raises(hm.InputError, match=r"drop=.*keep=") as error:
        prepare_table(patients, "outcome")
    assert all(repr(name) in str(error.value) for name in leaks)
    assert list(prepare_table(patients, "outcome", drop=leaks).inputs) == INPUT_NAMES
    assert list(prepare_table(patients, "outcome", keep=leaks).inputs) == INPUT_NAMES + leaks


def test_columns_are_read_from_subset_file(patients, write_table):
    subset = write_table(json.dumps({"columns": ["lactate", "age"]}), "subset.json")
    data = prepare_table(patients, "outcome", columns=[subset])
    assert list(data.inputs) == ["age", "lactate"]
    assert "optimistically biased" in data.notes[0]


def test_real_tables_pass_or_trigger_checks(shared_data):
    tables = shared_data / "tables"
    with pytest.raises(hm.InputError, match=r"'d\.time'"):
        prepare_table(tables / "support2_full.csv.gz", "target")
    assert prepare_table(tables / "wdbc.csv", "target").inputs.shape == (569, 30)
    assert prepare_table(tables / "wdbc.csv", "target", columns="area_worst,texture_se").notes == []
    assert prepare_table(tables / "hepatitis.csv", "target").positive == "DIE"
    assert "plas,pres,skin,insu,mass=0" in prepare_table(tables / "pima.csv", "target").notes[0]


@pytest.mark.parametrize(
    ("common", "rare", "event", "is_guessed"),
    [
        (1, 0, 1, False),
        (1, -1, 1, False),
        (True, False, "True", False),
        ("Yes", "No", "Yes", False),
        ("Y", "N", "Y", False),
        (1, 2, 2, True),
        ("died", "survived", "survived", True),
    ],
)
def test_default_event(patients, common, rare, event, is_guessed):
    data = prepare_table(patients.assign(outcome=[common, common, rare] * 80), "outcome")
    assert (data.positive, data.is_positive_guessed) == (event, is_guessed)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["yes", "no", "."], {"yes", "no"}),
        (["YES", "NO", "NA"], {"YES", "NO"}),
        (["yes", "no", "-"], {"yes", "no"}),
        (["+", "-", "."], {"+", "-"}),
        (["1", "0.0", "."], {0, 1}),
    ],
)
def test_missing_marker_in_target_is_no_class(patients, write_table, cells, expected):
    table = patients.assign(outcome=cells * 80)
    for source in (table, write_table(table)):
        assert set(prepare_table(source, "outcome").target) == expected
