"""Statistics of the training pixels, for band scaling and for detecting other units."""

import numpy as np
from scipy.spatial.distance import cdist

from hypermargin.core.devices import get_namespace
from hypermargin.core.errors import InputError, OutOfRangeError
from hypermargin.core.formatting import format_option
from hypermargin.core.scaling import compute_gain
from hypermargin.spatial.blocks import sample_pixels
from hypermargin.spatial.training import TrainingSet

_N_REFERENCE_SPECTRA = 512
_CANDIDATE_SCALE_FACTORS = (1e-4, 1e-3, 0.01, 0.1, 10, 100, 1e3, 1e4)
_CANDIDATE_OFFSETS = (1000, 0.1)  # as stored, and as reflectance
_GAINS = np.geomspace(0.4, 2.5, 21)
_MIN_OFFSET_IMPROVEMENT = 1.5


def compute_fenced_range(
    labelled: np.ndarray, blocks: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each band's range in `blocks`, without values far beyond the `labelled` spectra."""
    low, high = np.quantile(labelled, [0.01, 0.99], axis=0, method="nearest")
    is_degenerate = low == high
    low[is_degenerate] = labelled[:, is_degenerate].min(0)
    high[is_degenerate] = labelled[:, is_degenerate].max(0)
    low_fence, high_fence = low - 20 * (high - low), high + 20 * (high - low)
    for block in blocks:
        pixels = block.reshape(-1, block.shape[-1])
        low = np.minimum(low, np.where(pixels >= low_fence, pixels, np.inf).min(axis=0))
        high = np.maximum(high, np.where(pixels <= high_fence, pixels, -np.inf).max(axis=0))
    return low, high


class BandScaler:
    """Min-max scaler from each band's range in the training scenes to [0, 1]."""

    def __init__(self, training: TrainingSet) -> None:
        # Exclude outliers, since one hot pixel would compress the rest of its band's range.
        low, high = compute_fenced_range(training.spectra, [training.spectra, *training.sample()])
        self.low = low
        self.gain = compute_gain(high - low)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        xp = get_namespace(pixels)
        scaled = pixels - xp.asarray(self.low)
        scaled *= xp.asarray(self.gain)
        return scaled


class TrainingRange:
    """The range of the training data's values, which reveals a scene in other units."""

    def __init__(self, training: TrainingSet) -> None:
        sample = sample_pixels(training.sample(), 4096)
        class_spectra = [
            training.spectra[training.codes == code] for code in range(len(training.classes))
        ]
        groups = [(sample, 0.002)]
        groups += [(rows[:: -(-len(rows) // 256)], 0.05) for rows in class_spectra]
        # Per-class ranges keep a rare class in distribution even if it is far from the sample.
        ranges = np.concatenate(
            [_compute_trimmed_range(rows, trim_fraction) for rows, trim_fraction in groups]
        )
        self.low, self.high = ranges.min(axis=0), ranges.max(axis=0)
        group_brightness = [
            (_compute_brightness(rows), trim_fraction) for rows, trim_fraction in groups
        ]
        brightness_ranges = np.array(
            [
                _compute_trimmed_range(brightness[brightness > 0], trim_fraction)
                for brightness, trim_fraction in group_brightness
                if brightness.any()
            ]
        )
        self.max_brightness = float(brightness_ranges.max(initial=0))
        self.min_brightness = float(brightness_ranges.min(initial=self.max_brightness))
        self.reference_spectra = np.concatenate(
            [
                _sample_by_brightness(sample, _N_REFERENCE_SPECTRA),
                *(_sample_by_brightness(rows, 8) for rows in class_spectra),
            ]
        )

    def check_pixels(self, pixels: np.ndarray) -> None:
        """Raise InputError if most of a scene's sampled `pixels` are far outside the range."""
        pixels = pixels[pixels.any(axis=1)]  # zero is a common fill value outside a swath
        if not len(pixels):
            return
        if shift := self._find_offset_mismatch(pixels):
            raise InputError(
                f"The scene matches the training scene only if {shift:+g} is added to its values. "
                "Sentinel-2 files since January 2022 store values that are 1000 higher than "
                f"earlier ones. Read such files with {format_option('offset', -1000)}, in training "
                f"too, and earlier ones with {format_option('offset', 0)}."
            )
        range_excess = np.maximum(self.low - pixels, pixels - self.high).clip(min=0)
        range_excess *= compute_gain(self.high - self.low)
        brightness = _compute_brightness(pixels)
        is_outlier = (
            (range_excess.mean(axis=1) > 1)
            | (brightness > 2 * self.max_brightness)
            | (brightness < self.min_brightness / 3)
        )
        # A scene with up to 80% outliers is still mapped, with low confidence at those pixels.
        has_other_scale = self._has_scale_mismatch(_sample_by_brightness(pixels, 64))
        if has_other_scale or is_outlier.mean() > 0.8:
            low, high = _compute_trimmed_range(pixels, 0.002)
            raise (InputError if has_other_scale else OutOfRangeError)(
                f"The scene's values run from {low.min():.5g} to {high.max():.5g}, but the model "
                f"was trained on values from {self.low.min():.5g} to {self.high.max():.5g}. "
                "Convert the scene to the same units (a scale factor may be missing; read the "
                f"scene with {format_option('scale')}), or train on a similar scene."
            )

    def _has_scale_mismatch(self, pixels: np.ndarray) -> bool:
        """Return whether `pixels` match `reference_spectra` only once scaled by a power of ten.

        A bright scene scaled by 0.1 has the brightness of shadow or water, but not their
        spectral shape.
        """

        def compute_relative_error(factor: float) -> float:
            spectra = factor * pixels.astype(float)
            nearest_distances = cdist(spectra, self.reference_spectra).min(axis=1)
            return float(np.median(nearest_distances / np.linalg.norm(spectra, axis=1)))

        unscaled_error = compute_relative_error(1)
        return unscaled_error > 0.15 and unscaled_error > 3 * min(
            map(compute_relative_error, _CANDIDATE_SCALE_FACTORS)
        )

    def _find_offset_mismatch(self, pixels: np.ndarray) -> float | None:
        """Return the shift of Sentinel-2's offset, if `pixels` match the references only with it.

        It must fit far better than any change of illumination does.
        """
        spectra = _sample_by_brightness(pixels, 64).astype(float)
        floor_change = np.median(_compute_trimmed_range(pixels, 0.002)[0] - self.low)

        def compute_error(candidates: np.ndarray) -> float:
            return float(np.median(cdist(candidates, self.reference_spectra).min(axis=1)))

        for offset in _CANDIDATE_OFFSETS:
            shift = -offset * float(np.sign(floor_change))
            if abs(floor_change) > offset / 2 and self.high.max() < 30 * offset:
                gain_error = min(compute_error(gain * spectra) / gain**0.5 for gain in _GAINS)
                error = compute_error(spectra + shift)
                if error < min(compute_error(spectra) / _MIN_OFFSET_IMPROVEMENT, gain_error):
                    return shift
        return None


def _compute_trimmed_range(values: np.ndarray, trim_fraction: float) -> np.ndarray:
    """Return the minimum and maximum along axis 0, excluding `trim_fraction` at each end."""
    trim_count = int(trim_fraction * len(values))
    return np.sort(values, axis=0)[[trim_count, -1 - trim_count]]


def _sample_by_brightness(pixels: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` spectra, evenly spaced in brightness rank."""
    ranks = np.linspace(0, len(pixels) - 1, min(max_count, len(pixels))).astype(int)
    return pixels[np.argsort(_compute_brightness(pixels))[ranks]]


def _compute_brightness(pixels: np.ndarray) -> np.ndarray:
    return np.abs(pixels).mean(axis=1)
