"""The boosted weights against a general optimiser, and the gate."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, softmax

from hypermargin.boosting.rounds import run_boosting
from hypermargin.spatial.spatialboost.boosting import MAX_ROUNDS, ValidationSet, WeightBooster
from hypermargin.spatial.spatialboost.combination import fit_inverse_temperature
from hypermargin.spatial.spatialboost.ensemble import Gate


@pytest.mark.parametrize("strength", [0.5, 3, 12])
@pytest.mark.parametrize("seed", range(3))
def test_rounds_reach_the_optimum(strength, seed):
    rng = np.random.default_rng(seed)
    codes, prior = np.arange(90) % 3, rng.dirichlet(np.full(4, 5))
    targets = np.eye(3)[codes]
    margins = targets + rng.uniform(0.2, 1, (4, 1, 1)) * rng.normal(size=(4, 90, 3))
    booster = WeightBooster(
        ValidationSet(margins, codes, np.arange(90)), "abcd", prior[None], [strength]
    )
    run_boosting(booster, MAX_ROUNDS)

    def compute_objective(weights):
        loss = np.sum((np.tensordot(weights, margins, 1) - targets) ** 2) / 90
        return np.log(loss + 0.02) + weights @ np.log(weights / prior) / strength

    optimum = minimize(lambda logits: compute_objective(softmax(logits)), np.zeros(4))
    assert compute_objective(booster.weights[0]) < optimum.fun + 5e-3
    np.testing.assert_allclose(booster.weights[0], softmax(optimum.x), atol=0.04)


def test_large_field_counts_less_than_its_pixels():
    field_ids = np.r_[np.zeros(100, int), np.arange(1, 11)]
    validation = ValidationSet(np.zeros((1, 110, 2)), np.zeros(110, int), field_ids)
    assert validation.weights[:100].sum() == pytest.approx(0.5)
    assert validation.field_count == pytest.approx(1 / (0.5**2 + 10 * 0.05**2))


def test_gate_reads_the_log_odds_of_the_two_favoured_classes():
    gate = Gate(np.array([[3, -4, 0], [1, 3, 0], [0, 0, 3]], np.float32), 12.0)
    spectral, context = np.eye(3, dtype=np.float32)[[[1, 0, 2], [0, 1, 2]]]
    weights = expit([-4, 1, 3])[:, None]
    expected = (1 - weights) * spectral + weights * context
    np.testing.assert_allclose(gate.mix_margins(spectral, context), expected, atol=1e-3)


@pytest.mark.parametrize("inverse_temperature", [2, 15])
def test_calibration_recovers_the_inverse_temperature(inverse_temperature):
    rng = np.random.default_rng(0)
    margins = rng.normal(0, 0.25, (20_000, 3))
    codes = (inverse_temperature * margins + rng.gumbel(size=margins.shape)).argmax(axis=1)
    validation = ValidationSet(margins[None], codes, np.arange(len(codes)))
    assert fit_inverse_temperature(validation, margins) == pytest.approx(inverse_temperature, 0.07)
