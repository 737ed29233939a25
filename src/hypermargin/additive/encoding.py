"""Unsupervised encoding of a table's columns as terms, slot positions and bases."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from hypermargin.additive.columns import is_categorical, read_levels, read_numbers
from hypermargin.additive.knots import (
    HIGH_FREQUENCY_START,
    EmpiricalDistribution,
    compute_indicator_scale,
    make_binary_basis,
    make_hat_bases,
    make_smooth_basis,
    make_spline_smoother,
)
from hypermargin.additive.terms import (
    MISSING_SLOT,
    CategoricalTerm,
    NumericTerm,
    Term,
    compute_slot_masses,
)

_MAX_LEVELS = 255
_MISSING_SCALE = 0.5  # a level has scale 1
_SPLINE_PENALTY = 1e-4  # for a spline over quantile levels from 0 to 1
_TARGET_COMPLEXITY = 3600  # n_variables * basis_size**2
_MAX_BINS = 30
_HISTOGRAM_QUANTILES = np.array([0.005, 0.995])


class BasisSettings(NamedTuple):
    """The encoding of numeric variables.

    If `make_quantiles` is None, a smooth basis of `basis_size` functions. Otherwise
    Golfinopoulou's method: `n_rounds` hat bases, with knots at the quantile levels that it returns.
    """

    basis_size: int = 0
    make_quantiles: Callable[[], np.ndarray] | None = None
    n_rounds: int = 1


class EncodedVariable(NamedTuple):
    """An unfitted term and the arrays that fit it."""

    term: Term
    bases: list[np.ndarray]  # one (n_slots, n_basis_functions) array per round
    slot_fractions: np.ndarray  # of the total training weight
    smoother: np.ndarray | None = None
    high_frequency_columns: slice = slice(0)  # of each basis


def choose_basis_size(n_rows: float, n_variables: int, n_curves: int) -> int:
    """Return the basis size per curve: larger for many rows, smaller for many variables."""
    base_size = (_TARGET_COMPLEXITY / n_variables) ** 0.5
    time_limited_size = max(base_size, min(base_size * n_rows / 6000, 500 / max(n_curves, 1)))
    data_limited_size = min(max(11, n_rows**0.5 / 2.3), 72)
    return max(1, int(min(time_limited_size, data_limited_size, 3000 / n_variables)))


def encode_table(
    frame: pd.DataFrame,
    weights: np.ndarray,
    settings: BasisSettings,
    categorical_indices: list[int],
) -> tuple[list[EncodedVariable], np.ndarray]:
    """Return the encoded variables, and the (n_rows, n_variables) slot positions of `frame`."""
    variables, positions = [], np.empty(frame.shape, np.float32)
    optional_weights = None if (weights == 1).all() else weights
    for index, (label, column) in enumerate(frame.items()):
        name = label if isinstance(label, str) else f"x{label}"
        if index in categorical_indices or is_categorical(column):
            variable, positions[:, index] = _encode_categorical(name, column, weights, settings)
        else:
            variable, positions[:, index] = _encode_numeric(
                name, read_numbers(column), optional_weights, settings
            )
        variables.append(variable)
    return variables, positions


def _encode_categorical(
    name: str, column: pd.Series, weights: np.ndarray, settings: BasisSettings
) -> tuple[EncodedVariable, np.ndarray]:
    codes, levels = read_levels(column)
    masses = np.bincount(codes + 1, weights, len(levels) + 1)[1:]
    top_indices = np.sort(np.argsort(-masses, kind="stable")[:_MAX_LEVELS])
    term = CategoricalTerm(name, [levels[index] for index in top_indices])
    positions = term.compute_positions(codes, levels)
    fractions = np.bincount(positions, weights, len(top_indices) + 2) / weights.sum()
    term.fractions, term.missing_fraction = fractions[:MISSING_SLOT], float(fractions[MISSING_SLOT])
    basis = np.eye(len(top_indices))
    if len(top_indices) == 2 and not settings.make_quantiles:
        basis = make_binary_basis(masses)
    bases = [_centre_and_extend_basis(basis, fractions, settings)] * settings.n_rounds
    return EncodedVariable(term, bases, fractions), positions


def _encode_numeric(
    name: str, values: np.ndarray, weights: np.ndarray | None, settings: BasisSettings
) -> tuple[EncodedVariable, np.ndarray]:
    distribution, smoother = EmpiricalDistribution.from_values(values, weights), None
    total_weight = len(values) if weights is None else weights.sum()
    if settings.make_quantiles:
        knots, bases = make_hat_bases(distribution, settings.make_quantiles())
        quantiles = np.interp(
            knots, distribution.values, np.linspace(0, 1, len(distribution.values))
        )
        smoother = make_spline_smoother(quantiles, _SPLINE_PENALTY)
    else:
        knots, basis = make_smooth_basis(
            distribution, max(2 * settings.basis_size - 2, 20), settings.basis_size
        )
        bases = [basis]
    term = NumericTerm(name, knots)
    valid_fraction = distribution.masses.sum() / total_weight
    term.missing_fraction = float(1 - valid_fraction) if valid_fraction < 1 - 1e-9 else 0.0
    slot_masses = compute_slot_masses(
        term.compute_positions(distribution.values), distribution.masses, len(knots) + 2
    )
    fractions = slot_masses / total_weight
    fractions[MISSING_SLOT] = term.missing_fraction
    term.edges, term.fractions = _compute_histogram(distribution, total_weight)
    high_frequency_columns = slice(HIGH_FREQUENCY_START, bases[0].shape[1])
    bases = [_centre_and_extend_basis(basis, fractions, settings) for basis in bases]
    variable = EncodedVariable(term, bases, fractions, smoother, high_frequency_columns)
    return variable, term.compute_positions(values)


def _centre_and_extend_basis(
    basis: np.ndarray, fractions: np.ndarray, settings: BasisSettings
) -> np.ndarray:
    """Centre `basis` on the slot `fractions`, and append the missing and unseen slots.

    If the training data have missing values, also append a centred indicator column for them.
    """
    n_slots, n_columns = basis.shape
    has_missing = bool(fractions[MISSING_SLOT] > 0)
    extended = np.zeros((n_slots + 2, n_columns + has_missing))
    mean = fractions[:n_slots] @ basis / (fractions[:n_slots].sum() or 1)
    extended[:n_slots, :n_columns] = basis - mean
    if has_missing and fractions[:n_slots].any():
        missing_fraction = fractions[MISSING_SLOT] / fractions[:-1].sum()
        scale = (
            1
            if settings.make_quantiles
            else _MISSING_SCALE * compute_indicator_scale(missing_fraction)
        )
        extended[:n_slots, -1] = -scale * missing_fraction
        extended[MISSING_SLOT, -1] = scale * (1 - missing_fraction)
    return extended


def _compute_histogram(
    distribution: EmpiricalDistribution, total_weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bin edges, and the fraction of `total_weight` in each bin."""
    cumulative_masses = np.append(0, distribution.masses.cumsum())
    edges = _compute_bin_edges(distribution.values, cumulative_masses[1:])
    edge_indices = distribution.values.searchsorted(edges)
    edge_indices[-1] = distribution.values.searchsorted(edges[-1], "right")
    return edges, np.diff(cumulative_masses[edge_indices]) / total_weight


def _compute_bin_edges(values: np.ndarray, cumulative_masses: np.ndarray) -> np.ndarray:
    """Return edges over the central 99% of the mass, spaced by a multiple of the resolution."""
    first, last = cumulative_masses.searchsorted(cumulative_masses[-1] * _HISTOGRAM_QUANTILES)
    values = values[first : last + 1] if first < last and len(values) > _MAX_BINS else values
    differences = np.sort(np.diff(values))
    resolution = differences[len(differences) // 4] if len(differences) else 1.0
    extent = values[-1] - values[0] + resolution
    resolution = max(resolution, extent * 1e-9)
    bin_width = resolution * np.ceil(extent / resolution / _MAX_BINS)
    n_bins = np.ceil(extent / bin_width - 1e-6)
    return values[0] - resolution / 2 + bin_width * np.arange(n_bins + 1)
