"""Reading a model's inputs from a new table, and detecting columns unlike their training data."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list, format_option, pluralize
from hypermargin.io.table.reader import ColumnNames, MissingValues, Table
from hypermargin.tabular.variables import InputVariable, find_empty_rows

# A shift must be significant, and this large as a change in a fraction or a Kolmogorov distance.
_MIN_SHIFT, _MIN_NOTED_SHIFT = 0.3, 0.05
_SIGNIFICANCE, _KOLMOGOROV_QUANTILE = 1e-4, 2.2


def read_variables(
    table: Table,
    variables: Sequence[InputVariable],
    missing: MissingValues = None,
    accept_shift: ColumnNames = None,
) -> pd.DataFrame:
    """Return the columns of `table` that match `variables` by name, parsed as in training.

    A column that is much unlike its training data raises `InputError`, unless in `accept_shift`.
    """
    if absent := [item.name for item in variables if table.match_column(item.name) is None]:
        raise InputError(
            f"{table.source} lacks {pluralize(len(absent), 'column')} "
            f"that the model needs: {format_list(absent, 12)}. Add or rename them."
        )
    markers, columns = table.parse_missing_values(missing), {}
    for variable in variables:
        name = table.find_column(variable.name)
        columns[variable.name] = variable.read(
            table.get_column(name, variable.missing + markers[name])
        )
    inputs = pd.DataFrame(columns, copy=False)
    _check_shifts(table, variables, inputs, table.find_columns(accept_shift))
    return inputs


def _check_shifts(
    table: Table, variables: Sequence[InputVariable], inputs: pd.DataFrame, accepted: list[str]
) -> None:
    is_empty = find_empty_rows(inputs)
    inputs = inputs[~is_empty] if is_empty.any() and not is_empty.all() else inputs
    # With most columns constant, the table varies one case, whose values say little about units.
    n_constant = sum(
        c[:1000].nunique(dropna=False) == c[:1].count() == 1 for _, c in inputs.items()
    )
    if 2 * n_constant > len(variables) > 1:
        inputs = inputs[:1]
    shifts = {}
    for variable, (_, column) in zip(variables, inputs.items(), strict=True):
        name, is_missing = table.find_column(variable.name), column.isna().to_numpy()
        shift = _describe_missing_values(variable, is_missing, _MIN_SHIFT)
        shift = shift or _describe_value_shift(variable, column, is_missing)
        if shift and name not in accepted:
            shifts[name] = f"column {name!r} {shift}"
        elif shift := shift or _describe_missing_values(variable, is_missing, _MIN_NOTED_SHIFT):
            table.notes.append(f"Column {name!r} {shift}.")
    if shifts:
        raise InputError(
            f"{table.source}: {'; '.join(list(shifts.values())[:8])}. The risks would be wrong if "
            "the unit or the coding differs, or the values were lost. Correct the table or, if the "
            f"rows are really so, give {format_option('accept_shift', ','.join(shifts))}."
        )


def _describe_missing_values(
    variable: InputVariable, is_missing: np.ndarray, min_excess: float
) -> str | None:
    if variable.profile is None:
        return None
    expected = variable.profile.missing_fraction
    # What was nearly always recorded varies less with the case mix.
    if not _is_excessive(is_missing, max(expected, 0.02), min(min_excess, 0.15 + 2 * expected)):
        return None
    return f"is empty in {is_missing.mean():.0%} of the rows, against {expected:.0%} in training"


def _describe_value_shift(
    variable: InputVariable, column: pd.Series, is_missing: np.ndarray
) -> str | None:
    if variable.levels is not None:
        is_unseen = column.cat.codes.to_numpy()[~is_missing] >= len(variable.levels)
        if _is_excessive(is_unseen, 0.02):
            return f"has categories that training lacks in {is_unseen.mean():.0%} of its values"
        return None
    values = column.to_numpy()[~is_missing]
    is_outside, is_implausible = (
        (values < low) | (values > high)
        for low, high in (variable.limits, variable.plausible_range)
    )
    if _is_excessive(is_outside, 0.1, 0.4) or _is_excessive(is_implausible, 0.002, 0.1):
        message = "has {:.0%} of its values outside the training range, {:g} to {:g}"
        return message.format(is_outside.mean(), *variable.limits)
    if variable.profile is None or not len(values):
        return None
    percentiles = variable.profile.distribution
    n_distinct = np.count_nonzero(np.diff(percentiles) > 0) + 1  # flags and short scales have few
    if n_distinct > 8 and not np.ptp(values):
        expected = max(np.mean(percentiles == values[0]), 0.5)
        return (
            f"is {values[0]:g} in every row"
            if _is_excessive(values == values[0], expected)
            else None
        )
    if n_distinct > 16 and _is_rescaled(values, percentiles):
        return f"has a median of {np.median(values):.3g}, against {percentiles[50]:.3g} in training"
    return None


def _is_rescaled(values: np.ndarray, percentiles: np.ndarray) -> bool:
    """Return whether `values` look like another unit of `percentiles`; zeros say nothing."""
    new, old = (np.sort(np.abs(x[x != 0])) for x in (values, percentiles))
    if not len(new):
        return False
    ratio = new[len(new) // 2] / old[len(old) // 2]
    ratio = max(ratio, 1 / ratio)
    new_cdf, old_cdf = (x.searchsorted(old, "right") / len(x) for x in (new, old))
    # Case mix moves a median by less than twofold, unless the distributions barely overlap.
    min_distance = _MIN_SHIFT if ratio >= 2 else 1 - _MIN_SHIFT
    min_distance = max(min_distance, _KOLMOGOROV_QUANTILE / len(new) ** 0.5)
    return bool(ratio >= 1.5 and np.abs(new_cdf - old_cdf).max() > min_distance)


def _is_excessive(mask: np.ndarray, expected: float, min_excess: float = _MIN_SHIFT) -> bool:
    """Return whether `mask` is true much and significantly more often than `expected`."""
    count = np.count_nonzero(mask)
    if count <= (expected + min_excess) * len(mask):
        return False
    return bool(bdtrc(count - 1, len(mask), expected) < _SIGNIFICANCE)
