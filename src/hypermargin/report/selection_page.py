"""The plot and the report of ``select``."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from hypermargin.io.outputs.errors import wrap_write_errors
from hypermargin.report.page import create_figure, write_page
from hypermargin.report.selection_plots import draw_path, render_plot

type TextTable = tuple[list[str], list[tuple[str, ...]]]


@dataclass(frozen=True, kw_only=True)
class SelectionContent:
    """The values that the plot and the report show."""

    title: str
    source: str
    feature_type: str
    """Either "bands" or "columns"."""
    feature_names: list[str]
    """The names of all candidate features."""
    selected_count: int
    search: str
    criterion: str
    measure: str
    scored_subset_count: int
    is_complete: bool
    path: list[dict[str, Any]]
    """The ``size``, ``score`` and ``error`` of each subset size with a finite score."""
    steps: list[tuple[int, list[int], float]]
    """The size, the feature indices and the score of the best subset of each size."""
    feature_table: TextTable
    accuracy_table: TextTable
    accuracy_method: str
    notes: list[str]
    draw_bands: Callable[[Axes], None] | None
    """Draws the selected bands on the class spectra; None for a table."""


def write_selection_plot(path: Path, content: SelectionContent) -> None:
    """Write the plot of score against subset size and, for a scene, of the selected bands."""
    panels: list[Callable[[Axes], None]] = [partial(_draw_scores, content)]
    if content.draw_bands:
        panels.append(content.draw_bands)
    with create_figure(9, 3.5 * len(panels)) as figure:
        for index, draw_panel in enumerate(panels, 1):
            draw_panel(figure.add_subplot(len(panels), 1, index))
        with wrap_write_errors(path):
            figure.savefig(path)


def write_selection_page(path: Path, content: SelectionContent, command: str) -> None:
    """Write the HTML report, which quotes `command`."""
    write_page(
        path,
        "selection.html",
        title=content.title,
        subtitle=f"Selected from {Path(content.source).name}",
        notes=content.notes,
        command=command,
        selection=content,
        path_plot=render_plot(partial(_draw_scores, content)),
        band_plot=render_plot(content.draw_bands) if content.draw_bands else None,
        steps=_make_step_rows(content),
    )


def _draw_scores(content: SelectionContent, axes: Axes) -> None:
    draw_path(axes, content.path, content.selected_count, content.measure, content.feature_type)


def _make_step_rows(content: SelectionContent) -> list[tuple[str, str, str]]:
    """Return a row for each size up to the selected one, with the features added and removed."""
    rows, previous = [], set[int]()
    for size, features, score in content.steps:
        if size <= content.selected_count:
            current = set(features)
            changes = [
                f"{sign} {content.feature_names[feature]}"
                for sign, changed in (("+", current - previous), ("−", previous - current))
                for feature in sorted(changed)
            ]
            rows.append((str(size), ", ".join(changes), f"{score:#.4g}"))
            previous = current
    return rows
