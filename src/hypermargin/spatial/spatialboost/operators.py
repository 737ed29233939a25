"""The general image operators that feature pipelines are built from.

An operator holds every value that its output depends on, so a saved pipeline is independent of
the default recipe. Images are planar; see `spatial.planar.layout`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from hypermargin.core.devices import get_namespace
from hypermargin.spatial.planar import pixelwise
from hypermargin.spatial.planar.layout import (
    PADDING,
    allocate_image,
    copy_image,
    map_row_chunks,
    run_kernel,
)
from hypermargin.spatial.planar.morphology import compute_profile
from hypermargin.spatial.planar.pooling import EdgeMap
from hypermargin.spatial.planar.products import make_projection

type Transform = Callable[[np.ndarray, np.ndarray], None]
"""Writes a function of its first image to the second."""


class BlockContext(Protocol):
    """What a spatial operator reads from a block, besides its input."""

    mask: np.ndarray
    seed_labels: np.ndarray | None

    def get_edge_map(self, guide: str) -> EdgeMap: ...


class PixelOperator:
    """A function of each pixel's own channels."""

    def count_channels(self, input_count: int) -> int:
        """Return the number of output channels, or raise ValueError for an invalid input."""
        return input_count

    def make_transform(self, xp: Any) -> Transform:
        """Return the operator for images of the array module `xp`."""
        raise NotImplementedError


class SpatialOperator:
    """A function of each pixel's neighbours within `halo`."""

    @property
    def halo(self) -> int:
        raise NotImplementedError

    def count_channels(self, input_count: int) -> int:
        """Return the number of output channels."""
        return input_count

    def transform_image(self, image: np.ndarray, context: BlockContext) -> np.ndarray:
        """Transform `image`, without modifying it."""
        raise NotImplementedError


type Operator = PixelOperator | SpatialOperator


@dataclass
class Rescale(PixelOperator):
    """``(x − origin) * gain``, for each channel."""

    origin: np.ndarray
    gain: np.ndarray

    def count_channels(self, input_count: int) -> int:
        _check_channel_count(len(self.origin), input_count)
        return input_count

    def make_transform(self, xp: Any) -> Transform:
        origin, gain = (xp.asarray(values, np.float32) for values in (self.origin, self.gain))
        return lambda image, out: run_kernel(pixelwise.rescale_channels, image, origin, gain, out)


@dataclass
class Projection(PixelOperator):
    """``(x − origin) @ axes``."""

    origin: np.ndarray
    axes: np.ndarray

    def count_channels(self, input_count: int) -> int:
        _check_channel_count(len(self.origin), input_count)
        return self.axes.shape[1]

    def make_transform(self, xp: Any) -> Transform:
        return make_projection(self.origin, self.axes, xp)


@dataclass
class LeadingChannels(PixelOperator):
    """The first `count` channels, or all if there are fewer."""

    count: int

    def count_channels(self, input_count: int) -> int:
        return min(self.count, input_count)

    def make_transform(self, xp: Any) -> Transform:
        return lambda image, out: xp.copyto(out, image[:, : self.count])


@dataclass
class Logarithm(PixelOperator):
    """``log(max(x, 0) + offset)``."""

    offset: float

    def make_transform(self, xp: Any) -> Transform:
        offset = np.float32(self.offset)
        return lambda image, out: run_kernel(pixelwise.compute_logarithms, image, offset, out)


@dataclass
class UnitNorm(PixelOperator):
    """``x / sqrt(|x|² + min_norm²)``: the direction of a vector, damped near the origin."""

    min_norm: float

    def make_transform(self, xp: Any) -> Transform:
        floor = np.float32(self.min_norm**2)
        return lambda image, out: run_kernel(pixelwise.normalise_pixels, image, floor, out)


@dataclass
class FourierFeatures(PixelOperator):
    """The cosines and sines of ``x @ frequencies`` (Rahimi and Recht, 2007).

    Their local average is the kernel mean map of Gómez-Chova and others (2010), which describes
    the distribution of the surrounding spectra.
    """

    frequencies: np.ndarray

    def count_channels(self, input_count: int) -> int:
        _check_channel_count(len(self.frequencies), input_count)
        return 2 * self.frequencies.shape[1]

    def make_transform(self, xp: Any) -> Transform:
        project = make_projection(np.zeros(len(self.frequencies)), self.frequencies, xp)

        def transform(image: np.ndarray, out: np.ndarray) -> None:
            phases = allocate_image(image, self.frequencies.shape[1])
            project(image, phases)
            run_kernel(pixelwise.compute_cosines_and_sines, phases, out)

        return transform


@dataclass
class MorphologicalProfile(SpatialOperator):
    """Each channel with its openings and negated closings (Pesaresi and Benediktsson, 2001)."""

    opening_count: int

    @property
    def halo(self) -> int:
        return 2 * (2**self.opening_count - 1)

    def count_channels(self, input_count: int) -> int:
        return input_count * (1 + 2 * self.opening_count)

    def transform_image(self, image: np.ndarray, context: BlockContext) -> np.ndarray:
        return compute_profile(image, context.mask, self.opening_count)


@dataclass
class EdgeAwareMean(SpatialOperator):
    """The local mean, across weak edges of the pipeline named `guide`. See `Neighbourhood`.

    With `seeded`, the channels are classes, and seed labels are fixed as in the random walker of
    Grady (2006).
    """

    guide: str
    edge_scale: float
    power: int
    spacings: tuple[int, ...]
    seeded: bool = False

    @property
    def halo(self) -> int:
        return sum(self.spacings)

    def transform_image(self, image: np.ndarray, context: BlockContext) -> np.ndarray:
        edges = context.get_edge_map(self.guide)
        if not self.seeded or context.seed_labels is None:
            return edges.pool(image, self.spacings, self.edge_scale, self.power)
        rows, cols = np.nonzero(context.seed_labels >= 0)
        one_hot = np.arange(image.shape[1]) == context.seed_labels[rows, cols, None]
        rows, cols, one_hot = map(get_namespace(image).asarray, (rows, PADDING + cols, one_hot))
        image = copy_image(image)
        for spacing in self.spacings:
            image[rows, :, cols] = one_hot
            image = edges.pool(image, (spacing,), self.edge_scale, self.power)
        image[rows, :, cols] = one_hot
        return image


@dataclass
class LocalMoments(SpatialOperator):
    """The local mean of each channel, then its standard deviation times `deviation_weight`."""

    mean: EdgeAwareMean
    deviation_weight: float

    @property
    def halo(self) -> int:
        return self.mean.halo

    def count_channels(self, input_count: int) -> int:
        return 2 * input_count

    def transform_image(self, image: np.ndarray, context: BlockContext) -> np.ndarray:
        count = image.shape[1]
        powers = allocate_image(image, 2 * count)
        powers[:, :count] = image
        np.square(image, out=powers[:, count:])
        moments = self.mean.transform_image(powers, context)

        def convert_squares(rows: slice) -> None:
            means, squares = moments[rows, :count], moments[rows, count:]
            # The offset exceeds the difference's rounding error, which the root would amplify.
            variances = np.maximum(squares - np.float32(1 - 1e-4) * means**2, np.float32(0))
            squares[:] = np.float32(self.deviation_weight) * np.sqrt(variances)

        map_row_chunks(convert_squares, moments)
        return moments


def get_pooling(operator: Operator) -> EdgeAwareMean | None:
    """Return the edge-aware mean that `operator` is or contains."""
    inner = operator.mean if isinstance(operator, LocalMoments) else operator
    return inner if isinstance(inner, EdgeAwareMean) else None


def _check_channel_count(expected: int, actual: int) -> None:
    if expected != actual:
        raise ValueError(f"an operator for {expected} channels receives {actual}")
