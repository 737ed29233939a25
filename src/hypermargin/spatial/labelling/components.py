"""A few principal components of a block's spectra, their local means, and edges."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hypermargin.spatial.blocks import has_data, sample_pixels
from hypermargin.spatial.distribution.clustering import compute_principal_axes

_COMPONENT_COUNT, _SAMPLE_PIXELS = 8, 2048


class ComponentProjection(NamedTuple):
    """Projects spectra onto half-whitened principal axes, so that minor ones count too."""

    origin: np.ndarray
    axes: np.ndarray

    @classmethod
    def from_spectra(cls, spectra: np.ndarray) -> ComponentProjection:
        mean, gain, axes = compute_principal_axes(spectra, _COMPONENT_COUNT)
        axes = gain[:, None] * axes
        deviations = ((spectra - mean) @ axes).std(axis=0)
        axes /= np.sqrt(deviations.clip(min=1e-3 * deviations[0] or 1))
        return cls(mean.astype(np.float32), axes.astype(np.float32))

    def project_spectra(self, spectra: np.ndarray) -> np.ndarray:
        """Return the components along the last axis, which are 0 at nodata."""
        return np.nan_to_num((spectra - self.origin) @ self.axes).astype(float)


def project_block(block: np.ndarray) -> np.ndarray:
    """Project `block`, which has some data, onto its own principal axes."""
    projection = ComponentProjection.from_spectra(sample_pixels([block], _SAMPLE_PIXELS))
    return projection.project_spectra(block)


def measure_edges(block: np.ndarray) -> np.ndarray:
    """Return Prewitt's gradient norm over its median. It is high at edges, but not on a line."""
    components, valid_mask = project_block(block), has_data(block)
    components *= components[valid_mask].std(axis=0)  # undoes the whitening, which amplifies noise
    filled = np.where(valid_mask[..., None], components, average_neighbours(components, valid_mask))
    kernel = np.outer([1, 1, 1], [1, 0, -1])
    squares = sum(ndimage.convolve(filled, k[..., None]) ** 2 for k in (kernel, kernel.T))
    norms = np.sqrt(np.sum(squares, axis=2))
    return np.asarray(norms / max(np.median(norms[valid_mask]), 1e-4))


def average_neighbours(image: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Return the 3×3 means of a (rows, cols, channels) `image` over `valid_mask`."""
    weights = valid_mask[..., None].astype(float)
    sums, counts = (ndimage.uniform_filter(x, (3, 3, 1)) for x in (image * weights, weights))
    return sums / counts.clip(min=1e-3)
