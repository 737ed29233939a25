import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

import hypermargin as hm


def make_cohort(n_rows, seed, intercept=0.0, slope=1.0, mean_age=60):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"age": rng.normal(mean_age, 12, n_rows), "pulse": rng.normal(90, 15, n_rows)}
    )
    table["ward"] = rng.choice(["medical", "surgical"], n_rows)
    log_odds = 0.07 * (table["age"] - 75) + ((table["pulse"] - 90) / 18) ** 2 - 0.7
    table["died"] = np.where(
        rng.random(n_rows) < expit(intercept + slope * log_odds), "died", "lived"
    )
    table["fitness"] = (-log_odds + rng.normal(0, 2, n_rows)).round().mask(rng.random(n_rows) < 0.1)
    return table


@pytest.fixture(scope="module")
def model():
    return hm.fit_table(make_cohort(1500, 0), "died", drop="fitness", folds=2).model


@pytest.fixture(scope="module")
def cohort():
    return make_cohort(2000, 1, intercept=-0.5, slope=0.7, mean_age=66)


def test_command_matches_direct_computation(model, cohort, write_table, cli_runner, tmp_path):
    hm.save(model, tmp_path / "model.hm")
    write_table(cohort.rename(columns={"died": "status"}), sep=";", decimal=",")
    command = "assess model.hm --reference table.csv --target status"
    command += " --compare fitness --subgroup ward,age"
    summary = cli_runner.run_json(f"{command} --report r.html --predictions p.parquet")
    risks, is_event = model.predict_proba(cohort)[:, 0], cohort["died"] == "died"
    assert summary["auc"] == pytest.approx(roc_auc_score(is_event, risks))
    assert summary["brier"] == pytest.approx(brier_score_loss(is_event, risks))
    line = LogisticRegression(C=np.inf, tol=1e-9).fit(logit(risks)[:, None], is_event)
    assert summary["calibration_slope"] == pytest.approx(line.coef_.item(), abs=1e-4)
    assert summary["intervals"]["calibration_intercept"][1] < 0
    assert (summary["validation"], summary["warnings"]) == ("external validation", [])
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "p.parquet")["probability_died"], risks)

    logistic, score = summary["comparisons"]
    rows = cohort["fitness"].notna()
    assert logistic["intervals"]["difference"][0] > 0  # it misses the U shape of pulse
    assert score["auc"] == pytest.approx(roc_auc_score(is_event[rows], -cohort["fitness"][rows]))
    assert score["model_auc"] == pytest.approx(roc_auc_score(is_event[rows], risks[rows]))

    medical, _, *quartiles = summary["subgroups"]
    rows = cohort["ward"] == "medical"
    assert medical["auc"] == pytest.approx(roc_auc_score(is_event[rows], risks[rows]))
    assert [quartile["rows"] for quartile in quartiles] == [500] * 4
    assert summary["cohort"][0]["by_outcome"]["died"]["quartiles"] == pytest.approx(
        cohort["age"][is_event].quantile([0.25, 0.5, 0.75]).tolist()
    )
    assert summary["differences"][0]["variable"] == "age"
    assert summary["differences"][0]["standardised_difference"] == pytest.approx(0.5, abs=0.08)
    page, stdout = (tmp_path / "r.html").read_text(), cli_runner.run(command).stdout
    for text in ("How the cohorts differ", "Decision curve", "ward: medical", "fitness"):
        assert text in page
    for text in ("Calibration slope", "Penalised logistic regression", "ward: medical"):
        assert text in stdout


@pytest.mark.parametrize("method", ["additive", "proximal"])
@pytest.mark.parametrize("positive", ["died", "lived"])
def test_recalibrated_model_is_calibrated(cohort, tmp_path, method, positive):
    options = {"drop": "fitness", "folds": 2, "method": method, "positive": positive}
    fit = hm.fit_table(make_cohort(500, 0), "died", **options)
    before = logit(fit.model.predict_proba(cohort)[:, fit.model.event])
    hm.assess(fit, cohort[:1000], recalibrate=tmp_path / "once.hm")
    hm.assess(tmp_path / "once.hm", cohort, recalibrate=tmp_path / "twice.hm")
    result = hm.assess(tmp_path / "twice.hm", cohort)
    values = [result.estimates[f"calibration_{name}"].value for name in ("intercept", "slope")]
    assert values == pytest.approx([0, 1], abs=1e-5)
    intercept, slope = result.model.recalibration
    np.testing.assert_allclose(result.risk_validation.risks, expit(intercept + slope * before))
    assert result.validation == "apparent performance"
    assert fit.model.recalibration is None


def test_training_rows_in_reference_are_reported(model, cohort):
    mixed = pd.concat([cohort, make_cohort(1500, 0)[:400]]).sample(frac=1, random_state=0)
    assert "no external validation" in hm.assess(model, mixed).warnings[0]


def test_few_events_warn(model, cohort):
    assert "Too few events" in hm.assess(model, cohort[:150]).warnings[0]


def test_repeated_patients_do_not_narrow_intervals(model, cohort):
    once, repeated = (
        hm.assess(model, pd.concat([cohort[:400].assign(patient_id=range(400))] * count)).estimates
        for count in (1, 4)
    )
    for name in ("auc", "calibration_intercept", "calibration_slope"):
        assert np.ptp(repeated[name]) == pytest.approx(np.ptp(once[name]), rel=0.25)


def test_multiclass_model_is_assessed(patients, tmp_path):
    fit = hm.fit_table(patients[:120], "unit", folds=2)
    result = hm.assess(fit, patients[120:], report=tmp_path / "r.html")
    expected = roc_auc_score(
        patients["unit"][120:], fit.model.predict_proba(patients[120:]), multi_class="ovr"
    )
    assert result.summary()["auc"] == pytest.approx(expected)
    for option in ({"subgroup": "outcome"}, {"recalibrate": tmp_path / "new.hm"}):
        with pytest.raises(hm.InputError, match=f"{next(iter(option))}= needs"):
            hm.assess(fit, patients[120:], **option)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns="died"), {}, "the model's outcome.*target="),
        (lambda t: t.assign(died=np.arange(len(t)) % 2), {}, "the model's classes are"),
        (lambda t: t.assign(died="died"), {}, "at least two classes"),
        (lambda t: t.assign(age=t["age"] * 12), {}, "accept_shift='age'"),
        (lambda t: t.assign(fitness=np.nan), {"compare": "fitness"}, "needs values"),
        (lambda t: t, {"class_field": "x"}, "does not apply to a model"),
    ],
)
def test_invalid_reference_raises_without_output(model, cohort, tmp_path, change, options, message):
    with pytest.raises(hm.InputError, match=message):
        hm.assess(
            model, change(cohort), report=tmp_path / "r.html", figures=tmp_path / "f", **options
        )
    assert not list(tmp_path.iterdir())


def test_released_model_is_assessed_without_training_description(request, tmp_path):
    path = request.config.rootpath / "tests/io/model/released/1/fit-additive.hm"
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=40), "dose": 1.0, "ward": "a"})
    result = hm.assess(
        path, table.assign(outcome=["died", "lived"] * 20), report=tmp_path / "r.html"
    )
    assert result.summary()["differences"] == result.summary()["comparisons"] == []
    assert "Fit it again" in result.notes[-1]


def test_few_groups_do_not_narrow_intervals(model, cohort):
    independent, grouped = (hm.assess(model, cohort, group=g).estimates for g in (None, "ward"))
    for name in ("auc", "brier", "calibration_intercept", "calibration_slope"):
        assert np.ptp(grouped[name]) >= np.ptp(independent[name])


def test_outcome_spellings_match_and_reversal_warns(cohort):
    is_event = cohort["died"] == "died"
    fit = hm.fit_table(cohort[:600].assign(died=is_event * 1), "died", folds=2)
    assert hm.assess(fit, cohort.assign(died=is_event)[600:]).warnings == []
    reversed_cohort = cohort.assign(died=np.where(is_event, "no", "yes"))[600:]
    assert "worse than chance" in hm.assess(fit, reversed_cohort).warnings[0]
