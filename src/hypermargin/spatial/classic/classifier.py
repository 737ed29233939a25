"""SpatialBoost as published: Kyriakidis's (2015), and Avidan's (2006) that it extends."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress
from hypermargin.core.validation import check_count, check_positive
from hypermargin.core.windows import Window
from hypermargin.spatial.base import SceneClassifier
from hypermargin.spatial.blocks import has_data
from hypermargin.spatial.classic.margins import merge_repeated_stages, replay_stages
from hypermargin.spatial.classic.rounds import ClassicBooster, get_max_halo
from hypermargin.spatial.offsets import (
    check_window,
    get_halo_radius,
    make_rings,
    make_window_offsets,
)
from hypermargin.spatial.ranges import BandScaler
from hypermargin.spatial.training import TrainingSet
from hypermargin.svm.svc import SVC

_MAX_RADIUS = 10


class ClassicSpatialBoost(SceneClassifier):
    """AdaBoost.M1 in which a spectral learner competes with spatial learners in each round.

    The features of a spatial learner are the neighbours' margins: the accumulated evidence for
    each class. Probabilities are weighted vote fractions. Seed labels are ignored in prediction.
    See `SceneClassifier` for the methods and the common attributes.

    Parameters
    ----------
    estimator : classifier, default=None
        The weak learner. None means `SVC` with `C`.
    n_rounds : int, default=40
        The maximum number of rounds, including failed rounds.
    C : float, default=64.0
        The regularisation parameter of the default SVM. Ignored if `estimator` is given.
    radius : float, default=√2
        The maximum ring radius, from 1 to 10 pixels. A ring is the set of neighbours at one
        Euclidean distance, and each ring has one spatial learner.
    gamma_data, gamma_spatial : "auto", float or (first, step, maximum), default="auto"
        The γ schedules, for bands in [0, 1] and margins in [−1, 1]. A learner type's γ advances
        one step when it has the lowest error in a failed round. "auto" rescales Kyriakidis's
        Indian Pines schedules, (0.1, 0.2, 0.5) and (0.001, 0.002, 0.005), to the total variance
        of the features.
    variant : {"thesis", "avidan"}, default="thesis"
        "thesis" is Kyriakidis's. Avidan's has two classes, one `window` instead of the rings, and
        one unnormalised margin accumulated from predictions of ±1. It uses the first γ throughout.
    window : int, default=3
        The odd side length of the neighbourhood if `variant` is "avidan".
    random_state : int or None, default=0
        Seeds the weak learners and any resampling.

    Attributes
    ----------
    rounds_ : list of dict
        Each accepted round's ``learner``, ``error``, ``weight`` and ``gamma``, and the
        ensemble's ``training_error`` after it.
    stages_ : list of Stage
        The fitted weak learners, in order.
    scaler_ : BandScaler
        The scaling applied to spectra.
    hard_margins_ : bool
        Whether margins are accumulated from predictions of ±1 instead of probabilities.

    Examples
    --------
    >>> import numpy as np
    >>> import hypermargin as hm
    >>> rng = np.random.default_rng(0)
    >>> truth = np.kron([[1, 2], [2, 1]], np.ones((16, 16), int))
    >>> cube = truth[..., None] + rng.normal(0, 0.5, (32, 32, 4))
    >>> labels = np.where(rng.random(truth.shape) < 0.1, truth, 0)
    >>> model = hm.ClassicSpatialBoost(n_rounds=4).fit(cube, labels)
    >>> model.predict(cube).shape
    (32, 32)
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_rounds: int = 40,
        C: float = 64.0,
        radius: float = 2**0.5,
        gamma_data: Any = "auto",
        gamma_spatial: Any = "auto",
        variant: str = "thesis",
        window: int = 3,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.n_rounds = n_rounds
        self.C = C
        self.radius = radius
        self.gamma_data = gamma_data
        self.gamma_spatial = gamma_spatial
        self.variant = variant
        self.window = window
        self.random_state = random_state

    def staged_predict(self, cube: Any, labels: Any = None) -> Iterator[np.ndarray]:
        """Yield the class map after each boosting round.

        Unlike `predict`, this loads the whole cube into memory.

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
        for votes in self._iter_staged_votes(block, Window.from_shape(block.shape)):
            yield np.where(has_data(block), self.classes_[votes.argmax(axis=2)], 0)

    def get_window_size(self) -> int:
        """Return the size of the smallest square window that contains every neighbourhood.

        Returns
        -------
        size : int
            The odd side length, in pixels.
        """
        return 2 * max(map(get_halo_radius, self._make_neighbourhoods().values())) + 1

    def _fit(self, training: TrainingSet, progress: Progress) -> None:
        check_count("n_rounds", self.n_rounds)
        check_positive("C", self.C, finite=True)
        self.hard_margins_ = self.variant == "avidan"
        if self.hard_margins_ and len(training.classes) > 2:
            raise InputError(
                f'variant="avidan" requires two classes, but the labels contain '
                f'{len(training.classes)}. Use variant="thesis".'
            )
        self.scaler_ = BandScaler(training)
        booster = ClassicBooster(
            training,
            self.scaler_,
            SVC(C=self.C) if self.estimator is None else self.estimator,
            neighbourhoods=self._make_neighbourhoods(),
            gamma_data=self.gamma_data,
            gamma_spatial=self.gamma_spatial,
            n_rounds=self.n_rounds,
            hard_margins=self.hard_margins_,
            rng=check_random_state(self.random_state),
        )
        self.rounds_ = booster.fit_rounds(self.n_rounds, progress)
        self.stages_ = merge_repeated_stages(booster.stages)
        self.reach_ = sum(get_halo_radius(stage.offsets) for stage in self.stages_)

    def _make_neighbourhoods(self) -> dict[str, np.ndarray]:
        if self.variant == "avidan":
            size = check_window(self.window, min_size=3)
            return {f"window {size}×{size}": make_window_offsets(size)}
        if self.variant != "thesis":
            raise InputError(f'variant is {self.variant!r}. Give "thesis" or "avidan".')
        check_positive("radius", self.radius, finite=True)
        if not 1 <= self.radius <= _MAX_RADIUS:
            raise InputError(f"radius is {self.radius}. Give 1 to {_MAX_RADIUS} pixels.")
        return make_rings(self.radius)

    def _iter_staged_votes(self, block: np.ndarray, core: Window) -> Iterator[np.ndarray]:
        return replay_stages(
            self.stages_, block, core, self.scaler_, len(self.classes_), self.hard_margins_
        )

    def _predict_block(
        self, block: np.ndarray, seed_labels: np.ndarray | None, core: Window
    ) -> np.ndarray:
        votes = deque(self._iter_staged_votes(block, core), maxlen=1)[0]
        votes /= sum(stage.weight for stage in self.stages_)
        return votes

    def _assume_max_halo(self) -> int:
        return get_max_halo(self._make_neighbourhoods().values(), self.n_rounds)

    def _bytes_per_pixel(self) -> int:
        # Counts the votes, the margins of three rounds, and the pixel ordering.
        return 16 * len(self.classes_) + 64
