"""Plots of the search path and of the selected bands."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hypermargin.report.page import (
    ACCENT_COLOUR,
    CONTRAST_COLOUR,
    TEXT_COLOUR,
    create_figure,
    embed_figure,
)


def render_plot(draw_plot: Callable[[Axes], None]) -> str:
    """Call `draw_plot` on new axes and return the figure, encoded for an HTML page."""
    with create_figure() as figure:
        draw_plot(figure.subplots())
        return embed_figure(figure)


def draw_path(
    axes: Axes, path: Sequence[dict[str, Any]], selected_count: int, measure: str, feature_type: str
) -> None:
    """Plot the best score of each size, with a shaded interval of one standard error."""
    sizes, scores, errors = np.array(
        [(step["size"], step["score"], step["error"]) for step in path]
    ).T
    axes.fill_between(
        sizes, scores - errors, scores + errors, color=ACCENT_COLOUR, alpha=0.15, lw=0
    )
    axes.plot(
        sizes, scores, marker="o" if len(path) <= 60 else "", markersize=3, color=ACCENT_COLOUR
    )
    is_selected = sizes == selected_count
    axes.plot(
        sizes[is_selected],
        scores[is_selected],
        "o",
        markersize=8,
        color=CONTRAST_COLOUR,
        label=f"{selected_count} chosen",
    )
    axes.set(xlabel=f"Number of {feature_type}", ylabel=measure[0].upper() + measure[1:])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.grid(axis="y")
    axes.legend(loc="lower right")


def mark_bands(axes: Axes, positions: np.ndarray) -> None:
    """Draw a vertical line at each of `positions`, which are wavelengths or band numbers."""
    for position in positions:
        axes.axvline(position, color=TEXT_COLOUR, alpha=0.22, linewidth=2.5)
    axes.set_ylabel("Mean value")
