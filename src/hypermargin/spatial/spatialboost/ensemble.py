"""The combination of machines into class margins: their sum, its pooling, and the gate."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from hypermargin.core.devices import get_namespace
from hypermargin.core.threads import check_cancellation
from hypermargin.core.windows import Window
from hypermargin.spatial.planar import pixelwise
from hypermargin.spatial.planar.layout import (
    allocate_image,
    map_row_chunks,
    pack_pixels,
    run_kernel,
    unpack_pixels,
)
from hypermargin.spatial.planar.products import make_projection
from hypermargin.spatial.spatialboost.machines import KernelMachine, ProbabilityMachine
from hypermargin.spatial.spatialboost.operators import EdgeAwareMean
from hypermargin.spatial.spatialboost.pipelines import FeatureSource


@dataclass
class Gate:
    """Mixes spectral and context margins, with a weight for each pixel.

    The log-odds of the context's weight are ``log_odds[c, s]`` where the context favours class c
    and the spectrum class s. Both classes are soft, so that the weight is continuous.
    """

    log_odds: np.ndarray
    inverse_temperature: float

    def compute_weights(self, spectral: np.ndarray, context: np.ndarray) -> np.ndarray:
        """Return the context's weight, as an image of one channel, for two images of margins."""
        project = make_projection(
            np.zeros(len(self.log_odds)), self.log_odds, get_namespace(context)
        )
        log_odds = allocate_image(context, context.shape[1])
        project(compute_softmax(context, self.inverse_temperature), log_odds)
        log_odds *= compute_softmax(spectral, self.inverse_temperature)
        return (1 + np.tanh(log_odds.sum(axis=1, keepdims=True) / 2)) / 2

    def mix_images(self, spectral: np.ndarray, context: np.ndarray) -> np.ndarray:
        """Overwrite the image `context` with its gated mixture with `spectral`, and return it."""

        def mix_rows(rows: slice) -> None:
            weights, mixed = self.compute_weights(spectral[rows], context[rows]), context[rows]
            mixed -= spectral[rows]
            mixed *= weights
            mixed += spectral[rows]

        map_row_chunks(mix_rows, context)
        return context

    def mix_margins(self, spectral: np.ndarray, context: np.ndarray) -> np.ndarray:
        """Return the gated mixture of two (pixels, classes) arrays."""
        mixed = self.mix_images(pack_pixels(spectral), pack_pixels(context))
        return unpack_pixels(mixed, len(spectral))


@dataclass
class Ensemble:
    """The sum of the machines' margins, mixed with its pooled versions, plus class offsets.

    With a `gate`, that mixture is the context of the unpooled margins.
    """

    machines: list[KernelMachine | ProbabilityMachine]
    unpooled_weight: float
    poolings: list[tuple[EdgeAwareMean, float]]
    """Each pooling with its weight."""
    offsets: np.ndarray
    gate: Gate | None = None

    @property
    def inputs(self) -> list[str]:
        """The names of the pipelines that it reads."""
        guides = [pooling.guide for pooling, _ in self.poolings]
        return [machine.pipeline for machine in self.machines] + guides

    @property
    def pooling_halo(self) -> int:
        return max((pooling.halo for pooling, _ in self.poolings), default=0)

    def compute_margins(self, features: FeatureSource, core: Window) -> np.ndarray:
        """Return an image of the margins in the rows of `core`. Only its columns are meaningful."""
        window = core.expand(self.pooling_halo, features.valid_mask.shape)
        margins = allocate_image(features.mask, len(self.offsets))
        margins[...] = 0
        for name, machines in groupby(self.machines, lambda machine: machine.pipeline):
            check_cancellation()
            image = features.compute_image(name)
            for machine in machines:
                machine.add_margins(image, features.mask, window, margins)
            del image  # before the next pipeline allocates its output

        rows, offsets = core.slices[0], get_namespace(margins).asarray(self.offsets)[:, None]
        mixed = allocate_image(margins[rows], len(self.offsets))
        np.multiply(margins[rows], np.float32(self.unpooled_weight), out=mixed)
        mixed += offsets
        for pooling, weight in self.poolings:
            pooled = pooling.transform_image(margins, features)[rows]
            pooled *= np.float32(weight)
            mixed += pooled
        if self.gate is None:
            return mixed
        margins[rows] += offsets
        return self.gate.mix_images(margins[rows], mixed)


def compute_softmax(margins: np.ndarray, inverse_temperature: float) -> np.ndarray:
    """Convert an image of margins to one of probabilities."""
    out = allocate_image(margins, margins.shape[1])
    run_kernel(pixelwise.compute_softmax, margins, np.float32(inverse_temperature), out)
    return out
