"""Active learning: the pixels whose labels would help a scene classifier most."""

from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from hypermargin.core.conversion import convert_labels
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.labels import SparseLabels, as_sparse_labels
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.threads import get_thread_count, thread_imap
from hypermargin.core.windows import Window, WindowSource
from hypermargin.spatial.base import SceneClassifier
from hypermargin.spatial.blocks import has_data, read_block
from hypermargin.spatial.labelling.components import (
    ComponentProjection,
    average_neighbours,
    measure_edges,
)
from hypermargin.spatial.tile_plan import select_spread_windows, split_evenly
from hypermargin.spatial.tiles import make_tile_job, predict_tile

MAX_COUNT = 1000

_WINDOW_SIZE, _MAX_WINDOW_COUNT = 384, 16
_CANDIDATE_COUNT = 2000
_NOVELTY_EXPONENT, _COVERAGE_EXPONENT = 0.5, 0.3
_EDGE_RATIO, _EDGE_EXPONENT = 3.5, 8  # a gradient of this many medians halves a pixel's score
_SPECTRAL_SCALE, _SPECTRAL_QUANTILE, _SPATIAL_SCALE = 5, 0.1, 1.5
_MIN_DISTANCE, _CROWDING_FACTOR = 3, 1e-9


class _Candidates(NamedTuple):
    """Pixels with the utility of a label there, and their keys for priority sampling."""

    positions: np.ndarray
    spectra: np.ndarray
    purities: np.ndarray
    utilities: np.ndarray
    priorities: np.ndarray


def suggest_labels(
    model: SceneClassifier,
    cube: Any,
    labels: Any,
    count: int,
    mask: Any = None,
    *,
    progress: Progress = ignore_progress,
) -> np.ndarray:
    """Choose the pixels to label next: uncertain, novel, spread out, and away from edges.

    Parameters
    ----------
    model : SceneClassifier
        A classifier that was fitted on `labels`, such as `SpatialBoost`.
    cube : array-like of shape (rows, cols, bands), or scene
        The image, with NaN for nodata, or the result of `read_scene`.
    labels : array-like of shape (rows, cols), or None
        The labels so far, with 0 for unlabelled. These pixels are never chosen.
    count : int
        The number of pixels, up to 1,000.
    mask : array-like of shape (rows, cols), default None
        If given, only pixels where it is true or nonzero are chosen.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    positions : ndarray of shape (count, 2)
        Rows and columns, the most useful first. There are fewer only if no more pixels qualify.

    Examples
    --------
    >>> import numpy as np
    >>> import hypermargin as hm
    >>> truth = np.kron([[1, 2], [2, 1]], np.ones((16, 16), int))
    >>> cube = truth[..., None] + np.random.default_rng(0).normal(0, 0.5, (32, 32, 4))
    >>> labels = np.zeros_like(truth)
    >>> labels[4, ::5] = truth[4, ::5]
    >>> model = hm.SpatialBoost().fit(cube, labels)
    >>> hm.suggest_labels(model, cube, labels, 5).shape
    (5, 2)
    """
    check_suggestion_count(count, "count")
    if not isinstance(model, SceneClassifier):
        raise InputError(
            f"{type(model).__name__} is not a scene classifier. Give a fitted one, such as "
            "SpatialBoost or the model of a result."
        )
    source = model.validate_source(cube)
    if labels is None:
        labels = SparseLabels.from_chunks(source.shape, [])
    labels = as_sparse_labels(convert_labels(labels, source, model.legend_), source.shape)
    mask = np.broadcast_to(True, source.shape[:2]) if mask is None else _check_mask(mask, source)
    windows = [w for w in split_evenly(source.shape, _WINDOW_SIZE) if mask[w.slices].any()]
    parts: list[_Candidates] = []
    eligible_count, window_count = 0, len(windows)
    worker_count = get_thread_count() if model._is_thread_safe() else 1
    score_window = partial(_score_window, model, source, labels, mask)
    while windows and eligible_count < count:  # a sample of the windows usually suffices
        batch = select_spread_windows(windows, _MAX_WINDOW_COUNT)
        results = thread_imap(score_window, batch, min(worker_count, len(batch)))
        for done, (candidates, pixel_count) in enumerate(results, 1):
            parts.append(candidates)
            eligible_count += pixel_count
            progress("Choosing where to label next", done, len(batch))
        windows = sorted(set(windows) - set(batch))
    if not eligible_count:
        return np.empty((0, 2), np.int64)
    area_per_label = eligible_count * window_count / len(parts) / (len(labels.ids) + count)
    candidates = _Candidates(*map(np.concatenate, zip(*parts, strict=True)))
    return _select_covering_pixels(candidates, count, _SPATIAL_SCALE**2 * area_per_label)


def check_suggestion_count(count: Any, name: str) -> None:
    if not isinstance(count, Integral) or not 1 <= int(count) <= MAX_COUNT:
        raise InputError(
            f"{format_option(name, count)} is invalid. Give a whole number from 1 to {MAX_COUNT:,}."
        )


def _check_mask(mask: Any, source: WindowSource) -> np.ndarray:
    mask = np.ma.filled(np.asanyarray(mask), 0)
    if mask.shape != source.shape[:2] or mask.dtype.kind not in "buif":
        raise InputError(
            f"mask is {mask.dtype} of shape {mask.shape}. Give booleans of the scene's shape, "
            f"{source.shape[:2]}."
        )
    return np.asarray((mask != 0) & (mask == mask))


def _score_window(
    model: SceneClassifier,
    source: WindowSource,
    labels: SparseLabels,
    mask: np.ndarray,
    window: Window,
) -> tuple[_Candidates, int]:
    """Return the candidates of highest priority in `window`, and the number of eligible pixels."""
    outer = window.expand(1, source.shape)
    block = read_block(source, outer, model.bands_used_)
    valid_mask, core = has_data(block), window.relative_to(outer).slices
    is_eligible = np.zeros_like(valid_mask)
    is_eligible[core] = (valid_mask & (labels.crop_window(outer).make_array() == 0))[core]
    is_eligible &= mask[outer.slices]
    if not is_eligible.any():
        return _Candidates(np.empty((0, 2), np.int64), block[is_eligible], *np.empty((3, 0))), 0
    tile = predict_tile(model, *make_tile_job(source, labels, outer, model.reach_), "probabilities")
    assert tile.probabilities is not None and tile.novelty is not None
    second, first = np.moveaxis(np.sort(np.nan_to_num(tile.probabilities))[..., -2:], 2, 0)
    uncertainty = (1.0 - first + second)[..., None]
    uncertainty = (uncertainty + average_neighbours(uncertainty, valid_mask))[is_eligible, 0] / 2
    utilities = uncertainty.clip(min=1e-6) * (tile.novelty[is_eligible] + 1e-3) ** _NOVELTY_EXPONENT
    edge_ratios = measure_edges(block)[is_eligible].clip(max=100)
    priorities = utilities / (1 - np.random.default_rng(window).random(len(utilities)))
    indices = np.argsort(-priorities)[: _CANDIDATE_COUNT + 1]
    positions = np.argwhere(is_eligible)[indices]
    candidates = _Candidates(
        np.add(positions, outer[:2]),
        block[tuple(positions.T)],
        1 / (1 + (edge_ratios[indices] / _EDGE_RATIO) ** _EDGE_EXPONENT),
        utilities[indices],
        priorities[indices],
    )
    return candidates, len(utilities)


def _select_covering_pixels(
    candidates: _Candidates, count: int, spatial_variance: float
) -> np.ndarray:
    """Greedily take the pixel that is useful itself and resembles the most remaining utility."""
    # Priority sampling (Duffield, Lund and Thorup, 2007): the weights represent all pixels.
    order = np.argsort(-candidates.priorities)
    threshold = candidates.priorities[order[_CANDIDATE_COUNT:]].max(initial=0)
    positions, spectra, purities, utilities, _ = (x[order[:_CANDIDATE_COUNT]] for x in candidates)
    weights, scores = np.maximum(utilities, threshold), utilities * purities
    features = ComponentProjection.from_spectra(spectra).project_spectra(spectra)
    spectral, spatial = (cdist(x, x, "sqeuclidean") for x in (features, positions))
    spectral /= _SPECTRAL_SCALE * np.quantile(spectral[::10], _SPECTRAL_QUANTILE) or 1
    similarity = np.exp(-(spectral + spatial / (2 * spatial_variance)).clip(max=30))
    is_free, selected = np.ones(len(scores), bool), []
    for _ in range(min(count, len(scores))):
        gains = scores * (similarity @ weights) ** _COVERAGE_EXPONENT
        selected.append(index := np.where(is_free, gains, -1).argmax())
        is_free[index] = False
        weights *= 1 - similarity[index]
        scores *= 1 - similarity[index]
        scores[spatial[index] < _MIN_DISTANCE**2] *= _CROWDING_FACTOR
    return np.asarray(positions[selected], np.int64)
