"""The features of the labelled pixels. No class informs them, so refits can share them."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.threads import get_thread_count, thread_imap
from hypermargin.evaluation.sampling import subsample_stratified
from hypermargin.spatial.blocks import sample_pixels
from hypermargin.spatial.planar.layout import get_pixel_view, make_image
from hypermargin.spatial.planar.pooling import EdgeMap
from hypermargin.spatial.spatialboost.pipelines import FeatureBlock, measure_pipelines
from hypermargin.spatial.spatialboost.recipe import SPECTRAL_LEARNERS, Recipe, fit_recipe
from hypermargin.spatial.training import Patch, TrainingSet

_MAX_ROWS = 12_000
_MAX_NEIGHBOUR_PIXELS = 100_000
_MAX_WORKERS = 4  # each holds the images of a patch
_SAMPLE_PIXELS = 2048
_STAGE = "Computing features around labels"


@dataclass
class FeatureTable:
    """The outputs of the learners' pipelines at labelled pixels, and on a sample of the scene."""

    recipe: Recipe
    keys: np.ndarray
    """The ascending `TrainingSet.keys` of the labelled pixels."""
    cells: np.ndarray
    """(labelled pixels, side, side) rows of `features` around each; −1 for nodata."""
    features: dict[str, np.ndarray]
    pooled: dict[str, np.ndarray]
    """The spectral features of each labelled pixel, pooled as the spectral margins are."""
    sample: dict[str, np.ndarray]

    @property
    def halo(self) -> int:
        return self.cells.shape[1] // 2

    def find_rows(self, keys: np.ndarray) -> np.ndarray:
        """Return the index of each of `keys` in this table, or −1."""
        return find_keys(self.keys, keys)

    def get_features(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.features[name][self.cells[rows, self.halo, self.halo]]


class CellMosaic:
    """The cells of some rows of a `FeatureTable`, side by side, in the role of a `FeatureBlock`."""

    def __init__(self, table: FeatureTable, rows: np.ndarray, seed_labels: np.ndarray) -> None:
        self._table, self._indices = table, self.arrange_cells(table.cells[rows])
        self.valid_mask = self._indices >= 0
        self.seed_labels: np.ndarray | None = self.arrange_cells(seed_labels)
        self.mask = make_image(self.valid_mask[..., None])

    @staticmethod
    def arrange_cells(cells: np.ndarray) -> np.ndarray:
        return cells.transpose(1, 0, 2).reshape(cells.shape[1], -1)

    def compute_image(self, name: str) -> np.ndarray:
        return make_image(self._table.features[name][self._indices])

    def get_edge_map(self, guide: str) -> EdgeMap:
        return EdgeMap(self.compute_image(guide), self.mask)


def find_keys(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the index of each of `keys` in `sorted_keys`, or −1."""
    indices = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == keys, indices, -1)


def get_cached_table(training: TrainingSet, random_state: Any) -> FeatureTable | None:
    """Return the table that an earlier fit with `random_state` left in `training`, if any."""
    if training.cache is None or not isinstance(random_state, Integral):
        return None
    return training.cache.get((FeatureTable, random_state))


def make_feature_table(
    training: TrainingSet, random_state: Any, rng: np.random.Generator, progress: Progress
) -> FeatureTable:
    """Fit the recipe and compute its features, unless `training` has them for all its classes."""
    table, class_count = get_cached_table(training, random_state), len(training.classes)
    if table and len(np.unique(training.codes[table.find_rows(training.keys) >= 0])) == class_count:
        return table
    is_shared = table is None and training.cache is not None
    recipe = fit_recipe(training.sample(), training.spectra, rng)
    table = _compute_table(training, recipe, is_shared, rng, progress)
    if is_shared and training.cache is not None and isinstance(random_state, Integral):
        training.cache[FeatureTable, random_state] = table
    return table


def extend_feature_table(
    table: FeatureTable | None, training: TrainingSet, recipe: Recipe
) -> FeatureTable:
    """Return a table of `training` without neighbours, computing only what `table` lacks."""
    rng, keys = np.random.default_rng(0), training.keys
    rows = subsample_labels(training.codes, _MAX_ROWS, rng)
    is_new = np.isin(keys, keys[rows])
    sources = []
    if table is not None:
        is_new &= table.find_rows(keys) < 0
        sources.append((table, np.flatnonzero(np.isin(table.keys, keys[rows]))))
    if is_new.any():
        added = _compute_table(
            training.reweight_pixels(is_new), recipe, False, rng, ignore_progress
        )
        sources.append((added, np.arange(len(added.keys))))
    order = np.argsort(np.concatenate([source.keys[indices] for source, indices in sources]))
    features = {
        name: np.concatenate([source.get_features(name, indices) for source, indices in sources])[
            order
        ]
        for name in recipe.output_names
    }
    pooled = {
        name: np.concatenate([source.pooled[name][indices] for source, indices in sources])[order]
        for name in sources[0][0].pooled
    }
    cells = np.arange(len(order)).reshape(-1, 1, 1)
    return FeatureTable(recipe, np.sort(keys[rows]), cells, features, pooled, sources[0][0].sample)


def subsample_labels(codes: np.ndarray, max_count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `max_count` indices or one a class, in proportion to the root of each class's size."""
    max_count = max(max_count, codes.max() + 1)
    return subsample_stratified(codes, max_count, rng, size_exponent=0.5, redraw_ties=True)


def _compute_table(
    training: TrainingSet,
    recipe: Recipe,
    needs_neighbours: bool,
    rng: np.random.Generator,
    progress: Progress,
) -> FeatureTable:
    rows = subsample_labels(training.codes, _MAX_ROWS, rng)
    subset = training.reweight_pixels(np.bincount(rows, minlength=len(training.codes)))
    halo = recipe.pooling_halo if needs_neighbours else 0
    if halo and len(np.unique(subset.list_neighbour_keys(halo))) > _MAX_NEIGHBOUR_PIXELS:
        halo = 0
    names = recipe.output_names
    sizes = measure_pipelines(recipe.pipelines, len(training.bands))
    pooled = {
        name: np.empty((len(rows), sizes[name].channel_count), np.float32)
        for name, *_ in SPECTRAL_LEARNERS
    }

    def read_patch(patch: Patch) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        block, offsets = FeatureBlock(recipe.pipelines, patch.block), np.arange(2 * halo + 1)
        cell_rows = patch.rows[:, None, None] + offsets[:, None]
        cell_cols = patch.cols[:, None, None] + offsets
        is_required = np.zeros(np.add(block.valid_mask.shape, 2 * halo), bool)
        is_required[cell_rows, cell_cols] = True
        is_required &= np.pad(block.valid_mask, halo)
        indices = np.full(is_required.shape, -1, np.int32)
        indices[is_required] = np.arange(np.count_nonzero(is_required))
        pixels = tuple(axis - halo for axis in np.nonzero(is_required))
        features = []
        for name in names:
            image = block.compute_image(name)
            features.append(get_pixel_view(image, patch.block.shape[1])[pixels])
            if name in pooled:
                image = recipe.spectral_pooling.transform_image(image, block)
                view = get_pixel_view(image, patch.block.shape[1])
                pooled[name][patch.index] = view[patch.rows, patch.cols]
        return patch.index, indices[cell_rows, cell_cols], features

    cells, parts, done = np.empty((len(rows), 2 * halo + 1, 2 * halo + 1), np.int32), [], 0
    worker_count = min(get_thread_count(), _MAX_WORKERS)
    patches = subset.patches(halo + max(sizes[name].halo for name in names))
    progress(_STAGE, 0, len(rows))
    pixel_count = 0
    for index, patch_cells, features in thread_imap(read_patch, patches, worker_count):
        cells[index] = np.where(patch_cells < 0, -1, patch_cells + pixel_count)
        parts.append(features)
        pixel_count, done = pixel_count + len(features[0]), done + len(index)
        progress(_STAGE, done, len(rows))
    pixels = sample_pixels(training.sample(), _SAMPLE_PIXELS)[None]
    sample = FeatureBlock(recipe.pipelines, pixels)
    return FeatureTable(
        recipe,
        subset.keys,
        cells,
        dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True)),
        pooled,
        {name: sample.compute_features(name)[0] for name, *_ in SPECTRAL_LEARNERS},
    )
