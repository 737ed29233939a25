"""A map, its checks and suggestions that follow changing labels, computed in the background."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache
from sklearn.base import clone

from hypermargin.core.errors import HypermarginError
from hypermargin.core.threads import get_thread_count, thread_imap, watch_errors
from hypermargin.core.windows import Window
from hypermargin.io.labels.reader import Labels
from hypermargin.io.legend import Legend
from hypermargin.io.raster.scenes import Scene
from hypermargin.spatial.base import SceneClassifier
from hypermargin.spatial.labelling.suggestions import suggest_labels
from hypermargin.spatial.spatialboost.classifier import SpatialBoost
from hypermargin.spatial.spatialboost.preview import PreviewMapper
from hypermargin.spatial.tile_plan import select_spread_windows, split_evenly
from hypermargin.spatial.tiles import Tile, make_tile_job, predict_tile
from hypermargin.spatial.training import TrainingSet, read_training
from hypermargin.workflows.scene.accuracy.validation import TrainingJob
from hypermargin.workflows.scene.mapping import MapSettings, get_legend
from hypermargin.workflows.scene.result import MapResult
from hypermargin.workflows.scene.scan_lists import Scan

SUGGESTION_COUNT = 8

_BLOCK_SIZE = 384
_MAX_VIEW_BLOCKS = 128  # those nearest the centre of a larger view
_FIRST_BLOCK_COUNT = 8  # mapped before the checks start
_MAX_SAMPLE_BLOCKS = 24  # the estimate of a larger scene uses a sample of its map
_PREVIEW_DELAY_SECONDS = 0.2  # leaves the processors to the browser, which draws the preview


class MapBlock(NamedTuple):
    """The prediction of `model` in `window`."""

    window: Window
    tile: Tile
    model: SceneClassifier


@dataclass
class LiveUpdate:
    """The work for one version of the labels. Its results are None until they are ready."""

    labels: Labels | None
    stage: str = ""
    error: str = ""
    model: SceneClassifier | None = None
    summary: dict[str, Any] | None = None
    suggestions: np.ndarray | None = None
    mapped_fraction: float = 0
    is_previewed: bool = False
    is_view_mapped: bool = False
    is_view_truncated: bool = False
    cancellations: list[BaseException] = field(default_factory=list)
    job: TrainingJob | None = None

    def describe_status(self) -> str:
        """Return the error, the work in progress or the map's state; "" if there can be no map."""
        if self.error or self.labels is None:
            return self.error
        if not self.is_view_mapped:
            text = "Refining the map…" if self.is_previewed else "Mapping…"
            return f"{text} {self.mapped_fraction:.0%}" if self.mapped_fraction else text
        if self.is_view_truncated:
            return "The centre of the view is mapped. Move it, or export the whole map."
        return f"{self.stage}…" if self.stage else "The map is up to date."

    def record_progress(self, stage: str, done: int, total: int) -> None:
        self.check_cancellation()
        self.stage = stage

    def check_cancellation(self) -> None:
        if self.cancellations:
            raise CancelledError


class LiveMap:
    """Fits a clone of `model` to each new version of the labels, and cancels the older work.

    The view first gets a quick preview, and then the map that `classify` would make.

    Attributes
    ----------
    update : LiveUpdate
        The work for the current labels.
    revision : int
        Increases whenever a block of the map changes.
    """

    def __init__(
        self, scene: Scene, model: SceneClassifier, settings: MapSettings, options: Any, seed: int
    ) -> None:
        self.update, self.revision, self.settings = LiveUpdate(None), 0, settings
        self._scene, self._model, self._options, self._seed = scene, model, options, seed
        self._windows = split_evenly(scene.shape, _BLOCK_SIZE)
        self._view = Window.from_shape(scene.shape)
        self._blocks: LRUCache[Window, MapBlock] = LRUCache(_MAX_VIEW_BLOCKS + _MAX_SAMPLE_BLOCKS)
        self._lock = threading.Lock()
        self._preview_mapper: PreviewMapper | None = None
        self._preview_tiles: list[tuple[Window, Tile, Legend]] = []
        self._mapper, self._checker = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._submit(self._mapper, self._warm_up, LiveUpdate(None))

    @property
    def has_map(self) -> bool:
        return bool(self._blocks or self._preview_tiles)

    def set_labels(self, labels: Labels | None) -> None:
        """Start on `labels`. The old map stays until it is replaced, or there can be none."""
        update = LiveUpdate(labels if labels and len(labels.counts) > 1 else None)
        with self._lock:
            self.update.cancellations.append(CancelledError())
            self.update = update
        if update.labels is None:
            self._clear_blocks()
        else:
            self._submit(self._mapper, self._fit_model, update)

    def set_view(self, view: Window) -> None:
        """Map `view` next."""
        self._view = view
        self._submit(self._mapper, self._map_view, self.update)
        self._submit(self._mapper, self._prepare_preview, LiveUpdate(None))

    def list_tiles(self, view: Window) -> list[tuple[Window, Tile, Legend]]:
        """Return the mapped blocks that overlap `view`, without the pixels that are rejected."""
        with self._lock:
            blocks = [self._blocks[key] for key in list(self._blocks) if key.overlaps(view)]
        tiles = []
        for window, tile, model in blocks:
            assert tile.confidence is not None and tile.novelty is not None
            statistics = self.settings.make_statistics((1, 1), model.classes_)
            classes = tile.classes * statistics.is_classified(tile.confidence, tile.novelty)
            tiles.append((window, tile._replace(classes=classes), get_legend(model)))
        return tiles + [item for item in self._preview_tiles if item[0].overlaps(view)]

    def close(self) -> None:
        self.set_labels(None)
        for executor in self._mapper, self._checker:
            executor.shutdown(cancel_futures=True)

    def _submit(
        self, executor: ThreadPoolExecutor, step: Callable[[LiveUpdate], None], update: LiveUpdate
    ) -> None:
        def run_step() -> None:
            try:
                update.check_cancellation()
                with watch_errors(update.cancellations):
                    step(update)
            except CancelledError:
                pass
            except Exception as error:
                update.error, update.stage = describe_error(error), ""
                if update.model is None and update is self.update:
                    self._clear_blocks()

        executor.submit(copy_context().run, run_step)

    def _clear_blocks(self) -> None:
        with self._lock:
            self._blocks.clear()
            self._preview_tiles = []
            self.revision += 1

    def _set_preview(self, update: LiveUpdate, tiles: list[tuple[Window, Tile, Legend]]) -> None:
        with self._lock:
            update.check_cancellation()
            if tiles or self._preview_tiles:
                self._preview_tiles = tiles
                self.revision += 1

    def _warm_up(self, update: LiveUpdate) -> None:
        """Load the kernels and start the preview while the user adds classes."""
        labels = np.indices((24, 24))[1] // 12 + 1
        cube = np.random.default_rng(0).normal(labels[..., None], 1, (24, 24, 4))
        clone(self._model).fit_predict(cube, labels)
        rejects_pixels = self.settings.min_confidence or self.settings.reject_unknown
        if type(self._model) is SpatialBoost and not rejects_pixels:
            self._preview_mapper = PreviewMapper(self._model, self._scene)

    def _prepare_preview(self, update: LiveUpdate) -> None:
        if self._preview_mapper is not None:
            self._preview_mapper.prepare_view(self._view)

    def _preview_labels(self, update: LiveUpdate, training: TrainingSet, labels: Labels) -> None:
        if self._preview_mapper is None:
            return
        self._preview_mapper.prepare_view(self._view)
        windows = self._preview_mapper.predict_view(training, labels.pixels)
        self._set_preview(update, [(w, Tile(classes), labels.legend) for w, classes in windows])
        update.is_previewed = bool(windows)
        time.sleep(_PREVIEW_DELAY_SECONDS)

    def _fit_model(self, update: LiveUpdate) -> None:
        assert update.labels is not None
        training = replace(read_training(self._scene, update.labels), cache={})
        scans, labels = [Scan(self._scene, update.labels)], [update.labels]
        update.job = TrainingJob(
            scans, [self._scene], labels, training, self._options, self.settings, self._seed
        )
        self._preview_labels(update, training, update.labels)
        update.model = clone(self._model).fit_training(
            training, progress=lambda *_: update.check_cancellation()
        )
        update.stage = "Estimating accuracy"
        deque(self._map_blocks(update, self._list_view_windows()[:_FIRST_BLOCK_COUNT]), 0)
        self._submit(self._checker, self._check_labels, update)
        self._map_view(update)

    def _list_view_windows(self) -> list[Window]:
        """Return the blocks in the view, from its centre outwards."""
        view = self._view
        windows = [window for window in self._windows if window.overlaps(view)]
        return sorted(
            windows, key=lambda window: np.hypot(*np.subtract(window.centre, view.centre))
        )

    def _map_view(self, update: LiveUpdate) -> None:
        if update.model is None:
            return
        view, update.is_view_mapped = self._view, False
        windows = self._list_view_windows()
        update.is_view_truncated = len(windows) > _MAX_VIEW_BLOCKS
        windows = windows[:_MAX_VIEW_BLOCKS]
        for count, _ in enumerate(self._map_blocks(update, windows), 1):
            update.mapped_fraction = count / len(windows)
            if view != self._view:
                return
        self._set_preview(update, [])
        update.is_view_mapped = True

    def _map_blocks(self, update: LiveUpdate, windows: list[Window]) -> Iterator[MapBlock]:
        model, job = update.model, update.job
        assert model is not None and job is not None
        source, labels = job.training.sources[0], job.labels[0]

        def map_block(window: Window) -> MapBlock:
            update.check_cancellation()
            with self._lock:
                block = self._blocks.get(window)
            if block is None or block.model is not model:
                arguments = make_tile_job(source, labels.pixels, window, model.reach_)
                tile = predict_tile(model, *arguments, "confidence", self.settings.device)
                block = MapBlock(window, tile, model)
                with self._lock:
                    update.check_cancellation()
                    self._blocks[window] = block
                    self.revision += 1
            return block

        is_parallel = model._is_thread_safe() and self.settings.device == "cpu"
        worker_count = min(get_thread_count(), len(windows)) if is_parallel else 1
        return thread_imap(map_block, windows, max(worker_count, 1))

    def _check_labels(self, update: LiveUpdate) -> None:
        model, job, settings = update.model, update.job, self.settings
        assert model is not None and job is not None
        statistics = settings.make_statistics(self._scene.shape, model.classes_)
        windows = select_spread_windows(self._windows, _MAX_SAMPLE_BLOCKS)
        for window, tile, _ in self._map_blocks(update, windows):
            assert tile.confidence is not None
            statistics.add_tile(window, tile.classes, tile.confidence, None, tile.novelty)
        result = MapResult(model, job.labels[0].legend, job.scenes)
        result.statistics = statistics if statistics.valid_pixel_count else None
        result.accuracy, result.audit = job.validate_model(
            model,
            result.statistics,
            update.record_progress,
            needs_estimate=True,
            needs_all_folds=False,
        )
        update.summary = result.summary()
        update.record_progress("Choosing where to label next", 0, 1)
        update.suggestions = suggest_labels(
            model, job.training.sources[0], job.labels[0], SUGGESTION_COUNT
        )
        update.stage = ""


def describe_error(error: BaseException) -> str:
    """Return the message of a deliberate error, which has its remedy, or describe another one."""
    if isinstance(error, HypermarginError):
        return str(error)
    return f"{type(error).__name__}: {error}. Your saved labels are intact. Undo, or try again."
