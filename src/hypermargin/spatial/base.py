"""The base class of scene classifiers: public methods, input validation and subclass hooks."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from hypermargin.core.bands import BandSelectingSource
from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.sampling import SAMPLE_PIXELS, is_large_scene, sample_windows
from hypermargin.core.windows import Window, WindowSource, as_source
from hypermargin.spatial.blocks import has_data, read_block, sample_pixels
from hypermargin.spatial.distribution.novelty import NoveltyDetector, fit_novelty_detector
from hypermargin.spatial.distribution.reference import SceneReference
from hypermargin.spatial.distribution.training_pixels import TrainingPixels
from hypermargin.spatial.ranges import TrainingRange
from hypermargin.spatial.tiles import check_device, predict_tiles
from hypermargin.spatial.training import TrainingSet, read_training


class SceneClassifier(BaseEstimator):
    """Base class of classifiers that fit on a scene's labelled pixels and predict class maps.

    A cube is a ``(rows, cols, bands)`` array with NaN for nodata, or the result of `read_scene`.
    Labels are ``(rows, cols)`` integers, with 0 for unlabelled. Subclasses implement `_fit`,
    `_predict_block` and `_bytes_per_pixel`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class ids, in the order of the probabilities.
    n_bands_ : int
        The number of bands that a cube must have.
    bands_used_ : ndarray of shape (n_features,)
        The indices of the bands that contained data in training. The others are ignored.
    bands_ : BandRecord or None
        The file bands that the model was fitted on; None if it was fitted on arrays.
    legend_ : Legend or None
        The class names and colours; None if the labels were arrays.
    range_ : TrainingRange
        The range of the training spectra, which reveals a scene in other units.
    novelty_ : NoveltyDetector or None
        Scores how unlike the labelled spectra a pixel is; None in a member of another model.
    reference_ : SceneReference or None
        A sample of the training scenes, to which `hypermargin.predict` corrects other scenes.
    training_pixels_ : TrainingPixels or None
        The positions and signatures of the training pixels, which are never scored as test pixels.
        Like `reference_`, it is None in a member, and in a model of format 4 or earlier.
    reach_ : int
        The halo radius: the maximum row or column distance at which one pixel influences
        the class of another.
    rounds_ : list of dict
        Each boosting round's ``learner``, ``error`` and ``weight``; empty without boosting.
    """

    classes_: np.ndarray
    n_bands_: int
    reach_: int
    rounds_: list[dict[str, Any]]
    novelty_: NoveltyDetector | None
    reference_: SceneReference | None
    training_pixels_: TrainingPixels | None

    def fit(self, cube: Any, labels: Any, *, progress: Progress = ignore_progress) -> Self:
        """Fit the classifier on one or more labelled scenes.

        Parameters
        ----------
        cube : array-like of shape (rows, cols, bands), scene, or list of these
            The images, with NaN for nodata, or the results of `read_scene`.
        labels : array-like of shape (rows, cols), or list of these
            Positive integer class ids, with 0 for unlabelled; one array per cube.
        progress : callable, optional
            Called as ``progress(stage, done, total)``.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        return self.fit_training(read_training(cube, labels, progress), progress=progress)

    def fit_training(self, training: TrainingSet, *, progress: Progress = ignore_progress) -> Self:
        """Fit the classifier on an existing training set.

        Parameters
        ----------
        training : TrainingSet
            The labelled pixels from `read_training`, optionally reweighted.
        progress : callable, optional
            Called as ``progress(stage, done, total)``.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        self.classes_ = training.classes
        self.n_bands_ = training.sources[0].shape[2]
        self.bands_used_ = training.bands
        self.bands_, self.legend_ = training.band_record, training.legend
        self.reach_ = 0
        self.rounds_ = []
        self._fit(training, progress)
        self.range_ = TrainingRange(training)
        self.novelty_ = self.reference_ = self.training_pixels_ = None
        if training.needs_statistics:
            self.novelty_ = fit_novelty_detector(training, self.reach_)
            self.reference_ = SceneReference.from_training(training)
            self.training_pixels_ = TrainingPixels.from_training(training)
        return self

    def predict(
        self,
        cube: Any,
        labels: Any = None,
        *,
        device: str = "cpu",
        progress: Progress = ignore_progress,
    ) -> np.ndarray:
        """Predict the class of every pixel.

        Parameters
        ----------
        cube : array-like of shape (rows, cols, bands), or scene
            The image, with NaN for nodata, or the result of `read_scene`.
        labels : array-like of shape (rows, cols), default=None
            Seed labels for `cube`, with 0 for unlabelled. In the methods that support them,
            they influence the prediction at nearby pixels.
        device : {"cpu", "cuda"}, default="cpu"
            The device for prediction. "cuda" requires an NVIDIA GPU.
        progress : callable, optional
            Called as ``progress(stage, done, total)``.

        Returns
        -------
        class_map : ndarray of shape (rows, cols)
            Class ids, with 0 at nodata.
        """
        source = as_source(cube)
        tiles = predict_tiles(
            self, source, labels, device=device, detail="classes", progress=progress
        )
        classes = np.zeros(source.shape[:2], dtype=self.classes_.dtype)
        for window, tile in tiles:
            classes[window.slices] = tile.classes
        return classes

    def predict_proba(
        self,
        cube: Any,
        labels: Any = None,
        *,
        device: str = "cpu",
        progress: Progress = ignore_progress,
    ) -> np.ndarray:
        """Predict the class probabilities of every pixel.

        Parameters
        ----------
        cube : array-like of shape (rows, cols, bands), or scene
            The image, with NaN for nodata, or the result of `read_scene`.
        labels : array-like of shape (rows, cols), default=None
            Seed labels for `cube`, with 0 for unlabelled. In the methods that support them,
            they influence the prediction at nearby pixels.
        device : {"cpu", "cuda"}, default="cpu"
            The device for prediction. "cuda" requires an NVIDIA GPU.
        progress : callable, optional
            Called as ``progress(stage, done, total)``.

        Returns
        -------
        probabilities : ndarray of shape (rows, cols, n_classes)
            float32 probabilities in the order of `classes_`, with NaN at nodata.
        """
        source = as_source(cube)
        tiles = predict_tiles(self, source, labels, device=device, progress=progress)
        probabilities = np.empty((*source.shape[:2], len(self.classes_)), dtype=np.float32)
        for window, tile in tiles:
            probabilities[window.slices] = tile.probabilities
        return probabilities

    def fit_predict(
        self, cube: Any, labels: Any, *, device: str = "cpu", progress: Progress = ignore_progress
    ) -> Any:
        """Fit the classifier, then predict each cube with its labels as seed labels.

        Parameters
        ----------
        cube : array-like of shape (rows, cols, bands), scene, or list of these
            The images, with NaN for nodata, or the results of `read_scene`.
        labels : array-like of shape (rows, cols), or list of these
            Positive integer class ids, with 0 for unlabelled; one array per cube.
        device : {"cpu", "cuda"}, default="cpu"
            The device for prediction. "cuda" requires an NVIDIA GPU.
        progress : callable, optional
            Called as ``progress(stage, done, total)``.

        Returns
        -------
        class_map : ndarray of shape (rows, cols), or list of these
            Class ids, with 0 at nodata. A list if `cube` is a list.
        """
        check_device(self, device)
        self.fit(cube, labels, progress=progress)
        if isinstance(cube, list | tuple):
            pairs = zip(cube, labels, strict=True)
            return [
                self.predict(scene_cube, scene_labels, device=device, progress=progress)
                for scene_cube, scene_labels in pairs
            ]
        return self.predict(cube, labels, device=device, progress=progress)

    def validate_source(self, cube: Any) -> WindowSource:
        """Check that a cube is compatible with the fitted model.

        Parameters
        ----------
        cube : array-like of shape (rows, cols, bands), or scene
            The image, with NaN for nodata, or the result of `read_scene`.

        Returns
        -------
        source : WindowSource
            A windowed reader of the model's bands of `cube`.

        Raises
        ------
        InputError
            If the bands or the units differ from those of the training data.
        """
        source = self.match_source(cube)
        # The second, denser sample is for scenes that are nearly all nodata.
        for max_pixels in (SAMPLE_PIXELS if is_large_scene(source.shape) else 2**13, 2**18):
            windows = sample_windows(source.shape, max_pixels)
            blocks = (read_block(source, window, self.bands_used_) for window in windows)
            valid_blocks = [block for block in blocks if has_data(block).any()]
            if valid_blocks:
                self.range_.check_pixels(sample_pixels(valid_blocks, 2048))
                break
        return source

    def match_source(self, cube: Any) -> WindowSource:
        """Select the fitted model's bands of a cube, without checking its values.

        Parameters
        ----------
        cube : array-like of shape (rows, cols, bands), or scene
            The image, with NaN for nodata, or the result of `read_scene`.

        Returns
        -------
        source : WindowSource
            A windowed reader of the model's bands of `cube`.
        """
        check_is_fitted(self, "range_")
        source = as_source(cube)
        if self.bands_ is not None and isinstance(source, BandSelectingSource):
            source = source.match_bands(self.bands_)
        if source.shape[2] != self.n_bands_:
            raise InputError(
                f"The scene has {source.shape[2]} bands, but the model was trained on "
                f"{self.n_bands_}. Use the same bands, or train a model on this scene's bands."
            )
        return source

    def _read_full_block(self, cube: Any) -> np.ndarray:
        """Validate `cube` and read it as one block, for methods that do not support tiling."""
        source = self.validate_source(cube)
        return read_block(source, Window.from_shape(source.shape), self.bands_used_)

    def _fit(self, training: TrainingSet, progress: Progress) -> None:
        """Fit the model. Set `reach_` if it uses neighbours, and `rounds_` if it boosts.

        Parameters
        ----------
        training : TrainingSet
            The labelled pixels, with access to the windows around them.
        progress : callable
            To be called as ``progress(stage, done, total)``.
        """
        raise NotImplementedError

    def _predict_block(
        self, block: np.ndarray, seed_labels: np.ndarray | None, core: Window
    ) -> np.ndarray:
        """Predict the class probabilities in the `core` window of a block.

        Parameters
        ----------
        block : ndarray of shape (rows, cols, n_features)
            Read-only float32 pixels, with NaN in every band at nodata. It includes a halo of
            `reach_` pixels around `core`, clipped to the scene.
        seed_labels : ndarray of shape (rows, cols), or None
            Each pixel's index in `classes_`, or −1 if it is unlabelled. Passed by position.
        core : Window
            The window to predict, relative to `block`.

        Returns
        -------
        probabilities : ndarray of shape (*core.shape, n_classes)
            float32 probabilities. The values at nodata are ignored.
        """
        raise NotImplementedError

    def _predict_from_cache(
        self, training: TrainingSet, indices: np.ndarray, seed_labels: np.ndarray
    ) -> np.ndarray | None:
        """Predict labelled pixels as `_predict_block` would, from ``training.cache``.

        Parameters
        ----------
        training : TrainingSet
            The labelled pixels, on some of which the model was fitted.
        indices : ndarray of shape (n_pixels,)
            The pixels to predict.
        seed_labels : ndarray of shape (n_samples,)
            The seed label of each pixel of `training`.

        Returns
        -------
        probabilities : ndarray of shape (n_pixels, n_classes), or None
            None if the cache does not suffice.
        """
        return None

    def _bytes_per_pixel(self) -> int:
        """Return the working memory of `_predict_block`.

        Returns
        -------
        n_bytes : int
            The peak bytes per pixel of a block, excluding the block itself.
        """
        raise NotImplementedError

    def _assume_max_halo(self) -> int | None:
        """Set the worst-case fitted state that `_bytes_per_pixel` reads, and return its halo.

        Returns
        -------
        halo : int or None
            The maximum halo radius, or None if only a fit can determine it.
            See `make_planning_stub`.
        """
        return None

    def _maps_on_gpu(self) -> bool:
        """Return whether the classifier can predict on a GPU.

        Returns
        -------
        supported : bool
            True if `_predict_block` also accepts a CuPy `block` and then returns a CuPy array.
            `seed_labels` is always a NumPy array.
        """
        return False

    def _is_thread_safe(self) -> bool:
        """Return whether several threads may call `_predict_block` at once.

        Returns
        -------
        supported : bool
            If True, each core maps tiles of its own.
        """
        return False


def make_planning_stub(estimator: Any, classes: np.ndarray, n_bands: int) -> SceneClassifier | None:
    """Return a copy of an unfitted `estimator` for planning tiles, or None if that needs a fit."""
    if not isinstance(estimator, SceneClassifier):
        return None
    stub = copy(estimator)
    stub.classes_, stub.n_bands_ = classes, n_bands
    if (halo := stub._assume_max_halo()) is None:
        return None
    stub.reach_ = halo
    return stub


def supports_gpu(estimator: Any) -> bool:
    """Return whether `estimator` is a scene classifier that can predict on a GPU."""
    return isinstance(estimator, SceneClassifier) and estimator._maps_on_gpu()


def fit_member(
    estimator: Any, training: TrainingSet, random_state: int | None, progress: Progress
) -> SceneClassifier:
    """Fit a clone of a wrapped scene classifier, reseeded unless `random_state` is None."""
    if not isinstance(estimator, SceneClassifier):
        raise InputError(
            f"{type(estimator).__name__} is not a scene classifier. "
            "Wrap it: PixelClassifier(estimator)."
        )
    member: SceneClassifier = clone(estimator)
    if random_state is not None and "random_state" in member.get_params():
        member.set_params(random_state=random_state)
    training = replace(training, cache=None, needs_statistics=False)
    return member.fit_training(training, progress=progress)
