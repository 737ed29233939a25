"""The statistics of a validation, against statsmodels, scikit-learn and direct definitions."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss, roc_auc_score

from hypermargin.evaluation.validation.calibration import (
    estimate_calibration,
    fit_calibration_curve,
)
from hypermargin.evaluation.validation.comparison import (
    THRESHOLDS,
    compare_predictors,
    compute_net_benefit,
)
from hypermargin.evaluation.validation.logistic import fit_ridge_logistic


def make_risks(n_rows, seed=0):
    """Return overconfident, too low risks, and the outcomes."""
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(-1.5, 1.6, n_rows)
    return expit(log_odds), rng.random(n_rows) < expit(0.4 + 0.7 * log_odds)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_calibration_matches_statsmodels(is_grouped):
    risks, is_event = (values.repeat(2) for values in make_risks(400))
    groups = np.arange(800) // 4 if is_grouped else None
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}} if is_grouped else {}
    family, estimates = sm.families.Binomial(), estimate_calibration(risks, is_event, groups)
    models = {
        "calibration_intercept": sm.GLM(is_event * 1, np.ones(800), family, offset=logit(risks)),
        "calibration_slope": sm.GLM(is_event * 1, sm.add_constant(logit(risks)), family),
    }
    for name, model in models.items():
        fit = model.fit(**options)
        assert estimates[name] == pytest.approx([fit.params[-1], *fit.conf_int()[-1]], abs=2e-4)
    assert estimates["observed_to_expected"].value == pytest.approx(is_event.sum() / risks.sum())


def test_calibration_curve_matches_natural_spline_of_statsmodels():
    risks, is_event = make_risks(2000)
    low, *inner, high = np.quantile(logit(risks), [0.05, 0.275, 0.5, 0.725, 0.95]).tolist()
    formula = f"y ~ 0 + cr(x, knots={inner}, lower_bound={low}, upper_bound={high})"
    data = {"y": is_event * 1, "x": logit(risks)}
    fit = smf.glm(formula, data, family=sm.families.Binomial()).fit()
    curve = fit_calibration_curve(risks, is_event)
    expected = fit.get_prediction({"x": logit(curve.predicted)}).summary_frame()
    np.testing.assert_allclose(np.transpose(curve[1:]), expected.drop(columns="mean_se"), atol=1e-5)
    assert curve.predicted[[0, -1]].tolist() == [risks.min(), risks.max()]


@pytest.mark.parametrize("risks", [np.full(20, 0.3), np.linspace(0, 1, 20)])
def test_constant_or_separating_risks_have_no_slope(risks):
    is_event = np.arange(20) >= 12
    assert "calibration_slope" not in estimate_calibration(risks, is_event)
    assert np.isfinite(fit_calibration_curve(risks, is_event)).all()


def test_paired_test_matches_delong_covariance():
    risks, is_event = make_risks(600)
    scores = (logit(risks) + np.random.default_rng(1).normal(0, 1.5, 600)).round()
    scores[::7] = np.nan
    comparison = compare_predictors("score", scores, risks, is_event, None)
    rows = np.isfinite(scores)
    wins = np.array(
        [np.heaviside(x[rows & is_event, None] - x[rows & ~is_event], 0.5) for x in (risks, scores)]
    )
    covariance = sum(np.cov(wins.mean(axis=3 - axis)) / wins.shape[axis] for axis in (1, 2))
    difference, error = -np.diff(wins.mean(axis=(1, 2)))[0], np.sqrt([1, -1] @ covariance @ [1, -1])
    assert comparison.auc.value == pytest.approx(roc_auc_score(is_event[rows], scores[rows]))
    assert comparison.difference == pytest.approx(
        difference + 1.96 * error * np.array([0, -1, 1]), abs=2e-4
    )
    assert comparison.p_value == pytest.approx(2 * stats.norm.sf(abs(difference) / error), abs=1e-3)
    assert comparison.row_count == rows.sum()


def test_net_benefit_matches_definition():
    risks, is_event = make_risks(300)
    risks = risks.round(2)
    expected = [np.mean((risks >= t) * np.where(is_event, 1, -t / (1 - t))) for t in THRESHOLDS]
    np.testing.assert_allclose(compute_net_benefit(risks, is_event), expected, atol=1e-12)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_columns", [20, 300])
def test_ridge_logistic_matches_scikit_learn(n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5200, n_columns))
    y = rng.random(5200) < expit(X @ rng.normal(0, 2.5 / n_columns**0.5, n_columns) - 1)
    coefficients, penalty = fit_ridge_logistic(X[:200], y[:200])
    reference = LogisticRegression(C=1 / penalty, tol=1e-9, max_iter=1000).fit(X[:200], y[:200])
    np.testing.assert_allclose(
        coefficients, [*reference.coef_[0], *reference.intercept_], atol=1e-3
    )
    tuned = LogisticRegressionCV(scoring="neg_log_loss").fit(X[:200], y[:200])
    losses = [log_loss(y[200:], model.predict_proba(X[200:])) for model in (reference, tuned)]
    assert losses[0] < losses[1] + 0.01
