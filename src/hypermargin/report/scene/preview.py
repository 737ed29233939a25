"""The preview image of a scene or a label raster."""

from pathlib import Path

from PIL import Image

from hypermargin.io.labels.reader import Labels
from hypermargin.io.raster.scenes import Scene
from hypermargin.report.scene.false_colour import make_false_colour
from hypermargin.report.scene.plots import paint_classes


def write_preview(path: Path, scene: Scene, labels: Labels | None) -> str:
    """Write a PNG of `labels`, or of `scene` in false colour if None; return its caption."""
    image, step, caption = make_false_colour(scene)
    if labels is not None:
        legend, caption = labels.legend, "The classes, in the legend's colours."
        image = paint_classes(labels.pixels.make_array(step), legend.ids, legend.colours)
    Image.fromarray(image).save(path, "png")
    return caption
