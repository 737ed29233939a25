"""Classic SpatialBoost's margins, computed only within the required distance of target pixels.

Each spatial round reads the margins one ring further out, so earlier rounds must cover a larger
area than later ones. With pixels sorted by distance from the targets, the area that a round has
covered is a prefix of that order, and extending it processes only the pixels at its boundary.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from scipy.ndimage import distance_transform_cdt

from hypermargin.boosting.learners import predict_with_probabilities
from hypermargin.core.threads import make_slices
from hypermargin.core.windows import Window
from hypermargin.spatial.blocks import has_data
from hypermargin.spatial.offsets import get_halo_radius
from hypermargin.spatial.ranges import BandScaler

_BATCH_SIZE = 16384


@dataclass(eq=False)
class Stage:
    """One accepted round."""

    learner: Any
    offsets: np.ndarray | None
    """The neighbour offsets of a spatial learner, or None for the spectral learner."""
    weight: float
    scale: float
    """The factor applied to the learner's input margins."""
    repeats: int = 1
    """The number of consecutive rounds merged into this stage, which split `weight` equally."""


def merge_repeated_stages(stages: Sequence[Stage]) -> list[Stage]:
    """Merge consecutive stages that share one zero-error learner into a single stage."""
    groups = (list(group) for _, group in groupby(stages, key=lambda stage: id(stage.learner)))
    return [
        replace(group[0], weight=sum(stage.weight for stage in group), repeats=len(group))
        for group in groups
    ]


@dataclass
class _MarginBuffer:
    """The margins after one round, for the pixels with ranks from `start` to `stop`."""

    start: int
    margins: np.ndarray

    @property
    def stop(self) -> int:
        return self.start + len(self.margins)


class MarginField:
    """The margins around the pixels in `target_mask`, within one block.

    There is one margin per class or, with `hard_margins`, one accumulated from predictions of ±1.
    """

    def __init__(
        self,
        valid_mask: np.ndarray,
        target_mask: np.ndarray,
        radius: int,
        n_classes: int,
        hard_margins: bool,
    ) -> None:
        self.radius, self.n_classes, self.hard_margins = radius, n_classes, hard_margins
        self.width = valid_mask.shape[1]
        distance = distance_transform_cdt(~target_mask, metric="chessboard").ravel()
        flat_indices = np.flatnonzero(valid_mask)
        self.order = flat_indices[np.argsort(distance[flat_indices], kind="stable")].astype(
            np.int32
        )
        self.cumulative_counts = np.cumsum(np.bincount(distance[flat_indices]))
        rank = np.full(valid_mask.shape, -1, dtype=np.int32)
        rank.ravel()[self.order] = np.arange(len(self.order))
        self.rank = np.pad(rank, radius, mode="reflect")
        self.buffers: list[_MarginBuffer] = []

    def extend_margins(
        self, stages: Sequence[Stage], block: np.ndarray, scaler: BandScaler, distance: int | None
    ) -> Iterator[np.ndarray]:
        """Apply `stages` to uncovered pixels, until the final margins extend to `distance`.

        If `distance` is None, only predictions are computed for the final stage, not margins.
        Yields each stage's predictions for the newly covered pixels, target pixels first.
        """
        halo_radii = [get_halo_radius(stage.offsets) for stage in stages]
        spectra = block.reshape(-1, block.shape[2])
        for stage_index, stage in enumerate(stages):
            remaining_halo = sum(halo_radii[stage_index + 1 :])
            if stage_index == len(self.buffers):
                self.buffers.append(_MarginBuffer(0, self._allocate_margins(0)))
            buffer = self.buffers[stage_index]
            start = buffer.stop
            stop = max(start, self._count_within((distance or 0) + remaining_halo))
            margins = self._allocate_margins(stop - start)
            predicted = np.empty(stop - start, dtype=np.intp)
            for batch in make_slices(stop - start, _BATCH_SIZE):
                ranks = np.arange(start + batch.start, start + batch.stop)
                if stage.offsets is None:
                    features = scaler(spectra[self.order[ranks]])
                else:
                    features = self._gather_features(
                        stage_index - 1, ranks, stage.offsets, stage.scale
                    )
                needs_margins = distance is not None or remaining_halo > 0
                predicted[batch], margins[batch] = self._apply_stage(stage, features, needs_margins)
            if stage_index:
                previous = self.buffers[stage_index - 1]
                margins += previous.margins[start - previous.start : stop - previous.start]
                self._evict_margins(
                    previous, (distance or 0) + remaining_halo - halo_radii[stage_index]
                )
            buffer.margins = np.concatenate([buffer.margins, margins])
            yield predicted

    def get_features(self, offsets: np.ndarray, scale: float) -> np.ndarray:
        """Return the latest margins of each target pixel's neighbours, in row-major order."""
        return self._gather_features(
            len(self.buffers) - 1, np.arange(self._count_within(0)), offsets, scale
        )

    def _apply_stage(
        self, stage: Stage, features: np.ndarray, needs_margins: bool
    ) -> tuple[np.ndarray, Any]:
        """Return the predictions of `stage` and its increments to the margins."""
        if self.hard_margins or not needs_margins:
            predicted = stage.learner.predict(features)
            return predicted, stage.weight * (2 * predicted[:, None] - 1) if needs_margins else 0
        predicted, increments = predict_with_probabilities(stage.learner, features, self.n_classes)
        increments *= -stage.weight
        increments[np.arange(len(increments)), predicted] *= -1
        return predicted, increments

    def _gather_features(
        self, stage_index: int, ranks: np.ndarray, offsets: np.ndarray, scale: float
    ) -> np.ndarray:
        buffer = self.buffers[stage_index]
        flat_indices = self.order[ranks]
        padded_indices = flat_indices + (flat_indices // self.width) * 2 * self.radius
        flat_offsets = (offsets + self.radius) @ (self.rank.shape[1], 1)
        neighbour_ranks = self.rank.ravel().take(padded_indices[:, None] + flat_offsets)
        features = buffer.margins.take(neighbour_ranks - buffer.start, axis=0, mode="clip")
        features[neighbour_ranks < 0] = 0  # nodata neighbours
        features *= np.float32(scale)
        return features.reshape(len(ranks), -1)

    def _evict_margins(self, buffer: _MarginBuffer, distance: int) -> None:
        """Drop the margins within `distance`, which the next stage no longer reads."""
        start = self._count_within(distance) if distance >= 0 else 0
        if start > buffer.start:
            buffer.start, buffer.margins = start, buffer.margins[start - buffer.start :].copy()

    def _count_within(self, distance: int) -> int:
        """Return the number of pixels within `distance` of a target pixel."""
        return int(self.cumulative_counts[min(distance, len(self.cumulative_counts) - 1)])

    def _allocate_margins(self, pixel_count: int) -> np.ndarray:
        return np.zeros((pixel_count, 1 if self.hard_margins else self.n_classes), dtype=np.float32)


def replay_stages(
    stages: Sequence[Stage],
    block: np.ndarray,
    core: Window,
    scaler: BandScaler,
    n_classes: int,
    hard_margins: bool,
) -> Iterator[np.ndarray]:
    """Yield the cumulative votes in `core` after each round, as one array updated in place."""
    valid_mask = has_data(block)
    target_mask = np.zeros_like(valid_mask)
    target_mask[core.slices] = True
    radius = max(get_halo_radius(stage.offsets) for stage in stages)
    field = MarginField(valid_mask, target_mask, radius, n_classes, hard_margins)
    rows, cols = np.nonzero(valid_mask[core.slices])
    votes = np.zeros((*core.shape, n_classes), dtype=np.float32)
    for stage, predicted in zip(
        stages, field.extend_margins(stages, block, scaler, None), strict=True
    ):
        for _ in range(stage.repeats):
            votes[rows, cols, predicted[: len(rows)]] += stage.weight / stage.repeats
            yield votes
