"""Novelty: a pixel's distance from the labelled spectra, relative to that of held-out labels."""

from dataclasses import dataclass

import numpy as np

from hypermargin.core.devices import get_namespace, map_chunks
from hypermargin.core.windows import Window
from hypermargin.evaluation.folds import assign_spatial_folds
from hypermargin.evaluation.sampling import subsample_systematic_per_group
from hypermargin.spatial.blocks import has_data, sample_pixels
from hypermargin.spatial.distribution.clustering import (
    cluster_points,
    compute_principal_axes,
    compute_squared_distances,
)
from hypermargin.spatial.training import TrainingSet

NOVELTY_HALO = 2

_MAX_CLASS_PIXELS, _SCENE_PIXELS = 200, 1024
_MAX_COMPONENTS, _PROTOTYPES_PER_CLASS = 32, 6
_VARIANCE_FLOOR = 1e-5  # relative to the mean variance of the components
_FOLD_COUNT, _THRESHOLD_QUANTILE = 3, 0.95
_MIN_THRESHOLD = 1.0  # one within-class standard deviation
_MAX_COORDINATE = 1e8  # keeps the squares finite
_CHUNK_VALUES = 2**17


@dataclass(eq=False)
class NoveltyDetector:
    """Scores pixels by their distance to the nearest prototype. A score above 1 is unknown ground.

    Attributes
    ----------
    origin, axes : ndarray of shape (n_features,) and (n_features, n_components)
        The projection to a space that is whitened within classes.
    prototypes : ndarray of shape (n_prototypes, n_components)
        The cluster centres of the classes in that space.
    threshold : float
        The distance whose score is 1. Distances below a twentieth of it count as that.
    halo : int
        From 1, the distance is the smaller of the pixel's and its 3×3 mean spectrum's. At 2, that
        distance is replaced with its 3×3 geometric mean.
    isolation_weight : float
        Whatever its neighbours, a pixel keeps this fraction of its own distance.
    error_exponent, min_error_probability : float
        The score is multiplied by twice the probability of an error, to this power.
    tempering_rate, tempering_max_excess : float
        Above a score of 1, probabilities decay to uniform at this rate, over this range of scores.
    """

    origin: np.ndarray
    axes: np.ndarray
    prototypes: np.ndarray
    threshold: float
    halo: int
    isolation_weight: float = 0.4
    error_exponent: float = 0.1
    min_error_probability: float = 1e-4
    tempering_rate: float = 3.0
    tempering_max_excess: float = 1.5

    def score_block(self, block: np.ndarray, core: Window, confidence: np.ndarray) -> np.ndarray:
        """Return the float32 scores in `core`, whose untempered `confidence` is given."""
        xp, outer = get_namespace(block), core.expand(self.halo, block.shape)
        pixels, inner = block[outer.slices], core.relative_to(outer)
        scores = self._compute_log_distances(pixels)
        if self.halo:
            own, mean = scores[0], xp.minimum(*scores)
            if self.halo > 1:
                mean = _average_neighbours(mean, has_data(pixels))
            scores = xp.maximum(mean, own + np.float32(np.log(self.isolation_weight)))[None]
        error_probability = (1 - confidence).clip(min=self.min_error_probability)
        novelty = xp.exp(scores[0][inner.slices]) * (2 * error_probability) ** self.error_exponent
        return (novelty / self.threshold).astype(np.float32, copy=False)

    def temper_probabilities(
        self, probabilities: np.ndarray, novelty: np.ndarray, class_count: int
    ) -> None:
        """Shrink the `probabilities` of novel pixels towards uniform, in place.

        The last axis of `probabilities` may hold only some of the `class_count` classes.
        """
        # Clipping keeps `weight` positive, which preserves the most probable class.
        excess = (novelty - 1).clip(0, self.tempering_max_excess)
        weight = np.exp(-self.tempering_rate * excess)[..., None]
        probabilities *= weight
        probabilities += (1 - weight) / class_count

    def _compute_log_distances(self, pixels: np.ndarray) -> np.ndarray:
        """Return an image for the pixels and, with a halo, another for their 3×3 means."""
        xp, (rows, cols, band_count) = get_namespace(pixels), pixels.shape
        arrays = self.origin, self.axes.T, -2 * self.prototypes, (self.prototypes**2).sum(axis=1)
        origin, axes, prototypes, norms = map(xp.asarray, arrays)
        margin, min_square = min(self.halo, 1), (self.threshold / 20) ** 2
        out = xp.empty((1 + margin, rows, cols), np.float32)

        def measure_chunk(chunk: slice) -> None:
            top, bottom = max(chunk.start - margin, 0), min(chunk.stop + margin, rows)
            inner = slice(chunk.start - top, chunk.stop - top)
            # Components come first, since NumPy's loops are slow along a short last axis.
            points = axes @ (pixels[top:bottom] - origin).reshape(-1, band_count).T
            points = points.reshape(-1, bottom - top, cols)
            points.clip(-_MAX_COORDINATE, _MAX_COORDINATE, out=points)
            images = [points]
            if margin:
                images.append(_average_neighbours(points, has_data(pixels[top:bottom])))
            for image, distances in zip(images, out, strict=True):
                flat = image[:, inner].reshape(len(image), -1)
                products = prototypes @ flat
                products += norms[:, None]
                squares = products.min(axis=0) + np.einsum("ij,ij->j", flat, flat)
                distances[chunk] = np.log(squares.clip(min=min_square)).reshape(-1, cols)

        row_size = cols * max(band_count, *self.prototypes.shape)
        map_chunks(measure_chunk, pixels, max(8, _CHUNK_VALUES // row_size), 6 * row_size)
        out /= 2
        return out


def _average_neighbours(images: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Return the 3×3 means over `valid_mask`, along the last two axes."""
    if not valid_mask.all():
        images = np.where(valid_mask, images, np.float32(0))
    means = _sum_neighbours(images)
    means /= _sum_neighbours(valid_mask.astype(np.float32)).clip(min=1)
    return means


def _sum_neighbours(images: np.ndarray) -> np.ndarray:
    columns = images.copy()
    columns[..., 1:, :] += images[..., :-1, :]
    columns[..., :-1, :] += images[..., 1:, :]
    sums = columns.copy()
    sums[..., 1:] += columns[..., :-1]
    sums[..., :-1] += columns[..., 1:]
    return sums


def fit_novelty_detector(training: TrainingSet, halo: int) -> NoveltyDetector:
    """Fit a detector for a classifier whose halo radius is `halo`."""
    indices = subsample_systematic_per_group(training.codes, _MAX_CLASS_PIXELS)
    spectra, codes = training.spectra[indices], training.codes[indices]
    sample = sample_pixels(training.sample(), _SCENE_PIXELS)
    # The within-class covariance needs about twice as many labels as components.
    component_count = np.clip((len(codes) - len(training.classes)) // 2, 3, _MAX_COMPONENTS)
    origin, gain, axes = compute_principal_axes(np.r_[spectra, sample], component_count)
    axes = gain[:, None] * axes
    points = (spectra - origin) @ axes
    whitening, prototypes = _fit_prototypes(points, codes)

    # Fields are found before subsampling, which disconnects them.
    fold_indices = assign_spatial_folds(training.positions, training.codes, _FOLD_COUNT)[indices]
    distances = []
    for fold in np.unique(fold_indices[fold_indices >= 0]):
        if not (is_held_out := fold_indices == fold).all():
            fitted = _fit_prototypes(points[~is_held_out], codes[~is_held_out])
            distances.append(_measure_distances(points[is_held_out], *fitted))
    distances = distances or [_measure_distances((sample - origin) @ axes, whitening, prototypes)]
    threshold = float(np.quantile(np.concatenate(distances), _THRESHOLD_QUANTILE))
    return NoveltyDetector(
        origin.astype(np.float32),
        (axes @ whitening).astype(np.float32),
        prototypes.astype(np.float32),
        max(threshold, _MIN_THRESHOLD),
        min(halo, NOVELTY_HALO),
    )


def _fit_prototypes(points: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the within-class whitening matrix, and each class's centres after whitening."""
    classes = [points[codes == code] for code in np.unique(codes)]
    residuals = np.concatenate([rows - rows.mean(axis=0) for rows in classes])
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    floor = _VARIANCE_FLOOR * (points.var(axis=0).mean() or 1)
    whitening = axes / np.sqrt(variances.clip(min=0) + floor)
    centres = [cluster_points(rows @ whitening, _PROTOTYPES_PER_CLASS, 3)[0] for rows in classes]
    return whitening, np.concatenate(centres)


def _measure_distances(
    points: np.ndarray, whitening: np.ndarray, prototypes: np.ndarray
) -> np.ndarray:
    return np.sqrt(compute_squared_distances(points @ whitening, prototypes).min(axis=1))
