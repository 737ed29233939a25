"""A table model's input variables: how their columns are read, and how they were distributed."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from hypermargin.core.formatting import format_list, pluralize
from hypermargin.io.table.columns import Column

QUANTILE_LEVELS = np.linspace(0, 1, 101)


@dataclass
class ColumnProfile:
    """The distribution of one column.

    `distribution` holds a numeric column's percentiles 0 to 100, or the fraction of the present
    values in each level. `mean` and `std` are NaN for a categorical column.
    """

    missing_fraction: float
    distribution: np.ndarray
    mean: float = np.nan
    std: float = np.nan

    @classmethod
    def from_values(cls, column: Any) -> ColumnProfile:
        """Return the profile of a `Categorical`, or of an array of floats."""
        if isinstance(column, pd.Categorical):
            counts = np.bincount(column.codes.astype(int) + 1, minlength=len(column.categories) + 1)
            return cls(float(counts[0] / len(column)), counts[1:] / (counts[1:].sum() or 1))
        values = np.sort(np.asarray(column))
        if not len(values := values[~np.isnan(values)]):
            return cls(1.0, np.full(len(QUANTILE_LEVELS), np.nan))
        quantiles = np.interp(QUANTILE_LEVELS * (len(values) - 1), np.arange(len(values)), values)
        with np.errstate(over="ignore", invalid="ignore"):
            return cls(1 - len(values) / len(column), quantiles, values.mean(), values.std())


@dataclass
class InputVariable:
    """The training schema of one input column.

    Attributes
    ----------
    name : str
        The column name.
    levels : list of str or None
        The training categories, or None for a numeric column.
    limits : tuple of float
        The training minimum and maximum of a numeric column.
    missing : list of str
        The declared missing-value markers.
    unit : str
        The unit in the training cells, or "".
    profile : ColumnProfile or None
        The training distribution, if the model file has it.
    """

    name: str
    levels: list[str] | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)
    missing: list[str] = field(default_factory=list)
    unit: str = ""
    profile: ColumnProfile | None = None

    @classmethod
    def from_column(cls, column: pd.Series, missing: list[str], unit: str) -> InputVariable:
        name, profile = str(column.name), ColumnProfile.from_values(column.array)
        if isinstance(column.dtype, pd.CategoricalDtype):
            return cls(name, list(column.cat.categories), missing=missing, profile=profile)
        low, high = profile.distribution[[0, -1]].tolist()
        return cls(name, None, (low, high), missing, unit, profile)

    @property
    def plausible_range(self) -> tuple[float, float]:
        """The training range, widened by half on each side, though not past a common limit.

        A limit at which 5% of the values lie is the end of a scale, as 15 is for the GCS. A
        minimum of 0 or more is at most halved.
        """
        low, high = self.limits
        margins = np.full(2, (high - low) / 2)
        if self.profile is not None:
            margins *= self.profile.distribution[[5, -6]] != self.limits
        return max(low - margins[0], low / 2 if low >= 0 else -np.inf), high + margins[1]

    def read(self, column: Column) -> Any:
        """Parse `column` as in training, adding notes on unseen levels and implausible values."""
        if self.levels is not None:
            codes, levels = column.read_levels(self.levels)
            if unseen_levels := levels[len(self.levels) :]:
                rows = pluralize(np.count_nonzero(codes >= len(self.levels)), "row")
                column.add_note(
                    f"{format_list(unseen_levels)} ({rows}) was not in training, so has no effect."
                )
            return pd.Categorical.from_codes(codes, levels)
        values = column.read_numbers(require_numeric=True, unit=self.unit)
        low, high = self.plausible_range
        if (is_suspect := (values < low) | (values > high)).any():
            column.add_note(
                f"{values[is_suspect][0]:g} in row {column.row_numbers[is_suspect][0]} lies "
                f"outside the training range, {self.limits[0]:g} to {self.limits[1]:g} "
                f"({pluralize(is_suspect.sum(), 'row')} in all). Check the unit."
            )
        return values


def find_empty_rows(inputs: pd.DataFrame) -> np.ndarray:
    """Return the mask of the rows in which every input is missing."""
    return inputs.isna().to_numpy().all(axis=1)
