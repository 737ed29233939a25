"""The sample of a training scene that a model keeps, to compare other scenes with."""

from dataclasses import dataclass

import numpy as np

from hypermargin.core.scaling import compute_moments, standardise_columns
from hypermargin.evaluation.sampling import subsample_systematic_per_group
from hypermargin.spatial.blocks import sample_pixels
from hypermargin.spatial.distribution.clustering import compute_squared_distances
from hypermargin.spatial.training import TrainingSet

SAMPLE_SIZE = 1024
CLASS_SAMPLE_SIZE = 32


@dataclass(eq=False)
class SceneReference:
    """Spectra of the training scenes: a uniform sample, and some of each class with its index."""

    scene_spectra: np.ndarray
    class_spectra: np.ndarray
    class_codes: np.ndarray

    @classmethod
    def from_training(cls, training: TrainingSet) -> SceneReference:
        indices = subsample_systematic_per_group(training.codes, CLASS_SAMPLE_SIZE)
        return cls(
            draw_spectra(training.sample()), training.spectra[indices], training.codes[indices]
        )

    def find_nearest_codes(self, spectra: np.ndarray) -> np.ndarray:
        """Return the class index of the labelled spectrum that is nearest to each of `spectra`."""
        moments = compute_moments(self.class_spectra)
        points, centres = (standardise_columns(x, moments) for x in (spectra, self.class_spectra))
        return self.class_codes[compute_squared_distances(points, centres).argmin(axis=1)]

    def estimate_class_fractions(self) -> np.ndarray:
        """Return each class's positive fraction of the training scene."""
        codes = self.find_nearest_codes(self.scene_spectra)
        counts = 1 + np.bincount(codes, minlength=self.class_codes.max() + 1)
        return counts / counts.sum()


def draw_spectra(blocks: list[np.ndarray]) -> np.ndarray:
    """Return at most `SAMPLE_SIZE` pixels of `blocks` at random, since a stride can alias."""
    spectra = sample_pixels(blocks, 7 * SAMPLE_SIZE)
    if (is_nonzero := spectra.any(axis=1)).any():  # zero is a common fill value outside a swath
        spectra = spectra[is_nonzero]
    return spectra[np.random.default_rng(0).permutation(len(spectra))[:SAMPLE_SIZE]]
