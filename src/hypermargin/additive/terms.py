"""The term of one variable: its knots or levels, the effect at each, and its training histogram.

`effects` has one row, or *slot*, per knot or level, then one for a missing value, then one, always
0, for an unseen level. The *position* of a value is its slot index plus, between two knots, the
fractional distance to the next knot. It encodes both interpolation weights in one number.
"""

from functools import partial

import numpy as np
import pandas as pd

from hypermargin.additive.columns import read_levels, read_numbers
from hypermargin.core.text import index_unique_keys, make_level_key

MISSING_SLOT = -2


def interpolate_effects(effects: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolate the rows of (n_slots, n_outputs) `effects` linearly at `positions`."""
    slots = positions.astype(np.intp)
    lower, upper = effects.take(slots, axis=0), effects.take(slots + 1, axis=0, mode="clip")
    return lower + (positions - slots)[:, None] * (upper - lower)


def compute_slot_masses(positions: np.ndarray, weights: np.ndarray, n_slots: int) -> np.ndarray:
    """Return the sum of `weights` in each slot, split by interpolation weight."""
    slots = positions.astype(np.intp)
    upper_weights = weights * (positions - slots)
    masses = np.bincount(slots, weights - upper_weights, n_slots)
    masses[1:] += np.bincount(slots, upper_weights, n_slots)[:-1]
    return masses


class NumericTerm:
    """A piecewise linear function of a numeric variable."""

    kind = "numeric"

    def __init__(self, name: str, knots: np.ndarray) -> None:
        self.name = name
        self.knots = knots
        self.effects = np.zeros((len(knots) + 2, 1))
        self.extrapolates = False
        self.edges = np.zeros(0)
        self.fractions = np.zeros(0)
        self.missing_fraction = 0.0

    def compute_positions(self, values: np.ndarray) -> np.ndarray:
        """Return the position of each of `values`, clipped to the range of the knots."""
        n_knots = len(self.knots)
        return np.where(
            np.isnan(values), n_knots, np.interp(values, self.knots, np.arange(n_knots))
        )

    def read_positions(self, column: pd.Series) -> np.ndarray:
        return self.compute_positions(read_numbers(column))

    def compute_end_slopes(self) -> np.ndarray:
        """Return the (2, n_outputs) slopes below the first knot and above the last."""
        if not self.extrapolates or len(self.knots) < 2:
            return np.zeros((2, self.effects.shape[1]))
        slopes = np.diff(self.effects[:MISSING_SLOT], axis=0) / np.diff(self.knots)[:, None]
        return slopes[[0, -1]]

    def compute_contribution(self, column: pd.Series) -> np.ndarray:
        """Return the (n_rows, n_outputs) effects of the values in `column`."""
        values = read_numbers(column)
        interpolated = interpolate_effects(self.effects, self.compute_positions(values))
        if not self.extrapolates:
            return interpolated
        excess = np.c_[np.fmin(values - self.knots[0], 0), np.fmax(values - self.knots[-1], 0)]
        return interpolated + excess @ self.compute_end_slopes()


class CategoricalTerm:
    """One effect per level of a categorical variable."""

    kind = "categorical"

    def __init__(self, name: str, levels: list[str]) -> None:
        self.name = name
        self.levels = levels
        self.effects = np.zeros((len(levels) + 2, 1))
        self.fractions = np.zeros(0)
        self.missing_fraction = 0.0

    def compute_positions(self, codes: np.ndarray, input_levels: list[str]) -> np.ndarray:
        """Return the slot of each of `codes`, which index `input_levels`; -1 means missing."""
        n_levels = len(self.levels)
        slot_by_level = {level: slot for slot, level in enumerate(self.levels)}
        make_key = partial(make_level_key, spreadsheet=False)
        slot_by_key = index_unique_keys(map(make_key, self.levels))
        slots = [
            slot_by_level.get(level, slot_by_key.get(make_key(level), n_levels + 1))
            for level in input_levels
        ]
        return np.array([*slots, n_levels])[codes]

    def read_positions(self, column: pd.Series) -> np.ndarray:
        return self.compute_positions(*read_levels(column))

    def compute_contribution(self, column: pd.Series) -> np.ndarray:
        """Return the (n_rows, n_outputs) effects of the values in `column`."""
        return self.effects[self.read_positions(column)]


Term = NumericTerm | CategoricalTerm
