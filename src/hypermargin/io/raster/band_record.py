"""The record by which a model finds its bands in another scene."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list
from hypermargin.io.raster.band_names import is_sensor_band, match_band_names
from hypermargin.io.raster.stacks import Stack

# The relative drift of a band's wavelength. Sentinel-2A and 2B differ by 0.8% in B12.
_MAX_DRIFT, _MAX_NAMED_DRIFT = 0.005, 0.015


@dataclass(frozen=True)
class BandRecord:
    """The bands that a model was trained on.

    Attributes
    ----------
    count : int
        The total number of bands in the training scene.
    numbers : tuple of int
        The 1-based numbers of the bands used.
    wavelengths : tuple of float or None
        Their wavelengths in nm, if available.
    dtype : str
        The stored data type of the training scene.
    nodata, scale, offset : float or None
        The options given for the training scene, which apply to files of the same `dtype`.
    names : tuple of str or None
        The names of all `count` bands, with "" for a band without one.
    is_calibrated : bool
        Whether white or dark references were applied.
    """

    count: int
    numbers: tuple[int, ...]
    wavelengths: tuple[float, ...] | None = None
    dtype: str = ""
    nodata: float | None = None
    scale: float | None = None
    offset: float | None = None
    names: tuple[str, ...] | None = None
    is_calibrated: bool = False

    def find_bands(self, stack: Stack) -> tuple[list[int], list[str]]:
        """Return the numbers of these bands in `stack`, and notes; or raise `InputError`."""
        wavelengths = np.array([band.wavelength for band in stack.bands], float)
        has_wavelengths = self.wavelengths is not None and np.isfinite(wavelengths).any()
        try:
            if numbers := self._match_names(stack):
                if has_wavelengths:
                    self._check_wavelengths(stack.name, numbers, wavelengths, _MAX_NAMED_DRIFT)
                note = f"The bands of {stack.name} are reordered, by name, to match the model."
                return numbers, [note] * (numbers != sorted(numbers))
        except InputError:
            # Equal wavelengths outweigh other names.
            with suppress(InputError):
                if has_wavelengths:
                    return self._match_positions(stack, wavelengths), []
            raise
        numbers = self._match_positions(stack, wavelengths if has_wavelengths else None)
        if has_wavelengths or not (self.names and stack.band_names):
            return numbers, []
        return numbers, [
            f"The bands of {stack.name} ({format_list(stack.band_names)}) are not named as the "
            f"model's ({format_list(self.names)}), so they are taken in order."
        ]

    def _match_positions(self, stack: Stack, wavelengths: np.ndarray | None) -> list[int]:
        count = len(stack.bands)
        if count == self.count:
            numbers = list(self.numbers)
        elif count == len(self.numbers) and wavelengths is not None:  # a copy of the bands used
            numbers = list(range(1, count + 1))
        else:
            raise InputError(
                f"{stack.name} has {count} bands, but the model's training scene had {self.count}. "
                "Give a scene with the same bands, or train a model on this one."
            )
        if wavelengths is not None:
            self._check_wavelengths(stack.name, numbers, wavelengths, _MAX_DRIFT)
        return numbers

    def _match_names(self, stack: Stack) -> list[int] | None:
        """Return the numbers of the bands by name; None if names do not identify them."""
        if not (self.names and stack.band_names):
            return None
        matches = match_band_names(self.names, stack.band_names)
        matched = {number: match for number in self.numbers if (match := matches[number - 1])}
        missing = [self.names[number - 1] for number in self.numbers if number not in matched]
        if not missing:
            return list(matched.values())
        # Other names, such as dates, may change between scenes while the order stays.
        has_moved = any(match != number for number, match in matched.items())
        if has_moved or (matched and any(map(is_sensor_band, missing))):
            raise InputError(
                f"{stack.name} has {len(stack.bands)} bands, {format_list(stack.band_names, 13)}, "
                f"but the model, trained on {self.count}, also needs {format_list(missing)}. "
                "Give a scene with the same bands, or train a model on this one."
            )
        return None

    def _check_wavelengths(
        self, name: str, numbers: list[int], wavelengths: np.ndarray, max_drift: float
    ) -> None:
        expected, actual = np.array(self.wavelengths), wavelengths[np.subtract(numbers, 1)]
        # Sensor calibration drifts between scenes, but by less than half the band spacing.
        spacing = np.median(np.abs(np.diff(expected))) if len(expected) > 1 else np.inf
        mismatches = np.flatnonzero(
            np.abs(expected - actual) > np.clip(spacing / 2, 0.01, max_drift * expected)
        )
        if len(mismatches):
            examples = "; ".join(
                f"band {numbers[i]} is at {actual[i]:.6g} nm, not {expected[i]:.6g}"
                for i in mismatches[:3]
            )
            raise InputError(
                f"{name} has different wavelengths from the model in {len(mismatches)} of "
                f"{len(expected)} bands: {examples}. "
                "Resample it to the model's bands, or train a model on it."
            )
