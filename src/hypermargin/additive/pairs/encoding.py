"""The bases of pair terms: products of a few smooth or indicator functions of each variable."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hypermargin.additive.encoding import EncodedVariable
from hypermargin.additive.pairs.terms import PairTerm
from hypermargin.additive.solver.design import DesignMatrix
from hypermargin.additive.terms import MISSING_SLOT, NumericTerm

_MAX_BINS, _MAX_LEVELS = 20, 8
_BINARY_SCALE, _INFORMATION_WEIGHT = 1.6, 0.75


class PairAxis(NamedTuple):
    """One variable's bin for each slot, and a (n_bins, n_functions) basis, smoothest first."""

    variable_index: int
    slot_bins: np.ndarray
    basis: np.ndarray


class EncodedPair(NamedTuple):
    """An unfitted term, its (n_cells, n_functions) basis, and each training row's cell."""

    term: PairTerm
    basis: np.ndarray
    cells: np.ndarray


def make_pair_axis(
    index: int, variable: EncodedVariable, information: np.ndarray, n_frequencies: int
) -> PairAxis:
    """Return the bins and the basis of the variable at `index`.

    `information` is the loss's curvature summed in each slot. The functions are centred on it, and
    vary fastest where it is concentrated, which is where rows are hard to classify.
    """
    fractions = variable.slot_fractions[:MISSING_SLOT]
    if is_numeric := isinstance(variable.term, NumericTerm):
        n_bins = min(n_slots := len(fractions), _MAX_BINS)
        bins = np.arange(n_slots) * n_bins // n_slots
    else:
        order = np.argsort(-fractions, kind="stable")[:_MAX_LEVELS]
        bins = np.full(len(fractions), n_bins := len(order))
        bins[order] = np.arange(n_bins)
    masses = np.bincount(bins, information[: len(bins)])[:n_bins] + 1e-9
    masses /= masses.sum()
    if n_bins <= 2:
        basis = np.eye(n_bins)[:, 1:] * _BINARY_SCALE
    elif is_numeric:
        ranks, steps = masses.cumsum() - masses / 2, (np.arange(n_bins) + 0.5) / n_bins
        coordinate = _INFORMATION_WEIGHT * ranks + (1 - _INFORMATION_WEIGHT) * steps
        frequencies = np.arange(1, min(n_frequencies + 1, n_bins))
        basis = np.cos(np.pi * coordinate[:, None] * frequencies) / frequencies
    else:
        basis = np.eye(n_bins)
    basis = np.pad(basis - masses @ basis, ((0, 1), (0, 0)))
    return PairAxis(index, np.r_[bins, n_bins, n_bins], basis)


def encode_pair(
    first: PairAxis, second: PairAxis, positions: np.ndarray, weights: np.ndarray, basis_size: int
) -> EncodedPair:
    """Return the pair's `basis_size` products of largest prior variance, centred on the rows."""
    shape = len(first.basis), len(second.basis)
    indices = first.variable_index, second.variable_index
    term = PairTerm(
        indices, (first.slot_bins, second.slot_bins), np.zeros((*shape, 1)), np.zeros(0)
    )
    cells = term.compute_cells([positions[:, index] for index in indices])
    fractions = np.bincount(cells, weights, np.prod(shape)) / weights.sum()
    term.fractions = fractions.reshape(shape)
    basis = np.kron(first.basis, second.basis)
    basis = basis[:, np.argsort(-(fractions @ basis**2), kind="stable")[:basis_size]]
    is_inner = np.pad(np.ones(np.subtract(shape, 1)), (0, 1)).ravel()
    mean = fractions @ basis / max(fractions @ is_inner, 1e-12)
    return EncodedPair(term, basis - is_inner[:, None] * mean, cells)


def make_paired_design(
    positions: np.ndarray, bases: Sequence[np.ndarray], pairs: list[EncodedPair], n_jobs: int | None
) -> DesignMatrix:
    """Return the design of the variables' `positions` and `bases`, followed by `pairs`."""
    if pairs:
        positions = np.column_stack([positions, *(pair.cells.astype(np.float32) for pair in pairs)])
    return DesignMatrix(positions, [*bases, *(pair.basis for pair in pairs)], n_jobs)
