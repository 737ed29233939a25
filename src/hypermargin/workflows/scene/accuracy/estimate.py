"""Accuracy estimation without test labels, from refits with fields or scans held out."""

import numpy as np

from hypermargin.core.errors import HypermarginError, InputError
from hypermargin.core.progress import Progress
from hypermargin.evaluation.assessment import Assessment, Predictions, assess_predictions
from hypermargin.evaluation.distances import compute_training_distances
from hypermargin.evaluation.holdout import select_test_pixels
from hypermargin.evaluation.map_statistics import MapStatistics
from hypermargin.io.labels.reader import Labels
from hypermargin.spatial.base import SceneClassifier
from hypermargin.spatial.spatialboost.classifier import SpatialBoost
from hypermargin.workflows.scene.accuracy.audit import LabelAudit, LabelledAreas, audit_labels
from hypermargin.workflows.scene.accuracy.refits import RefitPlan, predict_out_of_fold
from hypermargin.workflows.scene.mapping import MapSettings


def run_refits(
    model: SceneClassifier,
    plan: RefitPlan,
    labels: list[Labels],
    map_positions: np.ndarray,
    statistics: MapStatistics | None,
    settings: MapSettings,
    progress: Progress,
) -> tuple[Assessment, LabelAudit]:
    """Test clones of `model` on the held-out `labels`; return the estimate and their audit.

    `map_positions` is a sample of the (row, col) of the map, whose `statistics` may be unknown.
    """
    training, holdout = plan.training, plan.holdout
    areas, test_indices = LabelledAreas.from_labels(training, labels), select_test_pixels(holdout)
    indices = np.union1d(test_indices, areas.sample_pixels(holdout.fold_indices >= 0))
    needs_novelty = settings.reject_unknown or settings.min_confidence > 0
    try:
        probabilities, novelty = predict_out_of_fold(model, plan, indices, needs_novelty, progress)
    except HypermarginError as error:
        message = f"Accuracy could not be estimated, because a refit failed: {error}"
        raise InputError(message) from error
    is_tested = np.isin(indices, test_indices)
    predictions = Predictions(
        truth=training.classes[training.codes[test_indices]],
        predicted=training.classes[probabilities[is_tested].argmax(axis=1)],
        confidence=probabilities[is_tested].max(axis=1),
        novelty=novelty[is_tested],
        group_ids=holdout.group_ids[test_indices],
    )
    description = _describe_holdout(plan, test_indices, map_positions)
    if settings.min_area:
        description += f" The estimate does not include the effect of {settings.min_area.option}."
    map_confidence = None
    if statistics and np.array_equal(statistics.classes, training.classes):
        known_counts = statistics.pixel_counts - statistics.unknown_counts
        map_confidence = known_counts, statistics.known_confidence
    assessment = assess_predictions(
        predictions,
        training.classes,
        description,
        settings.min_confidence,
        settings.reject_unknown,
        is_held_out=True,
        is_calibrated=isinstance(model, SpatialBoost),
        map_confidence=map_confidence,
    )
    return assessment, audit_labels(areas, indices, probabilities)


def _describe_holdout(plan: RefitPlan, test_indices: np.ndarray, map_positions: np.ndarray) -> str:
    holdout, is_by_field = plan.holdout, plan.group_noun == "fields"
    n_folds = holdout.fold_indices.max() + 1
    group_description = "separate patches or points" if is_by_field else f"whole {plan.group_noun}"
    refit_description = (
        "The method was refitted without them"
        if n_folds == 1
        else f"The method was refitted {n_folds} times, each time without some of them"
    )
    text = (
        f"Estimated on {len(test_indices):,} of the {len(holdout.fold_indices):,} labelled "
        f"pixels, in {len(np.unique(holdout.group_ids[test_indices])):,} {group_description}. "
        f"{refit_description}, and tested there."
    )
    if plan.band_subsets:
        text += (
            " The bands were selected on these labels, so the estimate is nested: each refit used "
            "the bands that were selected without its tested pixels."
        )
    if len(test_indices) < np.count_nonzero(holdout.fold_indices >= 0):
        text += " The larger areas were subsampled, so that no single one dominates the estimate."
    if is_by_field and len(plan.training.sources) == 1:
        text += f" {_describe_distances(plan, map_positions)}"
    return f"{text} Classes count by their tested pixels, whatever their area."


def _describe_distances(plan: RefitPlan, map_positions: np.ndarray) -> str:
    pixels, fold_indices = plan.training.positions[:, 1:], plan.holdout.fold_indices
    holdout_distances = [
        compute_training_distances(pixels[fold_indices == fold], pixels[fold_indices != fold])
        for fold in np.unique(fold_indices[fold_indices >= 0])
    ]
    map_distances = compute_training_distances(map_positions, pixels)
    return (
        f"Tested pixels lay a median {np.median(np.concatenate(holdout_distances)):.0f} pixels "
        "from the nearest remaining label; the map's pixels lie "
        f"{np.median(map_distances):.0f} from one."
    )
