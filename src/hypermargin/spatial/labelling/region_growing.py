"""A region that grows from one pixel up to its edges."""

import numpy as np
from scipy import ndimage

from hypermargin.core.errors import InputError
from hypermargin.core.windows import Window, WindowSource
from hypermargin.spatial.blocks import has_data, read_block
from hypermargin.spatial.labelling.components import average_neighbours, project_block

MAX_RADIUS = 64

_THRESHOLD_FACTOR = 0.25


def grow_region(
    source: WindowSource, row: int, col: int, tolerance: float = 1
) -> tuple[Window, np.ndarray]:
    """Return a window, and its mask of the connected pixels that resemble (`row`, `col`).

    `tolerance` scales a threshold that follows the window's noise and contrast, so it has no unit.
    The region stays within `MAX_RADIUS` rows and columns.
    """
    if not (0 <= row < source.shape[0] and 0 <= col < source.shape[1]):
        raise InputError("That point is outside the scene. Click on the image.")
    window = Window(row, col, row + 1, col + 1).expand(MAX_RADIUS, source.shape)
    block = read_block(source, window, np.arange(source.shape[2]))
    valid_mask, seed = has_data(block), (row - window.top, col - window.left)
    if not valid_mask[seed]:
        raise InputError("The scene has no data at that pixel. Click on another.")
    components = project_block(block)
    means = average_neighbours(components, valid_mask)
    noise = np.median(np.linalg.norm(components - means, axis=2)[valid_mask])
    contrast = np.linalg.norm(components[valid_mask].std(axis=0))
    threshold = tolerance * _THRESHOLD_FACTOR * (noise + contrast)

    def fill_region(reference: np.ndarray) -> np.ndarray:
        own, mean = (np.linalg.norm(image - reference, axis=2) for image in (components, means))
        is_similar = (np.minimum(own, mean) <= threshold) & valid_mask
        is_similar[seed] = True
        regions = ndimage.label(is_similar)[0]
        region = regions == regions[seed]
        # On its border the 3×3 mean is mixed, so there a pixel's own noise is allowed for.
        is_border = ndimage.binary_dilation(region, np.ones((3, 3))) & valid_mask
        is_similar_border = is_border & (own <= threshold + noise)
        return np.asarray(ndimage.binary_propagation(region, mask=is_similar_border))

    # The second pass starts from the mean near the seed, which is less noisy than the seed.
    near = Window(*seed, seed[0] + 1, seed[1] + 1).expand(2, block.shape).slices
    return window, fill_region(components[near][fill_region(components[seed])[near]].mean(axis=0))
