"""The majority filter, the standard smoothing step for class maps."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.ndimage import correlate1d

from hypermargin.core.devices import get_namespace, to_host
from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress
from hypermargin.core.windows import Window
from hypermargin.spatial.base import SceneClassifier, fit_member, make_planning_stub, supports_gpu
from hypermargin.spatial.blocks import has_data
from hypermargin.spatial.offsets import check_window
from hypermargin.spatial.pixel import PixelClassifier
from hypermargin.spatial.training import TrainingSet

_CENTRE_WEIGHT = 0.25  # added to the centre pixel's vote to break ties


def majority_filter(class_map: Any, size: int = 5) -> np.ndarray:
    """Replace each pixel's class with the most frequent class in the window around it.

    Nodata (0) is not counted and is left unchanged. Ties are broken in favour of the centre
    pixel's class, then of the lowest class id.

    Parameters
    ----------
    class_map : array-like of shape (rows, cols)
        Integer class ids, with 0 or a mask for nodata.
    size : int, default=5
        The odd side length of the square window.

    Returns
    -------
    filtered : ndarray of shape (rows, cols)
        The filtered map, with the dtype of `class_map`.

    Examples
    --------
    >>> import hypermargin as hm
    >>> hm.majority_filter([[1, 1, 1], [1, 2, 1], [1, 1, 0]], size=3).tolist()
    [[1, 1, 1], [1, 1, 1], [1, 1, 0]]
    """
    check_window(size)
    class_map = np.ma.filled(class_map, 0)
    if class_map.ndim != 2 or class_map.dtype.kind not in "ui":
        raise InputError(
            "A class map must be an integer array of shape (rows, cols), "
            f"but this is {class_map.dtype} of shape {class_map.shape}."
        )
    classes = np.setdiff1d(class_map, [0])
    filtered = class_map.copy()
    max_votes = np.zeros(class_map.shape, dtype=np.float32)
    for class_id, votes in zip(
        classes, _count_votes(class_map, classes, size, _CENTRE_WEIGHT), strict=True
    ):
        filtered[(votes > max_votes) & (class_map != 0)] = class_id
        np.maximum(max_votes, votes, out=max_votes)
    return filtered


class MajorityFilter(SceneClassifier):
    """Scene classifier followed by `majority_filter`.

    Probabilities are the class fractions in the window.
    See `SceneClassifier` for the methods and the common attributes.

    Parameters
    ----------
    estimator : scene classifier, default=None
        The classifier whose map is filtered. None means `PixelClassifier`, the tuned pixel SVM.
    size : int, default=5
        The odd side length of the square window.
    random_state : int, default=None
        If not None, overrides the ``random_state`` of `estimator`.

    Attributes
    ----------
    estimator_ : scene classifier
        The fitted clone of `estimator`.
    centre_weight_ : float
        The additional vote of the centre pixel, which breaks ties.

    Examples
    --------
    >>> import numpy as np
    >>> import hypermargin as hm
    >>> rng = np.random.default_rng(0)
    >>> truth = np.kron([[1, 2], [2, 1]], np.ones((16, 16), int))
    >>> cube = truth[..., None] + rng.normal(0, 0.5, (32, 32, 4))
    >>> labels = np.where(rng.random(truth.shape) < 0.1, truth, 0)
    >>> model = hm.MajorityFilter(size=3).fit(cube, labels)
    >>> model.predict(cube).shape
    (32, 32)
    """

    def __init__(
        self, estimator: Any = None, size: int = 5, *, random_state: int | None = None
    ) -> None:
        self.estimator = estimator
        self.size = size
        self.random_state = random_state

    def _fit(self, training: TrainingSet, progress: Progress) -> None:
        check_window(self.size)
        self.estimator_ = fit_member(self._get_estimator(), training, self.random_state, progress)
        self.centre_weight_ = _CENTRE_WEIGHT
        self.reach_ = self._compute_halo()
        self.rounds_ = self.estimator_.rounds_

    def _get_estimator(self) -> Any:
        return PixelClassifier() if self.estimator is None else self.estimator

    def _compute_halo(self) -> int:
        return self.estimator_.reach_ + self.size // 2

    def _assume_max_halo(self) -> int | None:
        member = make_planning_stub(self._get_estimator(), self.classes_, self.n_bands_)
        if member is None:
            return None
        self.estimator_ = member
        return self._compute_halo()

    def _predict_block(
        self, block: np.ndarray, seed_labels: np.ndarray | None, core: Window
    ) -> np.ndarray:
        expanded = core.expand(self.size // 2, block.shape)
        codes = self.estimator_._predict_block(block, seed_labels, expanded).argmax(axis=2)
        codes[~has_data(block[expanded.slices])] = -1
        inner = core.relative_to(expanded).slices
        counts = _count_votes(
            to_host(codes), np.arange(len(self.classes_)), self.size, self.centre_weight_
        )
        votes = np.stack([count[inner] for count in counts], axis=2)
        votes /= votes.sum(axis=2, keepdims=True).clip(min=1)
        return get_namespace(block).asarray(votes)

    def _bytes_per_pixel(self) -> int:
        return int(self.estimator_._bytes_per_pixel()) + 8 * len(self.classes_) + 24

    def _maps_on_gpu(self) -> bool:
        return supports_gpu(self._get_estimator())

    def _is_thread_safe(self) -> bool:
        return self.estimator_._is_thread_safe()


def _count_votes(
    class_map: np.ndarray, classes: np.ndarray, size: int, centre_weight: float
) -> Iterator[np.ndarray]:
    """Yield each class's count per window, plus `centre_weight` for the centre pixel's class."""
    box_kernel = np.ones(size)
    for class_id in classes:
        class_mask = (class_map == class_id).astype(np.float32)
        vertical_sums = correlate1d(class_mask, box_kernel, axis=0, mode="constant")
        yield (
            correlate1d(vertical_sums, box_kernel, axis=1, mode="constant")
            + centre_weight * class_mask
        )
