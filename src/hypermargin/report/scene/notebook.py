"""The figure and the HTML fragment that show a result in a notebook."""

from typing import Any

import numpy as np
from matplotlib.patches import Patch
from matplotlib.transforms import Affine2D

from hypermargin.evaluation.map_statistics import MapStatistics
from hypermargin.io.grids import Grid, format_crs
from hypermargin.io.legend import Legend
from hypermargin.report.page import render_template, truncate_text
from hypermargin.report.scene import plots, tables
from hypermargin.report.scene.tables import Summary

_MAX_LEGEND_ROWS, _MAX_LEGEND_CLASSES = 20, 60


def plot_map(classes: np.ndarray, step: int, grid: Grid, legend: Legend, axes: Any = None) -> Any:
    """Draw every `step`-th pixel of a map in its coordinates, with a legend. Return the figure."""
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(figsize=(8, 6), layout="compressed")[1]
    rows, cols = grid.shape
    image = axes.imshow(
        plots.paint_classes(classes, legend.ids, legend.colours),
        extent=(0, classes.shape[1] * step, classes.shape[0] * step, 0),
        interpolation="nearest",
    )
    if grid.transform is None:
        axes.set(xlim=(0, cols), ylim=(rows, 0), xlabel="column", ylabel="row")
    else:
        image.set_transform(Affine2D(np.array(grid.transform).reshape(3, 3)) + axes.transData)
        xs, ys = grid.to_coordinates([0, cols, 0, cols], [0, 0, rows, rows])
        axes.set(xlim=(xs.min(), xs.max()), ylim=(ys.min(), ys.max()))
        axes.set_xlabel(format_crs(grid.crs) if grid.crs else "")
        axes.ticklabel_format(style="plain", useOffset=False)
        axes.locator_params(nbins=4)
        if grid.crs and grid.crs.is_geographic:
            axes.set_aspect(1 / np.cos(np.radians(ys.mean())))
    handles = [Patch(color=colour) for colour in legend.colours[:_MAX_LEGEND_CLASSES]]
    box = axes.legend(
        handles,
        [truncate_text(name, 32) for name in legend.names[: len(handles)]],
        loc="upper left",
        bbox_to_anchor=(1.02, 1),
        borderaxespad=0,
        frameon=False,
        ncols=-(-len(handles) // _MAX_LEGEND_ROWS),
    )
    for text in box.get_texts():
        text.set_parse_math(False)
    return axes.get_figure(root=True)


def format_map_html(summary: Summary, legend: Legend, statistics: MapStatistics | None) -> str:
    """Return the metrics, the map, the class table and the notes of a `MapResult`."""
    image = None
    if statistics:
        image = plots.paint_classes(statistics.preview_classes, legend.ids, legend.colours)
    return render_template(
        "notebook.html",
        headline=tables.make_headline(summary),
        image=None if image is None else plots.embed_image(image),
        table=tables.make_class_table(summary, tables.SUMMARY_COLUMNS),
        colours=[entry["colour"] for entry in summary["classes"]],
        warnings=summary.get("warnings", []),
        notes=[
            *filter(None, map(summary.get, ["accuracy_scope", "accuracy_method"])),
            *tables.list_other_notes(summary),
        ],
    )


def format_table_html(table: Any, notes: list[str]) -> str:
    """Return a result that is one table, with its notes."""
    return render_template(
        "notebook.html", warnings=[], headline=[], image=None, table=table, colours=[], notes=notes
    )
