"""The pixels that a brush stroke, a polygon or a grown region covers, as an outline."""

from typing import Any

import numpy as np
import shapely

from hypermargin.core.errors import InputError
from hypermargin.core.windows import Window
from hypermargin.io.raster.scenes import Scene
from hypermargin.io.vectors.rasterization import rasterize_geometries
from hypermargin.io.vectors.regions import polygonize_mask
from hypermargin.spatial.labelling.region_growing import grow_region

MAX_LABEL_PIXELS = 4_000_000

_MAX_BOX_PIXELS = 2**28


def outline_shape(scene: Scene, tool: str, points: Any, size: float) -> Any:
    """Return the outline of the pixels that `tool` covers, from its (col, row) `points`.

    "grow" grows a region from the first point, with the tolerance `size`. "polygon" takes the
    points as corners. Any other tool is a round brush of diameter `size` that moves along them.
    """
    if tool == "polygon":
        polygon = shapely.make_valid(
            shapely.Polygon(points), method="structure", keep_collapsed=False
        )
        return _snap_to_pixels(polygon, scene)
    pixels = np.floor(points).astype(int)
    if tool == "grow":
        window, mask = grow_region(scene, int(pixels[0, 1]), int(pixels[0, 0]), size)
        return polygonize_mask(mask, window.top, window.left)
    # Centring it on pixels gives the brush one shape everywhere, and the width that was chosen.
    line = shapely.LineString(np.r_[pixels, pixels[-1:]] + (0.5 if size % 2 else 1))
    return _snap_to_pixels(line.buffer(max(size / 2, 0.6)), scene)


def _snap_to_pixels(geometry: Any, scene: Scene) -> Any:
    left, top, right, bottom = np.floor(np.nan_to_num(geometry.bounds)).astype(int).tolist()
    window = Window(top, left, bottom + 1, right + 1).expand(0, scene.shape)
    if min(window.shape) > 0 and not geometry.is_empty:
        area = geometry.intersection(shapely.box(0, 0, scene.shape[1], scene.shape[0])).area
        if area > MAX_LABEL_PIXELS or np.prod(window.shape) > _MAX_BOX_PIXELS:
            raise InputError(
                f"One shape may cover up to {MAX_LABEL_PIXELS:,} pixels. Zoom in, and draw "
                "smaller ones: several small shapes teach more than a large one."
            )
        mask = rasterize_geometries(np.array([geometry]), np.ones(1, int), window, np.uint8)
        if mask.any():
            return polygonize_mask(mask, window.top, window.left)
    raise InputError("That shape covers no pixel of the scene. Draw a larger one, on the image.")
