"""Export of a model's terms as plottable curves and as a points table."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from hypermargin.additive.pairs.terms import PairEffect
from hypermargin.additive.terms import MISSING_SLOT, CategoricalTerm, NumericTerm, Term

INTERCEPT_LABEL = "(base)"
_UNBOUNDED = 1e300  # spreadsheets have no infinity


@dataclass(frozen=True)
class Curve:
    """The effect of one variable on the log-odds of a class, centred on the training data.

    Attributes
    ----------
    name : str
        Name of the variable.
    kind : {"numeric", "categorical"}
        Type of the variable.
    values : ndarray of shape (n_values,)
        The knots in the variable's units, between which the curve is linear; or the levels.
    effects : ndarray of shape (n_values,)
        Effect at each of `values`, in log-odds.
    band : ndarray of shape (2, n_values) or None
        Lower and upper bootstrap limits of `effects`. None if no bootstrap was run.
    edges : ndarray of shape (n_bins + 1,) or None
        Bin edges of a histogram that covers at least the central 99% of the training values.
        None for a categorical variable.
    shares : ndarray of shape (n_bins,) or (n_values,)
        Fraction of the training rows in each bin or level.
    missing_effect : float
        Effect of a missing value.
    missing_band : ndarray of shape (2,) or None
        Lower and upper bootstrap limits of `missing_effect`.
    missing_share : float
        Fraction of the training rows in which the value is missing.
    importance : float
        Mean absolute effect over the training rows.
    """

    name: str
    kind: str
    values: np.ndarray
    effects: np.ndarray
    band: np.ndarray | None
    edges: np.ndarray | None
    shares: np.ndarray
    missing_effect: float
    missing_band: np.ndarray | None
    missing_share: float
    importance: float


def make_curve(
    term: Term, contrast: np.ndarray, importance: float, band: np.ndarray | None
) -> Curve:
    """Return the curve of `term` for the class whose effects are ``term.effects @ contrast``."""
    effects = term.effects @ contrast
    return Curve(
        name=term.name,
        kind=term.kind,
        values=term.knots if isinstance(term, NumericTerm) else np.array(term.levels),
        effects=effects[:MISSING_SLOT],
        band=None if band is None else band[:, :MISSING_SLOT],
        edges=term.edges if isinstance(term, NumericTerm) else None,
        shares=term.fractions,
        missing_effect=float(effects[MISSING_SLOT]),
        missing_band=None if band is None else band[:, MISSING_SLOT],
        missing_share=term.missing_fraction,
        importance=importance,
    )


def make_points_table(
    terms: list[Term], contrast: np.ndarray, intercept: float, pairs: list[PairEffect]
) -> pd.DataFrame:
    """Return the table that `AdditiveSVC.points_table` documents."""
    rows: list[dict] = [{"variable": INTERCEPT_LABEL, "kind": "base", "points": intercept}]
    for term in terms:
        if isinstance(term, CategoricalTerm):
            term_rows = _make_level_rows(term, contrast)
        else:
            term_rows = _make_range_rows(term, contrast)
        term_rows.append({"kind": "missing", "points": term.effects[MISSING_SLOT] @ contrast})
        rows += [{"variable": term.name, **row} for row in term_rows]
    rows += [row for pair in pairs for row in _make_pair_rows(pair)]
    columns = ["variable", "kind", "level", "start", "points", "slope"]
    return pd.DataFrame(
        rows, columns=columns + ["end", "level_2", "start_2", "end_2"] * bool(pairs)
    )


def _make_pair_rows(pair: PairEffect) -> list[dict]:
    first, second = (
        [
            {f"start{suffix}": start, f"end{suffix}": end}
            for start, end in pairwise([-_UNBOUNDED, *values[1:], _UNBOUNDED])
        ]
        if kind == "numeric"
        else [{f"level{suffix}": level} for level in values]
        for kind, values, suffix in zip(pair.kinds, pair.values, ("", "_2"), strict=True)
    )
    return [
        {"variable": pair.name, "kind": "pair", **first[i], **second[j], "points": points}
        for (i, j), points in np.ndenumerate(pair.effects)
    ]


def _make_level_rows(term: CategoricalTerm, contrast: np.ndarray) -> list[dict]:
    return [
        {"kind": "level", "level": level, "points": points}
        for level, points in zip(term.levels, term.effects[:MISSING_SLOT] @ contrast, strict=True)
    ]


def _make_range_rows(term: NumericTerm, contrast: np.ndarray) -> list[dict]:
    effects = term.effects[:MISSING_SLOT] @ contrast
    left_slope, right_slope = term.compute_end_slopes() @ contrast
    slopes = np.append(np.diff(effects) / np.diff(term.knots), right_slope)
    first_row = {"kind": "below", "start": term.knots[0], "points": effects[0], "slope": left_slope}
    return [first_row] + [
        {"kind": "range", "start": start, "points": points, "slope": slope}
        for start, points, slope in zip(term.knots, effects, slopes, strict=True)
    ]
