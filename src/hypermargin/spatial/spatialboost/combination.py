"""Fitting of the learners' weights, the class offsets, the gate and the calibration."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, logit, softmax

from hypermargin.boosting.rounds import run_boosting
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.spatial.spatialboost.boosting import MAX_ROUNDS, ValidationSet, WeightBooster
from hypermargin.spatial.spatialboost.ensemble import Gate
from hypermargin.spatial.spatialboost.learners import LearnerOutputs
from hypermargin.spatial.spatialboost.recipe import LEARNERS, SPECTRAL_LEARNERS

_HALF_RELIABLE_FIELD_COUNT = 20
_TYPICAL_LOG_FIELD_SIZE = 2.4
_MIN_LEARNER_WEIGHT = 0.08  # a learner with less is not worth its prediction time
_GATE_INVERSE_TEMPERATURE = 12.0
_MAX_LOG_ODDS = 7.0
_MAX_OVERRULED_SEPARATION, _SEPARATION_SLOPE = 5.0, 1.5
_TYPICAL_INVERSE_TEMPERATURE, _MAX_INVERSE_TEMPERATURE = 8.0, 40.0


class WeightConstants(NamedTuple):
    """The constants of boosting. ``benchmarks/tune_spatialboost.py`` scores them."""

    region_log_prior: float = -0.25
    region_field_size_slope: float = 0.4
    log_spectral_strength: float = 2.6
    log_context_strength: float = 0.3


class GateConstants(NamedTuple):
    """The constants of the class offsets and of the gate."""

    offset_slope: float = 0.04
    intercept: float = 2.7
    loss_slope: float = 7.0
    reliable_loss_slope: float = 4.5
    field_size_slope: float = 0.3
    distance_slope: float = -5.6


def boost_weights(
    validation: ValidationSet, constants: WeightConstants, progress: Progress = ignore_progress
) -> tuple[np.ndarray, list[dict[str, Any]]]:
    """Return the (2, learners) weights of the spectral and context ensembles, and the rounds."""
    # Scattered labels locate every region, which local statistics recognise. Polygons leave most
    # regions unlabelled, and only the features of a region's own pixels generalise to those.
    region = constants.region_log_prior
    region += constants.region_field_size_slope * _compute_log_field_size(validation)
    log_priors = {
        "region mean": region,
        "morphological profile": region,
        "shape distribution": -region,
    }
    names = [learner.pipeline for learner in LEARNERS]
    is_spectral = np.arange(len(names)) < len(SPECTRAL_LEARNERS)
    priors = np.exp([log_priors.get(name, 0.0) for name in names]) * [is_spectral, ~is_spectral]
    priors /= priors.sum(axis=1, keepdims=True)
    strengths = np.exp([constants.log_spectral_strength, constants.log_context_strength])
    booster = WeightBooster(validation, names, priors, strengths * _compute_reliability(validation))
    start = {"learner": "starting mixture", "error": booster.compute_error(), "weight": 1.0}
    rounds = [start, *run_boosting(booster, MAX_ROUNDS, progress)]
    weights = np.where(booster.weights >= _MIN_LEARNER_WEIGHT, booster.weights, 0)
    return weights / weights.sum(axis=1, keepdims=True), rounds


def compute_offsets(
    margins: np.ndarray, outputs: LearnerOutputs, constants: GateConstants
) -> np.ndarray:
    """Return spectral margins that move the class priors from the labels' towards the scene's.

    This is one damped step of the adjustment of Saerens, Latinne and Decaestecker (2002). `margins`
    are the spectral ensemble's, on a sample of the scene.
    """
    scene_fractions = softmax(margins * _TYPICAL_INVERSE_TEMPERATURE, axis=1).mean(axis=0)
    log_ratios = np.log((scene_fractions + 0.3 / len(scene_fractions)) / outputs.class_fractions)
    return (constants.offset_slope * (log_ratios - log_ratios.mean())).astype(np.float32)


def estimate_smoothing(
    outputs: LearnerOutputs, weights: np.ndarray, constants: GateConstants
) -> float:
    """Return the context's weight between classes with equal spectra, from 0 to 1."""
    validation = outputs.validation
    spectral_loss, context_loss = validation.compute_log_loss(weights)
    loss_slope = constants.loss_slope
    loss_slope += constants.reliable_loss_slope * _compute_reliability(validation)
    return float(
        expit(
            constants.intercept
            + loss_slope * (spectral_loss - context_loss)
            + constants.field_size_slope * _compute_log_field_size(validation)
        )
    )


def make_gates(
    outputs: LearnerOutputs, smoothing: float, constants: GateConstants
) -> tuple[Gate, Gate]:
    """Return the gates of the spectral margins' pooling and of the context ensemble.

    Both have the weight `smoothing` between classes with equal spectra.
    """
    scene_log_odds = np.clip(logit(smoothing), -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    # Whatever the smoothing, neighbours cannot overrule a class that the spectrum separates.
    max_log_odds = _SEPARATION_SLOPE * (_MAX_OVERRULED_SEPARATION - outputs.class_separations)

    def make_gate(log_odds: np.ndarray) -> Gate:
        log_odds = np.minimum(log_odds, max_log_odds).clip(min=-_MAX_LOG_ODDS)
        # Where both favour one class, the weight is that of the class most able to overrule it.
        np.fill_diagonal(log_odds, -_MAX_LOG_ODDS)
        np.fill_diagonal(log_odds, log_odds.max(axis=0))
        return Gate(log_odds.astype(np.float32), _GATE_INVERSE_TEMPERATURE)

    penalties = constants.distance_slope * outputs.class_distances
    return make_gate(scene_log_odds), make_gate(scene_log_odds + penalties)


def fit_inverse_temperature(validation: ValidationSet, margins: np.ndarray) -> float:
    """Minimise the log loss of the held-out (pixels, classes) `margins`."""
    if not len(margins):
        return _TYPICAL_INVERSE_TEMPERATURE
    # Platt's smoothed targets: with few fields, correct answers do not prove certainty.
    smoothing, class_count = 0.5 / (validation.field_count + 2), margins.shape[1]
    targets = (1 - smoothing) * np.eye(class_count)[validation.codes] + smoothing / class_count
    targets *= validation.weights[:, None]
    held_out_optimum = minimize_scalar(
        lambda factor: -np.sum(targets * log_softmax(factor * margins, axis=1)),
        bounds=(0.5, _MAX_INVERSE_TEMPERATURE),
        options={"xatol": 0.01},
    ).x
    # Holding out one of a few large fields removes much of its class, which lowers the optimum.
    excess = validation.mean_field_size**0.5 - 1
    shrinkage = excess / (excess + validation.field_count)
    return float(held_out_optimum ** (1 - shrinkage) * _TYPICAL_INVERSE_TEMPERATURE**shrinkage)


def _compute_reliability(validation: ValidationSet) -> float:
    return validation.field_count / (validation.field_count + _HALF_RELIABLE_FIELD_COUNT)


def _compute_log_field_size(validation: ValidationSet) -> float:
    return float(np.log(validation.mean_field_size)) - _TYPICAL_LOG_FIELD_SIZE
