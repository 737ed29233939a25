"""Validation of the hyperparameters of `AdditiveSVC`, and their conversion to a training task."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from hypermargin.additive.columns import get_column_indices
from hypermargin.additive.encoding import (
    BasisSettings,
    EncodedVariable,
    choose_basis_size,
    encode_table,
)
from hypermargin.additive.knots import draw_random_quantiles, make_shifted_quantiles
from hypermargin.additive.pairs.selection import MAX_PAIRS
from hypermargin.additive.solver.losses import LOSSES
from hypermargin.additive.terms import NumericTerm
from hypermargin.additive.training import AdditiveTask
from hypermargin.additive.validation import TrainingRows
from hypermargin.core.errors import InputError
from hypermargin.core.validation import check_count, check_positive
from hypermargin.evaluation.folds import make_group_folds

_MAX_TOTAL_KNOTS = 1000  # summed over the rounds


def make_task(model: Any, rows: TrainingRows, seed: int) -> AdditiveTask:
    """Validate the hyperparameters of `model`, and encode `rows` accordingly."""
    _check_choice("loss", model.loss, LOSSES)
    _check_choice("knots", model.knots, ["percentile", "random"])
    _check_choice("extrapolation", model.extrapolation, ["flat", "linear"])
    if model.C != "auto":
        check_positive("C", model.C)
    settings = _make_basis_settings(model, rows, seed)
    categorical_indices = get_column_indices(rows.frame, model.categorical, "categorical")
    variables, positions = encode_table(rows.frame, rows.weights, settings, categorical_indices)
    return AdditiveTask(
        variables,
        positions,
        rows.class_indices,
        rows.weights,
        folds=[]
        if rows.group_ids is None
        else make_group_folds(rows.class_indices, rows.group_ids, 5, seed),
        loss=LOSSES[model.loss],
        C=None if model.C == "auto" else model.C * rows.weight_scale,
        adaptive=model.n_knots == "auto",
        monotone_signs=_check_monotone(model.monotone, rows, variables),
        n_jobs=model.n_jobs,
        max_pairs=_check_interactions(model.interactions),
        group_ids=rows.group_ids,
        seed=seed,
    )


def draw_seed(random_state: Any) -> int:
    """Draw an integer seed from a scikit-learn `random_state`."""
    return int(check_random_state(random_state).randint(2**31 - 1))


def check_costs(costs: Any, classes: np.ndarray) -> np.ndarray:
    """Return the misclassification cost of each of `classes`, 1 where `costs` omits it."""
    costs, labels = _check_mapping("costs", costs), classes.tolist()
    for label, cost in costs.items():
        if label not in labels:
            raise InputError(f"costs names {label!r}, which is not a class. Choose from {labels}.")
        check_positive(f"The cost of {label!r}", cost)
    return np.array([costs.get(label, 1) for label in labels], dtype=float)


def _make_basis_settings(model: Any, rows: TrainingRows, seed: int) -> BasisSettings:
    if model.n_knots == "auto":
        n_curves = sum(dtype.kind in "iuf" or dtype == "object" for dtype in rows.frame.dtypes)
        return BasisSettings(choose_basis_size(rows.weights.sum(), rows.frame.shape[1], n_curves))
    check_count("n_knots", model.n_knots, 2)
    check_count("n_rounds", model.n_rounds, 1)
    counts = model.n_knots, model.n_rounds
    if model.n_knots * model.n_rounds > _MAX_TOTAL_KNOTS:
        raise InputError(
            f"n_knots={model.n_knots} times n_rounds={model.n_rounds} exceeds the limit of "
            f"{_MAX_TOTAL_KNOTS:,}. Reduce one of them."
        )
    make_quantiles = partial(make_shifted_quantiles, *counts)
    if model.knots == "random":
        make_quantiles = partial(draw_random_quantiles, *counts, np.random.default_rng(seed))
    return BasisSettings(make_quantiles=make_quantiles, n_rounds=model.n_rounds)


def _check_monotone(
    monotone: Any, rows: TrainingRows, variables: list[EncodedVariable]
) -> dict[int, int]:
    """Return {variable index: 1 or -1} for the variables that `monotone` constrains."""
    monotone = _check_mapping("monotone", monotone)
    if monotone and len(rows.classes) > 2:
        raise InputError(
            f"monotone needs two classes, but y has {len(rows.classes)}. Omit monotone."
        )
    signs = {}
    for index, sign in zip(
        get_column_indices(rows.frame, monotone, "monotone"), monotone.values(), strict=True
    ):
        term = variables[index].term
        if sign not in (1, 0, -1):
            raise InputError(
                f"monotone[{term.name!r}] is {sign!r}. Use 1 for increasing or -1 for decreasing."
            )
        if not isinstance(term, NumericTerm):
            raise InputError(
                f"monotone names {term.name!r}, which holds categories. "
                "Encode them as ordered numbers to make the curve monotone."
            )
        if sign:
            signs[index] = int(sign)
    return signs


def _check_interactions(interactions: Any) -> int:
    """Return the maximum number of pair terms."""
    if interactions in ("auto", None):
        return MAX_PAIRS if interactions else 0
    if type(interactions) is not int or not 0 <= interactions <= 5 * MAX_PAIRS:
        raise InputError(
            f'interactions is {interactions!r}. Give "auto", or the maximum number of pairs, '
            f"from 0 to {5 * MAX_PAIRS}."
        )
    return interactions


def _check_mapping(name: str, value: Any) -> Mapping:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{name} is {value!r}. It must be a dict.")
    return value or {}


def _check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in list(choices):
        raise InputError(f"{name} is {value!r}. Choose from: {', '.join(choices)}.")
