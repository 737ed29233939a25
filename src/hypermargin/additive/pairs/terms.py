"""The term of a pair of variables: one effect for each cell of a grid of bins.

A bin is a run of consecutive slots of one variable (see `additive.terms`). The last bin of each
axis holds missing values and rare or unseen levels, and has no effect.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hypermargin.additive.terms import MISSING_SLOT, NumericTerm, Term


@dataclass
class PairTerm:
    """The (n_bins, n_bins, n_outputs) `effects` of the two variables at `variable_indices`.

    `slot_bins` holds, for each of the two, the bin of each of its slots. `fractions` holds each
    cell's fraction of the training rows.
    """

    variable_indices: tuple[int, int]
    slot_bins: tuple[np.ndarray, np.ndarray]
    effects: np.ndarray
    fractions: np.ndarray

    def compute_cells(self, positions: list[np.ndarray]) -> np.ndarray:
        """Return each row's flat cell index, from the slot `positions` of the two variables."""
        first, second = (
            bins[values.astype(np.intp)]
            for bins, values in zip(self.slot_bins, positions, strict=True)
        )
        return first * self.effects.shape[1] + second

    def compute_contribution(self, terms: list[Term], frame: pd.DataFrame) -> np.ndarray:
        """Return the (n_rows, n_outputs) effects of `frame`, whose columns match `terms`."""
        positions = [terms[i].read_positions(frame.iloc[:, i]) for i in self.variable_indices]
        return self.effects.reshape(-1, self.effects.shape[2])[self.compute_cells(positions)]


@dataclass(frozen=True)
class PairEffect:
    """What two variables add to the log-odds together, beyond their own curves.

    A missing value, or a level that `values` lacks, adds 0.

    Attributes
    ----------
    names : tuple of str
        Names of the variables of the rows and of the columns of `effects`.
    kinds : tuple of {"numeric", "categorical"}
        Type of each variable.
    values : tuple of ndarray
        For each variable, its levels, or the start of each bin. The first bin also holds all
        smaller numbers, and the last all larger ones.
    effects : ndarray of shape (n_rows, n_columns)
        Effect in each cell, in log-odds.
    fractions : ndarray of shape (n_rows, n_columns)
        Fraction of the training rows in each cell.
    """

    names: tuple[str, ...]
    kinds: tuple[str, ...]
    values: tuple[np.ndarray, ...]
    effects: np.ndarray
    fractions: np.ndarray

    @property
    def name(self) -> str:
        """The label of the pair in importances, contributions and points tables."""
        return " × ".join(self.names)

    @property
    def importance(self) -> float:
        """The mean absolute effect over the training rows."""
        return float((self.fractions * np.abs(self.effects)).sum())


def make_pair_effect(pair: PairTerm, terms: list[Term], contrast: np.ndarray) -> PairEffect:
    """Return `pair` for the class whose effects are ``pair.effects @ contrast``."""
    members, values = [terms[index] for index in pair.variable_indices], []
    for term, bins, size in zip(members, pair.slot_bins, pair.fractions.shape, strict=True):
        first_slots = [np.argmax(bins[:MISSING_SLOT] == index) for index in range(size - 1)]
        slot_values = term.knots if isinstance(term, NumericTerm) else np.array(term.levels)
        values.append(slot_values[first_slots])
    return PairEffect(
        names=tuple(term.name for term in members),
        kinds=tuple(term.kind for term in members),
        values=tuple(values),
        effects=pair.effects[:-1, :-1] @ contrast,
        fractions=pair.fractions[:-1, :-1],
    )
