"""Bagging (Breiman, 1996) over windows of labelled pixels, for any scene classifier."""

from itertools import count
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from hypermargin.core.conversion import convert_labels
from hypermargin.core.devices import get_namespace
from hypermargin.core.errors import InputError
from hypermargin.core.labels import as_sparse_labels
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.threads import check_cancellation, thread_map
from hypermargin.core.validation import check_count, check_positive
from hypermargin.core.windows import Window, as_source
from hypermargin.spatial.base import SceneClassifier, fit_member, make_planning_stub, supports_gpu
from hypermargin.spatial.classic.classifier import ClassicSpatialBoost
from hypermargin.spatial.covering_windows import find_covering_windows
from hypermargin.spatial.held_out import predict_held_out, remap_codes
from hypermargin.spatial.offsets import check_window
from hypermargin.spatial.spatialboost.classifier import SpatialBoost
from hypermargin.spatial.training import TrainingSet

_TIE_BREAK_WEIGHT = 1e-5


class SpatialBagging(SceneClassifier):
    """Majority vote of scene classifiers, each fitted on a bootstrap sample of label windows.

    Probabilities are vote fractions. Ties are broken by the mean probability.
    See `SceneClassifier` for the methods and the common attributes.

    Parameters
    ----------
    estimator : scene classifier, default=None
        The base estimator. None means `SpatialBoost`.
    n_bags : int, default=20
        The number of base estimators.
    share : float, default=0.7
        The fraction of the windows that each bag draws, with replacement.
    window : int, default=None
        The odd side length of the windows. None means the size of the largest neighbourhood
        for `ClassicSpatialBoost`, and 3 otherwise.
    stratify : bool, default=True
        Whether to draw within each class, so that every bag contains every class.
    oob_score : bool, default=True
        Whether to compute `bag_accuracies_`, which predicts the area around the labels once
        per bag.
    n_jobs : int, default=None
        The number of bags fitted in parallel. None means one per core.
    random_state : int or None, default=0
        Seeds the bootstrap samples and the base estimators.

    Attributes
    ----------
    estimators_ : list of scene classifiers
        The fitted base estimators.
    bag_accuracies_ : ndarray of shape (n_bags,)
        Each bag's out-of-bag accuracy; NaN if it drew every label or `oob_score` is False.
        Out-of-bag pixels are close to in-bag pixels, so prefer `score_bags` on test labels.
    tie_break_weight_ : float
        The weight of the summed probabilities relative to one vote.

    Examples
    --------
    >>> import numpy as np
    >>> import hypermargin as hm
    >>> rng = np.random.default_rng(0)
    >>> truth = np.kron([[1, 2], [2, 1]], np.ones((16, 16), int))
    >>> cube = truth[..., None] + rng.normal(0, 0.5, (32, 32, 4))
    >>> labels = np.where(rng.random(truth.shape) < 0.1, truth, 0)
    >>> model = hm.SpatialBagging(hm.PixelClassifier(), n_bags=3).fit(cube, labels)
    >>> model.predict(cube).shape
    (32, 32)
    >>> model.score_bags(cube, truth).shape
    (3,)
    """

    def __init__(
        self,
        estimator: Any = None,
        n_bags: int = 20,
        *,
        share: float = 0.7,
        window: int | None = None,
        stratify: bool = True,
        oob_score: bool = True,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.n_bags = n_bags
        self.share = share
        self.window = window
        self.stratify = stratify
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state

    def score_bags(self, cube: Any, labels: Any) -> np.ndarray:
        """Compute each bag's overall accuracy on the labelled pixels that contain data.

        Parameters
        ----------
        cube : array-like of shape (rows, cols, bands), or scene
            The image, with NaN for nodata, or the result of `read_scene`.
        labels : array-like of shape (rows, cols)
            The true class ids, with 0 for unlabelled.

        Returns
        -------
        accuracies : ndarray of shape (n_bags,)
            The fraction of correctly classified pixels, in the order of `estimators_`.
        """
        check_is_fitted(self, "estimators_")
        source = as_source(cube)
        pixels = as_sparse_labels(convert_labels(labels, source, self.legend_), source.shape)
        rows, cols, ids = pixels.rows, pixels.cols, pixels.ids
        predictions = np.array([bag.predict(source)[rows, cols] for bag in self.estimators_])
        valid_mask = predictions[0] != 0
        if not valid_mask.any():
            raise InputError("No labelled pixel contains data. Check that labels and scene match.")
        return np.mean(predictions[:, valid_mask] == ids[valid_mask], axis=1)

    def _fit(self, training: TrainingSet, progress: Progress) -> None:
        check_count("n_bags", self.n_bags)
        check_positive("share", self.share, finite=True)
        estimator = self._get_estimator()
        windows = find_covering_windows(training, self._get_window_size(estimator))
        seeds = check_random_state(self.random_state).randint(2**31, size=self.n_bags).tolist()
        completed_counter = count(1)

        def fit_bag(seed: int) -> tuple[SceneClassifier, float]:
            draw_counts = self._draw_bag(windows, training.codes, np.random.default_rng(seed))
            bag = fit_member(
                estimator,
                training.reweight_pixels(training.weights * draw_counts),
                seed,
                ignore_progress,
            )
            accuracy = (
                _compute_oob_accuracy(bag, training, draw_counts > 0) if self.oob_score else np.nan
            )
            progress("Fitting bags", next(completed_counter), self.n_bags)
            return bag, accuracy

        progress("Fitting bags", 0, self.n_bags)
        bags, accuracies = zip(*thread_map(fit_bag, seeds, self.n_jobs), strict=True)
        self.estimators_ = list(bags)
        self.bag_accuracies_ = np.array(accuracies)
        self.tie_break_weight_ = _TIE_BREAK_WEIGHT
        self.reach_ = self._compute_halo()

    def _get_estimator(self) -> Any:
        return SpatialBoost() if self.estimator is None else self.estimator

    def _compute_halo(self) -> int:
        return max(bag.reach_ for bag in self.estimators_)

    def _assume_max_halo(self) -> int | None:
        member = make_planning_stub(self._get_estimator(), self.classes_, self.n_bands_)
        if member is None:
            return None
        self.estimators_ = [member]
        return self._compute_halo()

    def _get_window_size(self, estimator: Any) -> int:
        if self.window is not None:
            return check_window(self.window)
        return estimator.get_window_size() if isinstance(estimator, ClassicSpatialBoost) else 3

    def _draw_bag(
        self, windows: np.ndarray, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return each labelled pixel's count in one bootstrap sample of at least two classes."""
        window_codes = codes[windows[:, 0]]
        strata = window_codes if self.stratify else np.zeros_like(window_codes)
        stratum_indices = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
        drawn = np.concatenate(
            [
                rng.choice(candidates, max(1, round(self.share * len(candidates))))
                for candidates in stratum_indices
            ]
        )
        if np.ptp(window_codes[drawn]) == 0:
            drawn = np.r_[drawn, rng.choice(np.flatnonzero(window_codes != window_codes[drawn[0]]))]
        pixel_indices = windows[drawn]
        return np.bincount(pixel_indices[pixel_indices >= 0], minlength=len(codes))

    def _predict_block(
        self, block: np.ndarray, seed_labels: np.ndarray | None, core: Window
    ) -> np.ndarray:
        xp = get_namespace(block)
        votes = xp.zeros((*core.shape, len(self.classes_)), dtype=np.float32)
        probability_sums = np.zeros_like(votes)
        rows, cols = map(xp.asarray, np.indices(core.shape, sparse=True))
        for bag in self.estimators_:
            check_cancellation()  # a tile of many bags takes long
            columns = xp.asarray(np.searchsorted(self.classes_, bag.classes_))
            bag_seed_labels = (
                None
                if seed_labels is None
                else remap_codes(seed_labels, self.classes_, bag.classes_)
            )
            probabilities = bag._predict_block(block, bag_seed_labels, core)
            votes[rows, cols, columns[probabilities.argmax(axis=2)]] += 1
            probability_sums[..., columns] += np.nan_to_num(probabilities, copy=False)
        votes += self.tie_break_weight_ * probability_sums
        votes /= votes.sum(axis=2, keepdims=True)
        return votes

    def _bytes_per_pixel(self) -> int:
        max_bag_bytes = max(bag._bytes_per_pixel() for bag in self.estimators_)
        return max_bag_bytes + 16 * len(self.classes_) + 24

    def _maps_on_gpu(self) -> bool:
        return supports_gpu(self._get_estimator())

    def _is_thread_safe(self) -> bool:
        return self.estimators_[0]._is_thread_safe()


def _compute_oob_accuracy(
    bag: SceneClassifier, training: TrainingSet, in_bag_mask: np.ndarray
) -> float:
    """Return the accuracy of `bag` on the labelled pixels outside `in_bag_mask`."""
    if in_bag_mask.all():
        return np.nan
    indices = np.flatnonzero(~in_bag_mask)
    probabilities, _ = predict_held_out(bag, training, in_bag_mask, indices)
    predicted = bag.classes_[probabilities.argmax(axis=1)]
    return float(np.mean(predicted == training.classes[training.codes[indices]]))
