"""Plots of an additive model's terms: a curve for each variable, and a heat map for each pair."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import batched
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hypermargin.additive.curves import Curve
from hypermargin.additive.pairs.terms import PairEffect
from hypermargin.report.page import (
    ACCENT_COLOUR,
    CONTRAST_COLOUR,
    GRID_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    create_figure,
    truncate_text,
)
from hypermargin.report.table.figures import HISTOGRAM_COLOUR, FigureFiles

_MAX_PLOTTED_LEVELS, _PANELS_PER_FIGURE = 10, 12


def plot_curves(files: FigureFiles, name: str, curves: Sequence[Curve]) -> list[str]:
    """Return figures of `curves`, with shared axis limits so that effects are comparable."""
    curves = [_as_categorical_if_binary(curve) for curve in curves]
    effects = np.concatenate([[0], *map(_get_plotted_effects, curves)])
    margin = 0.15 * max(np.ptp(effects), 0.2)
    limits = effects.min() - margin, effects.max() + margin

    def draw_curve(axes: Axes, curve: Curve) -> None:
        draw = _draw_numeric_curve if curve.kind == "numeric" else _draw_categorical_curve
        draw(axes, curve, limits)

    return _plot_panels(files, name, curves, draw_curve, 2.2)


def plot_pairs(files: FigureFiles, name: str, pairs: Sequence[PairEffect]) -> list[str]:
    """Return figures of `pairs`, each with its own colour scale."""
    return _plot_panels(files, name, pairs, _draw_pair, 2.6)


def _plot_panels(
    files: FigureFiles,
    name: str,
    items: Sequence[Any],
    draw_item: Callable[..., None],
    height: float,
) -> list[str]:
    images = []
    for number, batch in enumerate(batched(items, _PANELS_PER_FIGURE, strict=False), 1):
        n_rows = -(-len(batch) // 3)
        with create_figure(9, height * n_rows) as figure:
            for panel, item in zip(
                figure.subfigures(n_rows, 3, squeeze=False).flat, batch, strict=False
            ):
                draw_item(panel.subplots(), item)
            images.append(files.add_figure(f"{name}_{number}" if number > 1 else name, figure))
    return images


def _draw_pair(axes: Axes, pair: PairEffect) -> None:
    """Draw cells of equal size, so that a numeric axis is about even in rank."""
    limit = np.abs(pair.effects[pair.fractions > 0]).max(initial=0.01)
    mesh = axes.pcolormesh(
        pair.effects.T, cmap="RdBu_r", vmin=-limit, vmax=limit, edgecolors="face"
    )
    axes.plot(*np.argwhere(pair.fractions == 0).T + 0.5, ".", color=MUTED_COLOUR, markersize=1)
    for axis, name, kind, values in zip(
        (axes.xaxis, axes.yaxis), pair.names, pair.kinds, pair.values, strict=True
    ):
        if kind == "numeric":
            starts = np.arange(len(values))[:: -(-len(values) // 5)]
            labels = [
                np.format_float_positional(x, 3, fractional=False, trim="-") for x in values[starts]
            ]
            axis.set_ticks(starts + 0.5 * (len(values) == 2), labels, fontsize=7.5)
        else:
            style: Any = {"rotation": 35, "ha": "right"} if axis is axes.xaxis else {}
            labels = [truncate_text(str(level), 12) for level in values]
            axis.set_ticks(np.arange(len(values)) + 0.5, labels, fontsize=7, **style)
        axis.set_label_text(truncate_text(name, 30))
    colour_bar: Any = axes.figure.colorbar(mesh, ax=axes, label="Log-odds", pad=0.03, aspect=25)
    colour_bar.ax.tick_params(labelsize=7)
    colour_bar.solids.set(rasterized=False, edgecolor="face")


def _as_categorical_if_binary(curve: Curve) -> Curve:
    """Convert a two-valued numeric curve to levels; a line would imply intermediate values."""
    fractions = curve.shares[curve.shares > 0]
    if curve.kind != "numeric" or not len(curve.values) == len(fractions) == 2:
        return curve
    levels = np.array([f"{value:g}" for value in curve.values])
    return replace(curve, kind="categorical", values=levels, shares=fractions)


def _get_plotted_effects(curve: Curve) -> np.ndarray:
    if curve.kind == "numeric":
        effects = np.interp(_clip_knots(curve), curve.values, curve.effects)
    else:
        effects = curve.effects[_select_frequent_levels(curve)]
    return np.append(effects, curve.missing_effect)


def _clip_knots(curve: Curve) -> np.ndarray:
    """Return the knots clipped to the histogram's range, which excludes extreme values."""
    assert curve.edges is not None
    return np.unique(curve.values.clip(*curve.edges[[0, -1]]))


def _select_frequent_levels(curve: Curve) -> np.ndarray:
    return np.sort(np.argsort(-curve.shares, kind="stable")[:_MAX_PLOTTED_LEVELS])


def _draw_numeric_curve(axes: Axes, curve: Curve, limits: tuple[float, float]) -> None:
    x, height = _clip_knots(curve), limits[1] - limits[0]
    baseline = limits[0] - 0.12 * height
    bar_tops = baseline + 0.18 * height * curve.shares / curve.shares.max()
    axes.stairs(bar_tops, curve.edges, baseline=baseline, fill=True, color=HISTOGRAM_COLOUR)
    axes.axhline(0, color=MUTED_COLOUR, linewidth=0.6, linestyle=":")
    if curve.band is not None:
        low, high = (np.interp(x, curve.values, bound) for bound in curve.band)
        axes.fill_between(x, low, high, color=ACCENT_COLOUR, alpha=0.17, linewidth=0)
    axes.plot(x, np.interp(x, curve.values, curve.effects), color=ACCENT_COLOUR, linewidth=1.8)
    if curve.missing_share:
        missing_x = x[-1] + 0.14 * (np.ptp(x) or 1)
        if curve.missing_band is not None:
            axes.vlines(missing_x, *curve.missing_band, color=CONTRAST_COLOUR, linewidth=1)
        axes.plot(missing_x, curve.missing_effect, "D", color=CONTRAST_COLOUR, markersize=4.5)
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10], integer=np.ptp(x) >= 2).tick_values(x[0], x[-1])
    axes.set_xticks([tick for tick in ticks if x[0] <= tick <= x[-1]])
    axes.set(ylim=(baseline, limits[1]), ylabel="Log-odds")
    missing = f" ({100 * curve.missing_share:.2g}% missing)" if curve.missing_share else ""
    axes.set_xlabel(truncate_text(curve.name, 38 - len(missing)) + missing, color=TEXT_COLOUR)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))


def _draw_categorical_curve(axes: Axes, curve: Curve, limits: tuple[float, float]) -> None:
    rows: list[tuple[Any, ...]] = [
        (
            curve.values[i],
            curve.shares[i],
            curve.effects[i],
            _get_level_interval(curve.band, i),
            ACCENT_COLOUR,
            "o",
        )
        for i in sorted(_select_frequent_levels(curve), key=curve.effects.__getitem__)
    ]
    if curve.missing_share:
        missing_row = curve.missing_share, curve.missing_effect, curve.missing_band
        rows.insert(0, ("missing", *missing_row, CONTRAST_COLOUR, "D"))
    axes.axvline(0, color=MUTED_COLOUR, linewidth=0.6, linestyle=":")
    for y, (_, _, effect, band, colour, marker) in enumerate(rows):
        if band is not None:
            axes.hlines(y, *band, color=colour, linewidth=1)
        axes.plot(effect, y, marker, color=colour, markersize=4.5)
    labels = [f"{truncate_text(str(level), 17)} ({fraction:.0%})" for level, fraction, *_ in rows]
    axes.set_yticks(range(len(rows)), labels, fontsize=7.5)
    axes.set(xlim=limits, ylim=(-0.7, len(rows) - 0.3), xlabel="Log-odds")
    axes.set_ylabel(truncate_text(curve.name, 24), color=TEXT_COLOUR)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", color=GRID_COLOUR, linewidth=0.5)


def _get_level_interval(band: np.ndarray | None, level_index: int) -> np.ndarray | None:
    return None if band is None else band[:, level_index]
