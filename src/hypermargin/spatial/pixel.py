"""An adapter from any scikit-learn classifier to a per-pixel scene classifier."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from hypermargin.boosting.learners import clone_seeded
from hypermargin.core.devices import get_namespace, make_chunks
from hypermargin.core.progress import Progress
from hypermargin.core.windows import Window
from hypermargin.evaluation.holdout import assign_tuning_folds
from hypermargin.spatial.base import SceneClassifier
from hypermargin.spatial.blocks import has_data
from hypermargin.spatial.ranges import BandScaler
from hypermargin.spatial.training import TrainingSet
from hypermargin.svm.calibration import N_FOLDS
from hypermargin.svm.svc import SVC
from hypermargin.svm.tuning import SVCCV

_BATCH_SIZE = 16384


class PixelClassifier(SceneClassifier):
    """Per-pixel classifier on spectra, with each band scaled to [0, 1].

    See `SceneClassifier` for the methods and the common attributes.

    Parameters
    ----------
    estimator : classifier, default=None
        A scikit-learn classifier. None means `SVCCV` with probabilities. A classifier without
        ``predict_proba`` gives one-hot probabilities. If its ``fit`` takes ``groups`` and its
        ``cv`` is not a splitter, the groups are spatial folds of the labelled pixels.
    random_state : int or None, default=0
        Seeds the spatial folds, and `estimator` if its ``random_state`` is None.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone of `estimator`.
    scaler_ : BandScaler
        The scaling applied to spectra before `estimator_`.

    Examples
    --------
    >>> import numpy as np
    >>> import hypermargin as hm
    >>> rng = np.random.default_rng(0)
    >>> truth = np.kron([[1, 2], [2, 1]], np.ones((16, 16), int))
    >>> cube = truth[..., None] + rng.normal(0, 0.5, (32, 32, 4))
    >>> labels = np.where(rng.random(truth.shape) < 0.1, truth, 0)
    >>> model = hm.PixelClassifier().fit(cube, labels)
    >>> model.predict(cube).shape
    (32, 32)
    """

    def __init__(self, estimator: Any = None, *, random_state: int | None = 0) -> None:
        self.estimator = estimator
        self.random_state = random_state

    @available_if(lambda self: hasattr(self.estimator, "staged_predict"))
    def staged_predict(self, cube: Any, labels: Any = None) -> Iterator[np.ndarray]:
        """Yield the class map after each boosting round.

        Available if `estimator` has ``staged_predict``. The whole cube is loaded into memory.

        Parameters
        ----------
        cube : array-like of shape (rows, cols, bands), or scene
            The image, with NaN for nodata, or the result of `read_scene`.
        labels : array-like of shape (rows, cols), default=None
            Ignored.

        Yields
        ------
        class_map : ndarray of shape (rows, cols)
            Class ids, with 0 at nodata.
        """
        block = self._read_full_block(cube)
        valid_mask = has_data(block)
        for ids in self.estimator_.staged_predict(self.scaler_(block[valid_mask])):
            classes = np.zeros(valid_mask.shape, dtype=self.classes_.dtype)
            classes[valid_mask] = ids
            yield classes

    def _fit(self, training: TrainingSet, progress: Progress) -> None:
        self.scaler_ = BandScaler(training)
        template = _make_default_svm(training) if self.estimator is None else self.estimator
        rng = check_random_state(self.random_state)
        estimator = clone_seeded(template, rng)
        rows: Any = slice(None)
        fit_params: dict[str, Any] = {}
        if has_fit_parameter(estimator, "progress"):
            fit_params["progress"] = progress
        if np.any(training.weights != 1):
            if has_fit_parameter(estimator, "sample_weight"):
                fit_params["sample_weight"] = training.weights
            else:
                rows = np.repeat(
                    np.arange(len(training.codes)), np.ceil(training.weights).astype(int)
                )
        groups = _make_spatial_groups(estimator, training, rng)
        if groups is not None:
            fit_params["groups"] = groups[rows]
        # Fit on class ids, not codes, because parameters such as class_weight are keyed by id.
        ids = training.classes[training.codes[rows]]
        self.estimator_ = estimator.fit(self.scaler_(training.spectra[rows]), ids, **fit_params)
        if groups is not None:
            _centre_calibration(self.estimator_)
        self.rounds_ = list(getattr(self.estimator_, "rounds_", []))

    def _predict_block(
        self, block: np.ndarray, seed_labels: np.ndarray | None, core: Window
    ) -> np.ndarray:
        pixels = block[core.slices]
        probabilities = get_namespace(block).zeros(
            (*core.shape, len(self.classes_)), dtype=np.float32
        )
        rows, cols = np.nonzero(has_data(pixels))
        for batch in make_chunks(rows, _BATCH_SIZE, 2 * block.shape[2] + 4 * len(self.classes_)):
            spectra = self.scaler_(pixels[rows[batch], cols[batch]])
            if hasattr(self.estimator_, "predict_proba"):
                probabilities[rows[batch], cols[batch]] = self.estimator_.predict_proba(spectra)
            else:
                codes = np.searchsorted(self.classes_, self.estimator_.predict(spectra))
                probabilities[rows[batch], cols[batch], codes] = 1
        return probabilities

    def _assume_max_halo(self) -> int:
        return 0

    def _bytes_per_pixel(self) -> int:
        return 4 * len(self.classes_) + 20

    def _maps_on_gpu(self) -> bool:
        return self.estimator is None

    def _is_thread_safe(self) -> bool:
        if not type(self.estimator_).__module__.startswith("hypermargin."):
            return False
        nested = (value for value in self.estimator_.get_params().values() if hasattr(value, "fit"))
        return all(type(e).__module__.startswith("hypermargin.") for e in nested)


def _make_default_svm(training: TrainingSet) -> SVCCV:
    """Return an `SVCCV` in which a class of one pixel has the weight of the largest class.

    That pixel cannot be validated, so tuning may select a `C` that treats it as an outlier.
    """
    class_sizes = np.bincount(training.codes)
    class_weight = dict.fromkeys(
        training.classes[class_sizes == 1].tolist(), int(class_sizes.max())
    )
    return SVCCV(probability=True, class_weight=class_weight or None)


def _make_spatial_groups(
    estimator: Any, training: TrainingSet, rng: np.random.RandomState
) -> np.ndarray | None:
    """Return each pixel's spatial fold; None if `estimator` takes no groups or has a splitter."""
    cv = getattr(estimator, "cv", None)
    if not has_fit_parameter(estimator, "groups") or not isinstance(cv, Integral | None):
        return None
    return assign_tuning_folds(
        training.positions,
        training.codes,
        training.shapes[0],
        N_FOLDS if cv is None else max(2, int(cv)),
        np.random.default_rng(rng.randint(2**31)),
    )


def _centre_calibration(estimator: Any) -> None:
    """Keep the calibration of an `SVC` or `SVCCV` from moving its decision boundaries.

    A few held-out polygons determine a sigmoid's offset poorly. If a class's polygons are unlike
    each other, its sigmoids are flat, and the class would vanish even from its training pixels.
    """
    svm = estimator.best_estimator_ if isinstance(estimator, SVCCV) else estimator
    if isinstance(svm, SVC) and svm.calibration_ is not None:
        svm.calibration_.centre_on_boundaries()
