"""Fitted SVMs that turn the features of one pipeline into a margin for each class."""

from dataclasses import dataclass

import numpy as np

from hypermargin.core.windows import Window
from hypermargin.spatial.planar.layout import (
    PADDING,
    allocate_image,
    get_pixel_view,
    pack_pixels,
    unpack_pixels,
)
from hypermargin.spatial.planar.products import Expansion, add_expansion
from hypermargin.spatial.spatialboost.operators import Projection
from hypermargin.svm.svc import SVC


@dataclass
class KernelMachine:
    """Margins ``(kernel(projection(x), centres) + 1) @ coefficients``."""

    pipeline: str
    projection: Projection
    kernel: str
    gamma: float
    centres: np.ndarray
    coefficients: np.ndarray

    @property
    def feature_count(self) -> int:
        return len(self.projection.origin)

    def add_margins(
        self, image: np.ndarray, mask: np.ndarray, window: Window, out: np.ndarray
    ) -> None:
        """Add the margins of a planar `image` to `out`, at least at the data in `window`."""
        expansion = Expansion(
            self.projection.origin,
            self.projection.axes,
            self.centres,
            self.gamma,
            self.kernel == "exponential",
            self.coefficients,
            self.coefficients.sum(axis=0, dtype=float),
        )
        rows, cols = window.slices
        add_expansion(expansion, image[rows], mask[rows], cols, out[rows])

    def compute_margins(self, features: np.ndarray) -> np.ndarray:
        """Return the (pixels, classes) margins of (pixels, channels) `features`."""
        image, mask = pack_pixels(features), pack_pixels(np.ones_like(features[:, :1]))
        out = allocate_image(image, self.coefficients.shape[1])
        out[...] = 0
        self.add_margins(image, mask, Window(0, 0, len(image), image.shape[2] - 2 * PADDING), out)
        return unpack_pixels(out, len(features))


@dataclass
class ProbabilityMachine:
    """The probabilities of a soft-margin SVM times `weight`, as margins."""

    pipeline: str
    svm: SVC
    weight: float

    @property
    def feature_count(self) -> int:
        return self.svm.n_features_in_

    def add_margins(
        self, image: np.ndarray, mask: np.ndarray, window: Window, out: np.ndarray
    ) -> None:
        """Add the margins of a planar `image` to `out`, at the data in `window`."""
        pixels, is_valid, margins = (
            get_pixel_view(planes, window.right)[window.slices] for planes in (image, mask, out)
        )
        is_valid = is_valid[..., 0] > 0
        probabilities = self.svm.predict_proba(pixels[is_valid])
        margins[is_valid] += (self.weight * probabilities).astype(np.float32)
