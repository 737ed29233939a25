"""A mixture of Student-t components that models the spectra of a training scene."""

from typing import NamedTuple

import numpy as np

from hypermargin.spatial.distribution.clustering import cluster_points, compute_principal_axes

_AXIS_COUNT, _COMPONENT_COUNT = 8, 24
_DEGREES_OF_FREEDOM = 6
_PSEUDO_COUNT = 10  # of the pooled covariance, in each component's own
_VARIANCE_FLOOR = 0.05  # relative to the variance of a standardised band
_INLIER_QUANTILE = 0.95
_MAX_DISTANCE_RATIO = 10  # beyond this, an outlier such as a cloud costs no more
_WEIGHT_STEP_COUNT = 8


class MixtureFit(NamedTuple):
    """How well a sample fits a mixture whose proportions are free."""

    log_likelihood: float
    distance_ratios: np.ndarray
    """Each pixel's squared distance to its nearest component; 1 is the limit of an inlier."""
    responsibilities: np.ndarray


class SpectralMixture:
    """Components on the leading principal axes of `spectra`, with one pooled residual."""

    def __init__(self, spectra: np.ndarray) -> None:
        spectra = spectra.astype(float).clip(*np.quantile(spectra, [0.01, 0.99], axis=0))
        self.origin, self.gain, self.axes = compute_principal_axes(spectra, _AXIS_COUNT)
        band_count, axis_count = self.axes.shape
        points, residuals = self._project_spectra(spectra)
        floor = _VARIANCE_FLOOR * band_count / axis_count
        self.residual_variance = residuals.mean() + floor
        self.dimension = axis_count + (band_count > axis_count)

        self.centres, indices = cluster_points(points, _COMPONENT_COUNT, 10)
        is_member = indices == np.arange(len(self.centres))[:, None]
        sizes, deviations = is_member.sum(axis=1), points - self.centres[indices]
        self.weights = sizes / sizes.sum()
        scatters = np.array([deviations[mask].T @ deviations[mask] for mask in is_member])
        scatters += _PSEUDO_COUNT * scatters.sum(axis=0) / len(points)
        covariances = scatters / (sizes + _PSEUDO_COUNT)[:, None, None]
        covariances += floor * np.eye(axis_count)
        self.whitenings = np.linalg.inv(np.linalg.cholesky(covariances)).mT
        self.log_determinants = np.linalg.slogdet(covariances)[1]
        self.band_means = is_member @ spectra / sizes[:, None]
        self.band_variances = np.array([spectra[mask].var(axis=0) for mask in is_member])
        nearest = self._compute_distances(spectra).min(axis=1)
        self.max_distance = max(float(np.quantile(nearest, _INLIER_QUANTILE)), 1.0)
        # The variance floor leaves the data fewer dimensions than the components have. This is
        # the rate at which the log-likelihood falls with the logarithm of the data's spread.
        self.effective_dimension = (_DEGREES_OF_FREEDOM + self.dimension) * float(
            np.mean(nearest / (_DEGREES_OF_FREEDOM + nearest))
        )

    def fit_proportions(
        self, spectra: np.ndarray, prior_weight: float, temperature: float = 1
    ) -> MixtureFit:
        """Fit the proportions to `spectra` by EM, with `prior_weight` on the training scene's.

        A `temperature` above 1 widens the components.
        """
        distances = self._compute_distances(spectra) / temperature
        clipped = distances.clip(max=_MAX_DISTANCE_RATIO * self.max_distance)
        exponent = (_DEGREES_OF_FREEDOM + self.dimension) / 2
        log_densities = -exponent * np.log1p(clipped / _DEGREES_OF_FREEDOM)
        log_densities -= self.log_determinants / 2
        peaks = log_densities.max(axis=1)
        densities, weights = np.exp(log_densities - peaks[:, None]), self.weights
        for _ in range(_WEIGHT_STEP_COUNT):
            proportions = weights * (1 / (densities @ weights) @ densities) / len(spectra)
            weights = prior_weight * self.weights + (1 - prior_weight) * proportions
        likelihoods = densities @ weights
        return MixtureFit(
            float(np.mean(np.log(likelihoods) + peaks)),
            distances.min(axis=1) / self.max_distance,
            densities * weights / likelihoods[:, None],
        )

    def compute_band_moments(self, proportions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each band's mean and standard deviation, with the components in `proportions`."""
        mean = proportions @ self.band_means
        return mean, np.sqrt(proportions @ (self.band_variances + (self.band_means - mean) ** 2))

    def _project_spectra(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coordinates on the axes, and the squared distances from their span."""
        scaled = (spectra - self.origin) * self.gain
        points = scaled @ self.axes
        squared_norms = np.einsum("ij,ij->i", scaled, scaled)
        return points, (squared_norms - np.square(points).sum(axis=1)).clip(min=0)

    def _compute_distances(self, spectra: np.ndarray) -> np.ndarray:
        """Return the (pixels, components) squared Mahalanobis distances."""
        points, residuals = self._project_spectra(spectra)
        whitened = points @ self.whitenings - self.centres[:, None] @ self.whitenings
        distances = np.einsum("kij,kij->ik", whitened, whitened)
        return distances + residuals[:, None] / self.residual_variance
