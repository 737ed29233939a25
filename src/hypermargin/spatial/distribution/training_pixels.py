"""A record of a model's training pixels, which recognises them in the scene or in a crop of it."""

from dataclasses import dataclass

import numpy as np

from hypermargin.spatial.training import TrainingSet

_MAX_CANDIDATE_SHIFTS = 8
_MIN_MATCH_FRACTION = 0.5
# Rounding changes a signature by less than these fractions of it, and of the signatures' deviation.
_RELATIVE_TOLERANCE, _DEVIATION_TOLERANCE = 1e-3, 0.02


@dataclass(eq=False)
class TrainingPixels:
    """The training pixels' (scene, row, col) `positions`, and `signatures` of their values."""

    positions: np.ndarray
    signatures: np.ndarray

    @classmethod
    def from_training(cls, training: TrainingSet) -> TrainingPixels:
        return cls(training.positions.astype(np.int32), compute_signatures(training.spectra))

    def find_pixels(self, positions: np.ndarray, spectra: np.ndarray) -> np.ndarray:
        """Return the mask of the training pixels among the (row, col) `positions` of a scene.

        Equal spectra also occur by chance, as in an 8-bit photograph. They count only if one shift
        of a training scene aligns them, and makes most of the coinciding pixels nearly equal.
        """
        signatures, test_keys = compute_signatures(spectra), _encode_positions(positions)
        max_error = _DEVIATION_TOLERANCE * self.signatures.std(dtype=float)
        tolerances = np.minimum(_RELATIVE_TOLERANCE * np.abs(signatures), max_error)
        is_training = np.zeros(len(positions), bool)
        for scene in np.unique(self.positions[:, 0]):
            in_scene = self.positions[:, 0] == scene
            keys, own = _encode_positions(self.positions[in_scene, 1:]), self.signatures[in_scene]
            _, own_indices, indices = np.intersect1d(own, signatures, return_indices=True)
            shifts, counts = np.unique(keys[own_indices] - test_keys[indices], return_counts=True)
            for shift in {0, *shifts[np.argsort(-counts)[:_MAX_CANDIDATE_SHIFTS]].tolist()}:
                nearest = np.searchsorted(keys, test_keys + shift).clip(max=len(keys) - 1)
                coincides = (keys[nearest] == test_keys + shift) & ~np.isnan(signatures)
                is_equal = np.abs(own[nearest] - signatures) <= tolerances
                if is_equal[coincides].sum() > _MIN_MATCH_FRACTION * coincides.sum():
                    is_training |= coincides
        return is_training


def compute_signatures(spectra: np.ndarray) -> np.ndarray:
    """Return a weighted mean of each spectrum. Model files hold these, so it must never change."""
    weights = np.sqrt(np.arange(spectra.shape[1]) + np.pi)
    return np.einsum("ij,j->i", spectra, weights / weights.sum()).astype(np.float32)


def _encode_positions(positions: np.ndarray) -> np.ndarray:
    """Return keys that ascend in row-major order, and whose differences identify a shift."""
    return positions.astype(np.int64) @ (2**32, 1)
