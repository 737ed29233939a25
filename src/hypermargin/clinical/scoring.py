"""Code shared by the scores: validated patient data, point scales and the result table."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hypermargin.clinical.items import SYNONYMS, Choice, Flag, Item, Measurement
from hypermargin.core.errors import InputError
from hypermargin.core.text import make_text_key

_FLAG_VALUES = dict.fromkeys(("yes", "y", "true", "t", "1", "1.0"), 1.0)
_FLAG_VALUES |= dict.fromkeys(("no", "n", "false", "f", "0", "0.0"), 0.0)


class PointScale:
    """A step function from a measurement to points.

    ``PointScale(4, {30: 3, 32: 2})`` gives 4 points below 30, 3 in [30, 32), and 2 from 32.
    """

    def __init__(self, points_below: int, points_by_threshold: Mapping[float, int]) -> None:
        self.thresholds = np.array(list(points_by_threshold))
        self.points = np.array([points_below, *points_by_threshold.values()])

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return the points for each of `values`, or NaN where the value is NaN."""
        # Rounding keeps a computed value, such as 70 / 0.35, on the correct side of a threshold.
        indices = np.searchsorted(self.thresholds, values.round(5), side="right")
        return np.where(np.isnan(values), np.nan, self.points[indices])


class PatientData:
    """The validated input columns of a score. Numbers and flags are floats, NaN if missing."""

    def __init__(self, data: Any, items: Mapping[str, Item]) -> None:
        is_single_row = isinstance(data, Mapping | pd.Series) and all(
            np.ndim(data[key]) == 0 for key in dict(data)
        )
        self.frame = pd.DataFrame([dict(data)] if is_single_row else data)
        if missing_names := [name for name in items if name not in self.frame]:
            message = format_missing_columns(missing_names, items)
            raise InputError(f"{message} Add them, empty if not measured.")
        self.numbers, self.choices = {}, {}
        for name, item in items.items():
            if isinstance(item, Choice):
                self.choices[name] = self._read_choices(name, item)
            else:
                self.numbers[name] = self._read_numbers(name, item)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.numbers[name]

    def map_choices(self, name: str, points: Mapping[str, float]) -> np.ndarray:
        """Return each row's maximum `points` over its options in column `name`; NaN if none."""
        codes, option_lists = self.choices[name]
        max_points = [
            max((points.get(option, np.nan) for option in options), default=np.nan)
            for options in option_lists
        ]
        return np.array([*max_points, np.nan])[codes]

    def has_option(self, name: str, *options: str) -> np.ndarray:
        """Return the mask of the rows whose value in column `name` is one of `options`."""
        return self.map_choices(name, dict.fromkeys(options, 1.0)) == 1

    def compute_oxygen_gradient(self) -> np.ndarray:
        """Return A-aDO2 in mmHg, by the alveolar gas equation at sea level."""
        return 713 * self["fio2"] - self["paco2"] / 0.8 - self["pao2"]

    def check_rows(self, is_invalid: np.ndarray, name: str, reason: str) -> None:
        """Raise `InputError` for column `name` at the first row where `is_invalid` is true."""
        if is_invalid.any():
            index, other_count = int(np.argmax(is_invalid)), int(is_invalid.sum()) - 1
            value = str(self.frame[name].iloc[index]).removesuffix(".0")
            suffix = f" (and in {other_count:,} more)" if other_count else ""
            raise InputError(
                f"In row {self.frame.index[index]}{suffix}, {name} is {value!r}, but {reason}. "
                "Correct the value or its unit, or empty the cell."
            )

    def make_result(
        self, totals: Mapping[str, Any], points: Mapping[str, np.ndarray], min_age: int
    ) -> pd.DataFrame:
        """Return the columns of `totals`, the count of unmeasured items, and `points`.

        The totals are NaN for a row without any value, and for an age below `min_age`.
        """
        has_value = [~np.isnan(values) for values in self.numbers.values()]
        has_value += [np.array([*map(bool, lists), False])[c] for c, lists in self.choices.values()]
        if (is_undefined := ~np.any(has_value, axis=0) | (self["age"] < min_age)).any():
            totals = {name: np.where(is_undefined, np.nan, total) for name, total in totals.items()}
        items = pd.DataFrame(points, self.frame.index)
        summary = pd.DataFrame({**totals, "unmeasured": items.isna().sum(axis=1)}, self.frame.index)
        return pd.concat([summary, items], axis=1)

    def _read_numbers(self, name: str, item: Measurement | Flag) -> np.ndarray:
        codes, texts = self._factorise_column(name)
        if isinstance(item, Flag):
            values = np.array([_FLAG_VALUES.get(text, np.nan) for text in texts])
            is_valid = ~np.isnan(values)
        else:
            values = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce").to_numpy(float)
            is_valid = (item.low <= values) & (values <= item.high)
            is_valid &= (values == values.round()) | (not item.is_integer)
        invalid_codes = np.flatnonzero(
            [text != "" and not valid for text, valid in zip(texts, is_valid, strict=True)]
        )
        self.check_rows(np.isin(codes, invalid_codes), name, f"it must be {item}")
        return np.append(values, np.nan)[codes]

    def _read_choices(self, name: str, item: Choice) -> tuple[np.ndarray, list[list[str]]]:
        codes, texts = self._factorise_column(name)
        option_lists = []
        for text in texts:
            tokens = re.split(r"[+;,|]", text) if item.allows_multiple else [text]
            keys = [re.sub(r"[\s_-]+", "_", token.strip()) for token in tokens if token.strip()]
            option_lists.append([SYNONYMS.get(key, key) for key in keys])
        invalid_codes = [
            code for code, keys in enumerate(option_lists) if not set(keys) <= set(item.options)
        ]
        self.check_rows(np.isin(codes, invalid_codes), name, f"it must be {item}")
        return codes, option_lists

    def _factorise_column(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Return each row's code (−1 if missing), and the normalised text of each code."""
        codes, unique_values = pd.factorize(self.frame[name])
        return codes, [make_text_key(str(value)) for value in unique_values]


def format_missing_columns(names: list[str], items: Mapping[str, Item]) -> str:
    """Return a message that lists the missing columns `names`, with their units."""
    labels = [
        f"{name} ({item.unit})" if isinstance(item := items[name], Measurement) else name
        for name in names
    ]
    return f"These columns are absent: {', '.join(labels)}."


def sum_points(points: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return each row's sum of `points`. By convention, an unmeasured item (NaN) scores 0."""
    return np.nansum(list(points.values()), axis=0)
