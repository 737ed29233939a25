"""An additive model rounded to a few ranges of whole points, which can be added by hand."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hypermargin.additive.curves import Curve
from hypermargin.evaluation.validation.logistic import fit_logistic
from hypermargin.tabular.variables import InputVariable

MAX_VARIABLES = 12
_MAX_RANGES, _MAX_LEVELS, _MAX_POINTS = 5, 10, 10


class ScoreItem(NamedTuple):
    """One variable's `points`: for each range between `thresholds`, or for each of `levels`.

    A missing value gets `missing_points`, and a category outside `levels` gets `other_points`.
    """

    name: str
    thresholds: np.ndarray | None
    levels: list[str]
    points: np.ndarray
    missing_points: int
    other_points: int
    has_other_levels: bool  # whether training had categories outside `levels`

    def compute_points(self, column: pd.Series) -> np.ndarray:
        if self.thresholds is None:
            indices = pd.Index(self.levels, dtype=object).get_indexer(column)
        else:
            indices = self.thresholds.searchsorted(column.to_numpy(), "right")
        points = np.append(self.points, self.other_points)[indices]
        return np.where(column.isna(), self.missing_points, points)


@dataclass(frozen=True)
class RoundedScore:
    """The `items` of a score, and the number of the model's terms that it omits."""

    items: list[ScoreItem]
    omitted_count: int

    def compute_totals(self, inputs: pd.DataFrame) -> np.ndarray:
        points = (item.compute_points(inputs[item.name]) for item in self.items)
        return sum(points, np.zeros(len(inputs)))

    def compute_total_range(self) -> tuple[int, int]:
        """Return the lowest and the highest total."""
        points = [np.r_[item.points, item.missing_points] for item in self.items]
        return sum(map(min, points), 0), sum(map(max, points), 0)

    def fit_log_odds(self, inputs: pd.DataFrame, is_event: np.ndarray) -> np.ndarray:
        """Return the intercept and the slope from the total to the log-odds of the event."""
        X = np.c_[np.ones(len(inputs)), self.compute_totals(inputs)]
        return fit_logistic(X, is_event).coefficients

    def summary(self) -> list[dict[str, Any]]:
        """Return each variable's conditions, as text, and their points."""
        return [
            {
                "variable": item.name,
                "points": [*zip(item.levels, item.points.tolist(), strict=True)],
            }
            | {"missing": item.missing_points}
            | ({"other": item.other_points} if item.thresholds is None else {})
            for item in self.items
        ]


def round_model(estimator: Any, event: Any, variables: dict[str, InputVariable]) -> RoundedScore:
    """Round the most important curves of the `AdditiveSVC` `estimator`, for the class `event`.

    The variable with the widest effect gets 0 to 10 points. `variables` must have their profiles.
    """
    curves = sorted(estimator.curves(event=event), key=lambda curve: -curve.importance)
    steps = [(c, *_make_steps(c, variables[c.name])) for c in curves[:MAX_VARIABLES]]
    point_size = max(np.ptp(effects) for *_, effects in steps) / _MAX_POINTS or 1.0
    items = []
    for curve, values, effects in steps:
        all_effects = np.r_[effects, curve.missing_effect, 0]
        all_points = np.round((all_effects - effects.min()) / point_size).astype(int)
        points, (missing_points, other_points) = all_points[:-2], all_points[-2:].tolist()
        thresholds, levels = None, values.tolist()
        if curve.kind == "numeric":
            changes = np.flatnonzero(np.diff(points))
            thresholds, points = values[changes], points[np.r_[0, changes + 1]]
            levels = _label_ranges(thresholds, curve.values)
        has_others = thresholds is None and len(levels) < len(curve.values)
        if np.ptp(points) or missing_points != points[0]:
            items.append(
                ScoreItem(
                    curve.name, thresholds, levels, points, missing_points, other_points, has_others
                )
            )
    return RoundedScore(items, len(curves) + len(estimator.pair_terms_) - len(items))


def _make_steps(curve: Curve, variable: InputVariable) -> tuple[np.ndarray, np.ndarray]:
    """Return thresholds or levels, and the mean effect of each step of a step function."""
    if curve.kind != "numeric":
        indices = np.sort(np.argsort(-curve.shares, kind="stable")[:_MAX_LEVELS])
        return curve.values[indices], curve.effects[indices]
    assert variable.profile is not None
    sample = variable.profile.distribution[1:-1]
    effects = np.interp(sample, curve.values, curve.effects)
    thresholds = list_round_values(np.unique(sample))
    if not (curve.values % 1).any():
        thresholds = np.unique(np.ceil(thresholds))
    starts, indices = np.unique(sample.searchsorted(thresholds), return_index=True)
    is_inner = (starts > 0) & (starts < len(sample))
    bounds = np.r_[0, starts[is_inner], len(sample)]
    selected = _partition_sequence(effects, bounds)
    means = [effects[start:stop].mean() for start, stop in pairwise(bounds[selected])]
    return thresholds[indices[is_inner]][selected[1:-1] - 1], np.array(means)


def list_round_values(values: np.ndarray) -> np.ndarray:
    """Return the distinct `values`, rounded to two digits of themselves or of their spread."""
    spread = np.ptp(np.quantile(values, [0.1, 0.9])) or 1.0
    scales = np.clip(np.abs(values), spread / 100, spread)
    decimals = (1 - np.floor(np.log10(scales))).astype(int)
    return np.unique(
        [round(*item) for item in zip(values.tolist(), decimals.tolist(), strict=True)]
    )


def _partition_sequence(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the indices into `bounds` of the runs with the least squared error (Fisher, 1958)."""
    sums, lengths = np.r_[0, values.cumsum()][bounds], bounds - bounds[:, None]
    gains = np.where(lengths > 0, (sums - sums[:, None]) ** 2 / np.maximum(lengths, 1), -np.inf)
    best, predecessors = gains[0], list[np.ndarray]()
    for _ in range(min(_MAX_RANGES, len(bounds) - 1) - 1):
        totals = best[:, None] + gains
        best, predecessors = totals.max(axis=0), [totals.argmax(axis=0), *predecessors]
    path = [len(bounds) - 1]
    for predecessor in predecessors:
        path.append(predecessor[path[-1]])
    return np.array([0, *reversed(path)])


def _label_ranges(thresholds: np.ndarray, knots: np.ndarray) -> list[str]:
    if len(knots) == 2 and len(thresholds) == 1:
        return [f"{value:g}" for value in knots]
    if not len(texts := [f"{value:.10g}" for value in thresholds]):
        return ["any"]
    inner = [f"{low} to <{high}" for low, high in pairwise(texts)]
    return [f"<{texts[0]}", *inner, f"≥{texts[-1]}"]
