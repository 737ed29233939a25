"""A quick approximation of SpatialBoost's map in one window, while the labels keep changing.

Its recipe is fitted to the scene alone, whereas a model's also sees the labelled spectra. So the
features of the window and of earlier labels can be kept, and only the machines are fitted again.
"""

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from hypermargin.core.labels import SparseLabels
from hypermargin.core.sampling import SAMPLE_PIXELS
from hypermargin.core.threads import get_thread_count, make_slices, thread_map
from hypermargin.core.windows import Window, WindowSource
from hypermargin.spatial.blocks import read_block, read_sample, sample_pixels
from hypermargin.spatial.planar.layout import make_image
from hypermargin.spatial.planar.pooling import EdgeMap
from hypermargin.spatial.spatialboost.classifier import SpatialBoost, spawn_generators
from hypermargin.spatial.spatialboost.feature_table import FeatureTable, extend_feature_table
from hypermargin.spatial.spatialboost.pipelines import FeatureBlock
from hypermargin.spatial.spatialboost.recipe import MAX_HALO, Recipe, fit_recipe
from hypermargin.spatial.tiles import encode_seed_labels
from hypermargin.spatial.training import TrainingSet

MAX_SIDE = 640  # the features take about 1 kB a pixel

_MARGIN = 32  # so that a small movement of the view needs no new features
_MIN_STRIP_ROWS = 128


class _StoredFeatures:
    """The features in the window `outer` around `core`, in the role of a `FeatureBlock`."""

    def __init__(self, source: WindowSource, bands: np.ndarray, recipe: Recipe, core: Window):
        self.core, self.outer = core, core.expand(recipe.pooling_halo, source.shape)
        window = core.expand(MAX_HALO, source.shape)
        block = FeatureBlock(recipe.pipelines, read_block(source, window, bands))
        slices = self.outer.relative_to(window).slices
        self.valid_mask = block.valid_mask[slices]
        self.mask = make_image(self.valid_mask[..., None])
        self.seed_labels: np.ndarray | None = None
        self._images = {
            name: make_image(block.compute_features(name)[slices]) for name in recipe.output_names
        }

    def compute_image(self, name: str) -> np.ndarray:
        return self._images[name]

    def get_edge_map(self, guide: str) -> EdgeMap:
        return EdgeMap(self._images[guide], self.mask)


class PreviewMapper:
    """Previews the unfitted `model` on `source`, whose sample has data. It is not thread-safe."""

    def __init__(self, model: SpatialBoost, source: WindowSource) -> None:
        self._model, self._source = model, source
        sample, self._bands = read_sample([source], SAMPLE_PIXELS)
        rng = spawn_generators(model.random_state)[0]
        self._recipe = fit_recipe(sample, sample_pixels(sample, 1024), rng)
        self._window: Window | None = None
        self._strips: list[_StoredFeatures] = []
        self._table: FeatureTable | None = None

    def prepare_view(self, view: Window) -> None:
        """Compute the features of `view`, or of its centre if it is larger than `MAX_SIDE`."""
        shape = self._source.shape
        row, col = map(int, view.intersect(Window.from_shape(shape)).centre)
        required = view.intersect(Window(row, col, row, col).expand(MAX_SIDE // 2 - _MARGIN, shape))
        if min(required.shape) <= 0 or (
            self._window and self._window.intersect(required) == required
        ):
            return
        window = required.expand(_MARGIN, shape)
        height = max(_MIN_STRIP_ROWS, -(-window.shape[0] // get_thread_count()))
        cores = [
            window._replace(top=window.top + rows.start, bottom=window.top + rows.stop)
            for rows in make_slices(window.shape[0], height)
        ]
        self._window, self._strips = None, []
        self._strips = thread_map(
            lambda core: _StoredFeatures(self._source, self._bands, self._recipe, core), cores
        )
        self._window = window

    def predict_view(
        self, training: TrainingSet, labels: SparseLabels
    ) -> list[tuple[Window, np.ndarray]]:
        """Return the class ids in the prepared windows; none if `training` has other bands."""
        if training.shapes[0] != self._source.shape or list(training.bands) != list(self._bands):
            return []
        self._table = extend_feature_table(self._table, training, self._recipe)
        cache = {(FeatureTable, self._model.random_state): self._table}
        model = clone(self._model).fit_training(
            replace(training, cache=cache, needs_statistics=False)
        )

        def predict_strip(strip: _StoredFeatures) -> tuple[Window, np.ndarray]:
            strip_labels, core = (
                labels.crop_window(strip.outer),
                strip.core.relative_to(strip.outer),
            )
            strip.seed_labels = encode_seed_labels(strip_labels, model.classes_, strip.valid_mask)
            classes = model.classes_[model._predict_features(strip, core).argmax(axis=2)]
            return strip.core, classes * strip.valid_mask[core.slices]

        return thread_map(predict_strip, self._strips)
