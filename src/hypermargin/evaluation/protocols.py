"""Sampling protocols: ways to split a scene's ground truth into training and test pixels."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

from hypermargin.core.errors import InputError
from hypermargin.core.windows import Window
from hypermargin.evaluation.folds import find_fields

TrainingSampler = Callable[[np.ndarray, np.random.Generator], np.ndarray]
"""A function from the ground truth and a random generator to a mask of the training pixels."""

_EXAMPLE_NAMES = (
    "polygons, per_class_30, per_class_5pct, patches_20, patches_3pct, fields or blocks_16"
)
_DEFAULT_BUFFERS = {"blocks": 3, "polygons": 2}
_POLYGON_RADIUS = 2
_POLYGON_DEPTH_PERCENTILE = 80


def split_labels(
    truth: np.ndarray, protocol: str, random_state: Any = 0, *, buffer: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Draw training and test label maps from `truth`, where 0 is unlabelled.

    Labelled pixels within `buffer` pixels of a training pixel are in neither map. `buffer`
    defaults to 3 for the blocks protocol, to 2 for polygons, and to 0 otherwise.
    """
    sample_training = parse_protocol(protocol)
    training_mask = sample_training(truth, np.random.default_rng(random_state)) & (truth != 0)
    if buffer is None:
        buffer = _DEFAULT_BUFFERS.get(protocol.partition("_")[0], 0)
    buffered_mask = _dilate_mask(training_mask, buffer)
    return np.where(training_mask, truth, 0), np.where(buffered_mask, 0, truth)


def parse_protocol(name: str) -> TrainingSampler:
    """Return the sampler for a protocol `name` such as ``per_class_30``."""
    match = re.fullmatch(r"([a-z_]+?)(?:_(?:([1-9]\d*)|(\d+(?:\.\d+)?)(?:pct|%)))?", name)
    prefix, count, percent = match.groups() if match else ("", None, None)
    fraction = float(percent or 0) / 100
    if prefix == "per_class" and count:
        return partial(_sample_pixels, get_count=partial(_cap_count_at_half, int(count)))
    if prefix == "per_class" and 0 < fraction < 1:
        return partial(_sample_pixels, get_count=partial(_convert_fraction_to_count, fraction, 1))
    if prefix == "patches" and not percent:
        return partial(
            _sample_patches, get_count=partial(_cap_count_at_half, int(count or 20)), radius=2
        )
    if prefix == "patches" and 0 < fraction < 1:
        return partial(
            _sample_patches, get_count=partial(_convert_fraction_to_count, fraction, 2), radius=1
        )
    if prefix == "blocks" and not percent:
        return partial(_sample_blocks, block_size=int(count or 16))
    if prefix == "polygons" and not percent:
        return partial(_sample_polygons, polygon_count=int(count or 3))
    if name == "fields":
        return _sample_fields
    raise InputError(f"There is no protocol named {name!r}. Use one like {_EXAMPLE_NAMES}.")


def _cap_count_at_half(count: int, class_size: int) -> int:
    return max(1, min(count, class_size // 2))


def _convert_fraction_to_count(fraction: float, min_count: int, class_size: int) -> int:
    return max(1, min(max(min_count, round(fraction * class_size)), class_size - 1))


def _sample_pixels(
    truth: np.ndarray, rng: np.random.Generator, get_count: Callable[[int], int]
) -> np.ndarray:
    """Sample ``get_count(class_size)`` random pixels of each class."""
    flat_indices = np.flatnonzero(truth)
    classes = truth.flat[flat_indices]
    training_mask = np.zeros(truth.shape, dtype=bool)
    for label in np.unique(classes):
        class_indices = flat_indices[classes == label]
        selected = rng.choice(class_indices, get_count(len(class_indices)), replace=False)
        training_mask.flat[selected] = True
    return training_mask


def _sample_patches(
    truth: np.ndarray, rng: np.random.Generator, get_count: Callable[[int], int], radius: int
) -> np.ndarray:
    """Sample random centres and the pixels within `radius` of them, as in Kyriakidis (2015)."""
    return _dilate_mask(_sample_pixels(truth, rng, get_count), radius)


def _sample_polygons(truth: np.ndarray, rng: np.random.Generator, polygon_count: int) -> np.ndarray:
    """Sample `polygon_count` squares of each class, clipped to the class. They may overlap.

    Centres are pixels whose square contains no other label. If under a fifth of the class is that
    far from its boundary, they come from the innermost fifth.
    """
    training_mask = np.zeros(truth.shape, dtype=bool)
    for label in np.unique(truth[truth != 0]):
        class_mask = truth == label
        depths = ndimage.distance_transform_cdt(class_mask, "chessboard")[class_mask]
        min_depth = min(_POLYGON_RADIUS + 1, np.percentile(depths, _POLYGON_DEPTH_PERCENTILE))
        candidates = np.argwhere(class_mask)[depths >= min_depth]
        for row, col in rng.choice(candidates, min(polygon_count, len(candidates)), replace=False):
            square = Window(row, col, row + 1, col + 1).expand(_POLYGON_RADIUS, truth.shape)
            training_mask[square.slices] |= class_mask[square.slices]
    return training_mask


def _sample_fields(truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample half of each class's connected fields. A class with one field has no test pixels."""
    positions, classes = np.argwhere(truth), truth[truth != 0]
    fields = find_fields(positions, classes)
    training_mask = np.zeros(truth.shape, dtype=bool)
    for label in np.unique(classes):
        class_fields = rng.permutation(np.unique(fields[classes == label]))
        selected = class_fields[: max(1, len(class_fields) // 2)]
        training_mask[tuple(positions[np.isin(fields, selected)].T)] = True
    return training_mask


def _sample_blocks(truth: np.ndarray, rng: np.random.Generator, block_size: int) -> np.ndarray:
    """Sample square blocks of a grid until half of the blocks that contain each class are used."""
    positions, classes = np.argwhere(truth), truth[truth != 0]
    rows, cols = ((positions + rng.integers(block_size, size=2)) // block_size).T
    blocks = rows * (cols.max() + 1) + cols
    state = np.zeros(blocks.max() + 1, dtype=np.int8)  # 1: training, -1: test, 0: unassigned
    labels, class_sizes = np.unique(classes, return_counts=True)
    for label in labels[np.argsort(class_sizes, kind="stable")]:  # rarest class first
        class_blocks = rng.permutation(np.unique(blocks[classes == label]))
        unassigned = class_blocks[state[class_blocks] == 0]
        target_count = max(1, len(class_blocks) // 2)
        missing_count = max(0, target_count - np.count_nonzero(state[class_blocks] == 1))
        state[unassigned[:missing_count]], state[unassigned[missing_count:]] = 1, -1
        if not (state[class_blocks] == 1).any():
            state[class_blocks[0]] = 1
    training_mask = np.zeros(truth.shape, dtype=bool)
    training_mask[tuple(positions[state[blocks] == 1].T)] = True
    return training_mask


def _dilate_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    return ndimage.maximum_filter(mask, size=2 * radius + 1) if radius else mask
