"""Feature pipelines: named sequences of operators, their sizes, and their evaluation on a block."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import numpy as np

from hypermargin.core.devices import get_namespace
from hypermargin.core.threads import check_cancellation
from hypermargin.spatial.blocks import has_data
from hypermargin.spatial.planar.layout import (
    allocate_image,
    allocate_like_block,
    get_pixel_view,
    make_image,
    make_row_chunks,
    pack_pixels,
    run_kernel,
    unpack_pixels,
)
from hypermargin.spatial.planar.pixelwise import transpose_block
from hypermargin.spatial.planar.pooling import EdgeMap
from hypermargin.spatial.spatialboost.operators import (
    BlockContext,
    LeadingChannels,
    Operator,
    PixelOperator,
    SpatialOperator,
    Transform,
    get_pooling,
)

BANDS = "bands"
"""The name of the block itself, as a source."""


@dataclass
class Pipeline:
    """Applies `operators` in turn to the output of the earlier pipeline named `source`."""

    source: str
    operators: list[Operator]

    @property
    def inputs(self) -> list[str]:
        """The names of its source and its guides."""
        poolings = filter(None, map(get_pooling, self.operators))
        return [self.source, *(pooling.guide for pooling in poolings)]


type Pipelines = Mapping[str, Pipeline]
"""Pipelines by name, each after its inputs."""


class PipelineSize(NamedTuple):
    """The size of a pipeline's output."""

    channel_count: int
    max_channel_count: int
    """The maximum over its operators' outputs."""
    halo: int


def measure_pipelines(pipelines: Pipelines, band_count: int) -> dict[str, PipelineSize]:
    """Return each pipeline's size. Raise ValueError if an operator does not suit its input."""
    sizes = {BANDS: PipelineSize(band_count, band_count, 0)}
    for name, pipeline in pipelines.items():
        if name in sizes or not sizes.keys() >= set(pipeline.inputs):
            raise ValueError(f"the pipeline {name[:60]!r} does not follow its inputs")
        count, _, halo = sizes[pipeline.source]
        max_count = 0 if pipeline.operators else count
        for operator in pipeline.operators:
            count = operator.count_channels(count)
            max_count = max(max_count, count)
            if pooling := get_pooling(operator):
                halo = max(halo, sizes[pooling.guide].halo)
            if isinstance(operator, SpatialOperator):
                halo += operator.halo
        sizes[name] = PipelineSize(count, max_count, halo)
    return sizes


def count_live_channels(pipelines: Pipelines, band_count: int) -> int:
    """Estimate the channels that a `FeatureBlock` holds at once, without guides and edges."""
    sizes = measure_pipelines(pipelines, band_count)
    first_count, later_count = 0, 0
    for name, pipeline in pipelines.items():
        if _is_band_transform(pipeline):
            first_count += sizes[name].channel_count
        else:
            later_count = max(later_count, sizes[name].max_channel_count)
    return first_count + 2 * later_count


def select_pipelines(pipelines: Pipelines, names: Iterable[str]) -> dict[str, Pipeline]:
    """Return the pipelines called `names`, and those that they depend on."""
    required = set(names)
    for name in reversed(list(pipelines)):
        if name in required:
            required.update(pipelines[name].inputs)
    return {name: pipeline for name, pipeline in pipelines.items() if name in required}


def apply_pixel_operators(operators: Sequence[PixelOperator], pixels: np.ndarray) -> np.ndarray:
    """Apply `operators` to finite (pixels, channels) values."""
    return unpack_pixels(transform_pixels(operators, pack_pixels(pixels)), len(pixels))


def transform_pixels(operators: Sequence[PixelOperator], image: np.ndarray) -> np.ndarray:
    """Apply `operators` to `image`, in chunks that keep the intermediate images in the cache."""
    counts = _count_channels(operators, image.shape[1])
    out, chunks = allocate_image(image, counts[-1]), make_row_chunks(image, max(counts))
    transform = _chain_operators(operators, image[chunks[0]])
    for rows in chunks:
        transform(image[rows], out[rows])
    return out


def _count_channels(operators: Sequence[PixelOperator], input_count: int) -> list[int]:
    counts = [input_count]
    for operator in operators:
        counts.append(operator.count_channels(counts[-1]))
    return counts


def _chain_operators(operators: Sequence[PixelOperator], chunk: np.ndarray) -> Transform:
    """Compose `operators` for images no larger than `chunk`, with reused intermediate images."""
    transforms = [operator.make_transform(get_namespace(chunk)) for operator in operators]
    counts = _count_channels(operators, chunk.shape[1])
    buffers = [allocate_image(chunk, count) for count in counts[1:-1]]

    def transform_chunk(image: np.ndarray, out: np.ndarray) -> None:
        images = [image, *(buffer[: len(image)] for buffer in buffers), out]
        for transform, source, target in zip(transforms, images, images[1:], strict=False):
            transform(source, target)

    return transform_chunk


class FeatureSource(BlockContext, Protocol):
    """The outputs of pipelines on one block."""

    valid_mask: np.ndarray

    def compute_image(self, name: str) -> np.ndarray: ...


class FeatureBlock:
    """Evaluates pipelines on one block. It caches an output until its dependants have run.

    Its images are planar; see `spatial.planar.layout`.
    """

    def __init__(
        self, pipelines: Pipelines, block: np.ndarray, seed_labels: np.ndarray | None = None
    ) -> None:
        self.valid_mask, self.seed_labels = has_data(block), seed_labels
        self.mask = make_image(self.valid_mask[..., None])
        self._block, self._pipelines = block, pipelines
        self._pending_names = set(pipelines)
        self._edge_maps: dict[str, EdgeMap] = {}
        self._images: dict[str, np.ndarray] = self._transform_bands(
            {
                name: pipeline.operators
                for name, pipeline in pipelines.items()
                if _is_band_transform(pipeline)
            }
        )

    def compute_image(self, name: str) -> np.ndarray:
        """Return the output of the pipeline `name`."""
        if name in self._images:
            image = self._images[name]
        elif name == BANDS:
            return self._transform_bands({name: [LeadingChannels(self._block.shape[2])]})[name]
        else:
            pipeline = self._pipelines[name]
            image = self.compute_image(pipeline.source)
            for is_pixelwise, group in groupby(pipeline.operators, _is_pixelwise):
                check_cancellation()
                operators: list[Any] = list(group)
                if is_pixelwise:
                    image = transform_pixels(operators, image)
                else:
                    for operator in operators:
                        image = operator.transform_image(image, self)
        self._pending_names.discard(name)
        self._images[name] = image
        required = self._pending_names.union(
            *(self._pipelines[other].inputs for other in self._pending_names)
        )
        self._images = {key: value for key, value in self._images.items() if key in required}
        return image

    def compute_features(self, name: str) -> np.ndarray:
        """Return a (rows, cols, channels) view of `compute_image`."""
        return get_pixel_view(self.compute_image(name), self.valid_mask.shape[1])

    def get_edge_map(self, guide: str) -> EdgeMap:
        if guide not in self._edge_maps:
            self._edge_maps[guide] = EdgeMap(self.compute_image(guide), self.mask)
        return self._edge_maps[guide]

    def _transform_bands(self, chains: Mapping[str, Sequence[Any]]) -> dict[str, np.ndarray]:
        """Apply each chain of pixel operators to the block, which is converted chunk by chunk."""
        block, band_count = self._block, self._block.shape[2]
        counts = {name: _count_channels(chain, band_count) for name, chain in chains.items()}
        chunks = make_row_chunks(self.mask, max(map(max, counts.values()), default=band_count))
        bands = allocate_like_block(block[chunks[0]], band_count)
        transforms = {name: _chain_operators(chain, bands) for name, chain in chains.items()}
        images = {name: allocate_image(self.mask, counts[name][-1]) for name in chains}
        for rows in chunks:
            check_cancellation()
            chunk = bands[: rows.stop - rows.start]
            run_kernel(transpose_block, get_namespace(block).ascontiguousarray(block[rows]), chunk)
            for name, transform in transforms.items():
                transform(chunk, images[name][rows])
        return images


def _is_band_transform(pipeline: Pipeline) -> bool:
    """Return whether `pipeline` is a function of each pixel's own bands."""
    return pipeline.source == BANDS and all(map(_is_pixelwise, pipeline.operators))


def _is_pixelwise(operator: Operator) -> bool:
    return isinstance(operator, PixelOperator)
