"""Loss functions L(m) of the margin m = y·f(x), and their derivatives."""

from typing import Protocol

import numpy as np


class Loss(Protocol):
    initial_C: float
    """The starting value of the search for C, multiplied by the number of variables."""
    temperature: float
    """The divisor that makes the loss approximate a negative log-likelihood."""

    def compute_values(self, margins: np.ndarray) -> np.ndarray:
        """Return L(m) for each of `margins`."""

    def compute_derivatives(self, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the pseudo-residual −L′(m) and the curvature L″(m) for each of `margins`."""


class SmoothHingeLoss:
    """Chen and Mangasarian's smoothing of the hinge max(0, 1 − m)."""

    initial_C, temperature = 8.0, 2.0

    def compute_values(self, margins: np.ndarray) -> np.ndarray:
        return 2 * np.logaddexp(0, (1 - margins) / 2)

    def compute_derivatives(self, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Clipping large margins avoids subnormal float32 weights, which are slow.
        residuals = 1 / (1 + np.exp(np.minimum(margins - 1, 60) / 2))
        return residuals, residuals * (1 - residuals) / 2


class SquaredHingeLoss:
    """The loss max(0, 1 − m)² / 2."""

    initial_C, temperature = 0.7, 1.0

    def compute_values(self, margins: np.ndarray) -> np.ndarray:
        return np.maximum(1 - margins, 0) ** 2 / 2

    def compute_derivatives(self, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.maximum(1 - margins, 0), (margins < 1).astype(float)


class ProximalLoss:
    """The squared error of Fung and Mangasarian's proximal SVM."""

    initial_C, temperature = 0.7, 1.0

    def compute_values(self, margins: np.ndarray) -> np.ndarray:
        return (1 - margins) ** 2 / 2

    def compute_derivatives(self, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return 1 - margins, np.ones(len(margins))


LOSSES: dict[str, Loss] = {
    "smooth_hinge": SmoothHingeLoss(),
    "squared_hinge": SquaredHingeLoss(),
    "proximal": ProximalLoss(),
}
