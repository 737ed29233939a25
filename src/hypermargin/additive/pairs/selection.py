"""Selection of the pairs of variables that improve a fitted additive model on held-out rows.

A score test screens all pairs, as in Lou, Caruana, Gehrke and Hooker's FAST. The best are ordered
by forward selection on the evidence, in one Newton step from the fitted model. Screening and
ordering are repeated in folds, whose held-out loss decides how many pairs are kept.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from hypermargin.additive.encoding import EncodedVariable
from hypermargin.additive.pairs.encoding import (
    EncodedPair,
    PairAxis,
    encode_pair,
    make_pair_axis,
    make_paired_design,
)
from hypermargin.additive.solver.design import MAX_COEFFICIENTS, DesignMatrix
from hypermargin.additive.solver.newton import PrimalSVM
from hypermargin.core.threads import thread_map
from hypermargin.evaluation.folds import make_group_folds

MAX_PAIRS = 20
_MAX_VARIABLES = 40  # the most important ones are screened
_MAX_ROWS, _N_FOLDS = 30_000, 4
_MIN_TEST_ROWS = 7000  # further folds are skipped
_MIN_EVENTS = 50
_MIN_Z_SCORE = 2.5  # of the held-out gain
_RETAINED_GAIN = 0.95  # the fewest pairs that reach this fraction of the best gain are kept
# A single Newton step overshoots, so the pairs' part is shortened, and strongly penalised.
_PAIR_C, _STEP_SIZE = 0.15, 0.6


class PairSearch(NamedTuple):
    """The fitted `svms`, one for each output, and what they were fitted on."""

    svms: list[PrimalSVM]
    variables: list[EncodedVariable]
    excluded_indices: set[int]
    class_indices: np.ndarray
    group_ids: np.ndarray | None
    seed: int


def select_pairs(search: PairSearch, max_count: int, n_jobs: int | None) -> list[EncodedPair]:
    """Return up to `max_count` pairs, the most useful first; none if no gain is significant."""
    svm = search.svms[0]
    # Pairs are identified by the rarer outcomes, so their count sets the resolution.
    n_events = svm.weights.sum() - np.bincount(search.class_indices, svm.weights).max()
    if n_events < _MIN_EVENTS:
        return []
    n_frequencies = int(np.clip(n_events**0.25 + 1, 3, 7))
    basis_size = n_frequencies**2 * 2 // 3 + 2
    curvatures, axes = sum(item.compute_row_derivatives()[1] for item in search.svms), []
    for index in _rank_variables(search):
        variable, slots = search.variables[index], svm.design.positions[:, index].astype(np.intp)
        information = np.bincount(slots, curvatures, len(variable.slot_fractions))
        axes.append(make_pair_axis(index, variable, information, n_frequencies))
    axes = [axis for axis in axes if axis.basis.size]
    n_candidates = min(2 * max_count, (MAX_COEFFICIENTS - svm.design.n_columns) // basis_size)
    if len(axes) < 2 or n_candidates < 1:
        return []
    rows = np.sort(np.random.default_rng(search.seed).permutation(len(svm.weights))[:_MAX_ROWS])
    groups = None if search.group_ids is None else search.group_ids[rows]
    folds = make_group_folds(search.class_indices[rows], groups, _N_FOLDS, search.seed)
    if not folds:
        return []
    folds = folds[: -(-_MIN_TEST_ROWS // len(folds[0][1]))]

    def trace_path(fold: tuple[np.ndarray, np.ndarray]) -> tuple[list[EncodedPair], np.ndarray]:
        train, test = rows[fold[0]], rows[fold[1]]
        candidates = [
            encode_pair(*pair, svm.design.positions, svm.weights, basis_size)
            for pair in _screen_pairs(search.svms, axes, train)[:n_candidates]
        ]
        return _trace_path(search, candidates, train, test, max_count)

    gains = np.concatenate([fold_gains for _, fold_gains in thread_map(trace_path, folds, n_jobs)])
    if groups is not None:
        tested_groups = groups[np.concatenate([test for _, test in folds])]
        gains = np.column_stack([np.bincount(tested_groups, column) for column in gains.T])
    totals = gains.sum(axis=0)
    count = int(np.argmax(totals >= _RETAINED_GAIN * totals.max()))
    if totals[count] <= _MIN_Z_SCORE * gains[:, count].std() * len(gains) ** 0.5:
        return []
    return trace_path((np.arange(len(rows)), np.zeros(0, int)))[0][:count]


def _rank_variables(search: PairSearch) -> list[int]:
    """Return the indices of the variables to screen, in column order."""
    offsets = search.svms[0].design.slot_offsets[:-1]
    fractions = np.concatenate([variable.slot_fractions for variable in search.variables])
    squares = sum(svm.design.compute_effects(svm.coefficients) ** 2 for svm in search.svms)
    order = np.argsort(-np.add.reduceat(fractions * squares, offsets), kind="stable").tolist()
    return sorted([i for i in order if i not in search.excluded_indices][:_MAX_VARIABLES])


def _screen_pairs(
    svms: list[PrimalSVM], axes: list[PairAxis], rows: np.ndarray
) -> list[tuple[PairAxis, PairAxis]]:
    """Return all pairs of `axes`, by descending evidence of their products taken one at a time."""
    slots = svms[0].design.positions[rows].astype(np.intp)
    blocks = [a.basis[a.slot_bins[slots[:, a.variable_index]]] for a in axes]
    features = np.hstack(blocks, dtype=np.float32)
    squares, log_bayes_factor = features**2, np.zeros(())
    for svm in svms:
        gradients, curvatures = (
            values[rows, None].astype(np.float32) for values in svm.compute_row_derivatives()
        )
        precisions = (squares * curvatures).T @ squares + 1 / _PAIR_C
        signal = ((features * gradients).T @ features) ** 2 / precisions / svm.loss.temperature
        log_bayes_factor = log_bayes_factor + signal - np.log(precisions * _PAIR_C)
    offsets = np.cumsum([0, *(block.shape[1] for block in blocks[:-1])])
    log_bayes_factor = np.add.reduceat(
        np.add.reduceat(np.maximum(log_bayes_factor, 0), offsets, 0), offsets, 1
    )
    first, second = np.triu_indices(len(axes), 1)
    order = np.argsort(-log_bayes_factor[first, second], kind="stable")
    return [(axes[first[index]], axes[second[index]]) for index in order]


def _trace_path(
    search: PairSearch,
    pairs: list[EncodedPair],
    train: np.ndarray,
    test: np.ndarray,
    max_count: int,
) -> tuple[list[EncodedPair], np.ndarray]:
    """Order `pairs` on the rows `train`, and return them with their gains on the rows `test`.

    Column k of the (n_test, `max_count` + 1) gains is the loss saved by the first k pairs.
    """
    bases = [variable.bases[0] for variable in search.variables]
    design = make_paired_design(search.svms[0].design.positions, bases, pairs, n_jobs=1)
    offsets = design.column_offsets[len(search.variables) :]
    blocks = list(map(np.arange, offsets[:-1], offsets[1:], strict=True))
    main = np.r_[: offsets[0], design.n_columns - 1]
    systems = [_build_newton_system(svm, design, main, train) for svm in search.svms]
    order = _order_blocks(systems, main, blocks, search.svms[0].loss.temperature, max_count)
    columns = np.concatenate([main, *(blocks[index] for index in order)])
    stops = np.cumsum([len(main), *(len(blocks[index]) for index in order)])
    stops = np.pad(stops, (0, max_count - len(order)), "edge")
    test_rows = design.build_rows(test, np.ones(len(test)))[:, columns]
    losses = np.zeros((len(test), max_count + 1))
    for svm, (hessian, gradient) in zip(search.svms, systems, strict=True):
        # The leading part of a Cholesky factor is the factor of the leading part.
        factor = cholesky(hessian[np.ix_(columns, columns)], lower=True)
        whitened = solve_triangular(factor, gradient[columns], lower=True)
        prefixes = whitened[:, None] * (np.arange(len(columns))[:, None] < stops)
        steps = solve_triangular(factor, prefixes, lower=True, trans="T")
        steps -= (1 - _STEP_SIZE) * (steps - steps[:, :1])
        scores = svm.scores[test, None] + test_rows @ steps.astype(np.float32)
        losses += svm.weights[test, None] * svm.loss.compute_values(svm.signs[test, None] * scores)
    return [pairs[index] for index in order], losses[:, :1] - losses


def _build_newton_system(
    svm: PrimalSVM, design: DesignMatrix, main: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Hessian and the negative gradient on `rows`, at the solution of `svm`."""
    mask = np.zeros(len(svm.weights))
    mask[rows] = 1
    gradients, curvatures = svm.compute_row_derivatives()
    penalties = np.full(design.n_columns, 1 / _PAIR_C)
    penalties[main] = svm.penalties
    hessian = design.compute_gram(mask * curvatures)
    hessian[np.diag_indices_from(hessian)] += penalties + 1e-4 * hessian.diagonal()
    gradient = design.compute_moments(mask * gradients)
    gradient[main] -= svm.penalties * svm.coefficients
    return hessian, gradient


def _order_blocks(
    systems: list[tuple[np.ndarray, np.ndarray]],
    main: np.ndarray,
    blocks: list[np.ndarray],
    temperature: float,
    max_count: int,
) -> list[int]:
    """Return block indices by forward selection: each adds most evidence to those before it."""
    columns = np.concatenate(blocks)
    blocks = [block - columns[0] for block in blocks]
    # Each matrix is the Hessian bordered by the gradient, so one elimination updates both.
    matrices = [
        _eliminate_block(np.block([[h, g[:, None]], [g, 0]]), main, np.r_[columns, len(g)])
        for h, g in systems
    ]

    def compute_log_bayes_factor(index: int) -> float:
        log_bayes_factor = 0.0
        for matrix in matrices:
            hessian, gradient = (
                matrix[np.ix_(blocks[index], blocks[index])],
                matrix[-1, blocks[index]],
            )
            log_bayes_factor += gradient @ np.linalg.solve(hessian, gradient) / temperature
            log_bayes_factor -= np.linalg.slogdet(hessian * _PAIR_C)[1]
        return log_bayes_factor

    order: list[int] = []
    while len(order) < min(max_count, len(blocks)):
        order.append(
            max((i for i in range(len(blocks)) if i not in order), key=compute_log_bayes_factor)
        )
        all_columns = np.arange(len(columns) + 1)
        matrices = [_eliminate_block(m, blocks[order[-1]], all_columns) for m in matrices]
    return order


def _eliminate_block(matrix: np.ndarray, block: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the Schur complement of `block` in `matrix`, at the indices `others`."""
    factor = cholesky(matrix[np.ix_(block, block)], lower=True)
    projection = solve_triangular(factor, matrix[np.ix_(block, others)], lower=True)
    return matrix.take(others, 0).take(others, 1) - projection.T @ projection
