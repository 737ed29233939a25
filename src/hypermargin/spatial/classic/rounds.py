"""The rounds of classic SpatialBoost: tables 5.1 and 5.3 of Kyriakidis (2015)."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from hypermargin.boosting.gamma_schedules import is_auto, make_gamma_schedule
from hypermargin.boosting.learners import WeakLearnerTrainer, has_gamma
from hypermargin.boosting.m1 import M1Booster
from hypermargin.boosting.rounds import Candidate
from hypermargin.spatial.blocks import has_data
from hypermargin.spatial.classic.margins import MarginField, Stage
from hypermargin.spatial.offsets import get_halo_radius
from hypermargin.spatial.ranges import BandScaler
from hypermargin.spatial.training import Patch, TrainingSet

DATA, SPATIAL = "data", "spatial"

# Kyriakidis's schedules for Indian Pines, each with the total variance of its features.
_THESIS_SCHEDULES = {DATA: ((0.1, 0.3, 0.5), 4.7), SPATIAL: ((0.001, 0.003, 0.005), 2.8)}
_PATCH_CACHE_BYTES = 2**28


def get_max_halo(neighbourhoods: Iterable[np.ndarray], n_rounds: int) -> int:
    """Return the halo radius if the largest neighbourhood wins every round but the first."""
    return max(map(get_halo_radius, neighbourhoods)) * (n_rounds - 1)


class ClassicBooster(M1Booster):
    """The training state of classic SpatialBoost, or of Avidan's variant with `hard_margins`."""

    def __init__(
        self,
        training: TrainingSet,
        scaler: BandScaler,
        estimator: Any,
        *,
        neighbourhoods: dict[str, np.ndarray],
        gamma_data: Any,
        gamma_spatial: Any,
        n_rounds: int,
        hard_margins: bool,
        rng: np.random.RandomState,
    ) -> None:
        super().__init__(training.codes, training.weights, len(training.classes))
        self.estimator, self.neighbourhoods = estimator, neighbourhoods
        self.remaining_rounds, self.hard_margins, self.rng = n_rounds, hard_margins, rng
        gamma_settings = {DATA: gamma_data, SPATIAL: gamma_spatial}
        self.gammas: dict[str, deque[Any]] = {
            learner_type: deque(
                make_gamma_schedule(setting, f"gamma_{learner_type}")
                if has_gamma(estimator)
                else [None]
            )
            for learner_type, setting in gamma_settings.items()
            if not (is_auto(setting) and has_gamma(estimator))
        }
        radius = max(map(get_halo_radius, neighbourhoods.values()))
        halo = get_max_halo(neighbourhoods.values(), n_rounds)
        self.training_margins = _TrainingMargins(training, scaler, radius, halo, hard_margins)
        self.trainers = {
            DATA: WeakLearnerTrainer(estimator, scaler(training.spectra), self.codes, rng)
        }
        self.candidates: dict[str, Candidate] = {}
        self.stages: list[Stage] = []

    def propose_candidates(self, win_counts: Counter[str]) -> Iterator[Candidate]:
        if not self.remaining_rounds:
            return
        self.remaining_rounds -= 1
        names = [DATA, *self.neighbourhoods] if self.stages else [DATA]
        # In tie-breaking order, the first candidate with `min_error` is certain to win.
        for name in sorted(names, key=win_counts.__getitem__):
            if name not in self.candidates:
                self.candidates[name] = self._fit_candidate(name)
            yield self.candidates[name]
            if self.candidates[name].error <= self.min_error:
                return

    def compute_weight(self, winner: Candidate) -> float | None:
        weight = super().compute_weight(winner)
        # AdaBoost's α is half of M1's.
        return weight / 2 if weight and self.hard_margins else weight

    def store_learner(self, winner: Candidate, weight: float) -> None:
        if not self.hard_margins:
            # Only the winner updates the margins, so only the winner needs probabilities.
            winner.learner = self.trainers[winner.name].add_probabilities(
                winner.learner, self.weights
            )
        offsets = self.neighbourhoods.get(winner.name)
        self.stages.append(Stage(winner.learner, offsets, weight, self._compute_margin_scale()))

    def accept_winner(self, winner: Candidate, weight: float) -> None:
        previous_weights = self.weights
        super().accept_winner(winner, weight)
        self.trainers = {DATA: self.trainers[DATA]}
        reusable_names = [DATA] if self.weights is previous_weights else []
        self.candidates = {
            name: candidate for name, candidate in self.candidates.items() if name in reusable_names
        }

    def prepare_retry(self, winner: Candidate) -> bool:
        if self.hard_margins:
            return False
        learner_type = _get_learner_type(winner.name)
        self.gammas[learner_type].popleft()
        self.candidates = {
            name: candidate
            for name, candidate in self.candidates.items()
            if _get_learner_type(name) != learner_type
        }
        return bool(self.gammas[learner_type])

    def _fit_candidate(self, name: str) -> Candidate:
        if name not in self.trainers:
            features = self.training_margins.compute_features(
                self.stages, self.neighbourhoods[name], self._compute_margin_scale()
            )
            self.trainers[name] = WeakLearnerTrainer(
                self.estimator, features, self.codes, self.rng, skip_gram=True
            )
        trainer = self.trainers[name]
        gamma = self._get_gamma(_get_learner_type(name), trainer.X)
        learner = trainer.fit(self.weights, gamma)
        return self.evaluate_candidate(name, learner, trainer.predict_rows(learner), gamma=gamma)

    def _get_gamma(self, learner_type: str, features: np.ndarray) -> float | None:
        if learner_type in self.gammas:
            return self.gammas[learner_type][0]
        reference_gammas, reference_variance = _THESIS_SCHEDULES[learner_type]
        variance = float(features.var(axis=0, dtype=float).sum()) or reference_variance
        gammas = deque(gamma * reference_variance / variance for gamma in reference_gammas)
        # Avidan's margins grow from round to round, so their variance is recomputed.
        if not self.hard_margins:
            self.gammas[learner_type] = gammas
        return gammas[0]

    def _compute_margin_scale(self) -> float:
        """Return the factor that normalises the current margins to [−1, 1]."""
        if self.hard_margins or not self.stages:
            return 1.0
        return 1 / sum(stage.weight for stage in self.stages)


def _get_learner_type(name: str) -> str:
    return DATA if name == DATA else SPATIAL


class _TrainingMargins:
    """The margins around the labelled pixels, computed exactly as in prediction."""

    def __init__(
        self, training: TrainingSet, scaler: BandScaler, radius: int, halo: int, hard_margins: bool
    ) -> None:
        self.training, self.scaler, self.radius = training, scaler, radius
        self.halo = halo
        self.fields: list[tuple[np.ndarray, MarginField]] = []
        self.cached_patches: list[Patch] | None = []
        self.applied_stage_count = 0
        total_bytes = 0
        for patch in training.patches(self.halo):
            target_mask = np.zeros(patch.block.shape[:2], dtype=bool)
            target_mask[patch.rows, patch.cols] = True
            field = MarginField(
                has_data(patch.block), target_mask, radius, len(training.classes), hard_margins
            )
            self.fields.append((patch.index, field))
            total_bytes += patch.block.nbytes
            # Patches that exceed the cache size are read again in each round.
            self.cached_patches = (
                None
                if self.cached_patches is None or total_bytes > _PATCH_CACHE_BYTES
                else [*self.cached_patches, patch]
            )

    def compute_features(
        self, stages: list[Stage], offsets: np.ndarray, scale: float
    ) -> np.ndarray:
        """Return the margins of each labelled pixel's neighbours at `offsets`, after `stages`."""
        if self.applied_stage_count < len(stages):
            patches: Iterable[Patch] = self.cached_patches or self.training.patches(self.halo)
            for patch, (_, field) in zip(patches, self.fields, strict=True):
                deque(field.extend_margins(stages, patch.block, self.scaler, self.radius), maxlen=0)
            self.applied_stage_count = len(stages)
        index = np.concatenate([index for index, _ in self.fields])
        features = np.concatenate([field.get_features(offsets, scale) for _, field in self.fields])
        return features[np.argsort(index)]
