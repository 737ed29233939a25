"""The columns that a validation uses beside the inputs, and descriptions of a cohort."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.evaluation.risk import compute_auc_influence
from hypermargin.io.table.reader import ColumnNames, Table, as_categorical
from hypermargin.tabular.variables import ColumnProfile, InputVariable

_MAX_NUMERIC_LEVELS, _MAX_SUBGROUPS = 20, 50


class StudyColumns(NamedTuple):
    """The `subgroups`, as categories, and the existing `scores` to compare with, by column name."""

    subgroups: dict[str, pd.Categorical]
    scores: dict[str, np.ndarray]

    def list_subgroup_masks(self, rows: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
        """Return the mask over `rows` of each (column, level) that occurs in them."""
        return {
            (name, level): mask
            for name, values in self.subgroups.items()
            for code, level in [*enumerate(values.categories), (-1, "(missing)")]
            if (mask := values.codes[rows] == code).any()
        }

    def orient_scores(
        self, rows: np.ndarray, is_event: np.ndarray, notes: list[str]
    ) -> dict[str, np.ndarray]:
        """Return the scores of `rows`, as 1 − score where they fall as the risk rises."""
        oriented = {}
        for name, scores in self.scores.items():
            is_present = np.isfinite(scores := scores[rows])
            if len(np.unique(is_event[is_present])) < 2:
                raise InputError(
                    f"{format_option('compare', name)} needs values in rows with the event and in "
                    "rows without it. Name another column."
                )
            if compute_auc_influence(scores[is_present], is_event[is_present])[0] < 0.5:
                notes.append(f"{name!r} falls as the risk rises, so it was compared in reverse.")
                scores = 1 - scores
            oriented[name] = scores
        return oriented


def read_study_columns(
    table: Table, subgroup: ColumnNames, compare: ColumnNames, markers: dict[str, list[str]]
) -> StudyColumns:
    """Read the columns `subgroup` and `compare`, given each column's missing-value `markers`."""
    return StudyColumns(
        {
            name: _read_subgroups(table, name, markers[name])
            for name in table.find_columns(subgroup)
        },
        {
            name: table.get_column(name, markers[name]).read_numbers(require_numeric=True)
            for name in table.find_columns(compare)
        },
    )


def _read_subgroups(table: Table, name: str, markers: list[str]) -> pd.Categorical:
    """Return a column's categories or, for a measurement, its quartile groups."""
    column = table.get_column(name, markers)
    if not column.is_numeric():
        if len((values := as_categorical(*column.read_levels())).categories) > _MAX_SUBGROUPS:
            raise InputError(
                f"{table.source}: {format_option('subgroup', name)} would make "
                f"{len(values.categories):,} subgroups, and the limit is {_MAX_SUBGROUPS}. "
                "Merge some categories."
            )
        return values
    numbers = pd.Series(column.read_numbers())
    if numbers.nunique() <= _MAX_NUMERIC_LEVELS:
        return pd.Categorical(numbers).rename_categories(lambda value: f"{value:.15g}")
    ends = numbers.quantile([0.25, 0.5, 0.75, 1], interpolation="lower").unique()
    ends = ends if len(ends) > 1 else np.r_[numbers[numbers < ends[0]].max(), ends]
    starts = [numbers.min(), *(numbers[numbers > end].min() for end in ends[:-1])]
    labels = [f"{start:.15g} to {end:.15g}" for start, end in zip(starts, ends, strict=True)]
    return pd.cut(numbers.to_numpy(), [-np.inf, *ends], labels=labels)


def describe_by_outcome(inputs: pd.DataFrame, target: np.ndarray) -> list[dict[str, Any]]:
    """Return the distribution of each input among all rows, and among those of each class."""
    masks = {str(label): target == label for label in np.unique(target)}
    rows = []
    for name, column in inputs.items():
        values = column.array if column.dtype == "category" else column.to_numpy()
        levels = list(values.categories) if column.dtype == "category" else None
        overall, *others = (
            _describe_profile(ColumnProfile.from_values(values[mask]), levels)
            for mask in [slice(None), *masks.values()]
        )
        by_outcome = dict(zip(masks, others, strict=True))
        rows.append({"variable": name, "all": overall, "by_outcome": by_outcome})
    return rows


def compare_cohorts(
    variables: Sequence[InputVariable], inputs: pd.DataFrame
) -> list[dict[str, Any]]:
    """Return each variable in training and in `inputs`, by descending standardised difference.

    That is the difference of the means over the root mean of the variances (Austin, 2009); for
    categories, the largest of the levels'.
    """
    rows = []
    for variable in variables:
        if (old := variable.profile) is None:
            continue
        new, levels = (
            ColumnProfile.from_values((column := inputs[variable.name]).array),
            variable.levels,
        )
        if levels is None:
            means, variances = np.c_[old.mean, new.mean].T, np.c_[old.std, new.std].T ** 2
        else:
            n_unseen = len(new.distribution) - len(levels)
            means = np.array([np.pad(old.distribution, (0, n_unseen)), new.distribution])
            variances = means * (1 - means)
        differences = (means[1] - means[0]) / np.sqrt(variances.mean(axis=0) + 1e-300)
        rows.append(
            {
                "variable": variable.name,
                "training": _describe_profile(old, levels),
                "reference": _describe_profile(new, levels and list(column.cat.categories)),
                "standardised_difference": float(max(differences, key=abs)),
            }
        )
    return sorted(rows, key=lambda row: -np.nan_to_num(abs(row["standardised_difference"]), nan=9))


def _describe_profile(profile: ColumnProfile, levels: list[str] | None) -> dict[str, Any]:
    """Return the ``missing`` fraction, and the ``levels``' fractions or the ``quartiles``."""
    description: dict[str, Any] = {"missing": profile.missing_fraction}
    if levels is not None:
        return description | {
            "levels": dict(zip(levels, profile.distribution.tolist(), strict=True))
        }
    return description | {
        "quartiles": profile.distribution[[25, 50, 75]].tolist(),
        "range": profile.distribution[[0, -1]].tolist(),
        "mean": float(profile.mean),
        "std": float(profile.std),
    }
