import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from hypermargin.additive.solver.design import DesignMatrix
from tests.additive.reference import evaluate_hat_basis


def _make_patients(n_rows, seed=0):
    """Return X, y and the true log-odds.

    The effects are linear (age), quadratic (pulse), categorical (ward), logarithmic with
    informative missing values (lactate), and zero (noise).
    """
    rng = np.random.default_rng(seed)
    age, pulse = rng.uniform(20, 90, n_rows), rng.uniform(40, 140, n_rows)
    ward = rng.choice(["cardiac", "medical", "surgical"], n_rows)
    lactate = np.where(rng.random(n_rows) < 0.3, np.nan, rng.lognormal(0.5, 0.5, n_rows))
    true_logits = (
        0.04 * (age - 55)
        + ((pulse - 90) / 35) ** 2
        + 0.8 * (ward == "medical")
        + np.where(np.isnan(lactate), -1.0, np.log(lactate))
        - 2
    )
    X = pd.DataFrame(
        {"age": age, "pulse": pulse, "ward": ward, "lactate": lactate, "noise": rng.random(n_rows)}
    )
    return X, np.where(rng.random(n_rows) < expit(true_logits), "died", "alive"), true_logits


@pytest.fixture(scope="session")
def make_patients():
    return _make_patients


@pytest.fixture
def design_problem():
    """A `DesignMatrix`, its dense equivalent, binary labels and row weights."""
    rng = np.random.default_rng(0)
    positions = rng.uniform(0, 4, (150, 3)).astype(np.float32)
    bases = [rng.normal(size=(5, width)) for width in (3, 1, 4)]
    blocks = [
        evaluate_hat_basis(column, range(5)) @ basis
        for column, basis in zip(positions.T, bases, strict=True)
    ]
    matrix = np.column_stack([*blocks, np.ones(150)])
    is_positive = matrix @ rng.normal(size=9) + rng.normal(size=150) > 0
    return DesignMatrix(positions, bases), matrix, is_positive, rng.uniform(0.2, 1, 150)
