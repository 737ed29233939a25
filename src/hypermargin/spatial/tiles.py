"""Tiled prediction of scenes of any size, on a CPU, a GPU or a Dask cluster."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from hypermargin.core.conversion import convert_labels
from hypermargin.core.devices import get_array_module, get_free_gpu_bytes, get_namespace, to_host
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.labels import SparseLabels, as_sparse_labels
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.threads import get_thread_count, thread_imap
from hypermargin.core.windows import ArraySource, Window, WindowSource
from hypermargin.spatial.blocks import has_data, read_block
from hypermargin.spatial.cluster import map_on_cluster
from hypermargin.spatial.covers import cover_mask
from hypermargin.spatial.distribution.novelty import NoveltyDetector
from hypermargin.spatial.tile_plan import TilePlan, plan_tiles

type Detail = Literal["classes", "confidence", "probabilities"]
"""The last field of `Tile` that is computed."""

_MAX_GPU_MEMORY_BYTES = 2**33
_MAX_CPU_TILE_SIDE = 640  # larger tiles save little halo, and balance the threads worse


class TileModel(Protocol):
    """The model interface for tiled prediction. `SceneClassifier` documents each member."""

    classes_: np.ndarray
    n_bands_: int
    bands_used_: np.ndarray
    reach_: int
    novelty_: NoveltyDetector | None

    def validate_source(self, cube: Any) -> WindowSource: ...

    def _predict_block(
        self, block: np.ndarray, seed_labels: np.ndarray | None, core: Window
    ) -> np.ndarray: ...

    def _bytes_per_pixel(self) -> int: ...

    def _maps_on_gpu(self) -> bool: ...

    def _is_thread_safe(self) -> bool: ...


class Tile(NamedTuple):
    """The prediction for one window."""

    classes: np.ndarray
    """``(rows, cols)`` class ids, 0 at nodata."""
    novelty: np.ndarray | None = None
    """float32 ``(rows, cols)`` scores, above 1 on unknown ground and NaN at nodata."""
    confidence: np.ndarray | None = None
    """float32 ``(rows, cols)`` probabilities of those classes, NaN at nodata."""
    probabilities: np.ndarray | None = None
    """float32 ``(rows, cols, k)``, NaN at nodata."""


def predict_tiles(
    model: TileModel,
    source: Any,
    labels: Any = None,
    *,
    memory: int | None = None,
    scheduler: str | None = None,
    device: str = "cpu",
    detail: Detail = "probabilities",
    progress: Progress = ignore_progress,
) -> Iterator[tuple[Window, Tile]]:
    """Validate the input eagerly, then yield each window with its tile.

    Threads read and map the next tiles while the caller handles one. They share the budget
    `memory`, in bytes. `scheduler` is a Dask scheduler address.
    """
    check_device(model, device)
    source = model.validate_source(source)
    labels = convert_labels(labels, source, getattr(model, "legend_", None))
    labels = None if labels is None else as_sparse_labels(labels, source.shape)
    windows, worker_count = _plan_model_tiles(model, source, memory, scheduler, device)
    jobs = (
        make_tile_job(source, labels, window, model.reach_, scheduler is not None)
        for window in windows
    )
    if scheduler is None:
        tiles: Iterable[Tile] = thread_imap(
            lambda job: predict_tile(model, *job, detail, device), jobs, worker_count
        )
    else:
        tiles = map_on_cluster(predict_tile, model, ((*job, detail) for job in jobs), scheduler)
    return _report_progress(windows, tiles, progress)


def _plan_model_tiles(
    model: TileModel, source: WindowSource, memory: int | None, scheduler: str | None, device: str
) -> TilePlan:
    max_workers = get_thread_count() if model._is_thread_safe() and scheduler is None else 1
    max_side: int | None = _MAX_CPU_TILE_SIDE
    if device == "cuda":
        memory = memory or min(_MAX_GPU_MEMORY_BYTES, get_free_gpu_bytes() // 2)
        max_workers, max_side = 1, None
    limits = getattr(source, "cache_limits", None)
    bytes_per_pixel = get_tile_bytes_per_pixel(model)
    return plan_tiles(
        source.shape, model.reach_, bytes_per_pixel, memory, max_workers, max_side, limits
    )


def check_device(model: TileModel, device: str) -> None:
    """Raise an error if `device` is unavailable or `model` does not support it."""
    if device == "cuda" and not model._maps_on_gpu():
        raise InputError(
            f"This method maps on the CPU only, so omit {format_option('device', device)}. "
            "SpatialBoost, the pixel SVM, its majority filter and bags of these support a GPU."
        )
    get_array_module(device)


def predict_tile(
    model: TileModel,
    source: WindowSource,
    outer: Window,
    core: Window,
    labels: SparseLabels | None,
    detail: Detail,
    device: str = "cpu",
) -> Tile:
    """Predict `core` within the window `outer` of `source`; `labels` covers `outer`."""
    block = read_block(source, outer, model.bands_used_, device)
    valid_mask = to_host(has_data(block))
    seed_labels = encode_seed_labels(labels, model.classes_, valid_mask)
    windows = cover_mask(valid_mask, core, model.reach_)
    if windows == [core]:
        return _predict_window(model, block, seed_labels, core, detail)
    shapes = [core.shape, core.shape, (*core.shape, len(model.classes_))][
        : Tile._fields.index(detail)
    ]
    tile = Tile(
        np.zeros(core.shape, model.classes_.dtype),
        *(np.full(shape, np.nan, np.float32) for shape in shapes),
    )
    for window in windows:
        region = window.expand(model.reach_, block.shape)
        part = _predict_window(
            model,
            get_namespace(block).ascontiguousarray(block[region.slices]),
            None if seed_labels is None else seed_labels[region.slices],
            window.relative_to(region),
            detail,
        )
        for out, values in zip(tile, part, strict=True):
            if out is not None:
                out[window.relative_to(core).slices] = values
    return tile


def _predict_window(
    model: TileModel,
    block: np.ndarray,
    seed_labels: np.ndarray | None,
    core: Window,
    detail: Detail,
) -> Tile:
    probabilities = model._predict_block(block, seed_labels, core)
    nodata_mask = ~has_data(block[core.slices])
    classes = get_namespace(block).asarray(model.classes_)[probabilities.argmax(axis=2)]
    classes[nodata_mask] = 0
    if detail == "classes":
        return Tile(to_host(classes))
    if detail == "confidence":
        probabilities = probabilities.max(axis=2, keepdims=True)
    novelty = apply_novelty(model, block, core, probabilities)
    probabilities[nodata_mask] = novelty[nodata_mask] = np.nan
    return Tile(
        to_host(classes),
        to_host(novelty),
        to_host(probabilities.max(axis=2)),
        to_host(probabilities) if detail == "probabilities" else None,
    )


def apply_novelty(
    model: TileModel, block: np.ndarray, core: Window, probabilities: np.ndarray
) -> np.ndarray:
    """Return the novelty in `core`, and temper its `probabilities` in place."""
    if model.novelty_ is None:
        return get_namespace(block).zeros(core.shape, np.float32)
    novelty = model.novelty_.score_block(block, core, probabilities.max(axis=2))
    model.novelty_.temper_probabilities(probabilities, novelty, len(model.classes_))
    return novelty


def encode_seed_labels(
    labels: SparseLabels | None, classes: np.ndarray, valid_mask: np.ndarray
) -> np.ndarray | None:
    """Return each pixel's index in `classes`, or −1 if it is unlabelled or nodata."""
    if labels is None:
        return None
    labels = labels.select_pixels(valid_mask[labels.rows, labels.cols])
    if len(unknown_classes := np.setdiff1d(labels.ids, classes)):
        raise InputError(
            f"The labels contain class {unknown_classes[0]}, but the model knows only "
            f"{classes.tolist()}. Remove that class from the labels, or train a model with it."
        )
    seed_labels = np.full(labels.shape, -1, dtype=np.int32)
    seed_labels[labels.rows, labels.cols] = np.searchsorted(classes, labels.ids)
    return seed_labels


def get_tile_bytes_per_pixel(model: TileModel) -> int:
    block_bytes = 4 * model.n_bands_
    # Reading copies the block before the model runs. Finished tiles wait with their results.
    working_bytes = max(block_bytes, model._bytes_per_pixel())
    return block_bytes + working_bytes + 8 * len(model.classes_) + 48


def make_tile_job(
    source: WindowSource,
    labels: SparseLabels | None,
    window: Window,
    halo: int,
    is_remote: bool = False,
) -> tuple[WindowSource, Window, Window, SparseLabels | None]:
    """Return the source, the windows and the labels for `predict_tile`."""
    outer = window.expand(halo, source.shape)
    core = window.relative_to(outer)
    tile_labels = None if labels is None else labels.crop_window(outer)
    if is_remote and isinstance(source, ArraySource):
        source, outer = ArraySource(source.cube[outer.slices]), Window.from_shape(outer.shape)
    return source, outer, core, tile_labels


def _report_progress(
    windows: list[Window], tiles: Iterable[Tile], progress: Progress
) -> Iterator[tuple[Window, Tile]]:
    progress("Mapping", 0, len(windows))
    for done, (window, tile) in enumerate(zip(windows, tiles, strict=True), 1):
        yield window, tile
        progress("Mapping", done, len(windows))
