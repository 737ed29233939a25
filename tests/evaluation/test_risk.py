import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

from hypermargin.evaluation.risk import (
    HeldOutPredictions,
    compute_calibration_bins,
)


def make_predictions(n, seed=0, copy_count=1, grouped=False):
    rng = np.random.default_rng(seed)
    risks = expit(rng.normal(-1, 1.5, n)).round(2)
    truth, risks = np.repeat(rng.random(n) < risks, copy_count), np.repeat(risks, copy_count)
    groups = np.repeat(np.arange(n), copy_count) if grouped else None
    return HeldOutPredictions(truth * 1, (risks > 0.5) * 1, np.c_[1 - risks, risks], groups, 1)


def test_metrics_match_scikit_learn():
    predictions = make_predictions(300)
    truth, predicted, risks = (
        predictions.truth,
        predictions.predicted,
        predictions.probabilities[:, 1],
    )
    assert {
        name: estimate.value for name, estimate in predictions.estimate_metrics().items()
    } == pytest.approx(
        {
            "overall_accuracy": metrics.accuracy_score(truth, predicted),
            "average_accuracy": metrics.balanced_accuracy_score(truth, predicted),
            "auc": metrics.roc_auc_score(truth, risks),
            "gini": 2 * metrics.roc_auc_score(truth, risks) - 1,
            "sensitivity": metrics.recall_score(truth, predicted),
            "specificity": metrics.recall_score(truth, predicted, pos_label=0),
            "brier": metrics.brier_score_loss(truth, risks),
        }
    )


def test_multiclass_auc_is_one_vs_rest_mean():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(3), 200)
    truth = rng.multinomial(1, probabilities).argmax(axis=1)
    auc = (
        HeldOutPredictions(truth, truth, probabilities, None, None).estimate_metrics()["auc"].value
    )
    assert auc == pytest.approx(metrics.roc_auc_score(truth, probabilities, multi_class="ovr"))


@pytest.mark.parametrize("copy_count", [1, 4])
def test_interval_coverage_is_95_percent(copy_count):
    population = make_predictions(200_000, seed=999).estimate_metrics()
    draws = [
        make_predictions(150, seed, copy_count, grouped=copy_count > 1).estimate_metrics()
        for seed in range(300)
    ]
    for name, truth in population.items():
        coverage = np.mean([draw[name].low <= truth.value <= draw[name].high for draw in draws])
        assert 0.91 < coverage < 0.985, name


def test_calibration_bins_match_calibrated_risks():
    predictions = make_predictions(20_000)
    risks, is_event = predictions.probabilities[:, 1].clip(0.005, 0.995), predictions.truth == 1
    bins = compute_calibration_bins(risks, is_event)
    assert sum(risk_bin.row_count for risk_bin in bins) == 20_000
    assert all(abs(risk_bin.predicted - risk_bin.observed.value) < 0.03 for risk_bin in bins)
