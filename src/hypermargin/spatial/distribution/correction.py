"""Radiometric correction of a scene to a model's training scene, by a gain and offset per band.

Matching a scene's statistics to the training scene's is right only if both have the same class
proportions. Several corrections are therefore scored by the likelihood of the corrected pixels
under a mixture model of the training scene whose proportions are free.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from hypermargin.core.windows import CacheLimits, Window, WindowSource
from hypermargin.evaluation.sampling import subsample_systematic_per_group
from hypermargin.spatial.distribution.mixture import SpectralMixture
from hypermargin.spatial.distribution.reference import SceneReference

_MAX_GAIN = 4.0
# The weight of the training scene's proportions in those of the mixture.
_STRONG_PRIOR_WEIGHT, _PRIOR_WEIGHT, _WEAK_PRIOR_WEIGHT = 0.8, 0.3, 0.05
_FIXED_PRIOR_WEIGHT = 0.95
_MATCHING_STEP_COUNT, _START_TEMPERATURE, _COOLING_RATE = 20, 4, 0.8
_MAX_MATCHED_DISTANCE_RATIO = 4
_AVERAGING_TEMPERATURE = 0.3  # in nats a pixel
_MIN_TRANSLATION_LEAD = 0.7  # in nats a pixel, since the best of many starts can fit by chance
_SHRINKAGE_SIMILARITIES = 0.65, 0.9  # from half of the logarithm of each gain, to all of it
_MIN_RESTORING_IMPROVEMENT, _MAX_RESTORED_DIFFERENCE = 0.6, 0.25  # in nats a pixel
_MIXTURE_PIXELS_PER_CLASS, _TRANSLATION_PIXELS = 8, 256


class Correction(NamedTuple):
    """``corrected = gain * value + offset``, for each band."""

    gain: np.ndarray
    offset: np.ndarray

    def correct_spectra(self, spectra: np.ndarray) -> np.ndarray:
        return spectra * self.gain + self.offset

    def expand_bands(self, bands: np.ndarray, band_count: int) -> Correction:
        """Return this correction of `bands` as a float32 one of all `band_count` bands."""
        gain, offset = np.ones(band_count, np.float32), np.zeros(band_count, np.float32)
        gain[bands], offset[bands] = self
        return Correction(gain, offset)


class ShiftMeasurement(NamedTuple):
    """A scene's best correction, and how well its pixels fit the training scene."""

    correction: Correction
    improvement: float
    """The log-likelihood per pixel that `correction` brings, less that of free proportions."""
    similarity: float
    """The fraction of the pixels that are inliers of the training scene."""
    corrected_similarity: float
    restores_training_scene: bool
    """Whether `correction` improves the fit to that of the training scene, in its proportions."""


@dataclass(frozen=True)
class CorrectedSource:
    """A window source that applies a float32 `correction` to all bands of `source`."""

    source: WindowSource
    correction: Correction

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.source.shape

    @property
    def cache_limits(self) -> CacheLimits | None:
        return getattr(self.source, "cache_limits", None)

    def read(self, window: Window) -> np.ndarray:
        with np.errstate(over="ignore"):  # a nodata sentinel stays nodata
            block = self.source.read(window) * self.correction.gain
        block += self.correction.offset
        return block


class ShiftEstimator:
    """Compares the `spectra` of a scene with the `reference` of a training scene."""

    def __init__(self, reference: SceneReference, spectra: np.ndarray) -> None:
        # A few spectra of each class give a rare class a component.
        indices = subsample_systematic_per_group(reference.class_codes, _MIXTURE_PIXELS_PER_CLASS)
        self._mixture = SpectralMixture(
            np.r_[reference.scene_spectra, reference.class_spectra[indices]]
        )
        self._reference, self._spectra = reference, spectra.astype(float)
        self.identity = Correction(np.ones(spectra.shape[1]), np.zeros(spectra.shape[1]))

    def match_scene(self, quantile: float | None = None) -> Correction:
        """Return the correction that equates the scenes' moments, or their `quantile` ranges."""
        samples = self._spectra, self._reference.scene_spectra
        return match_statistics(*(_compute_statistics(spectra, quantile) for spectra in samples))

    def estimate_correction(self) -> Correction:
        """Return the average of the candidate corrections, weighted by their likelihood."""
        matches = list(map(self.match_scene, (0.25, 0.1, None)))
        candidates = [
            self.identity,
            *matches,
            self._match_mixture(matches[0], _STRONG_PRIOR_WEIGHT, 1),
            self._match_mixture(self.identity, _PRIOR_WEIGHT, _START_TEMPERATURE),
            self._match_mixture(self.identity, _WEAK_PRIOR_WEIGHT, _START_TEMPERATURE),
        ]
        translated = self._match_mixture(
            self._find_translation(), _WEAK_PRIOR_WEIGHT, _START_TEMPERATURE
        )
        translated_score, *scores = (
            self._score_correction(item, _STRONG_PRIOR_WEIGHT)[0]
            for item in (translated, *candidates)
        )
        if translated_score > max(scores) + _MIN_TRANSLATION_LEAD:
            average = translated
        else:
            weights = softmax(np.array(scores) / _AVERAGING_TEMPERATURE)
            average = Correction(*np.tensordot(weights, np.array(candidates), 1))
        # If the pixels still fit poorly, the ground has changed too, and with it their spread.
        similarity = self._score_correction(average, _PRIOR_WEIGHT)[1]
        gain = average.gain ** np.interp(similarity, _SHRINKAGE_SIMILARITIES, [0.5, 1])
        median = np.median(self._spectra, axis=0)
        return Correction(gain, average.correct_spectra(median) - gain * median)

    def measure_shift(self, correction: Correction) -> ShiftMeasurement:
        (score, similarity), (free_score, _), (fixed_score, _) = self._uncorrected_scores
        new_score, new_similarity = self._score_correction(correction, _PRIOR_WEIGHT)
        # A region of one rare class fits a common class better once it is corrected. The more its
        # proportions differ from the training scene's, the less an improvement therefore proves.
        improvement = new_score - score - (free_score - fixed_score)
        new_fit = self._mixture.fit_proportions(
            correction.correct_spectra(self._spectra), _FIXED_PRIOR_WEIGHT
        ).log_likelihood
        new_fixed_score = new_fit + self._compute_log_jacobian(correction)
        is_restored = (
            new_fixed_score - fixed_score > _MIN_RESTORING_IMPROVEMENT
            and abs(self._training_log_likelihood - new_fit) < _MAX_RESTORED_DIFFERENCE
        )
        return ShiftMeasurement(correction, improvement, similarity, new_similarity, is_restored)

    @cached_property
    def _uncorrected_scores(self) -> list[tuple[float, float]]:
        weights = _PRIOR_WEIGHT, _WEAK_PRIOR_WEIGHT, _FIXED_PRIOR_WEIGHT
        return [self._score_correction(self.identity, weight) for weight in weights]

    @cached_property
    def _training_log_likelihood(self) -> float:
        spectra = self._reference.scene_spectra
        return self._mixture.fit_proportions(spectra, _FIXED_PRIOR_WEIGHT).log_likelihood

    def _score_correction(self, correction: Correction, prior_weight: float) -> tuple[float, float]:
        """Return the log-likelihood per pixel and the fraction of inliers, after `correction`."""
        fit = self._mixture.fit_proportions(correction.correct_spectra(self._spectra), prior_weight)
        score = fit.log_likelihood + self._compute_log_jacobian(correction)
        return score, float(np.mean(fit.distance_ratios <= 1))

    def _compute_log_jacobian(self, correction: Correction) -> float:
        # Without the Jacobian, shrinking all pixels onto one component would score best.
        return float(self._mixture.effective_dimension * np.log(correction.gain).mean())

    def _find_translation(self) -> Correction:
        """Return the best offset that moves the scene's median onto one of the components.

        It suits a scene that one class dominates, whose moments match nothing.
        """
        offsets = self._mixture.band_means - np.median(self._spectra, axis=0)
        spectra = self._spectra[:_TRANSLATION_PIXELS]
        fits = [
            self._mixture.fit_proportions(spectra + offset, _WEAK_PRIOR_WEIGHT, _START_TEMPERATURE)
            for offset in offsets
        ]
        best = np.argmax([fit.log_likelihood for fit in fits])
        return Correction(self.identity.gain, offsets[best])

    def _match_mixture(
        self, correction: Correction, prior_weight: float, start_temperature: float
    ) -> Correction:
        """From `correction`, alternately fit the proportions and match the inliers' moments."""
        for step in range(_MATCHING_STEP_COUNT):
            temperature = max(1, start_temperature * _COOLING_RATE**step)
            fit = self._mixture.fit_proportions(
                correction.correct_spectra(self._spectra), prior_weight, temperature
            )
            is_inlier = fit.distance_ratios < _MAX_MATCHED_DISTANCE_RATIO
            if is_inlier.sum() < 2:
                break
            proportions = fit.responsibilities[is_inlier].mean(axis=0)
            correction = match_statistics(
                _compute_statistics(self._spectra[is_inlier]),
                self._mixture.compute_band_moments(proportions),
            )
        return correction


def _compute_statistics(
    spectra: np.ndarray, quantile: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each band's mean and deviation, or its median and the range between two quantiles."""
    if quantile is None:
        return spectra.mean(axis=0, dtype=float), spectra.std(axis=0, dtype=float)
    low, median, high = np.quantile(spectra, [quantile, 0.5, 1 - quantile], axis=0)
    return median, high - low


def match_statistics(source: tuple[np.ndarray, ...], target: tuple[np.ndarray, ...]) -> Correction:
    """Return the correction that maps the (location, scale) of `source` to those of `target`."""
    gain = np.ones(len(source[0]))
    np.divide(target[1], source[1], out=gain, where=(source[1] > 0) & (target[1] > 0))
    gain = gain.clip(1 / _MAX_GAIN, _MAX_GAIN)
    return Correction(gain, target[0] - gain * source[0])
