"""Images that draw labels, sample points or unknown ground over a map or a scene."""

import numpy as np
from scipy import ndimage

from hypermargin.io.legend import Legend
from hypermargin.report.scene.plots import paint_classes

_MIN_IMAGE_SIZE = 800
_MIN_MARK_FRACTION = 0.008  # of the longer side, so that a single pixel stays visible
_OUTLINE_COLOUR, UNKNOWN_COLOUR = (28, 37, 48, 255), (230, 0, 200, 255)


def paint_labels(classes: np.ndarray, labels: np.ndarray, legend: Legend) -> np.ndarray:
    """Return RGBA bytes of the outlined `labels` on a pale image of the map `classes`."""
    scale = -(-_MIN_IMAGE_SIZE // max(classes.shape))
    classes, labels = (array.repeat(scale, 0).repeat(scale, 1) for array in (classes, labels))
    if (size := int(_MIN_MARK_FRACTION * max(labels.shape)) | 1) > scale:
        is_small = ~ndimage.maximum_filter(ndimage.minimum_filter(labels > 0, size), size)
        labels = np.where(labels, labels, ndimage.maximum_filter(labels * is_small, size))
    image = paint_classes(classes, legend.ids, legend.colours)
    image[..., :3] = 170 + image[..., :3] // 3
    image[ndimage.maximum_filter(labels > 0, 3)] = _OUTLINE_COLOUR
    image[labels > 0] = paint_classes(labels[labels > 0], legend.ids, legend.colours)
    return image


def paint_novel_pixels(scene_image: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    """Return the RGBA `scene_image` in grey, with a colour where `novelty` is above 1."""
    image = scene_image.copy()
    image[..., :3] = 64 + 0.7 * image[..., :3].mean(axis=2, keepdims=True)
    image[novelty > 1] = UNKNOWN_COLOUR
    return image
