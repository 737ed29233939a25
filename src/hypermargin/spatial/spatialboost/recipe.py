"""The default feature pipelines and learners, and the fitting of the pipelines to a scene."""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg

from hypermargin.core.scaling import compute_gain
from hypermargin.core.threads import thread_map
from hypermargin.spatial.blocks import has_data, sample_adjacent_pixels, sample_pixels
from hypermargin.spatial.planar.layout import get_pixel_view
from hypermargin.spatial.planar.pooling import EdgeMap
from hypermargin.spatial.ranges import compute_fenced_range
from hypermargin.spatial.spatialboost.least_squares import Learner
from hypermargin.spatial.spatialboost.operators import (
    EdgeAwareMean,
    FourierFeatures,
    LeadingChannels,
    Logarithm,
    MorphologicalProfile,
    Operator,
    PixelOperator,
    Projection,
    Rescale,
    UnitNorm,
)
from hypermargin.spatial.spatialboost.pipelines import (
    BANDS,
    FeatureBlock,
    Pipeline,
    apply_pixel_operators,
    transform_pixels,
)

_make_spectral_learner = partial(Learner, whiten=False, centres_per_class=4)
_make_context_learner = partial(Learner, whiten=True, centres_per_class=10)
SPECTRAL_LEARNERS = (
    _make_spectral_learner("principal components", "rbf", 0.02, 30),  # nearly linear
    _make_spectral_learner("equalised components", "exponential", 0.3, 15),
    _make_spectral_learner("MNF components", "rbf", 0.25, 5),
    _make_spectral_learner("spectral shape", "rbf", 1.0, 1.5),
)
CONTEXT_LEARNERS = (
    _make_context_learner("region mean", "rbf", 1.0, 50),
    _make_context_learner("morphological profile", "rbf", 1.3, 250),
    _make_context_learner("shape distribution", "exponential", 0.5, 1000),
)
LEARNERS = SPECTRAL_LEARNERS + CONTEXT_LEARNERS
MAX_HALO = 33
"""The halo of a model that keeps every learner."""
MAX_LIVE_CHANNELS = 250
"""Its `count_live_channels`, with many bands."""

_COMPONENT_COUNT, _GUIDE_COUNT, _SHAPE_COUNT = 32, 11, 6
_MIN_POOLED_COUNT = 14  # the channels that a context pipeline pools; more with more bands
_FREQUENCY_COUNT, _FREQUENCY_SCALE = 32, 3.5
_REGION_SPACINGS = (1, 2, 4, 8, 8, 4, 2, 1)
_PROFILE_SPACINGS = (1, 2, 4, 4, 2, 2, 1, 1)
_MIN_RELATIVE_RESOLUTION = 0.1
_SAMPLE_PIXELS, _SAMPLE_LABELS = 16_384, 1024
_SQUARE_SIZE, _SQUARE_COUNT = 16, 96


class Recipe(NamedTuple):
    """The pipelines of `LEARNERS`, and the pooling of each ensemble's margins."""

    pipelines: dict[str, Pipeline]
    spectral_pooling: EdgeAwareMean
    context_pooling: EdgeAwareMean

    @property
    def pooling_halo(self) -> int:
        return max(self.spectral_pooling.halo, self.context_pooling.halo)

    @property
    def output_names(self) -> list[str]:
        """The pipelines that the poolings and the learners read."""
        guides = [self.spectral_pooling.guide, self.context_pooling.guide]
        return list(dict.fromkeys(guides + [learner.pipeline for learner in LEARNERS]))


def fit_recipe(blocks: list[np.ndarray], spectra: np.ndarray, rng: np.random.Generator) -> Recipe:
    """Fit the operators to a scene's sample `blocks` and labelled `spectra`, without any class."""
    pipelines = _fit_spectral_pipelines(blocks, spectra)
    pipelines["guide"] = Pipeline("MNF components", [LeadingChannels(_GUIDE_COUNT)])
    sample = FeatureBlock(pipelines, _make_sample_mosaic(blocks))
    guide, shape = map(sample.compute_image, ("guide", "spectral shape"))
    edges = EdgeMap(guide, sample.mask)
    edge = _compute_median_edge(edges)
    denoised_edge = _compute_median_edge(EdgeMap(edges.pool(guide, (1,), edge, 1), sample.mask))

    def gather_pixels(image: np.ndarray) -> np.ndarray:
        return get_pixel_view(image, sample.valid_mask.shape[1])[sample.valid_mask][::3]

    def reduce_and_pool(image: np.ndarray, mean: EdgeAwareMean) -> list[Operator]:
        """Return a projection onto the principal axes of the local means, then `mean`."""
        count = min(_COMPONENT_COUNT, _MIN_POOLED_COUNT + spectra.shape[1] // 2)
        if image.shape[1] <= count:
            return [mean]
        pooled = edges.pool(image, mean.spacings[:2], mean.edge_scale, mean.power)
        origin, covariance = _compute_covariance(gather_pixels(pooled))
        axes = np.linalg.eigh(covariance)[1]
        return [_make_projection(origin, np.ones(len(axes)), axes, count), mean]

    variances = gather_pixels(shape)[:, :_SHAPE_COUNT].var(0, dtype=float)
    frequencies = rng.normal(size=(len(variances), _FREQUENCY_COUNT))
    frequencies *= _FREQUENCY_SCALE / np.sqrt(variances.sum() + 1e-12)
    to_fourier = [LeadingChannels(_SHAPE_COUNT), FourierFeatures(frequencies.astype(np.float32))]
    profile = MorphologicalProfile(3)
    region_mean = EdgeAwareMean("denoised guide", denoised_edge, 2, _REGION_SPACINGS)
    profile_mean = EdgeAwareMean("guide", edge, 2, _PROFILE_SPACINGS)
    fourier_mean = EdgeAwareMean("guide", 1.2 * edge, 1, _REGION_SPACINGS)
    profiles, fourier = profile.transform_image(guide, sample), transform_pixels(to_fourier, shape)
    pipelines |= {
        "denoised guide": Pipeline("guide", [EdgeAwareMean("guide", edge, 1, (1,))]),
        "region mean": Pipeline("MNF components", [region_mean]),
        "morphological profile": Pipeline(
            "guide", [profile, *reduce_and_pool(profiles, profile_mean)]
        ),
        "shape distribution": Pipeline(
            "spectral shape", [*to_fourier, *reduce_and_pool(fourier, fourier_mean)]
        ),
    }
    return Recipe(
        pipelines,
        EdgeAwareMean("guide", 1.5 * edge, 2, (1, 1)),
        EdgeAwareMean("guide", 3 * edge, 1, (1, 1), seeded=True),
    )


def _make_sample_mosaic(blocks: list[np.ndarray]) -> np.ndarray:
    """Place evenly spaced squares of `blocks` side by side, with a column of nodata after each."""
    squares = [
        block[top : top + _SQUARE_SIZE, left : left + _SQUARE_SIZE]
        for block in blocks
        for top in range(0, block.shape[0], _SQUARE_SIZE)
        for left in range(0, block.shape[1], _SQUARE_SIZE)
    ]
    counts = np.cumsum([np.count_nonzero(has_data(square)) for square in squares])
    # Steps of the golden ratio do not align with the rows of a grid.
    fractions = np.arange(_SQUARE_COUNT) * (5**0.5 - 1) / 2 % 1
    indices = np.unique(np.searchsorted(counts, fractions * counts[-1], side="right"))
    shape = _SQUARE_SIZE, len(indices), _SQUARE_SIZE + 1, blocks[0].shape[2]
    mosaic = np.full(shape, np.nan, np.float32)
    for position, square in enumerate(squares[index] for index in indices):
        mosaic[: square.shape[0], position, : square.shape[1]] = square
    return mosaic.reshape(_SQUARE_SIZE, -1, shape[3])


def _fit_spectral_pipelines(blocks: list[np.ndarray], spectra: np.ndarray) -> dict[str, Pipeline]:
    labelled = spectra[:: -(-len(spectra) // _SAMPLE_LABELS)]
    pixels = np.concatenate([sample_pixels(blocks, _SAMPLE_PIXELS), labelled])
    # Clipping keeps hot pixels from dominating the covariances.
    low, high = compute_fenced_range(labelled, [pixels])
    limits = 2 * low - high, 2 * high - low
    pixels = pixels.clip(*limits)
    pairs = sample_adjacent_pixels(blocks, (0, 1), _SAMPLE_PIXELS).clip(*limits)
    resolutions = _estimate_relative_resolutions(pairs)

    def fit_principal_pipelines() -> dict[str, Pipeline]:
        principal, variances = _fit_principal_components(pixels, resolutions)
        gain = (variances + 1e-4).astype(np.float32) ** -0.25  # halfway to whitening
        return {
            "principal components": Pipeline(BANDS, [principal]),
            "equalised components": Pipeline(
                "principal components", [Rescale(np.zeros_like(gain), gain)]
            ),
        }

    def fit_mnf_pipeline() -> dict[str, Pipeline]:
        black_level = np.zeros(pixels.shape[1], np.float32)
        if (is_negative := pixels.min(axis=0) < 0).any():
            black_level[is_negative] = np.quantile(pixels[:, is_negative], 0.001, 0).clip(max=0)
        gain = compute_gain(pixels.mean(axis=0, dtype=float) - black_level).astype(np.float32)
        to_log: list[PixelOperator] = [Rescale(black_level, gain), Logarithm(0.1)]
        first, second = (apply_pixel_operators(to_log, pairs[:, side]) for side in (0, 1))
        mnf = _fit_mnf(apply_pixel_operators(to_log, pixels), first - second, resolutions)
        return {"MNF components": Pipeline(BANDS, [*to_log, mnf])}

    def fit_shape_pipeline() -> dict[str, Pipeline]:
        mean_squares = np.einsum("ij,ij->j", pixels, pixels, dtype=float) / len(pixels)
        gain = compute_gain(np.sqrt(mean_squares)).astype(np.float32)
        to_shape: list[PixelOperator] = [
            Rescale(np.zeros_like(gain), gain),
            UnitNorm(0.1 * len(gain) ** 0.5),
        ]
        shape, _ = _fit_principal_components(apply_pixel_operators(to_shape, pixels), resolutions)
        return {"spectral shape": Pipeline(BANDS, [*to_shape, shape])}

    fits = fit_mnf_pipeline, fit_principal_pipelines, fit_shape_pipeline
    mnf, principal, shape = thread_map(operator.call, fits)
    return principal | mnf | shape


def _estimate_relative_resolutions(pairs: np.ndarray) -> np.ndarray:
    """Return 1 for each band, or less if it repeats values between adjacent pixels.

    A coarse band that was resampled, such as Sentinel-2's 60 m ones, appears free of noise. At
    full weight it would dominate the components, and the map would show its blocks.
    """
    change_counts = np.count_nonzero(pairs[:, 0] != pairs[:, 1], axis=0) + 1
    return np.clip(1.5 * change_counts / change_counts.max(), _MIN_RELATIVE_RESOLUTION, 1)


def _fit_principal_components(
    pixels: np.ndarray, weights: np.ndarray
) -> tuple[Projection, np.ndarray]:
    """Return the principal components and their variances, with channels of variance `weights`."""
    mean, gain, correlation = _compute_correlation(pixels)
    variances, axes = np.linalg.eigh(correlation * np.sqrt(np.outer(weights, weights)))
    projection = _make_projection(mean, gain * np.sqrt(weights), axes, _COMPONENT_COUNT)
    return projection, variances[::-1][:_COMPONENT_COUNT].clip(min=0)


def _fit_mnf(pixels: np.ndarray, differences: np.ndarray, resolutions: np.ndarray) -> Projection:
    """Fit the minimum noise fraction (Green and others, 1988) to adjacent pixels' `differences`."""
    mean, gain, correlation = _compute_correlation(pixels)
    noise = _compute_second_moments(differences) * np.outer(*[gain / resolutions] * 2) / 2
    noise += (1e-4 * noise.trace() / len(noise) + 1e-9) * np.eye(len(noise))
    return _make_projection(mean, gain, scipy.linalg.eigh(correlation, noise)[1], _COMPONENT_COUNT)


def _compute_correlation(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the channels' means, the gains that standardise them, and their correlations."""
    mean, covariance = _compute_covariance(pixels)
    std = np.sqrt(covariance.diagonal())
    gain = np.where(std > 1e-6 * np.abs(mean), compute_gain(std), 0)  # else it is rounding error
    return mean, gain, covariance * np.outer(gain, gain)


def _compute_covariance(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = pixels.mean(axis=0, dtype=float)
    return mean, _compute_second_moments(pixels - mean)


def _compute_second_moments(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(float, copy=False)
    return rows.T @ rows / max(len(rows), 1)


def _make_projection(
    mean: np.ndarray, gain: np.ndarray, ascending_axes: np.ndarray, count: int
) -> Projection:
    axes = gain[:, None] * ascending_axes[:, ::-1][:, :count]
    return Projection(mean.astype(np.float32), np.ascontiguousarray(axes, np.float32))


def _compute_median_edge(edges: EdgeMap) -> float:
    strengths = edges.get_side_strengths()
    # Resampled and synthetic scenes repeat pixels, and such pairs do not measure the noise.
    strengths = strengths[strengths > 1e-4]
    return float(np.median(strengths)) if len(strengths) else 1.0
