"""The default scene classifier."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import expit

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.progress import Progress
from hypermargin.core.threads import limit_blas_threads, make_slices
from hypermargin.core.windows import Window
from hypermargin.spatial.base import SceneClassifier
from hypermargin.spatial.distribution.novelty import NOVELTY_HALO
from hypermargin.spatial.planar.layout import get_pixel_view, pack_pixels, unpack_pixels
from hypermargin.spatial.spatialboost.combination import (
    GateConstants,
    WeightConstants,
    boost_weights,
    compute_offsets,
    estimate_smoothing,
    fit_inverse_temperature,
    make_gates,
)
from hypermargin.spatial.spatialboost.ensemble import Ensemble, Gate, compute_softmax
from hypermargin.spatial.spatialboost.feature_table import (
    CellMosaic,
    find_keys,
    get_cached_table,
    make_feature_table,
)
from hypermargin.spatial.spatialboost.learners import LearnerOutputs, LearnerTrainer
from hypermargin.spatial.spatialboost.pipelines import (
    FeatureBlock,
    FeatureSource,
    count_live_channels,
    measure_pipelines,
    select_pipelines,
)
from hypermargin.spatial.spatialboost.recipe import LEARNERS, MAX_HALO, MAX_LIVE_CHANNELS
from hypermargin.spatial.training import TrainingSet

_EDGE_CHANNELS = 48  # two guides, with their edges at four spacings
_BYTES_PER_VALUE = 4.5  # with the padding of the rows
_MIN_GATE_WEIGHT = 0.05  # a context that never has more is not worth its prediction time
_MOSAIC_CELLS = 400


class SpatialBoost(SceneClassifier):
    """Boosted SVMs on spectra and on their context, mixed at each pixel by a gate.

    It requires no hyperparameter tuning and no band scaling.
    See `SceneClassifier` for the methods and the common attributes.

    Parameters
    ----------
    random_state : int, default=0
        Seeds the folds, the random features and, with many labels, their subsampling.
    smoothing : "auto" or float, default="auto"
        The weight of the context, from 0 (each pixel's spectrum alone) to 1 (the smoothest map).
        It falls where the spectrum and the context favour classes with distinct spectra.
        "auto" estimates it from held-out labels and from the scene.

    Attributes
    ----------
    smoothing_ : float or None
        The value in use; None for a model from a file of format 1 or 2.
    rounds_ : list of dict
        The starting mixture; then each round's ``learner``, the step size towards it
        (``weight``), and the held-out ``error`` and ``loss`` after the step; and last the gate,
        whose ``weight`` is the context's mean weight at the held-out labels.
    shares_ : dict of str to float
        Each learner's final weight at the held-out labels. The weights of the spectral and context
        learners together sum to 1, as do those of "no pooling" and "near neighbours".

    Examples
    --------
    >>> import numpy as np
    >>> import hypermargin as hm
    >>> rng = np.random.default_rng(0)
    >>> truth = np.kron([[1, 2], [2, 1]], np.ones((16, 16), int))
    >>> cube = truth[..., None] + rng.normal(0, 0.5, (32, 32, 4))
    >>> labels = np.where(rng.random(truth.shape) < 0.1, truth, 0)
    >>> model = hm.SpatialBoost().fit(cube, labels)
    >>> model.predict(cube).shape
    (32, 32)
    """

    def __init__(self, random_state: Any = 0, *, smoothing: float | str = "auto") -> None:
        self.random_state = random_state
        self.smoothing = smoothing

    def _fit(self, training: TrainingSet, progress: Progress) -> None:
        smoothing = parse_smoothing(self.smoothing)
        table_rng, rng = spawn_generators(self.random_state)
        with limit_blas_threads():
            table = make_feature_table(training, self.random_state, table_rng, progress)
            trainer = LearnerTrainer(training, table, rng)
            outputs = trainer.validate_learners(progress)
            weights, self.rounds_ = boost_weights(outputs.validation, WeightConstants(), progress)
            if smoothing is None:
                smoothing = estimate_smoothing(outputs, weights, GateConstants())
            self.smoothing_: float | None = smoothing
            gates = make_gates(outputs, smoothing, GateConstants())
            pooling_gate, gate = (
                gate if expit(gate.log_odds.max()) >= _MIN_GATE_WEIGHT else None for gate in gates
            )
            self.gate_: Gate | None = gate
            spectral, *context = _fit_weighted_machines(trainer, weights[: 1 + (gate is not None)])
            sample_margins = sum(m.compute_margins(table.sample[m.pipeline]) for m in spectral)
            offsets = compute_offsets(np.asarray(sample_margins), outputs, GateConstants())
            recipe = table.recipe
            self.ensembles_ = [
                Ensemble(spectral, 1.0, [], offsets)
                if pooling_gate is None
                else Ensemble(
                    spectral, 0.0, [(recipe.spectral_pooling, 1.0)], offsets, pooling_gate
                ),
                *(
                    Ensemble(machines, 0.0, [(recipe.context_pooling, 1.0)], np.zeros_like(offsets))
                    for machines in context
                ),
            ]
            self._calibrate(outputs, weights, 0.0 if pooling_gate is None else smoothing)
        inputs = [name for ensemble in self.ensembles_ for name in ensemble.inputs]
        self.pipelines_ = select_pipelines(recipe.pipelines, inputs)
        self.reach_ = self.compute_halo()
        if parse_smoothing(self.smoothing) != 0:  # novelty reads neighbours, even if no class does
            self.reach_ = max(self.reach_, NOVELTY_HALO)

    def _calibrate(self, outputs: LearnerOutputs, weights: np.ndarray, smoothing: float) -> None:
        """Fit the softmax to the held-out margins, and record the final error and weights."""
        validation, spectral = outputs.validation, self.ensembles_[0]
        margins = validation.mix_margins(weights[0]) + spectral.offsets
        if spectral.gate is not None:
            pooled = np.tensordot(weights[0], outputs.pooled_margins, 1) + spectral.offsets
            margins = spectral.gate.mix_margins(margins, pooled)
        context_weight = 0.0
        if self.gate_ is not None:
            context = validation.mix_margins(weights[1])
            gate_image = self.gate_.compute_weights(pack_pixels(margins), pack_pixels(context))
            gate_weights = unpack_pixels(gate_image, len(margins))
            context_weight = float(validation.weights @ gate_weights[:, 0]) if len(margins) else 0.5
            margins = self.gate_.mix_margins(margins, context)
        self.inverse_temperature_ = fit_inverse_temperature(validation, margins)

        error = validation.compute_error(margins)
        self.rounds_.append({"learner": "gate", "error": error, "weight": context_weight})
        learner_weights = np.array([1 - context_weight, context_weight]) @ weights
        shares = dict(zip((learner.pipeline for learner in LEARNERS), learner_weights, strict=True))
        unpooled_weight = (1 - context_weight) * (1 - smoothing)
        shares |= {"no pooling": unpooled_weight, "near neighbours": 1 - unpooled_weight}
        self.shares_ = {name: float(share) for name, share in shares.items() if share > 0}

    def compute_halo(self) -> int:
        """Return the halo radius that the fitted pipelines and poolings require.

        Returns
        -------
        halo : int
        """
        sizes = measure_pipelines(self.pipelines_, len(self.bands_used_))
        return max(
            sizes[name].halo + ensemble.pooling_halo
            for ensemble in self.ensembles_
            for name in ensemble.inputs
        )

    def _predict_block(
        self, block: np.ndarray, seed_labels: np.ndarray | None, core: Window
    ) -> np.ndarray:
        return self._predict_features(FeatureBlock(self.pipelines_, block, seed_labels), core)

    def _predict_from_cache(
        self, training: TrainingSet, indices: np.ndarray, seed_labels: np.ndarray
    ) -> np.ndarray | None:
        table = get_cached_table(training, self.random_state)
        if table is None or not table.halo:
            return None
        rows = table.find_rows(training.keys[indices])
        is_own = all(table.recipe.pipelines[name] is own for name, own in self.pipelines_.items())
        if not is_own or rows.min() < 0:
            return None
        neighbours = find_keys(training.keys, training.list_neighbour_keys(table.halo)[indices])
        is_seed = (neighbours >= 0) & (table.cells[rows] >= 0)
        seed_cells = np.where(is_seed, seed_labels[neighbours], -1)
        probabilities = []
        for chunk in make_slices(len(rows), _MOSAIC_CELLS):
            mosaic = CellMosaic(table, rows[chunk], seed_cells[chunk])
            core = Window(table.halo, 0, table.halo + 1, mosaic.valid_mask.shape[1])
            predicted = self._predict_features(mosaic, core)
            probabilities.append(predicted[0, table.halo :: 2 * table.halo + 1])
        return np.concatenate(probabilities)

    def _predict_features(self, features: FeatureSource, core: Window) -> np.ndarray:
        margins = [ensemble.compute_margins(features, core) for ensemble in self.ensembles_]
        mixed = margins[0] if self.gate_ is None else self.gate_.mix_images(*margins)
        probabilities = compute_softmax(mixed, self.inverse_temperature_)
        return get_pixel_view(probabilities, core.right)[:, core.left :]

    def _assume_max_halo(self) -> int:
        self.__dict__.pop("pipelines_", None)
        return 0 if parse_smoothing(self.smoothing) == 0 else MAX_HALO

    def _bytes_per_pixel(self) -> int:
        channel_count = MAX_LIVE_CHANNELS
        if hasattr(self, "pipelines_"):
            channel_count = count_live_channels(self.pipelines_, len(self.bands_used_))
        return int(_BYTES_PER_VALUE * (channel_count + _EDGE_CHANNELS + 5 * len(self.classes_)))

    def _maps_on_gpu(self) -> bool:
        return True

    def _is_thread_safe(self) -> bool:
        return True


def spawn_generators(seed: Any) -> list[np.random.Generator]:
    """Return the generators of the feature table and of the learners."""
    if not isinstance(seed, Integral):  # a RandomState cannot spawn generators
        seed = np.random.default_rng(seed).integers(2**63)
    return np.random.default_rng(int(seed)).spawn(2)


def parse_smoothing(smoothing: Any) -> float | None:
    """Return `smoothing`, which may be text, as a number from 0 to 1; None for "auto"."""
    if isinstance(smoothing, str) and smoothing.strip().lower() in ("auto", "automatic"):
        return None
    try:
        value = float(smoothing) if isinstance(smoothing, str | Real) else np.nan
    except ValueError:
        value = np.nan
    if not 0 <= value <= 1:
        raise InputError(
            f"{format_option('smoothing', smoothing)} is invalid. Give auto, or a number from 0 "
            "(each pixel by its own spectrum) to 1 (the smoothest map)."
        )
    return value


def _fit_weighted_machines(trainer: LearnerTrainer, weights: np.ndarray) -> list[list[Any]]:
    """Return for each row of `weights` the machines with a positive one, each multiplied by it."""
    ensembles: list[list[Any]] = [[] for _ in weights]
    rows, indices = np.nonzero(weights)
    for row, index, machine in zip(rows, indices, trainer.fit_machines(indices), strict=True):
        machine.coefficients *= weights[row, index]
        ensembles[row].append(machine)
    return ensembles
