"""Dense reference implementations for the tests of the additive model."""

import numpy as np


def evaluate_hat_basis(values, knots):
    """Return the (len(values), len(knots)) linear interpolation weights."""
    return np.column_stack([np.interp(values, knots, one_hot) for one_hot in np.eye(len(knots))])
