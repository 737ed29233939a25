"""The layers of the labelling page, as RGBA images of every `step`-th pixel of a view."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from hypermargin.core.windows import Window
from hypermargin.io.labels.reader import Labels
from hypermargin.io.legend import Legend
from hypermargin.report.scene.overlays import UNKNOWN_COLOUR
from hypermargin.report.scene.plots import paint_classes, paint_confidence

LiveLayer = Literal["map", "confidence", "novelty"]


def render_labels(labels: Labels | None, view: Window, step: int) -> np.ndarray:
    """Paint the `labels` in `view`. At any `step`, even a single pixel shows."""
    image = _allocate_image(view, step)
    if labels is not None:
        pixels, legend = labels.pixels.crop_window(view), labels.legend
        colours = paint_classes(pixels.ids, legend.ids, legend.colours)
        image[pixels.rows // step, pixels.cols // step] = colours
    return image


def render_map_layer(
    layer: LiveLayer, tiles: Iterable[tuple[Window, Any, Legend]], view: Window, step: int
) -> np.ndarray:
    """Paint the (window, `Tile`, legend) `tiles` that overlap `view`; the rest is transparent."""
    image = _allocate_image(view, step)
    for window, tile, legend in tiles:
        part = window.intersect(view)
        source, target = part.relative_to(view).subsample(step)
        values = getattr(tile, "classes" if layer == "map" else layer)
        if values is None:  # a preview has only classes
            continue
        values = values[part.relative_to(window).slices][source]
        if layer == "map":
            image[target] = paint_classes(values, legend.ids, legend.colours)
        else:
            image[target] = (paint_confidence if layer == "confidence" else _paint_novelty)(values)
    return image


def _paint_novelty(novelty: np.ndarray) -> np.ndarray:
    """Return unknown ground in its colour, and known ground from black to grey as it nears that."""
    image = np.zeros((*novelty.shape, 4), np.uint8)
    image[..., :3] = (200 * np.nan_to_num(novelty).clip(0, 1))[..., None]
    image[..., 3] = 255 * np.isfinite(novelty)
    image[novelty > 1] = UNKNOWN_COLOUR
    return image


def _allocate_image(view: Window, step: int) -> np.ndarray:
    return np.zeros((*(-(-side // step) for side in view.shape), 4), np.uint8)
