"""An additive model on paper: as a nomogram, and as a card of whole points."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import expit, logit

from hypermargin.additive.curves import Curve
from hypermargin.report.page import (
    ACCENT_COLOUR,
    CONTRAST_COLOUR,
    GRID_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    create_figure,
    truncate_text,
)
from hypermargin.report.table.figures import FigureFiles
from hypermargin.tabular.rounded_score import RoundedScore, list_round_values
from hypermargin.tabular.variables import InputVariable

type Tick = tuple[float, str]

MAX_NOMOGRAM_VARIABLES = 20
_RISKS = np.array([1, 2, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99]) / 100
_CHARACTER_WIDTH = 1.15  # of a tick label, in points of the nomogram
_MIN_TURN = 0.03  # of the widest effect; a smaller turn of a curve gets no row
_CARD_COLUMNS = 6


def plot_nomogram(
    files: FigureFiles,
    curves: Sequence[Curve],
    variables: Sequence[InputVariable],
    intercept: float,
    risk_label: str,
) -> str:
    """Draw one scale for each monotone stretch of each curve, over percentiles 1 to 99."""
    tolerance = _MIN_TURN * max(np.ptp(curve.effects) for curve in curves)
    scales = [_list_ticks(*item, tolerance) for item in zip(curves, variables, strict=True)]
    effects = [[effect for run in runs for effect, _ in run] for runs in scales]
    unit = max(map(np.ptp, effects)) / 100 or 1.0
    offset = intercept + sum(map(min, effects))
    max_total = min(sum(map(np.ptp, effects)), max(logit(0.995) - offset, 100 * unit)) / unit or 1.0
    n_rows = sum(map(len, scales)) + 0.45 * len(scales) + 5
    with create_figure(9, 0.27 * n_rows + 0.2) as figure:
        figure.set_layout_engine("none")
        axes = figure.add_axes((0.25, 0, 0.72, 1), xlim=(-1, 101), ylim=(n_rows, -1))
        axes.set_axis_off()
        _draw_scale(axes, 0, "Points", [(x, str(x)) for x in range(0, 101, 10)], TEXT_COLOUR)
        y = 1.45
        for index in np.argsort([-np.ptp(values) for values in effects], kind="stable"):
            for number, run in enumerate(scales[index]):
                ticks = [((effect - min(effects[index])) / unit, text) for effect, text in run]
                colour = CONTRAST_COLOUR if run[0][1] == "missing" else ACCENT_COLOUR
                _draw_scale(axes, y, "" if number else curves[index].name, ticks, colour)
                y += 1
            y += 0.45
        axes.vlines(range(0, 101, 10), 0, y - 1, color=GRID_COLOUR, linewidth=0.5, zorder=0)
        totals = MaxNLocator(16, steps=[1, 2, 5, 10]).tick_values(0, max_total)
        ticks = [(100 * total / totals[-1], f"{total:g}") for total in totals]
        _draw_scale(axes, y + 0.4, "Total points", ticks, TEXT_COLOUR)
        positions = 100 * (logit(_RISKS) - offset) / unit / totals[-1]
        ticks = [(x, f"{r:.0%}") for x, r in zip(positions, _RISKS, strict=True) if 0 <= x <= 100]
        ticks = ticks or [(0, f"{expit(offset):.1%}")]
        _draw_scale(axes, y + 1.8, risk_label, ticks, TEXT_COLOUR)
        return files.add_figure("nomogram", figure)


def _list_ticks(curve: Curve, variable: InputVariable, tolerance: float) -> list[list[Tick]]:
    """Return the (effect, label) ticks of each row that `curve` needs."""
    missing = [[(curve.missing_effect, "missing")]] if curve.missing_share else []
    if curve.kind != "numeric":
        indices = np.argsort(-curve.shares, kind="stable")[:12]
        labels = [truncate_text(str(level), 24) for level in curve.values[indices]]
        rows: list[list[Tick]] = []
        span = max(np.ptp(curve.effects[indices]), 1e-9)
        for tick in sorted(zip(curve.effects[indices], labels, strict=True)):
            # Every level needs its label, so close levels take further rows.
            row = next((row for row in rows if tick[0] - row[-1][0] > 0.45 * span), None)
            rows.append([tick]) if row is None else row.append(tick)
        return rows + missing
    assert variable.profile is not None
    sample = variable.profile.distribution[[1, 3, *range(10, 100, 10), 95, 97, 99]]
    values = curve.values if len(curve.values) <= 15 else list_round_values(sample)
    effects = np.interp(values, curve.values, curve.effects)
    ticks = [(effect, f"{value:g}") for effect, value in zip(effects, values, strict=True)]
    return _split_monotone_runs(ticks, tolerance) + missing


def _split_monotone_runs(ticks: list[Tick], tolerance: float) -> list[list[Tick]]:
    """Split `ticks` where the effect turns, after removing the runs smaller than `tolerance`."""
    turns = np.flatnonzero(np.diff(np.diff([effect for effect, _ in ticks]) > 0)) + 1
    runs = list(pairwise([0, *turns, len(ticks) - 1]))
    size, start, stop = min((abs(ticks[i][0] - ticks[j][0]), i, j) for i, j in runs)
    if size >= tolerance or len(runs) == 1:
        return [ticks[i : j + 1] for i, j in runs]
    if start == 0:
        ticks = [(ticks[stop][0], f"≤{ticks[stop][1]}"), *ticks[stop + 1 :]]
    elif stop == len(ticks) - 1:
        ticks = [*ticks[:start], (ticks[start][0], f"≥{ticks[start][1]}")]
    else:
        ticks = ticks[: start + 1] + ticks[start + 2 :]
    return _split_monotone_runs(ticks, tolerance)


def _draw_scale(axes: Axes, y: float, name: str, ticks: list[Any], colour: str) -> None:
    """Draw a line with those `ticks` whose labels fit, the two ends first."""
    axes.text(-10, y, truncate_text(name, 22), ha="right", va="center", weight="bold", fontsize=8)
    ends = [ticks[0][0], ticks[-1][0]]
    axes.plot(
        ends, [y, y], color=colour, linewidth=1.1, marker="D" * (len(ticks) == 1), markersize=3
    )
    (first_x, first), (last_x, last) = ticks[0], ticks[-1]
    if len(ticks) > 1 and _overlap_labels(ticks[0], ticks[-1]):
        labels = [first, last] if first_x <= last_x else [last, first]
        axes.text((first_x + last_x) / 2, y - 0.2, " … ".join(labels), ha="center", fontsize=7)
        axes.vlines([first_x, last_x], y - 0.14, y, color=colour, linewidth=0.9)
        return
    drawn: list[Tick] = []
    for tick in [ticks[0], ticks[-1], *ticks[1:-1]]:
        if not any(_overlap_labels(tick, other) for other in drawn):
            drawn.append(tick)
            axes.text(tick[0], y - 0.2, tick[1], ha="center", fontsize=7)
    axes.vlines([x for x, _ in drawn], y - 0.14, y, color=colour, linewidth=0.9)


def _overlap_labels(first: Tick, second: Tick) -> bool:
    return abs(first[0] - second[0]) < _CHARACTER_WIDTH * (len(first[1] + second[1]) / 2 + 0.6)


def plot_score_card(
    files: FigureFiles,
    score: RoundedScore,
    has_missing: set[str],
    risks: dict[int, float],
    risk_label: str,
) -> str:
    """Draw the points of each variable's ranges, and the `risks` by total."""
    lines: list[tuple[str, list[tuple[str, str]], int]] = []
    for item in score.items:
        cells = list(zip(item.levels, item.points.tolist(), strict=True))
        cells += [("other", item.other_points)] * item.has_other_levels
        cells += [("missing", item.missing_points)] * (item.name in has_missing)
        max_length = 18 if item.thresholds is None else 60
        texts = [(truncate_text(condition, max_length), str(n)) for condition, n in cells]
        lines += _wrap_cells(item.name, texts, _CARD_COLUMNS)
    totals = [
        (str(total), f"{risk:.1%}" if not 0.1 <= risk < 0.99 else f"{risk:.0%}")
        for total, risk in risks.items()
    ]
    lines += _wrap_cells(f"Total points\n{truncate_text(risk_label, 24)}", totals, 14)
    with create_figure(7.5, 0.42 * len(lines)) as figure:
        figure.set_layout_engine("none")
        axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.25, 1), ylim=(len(lines), -0.05))
        axes.set_axis_off()
        for y, (name, texts, n_columns) in enumerate(lines):
            if name:
                axes.axhline(y, color=TEXT_COLOUR if "\n" in name else GRID_COLOUR, linewidth=0.8)
                label = name if "\n" in name else truncate_text(name, 22)
                axes.text(
                    -0.245, y + 0.55, label, va="center", weight="bold", fontsize=8, linespacing=1.5
                )
            for index, (condition, points) in enumerate(texts):
                x = (index + 0.5) / n_columns
                axes.text(x, y + 0.42, condition, ha="center", fontsize=7.5, color=MUTED_COLOUR)
                axes.text(x, y + 0.84, points, ha="center", fontsize=8.5, weight="bold")
        return files.add_figure("score", figure)


def _wrap_cells(name: str, cells: list[Any], n_columns: int) -> list[tuple[str, list[Any], int]]:
    starts = range(0, len(cells), n_columns)
    return [("" if i else name, cells[i : i + n_columns], n_columns) for i in starts]
