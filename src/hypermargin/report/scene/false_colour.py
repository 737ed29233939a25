"""False-colour images of scenes."""

from typing import NamedTuple

import numpy as np

from hypermargin.evaluation.map_statistics import PREVIEW_SIZE
from hypermargin.io.raster.scenes import Scene

_INFRARED_NM, _VISIBLE_NM = (850, 660, 560), (640, 550, 460)
_TOLERANCE_NM = 80


class FalseColour(NamedTuple):
    """An RGBA image of every `step`-th pixel, transparent at nodata, and a caption of its bands."""

    image: np.ndarray
    step: int
    caption: str


def record_false_colour(scene: Scene) -> None:
    """Collect the pixels of `make_false_colour` while the scene is read for another purpose."""
    scene.record_preview(
        PREVIEW_SIZE, choose_display_bands(scene.shape[2], scene.wavelengths).tolist()
    )


def make_false_colour(scene: Scene, size: int = PREVIEW_SIZE) -> FalseColour:
    """Render three bands as red, green and blue, with at most `size` pixels per side."""
    bands = choose_display_bands(scene.shape[2], scene.wavelengths)
    cube, step = scene.read_preview(size, bands.tolist())
    if scene.wavelengths is None:
        band_description = "Bands {}, {} and {}".format(*np.asarray(scene.band_numbers)[bands])
    else:
        band_description = "{:.0f}, {:.0f} and {:.0f} nm".format(*scene.wavelengths[bands])
    return FalseColour(stretch_to_rgba(cube), step, f"{band_description} as red, green and blue.")


def choose_display_bands(n_bands: int, wavelengths: np.ndarray | None) -> np.ndarray:
    """Return the band indices for red, green and blue, preferring colour infrared."""
    if wavelengths is not None:
        for targets in _INFRARED_NM, _VISIBLE_NM:
            distances = np.abs(np.subtract.outer(targets, wavelengths))
            if distances.min(axis=1).max() < _TOLERANCE_NM:
                return distances.argmin(axis=1)
    return np.arange(3) if n_bands == 3 else n_bands * np.array([5, 3, 1]) // 6


def stretch_to_rgba(
    cube: np.ndarray, clip_percent: float = 2, sample: np.ndarray | None = None
) -> np.ndarray:
    """Return RGBA bytes that clip `clip_percent` of `sample`, or of `cube`, at each end."""
    valid_mask = np.isfinite(cube).all(axis=2)
    image = np.zeros((*valid_mask.shape, 4), dtype=np.uint8)
    if valid_mask.any():
        pixels = cube[valid_mask].astype(float)
        sample = pixels if sample is None or not len(sample) else sample
        low, high = np.percentile(sample, [clip_percent, 100 - clip_percent], axis=0)
        intensities = ((pixels - low) / np.where(high > low, high - low, 1)).clip(0, 1)
        image[valid_mask] = np.c_[255 * intensities**0.8, np.full(len(pixels), 255)]
    return image
