"""Refits of a scene classifier with fields or scans held out, and their predictions there."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.progress import Progress
from hypermargin.core.threads import get_thread_count, thread_imap
from hypermargin.evaluation.holdout import Holdout, hold_out_fields, hold_out_groups
from hypermargin.spatial.base import SceneClassifier
from hypermargin.spatial.held_out import predict_held_out
from hypermargin.spatial.training import TrainingSet

_N_FOLDS = 4
_STAGE = "Estimating accuracy"
# The unit of cost is one pixel of a 100-band scene. A refit below this limit takes seconds.
_MAX_COST_FOR_ALL_FOLDS = 150_000
_COST_PER_LABEL = 20


@dataclass(frozen=True)
class RefitPlan:
    """The labels to hold out of `training`. `group_noun` names the groups of `holdout`.

    With `band_subsets`, each fold's refit uses those indices into ``training.bands`` alone.
    """

    training: TrainingSet
    holdout: Holdout
    group_noun: str
    band_subsets: list[np.ndarray] | None = None

    def __post_init__(self) -> None:
        if len(np.unique(self.training.codes[self.holdout.fold_indices >= 0])) < 2:
            remedy = f"Label each class in at least two {self.group_noun}."
            if self.group_noun == "fields":
                remedy = (
                    "Label each class in at least two separate locations, "
                    f"or give test labels ({format_option('test')})."
                )
            raise InputError(
                "Accuracy could not be estimated: "
                f"too few classes have enough {self.group_noun} to hold one out. {remedy}"
            )


def plan_refits(
    model: SceneClassifier,
    training: TrainingSet,
    groups: list[str],
    map_positions: np.ndarray,
    seed: int,
    needs_all_folds: bool = False,
) -> RefitPlan:
    """Choose the labels to hold out for the fitted `model`; raise `InputError` if too few can be.

    `groups` has each scene's group name; if there are several, whole groups are held out.
    Otherwise fields are held out, about as far from the remaining labels as the (row, col)
    `map_positions` are from the nearest label.
    """
    pixel_group_ids = np.unique(groups, return_inverse=True)[1][training.positions[:, 0]]
    if len(np.unique(pixel_group_ids)) > 1:
        holdout = hold_out_groups(training.codes, pixel_group_ids, _N_FOLDS, seed)
        is_grouped = len(set(groups)) < len(groups)
        return RefitPlan(training, holdout, "groups of scans" if is_grouped else "scans")
    group_ids, fold_indices = hold_out_fields(
        training.positions, training.codes, map_positions, _N_FOLDS, seed
    )
    if not needs_all_folds:
        fold_indices[fold_indices >= _count_affordable_refits(model, training)] = -1
    return RefitPlan(training, Holdout(group_ids, fold_indices), "fields")


def _count_affordable_refits(model: SceneClassifier, training: TrainingSet) -> int:
    """Return all folds, or fewer if refits are costly relative to mapping."""
    n_rows, n_cols, n_bands = training.shapes[training.positions[0, 0]]
    pixel_cost = (0.3 + 0.007 * n_bands) * getattr(model, "n_bags", 1)
    refit_cost = pixel_cost * _estimate_halo_area(training, model.reach_)
    refit_cost += _COST_PER_LABEL * len(training.codes) * getattr(model, "n_bags", 1)
    if training.cache or refit_cost <= _MAX_COST_FOR_ALL_FOLDS:
        return _N_FOLDS
    return max(1, int(pixel_cost * n_rows * n_cols / (2 * refit_cost)))


def _estimate_halo_area(training: TrainingSet, halo_radius: int) -> int:
    """Return the approximate number of pixels within `halo_radius` of a label."""
    cell_size = 2 * halo_radius + 1
    cells = np.unique(training.positions // [1, cell_size, cell_size], axis=0)
    return min(
        2 * len(cells) * cell_size**2, sum(n_rows * n_cols for n_rows, n_cols, _ in training.shapes)
    )


def predict_out_of_fold(
    model: SceneClassifier,
    plan: RefitPlan,
    indices: np.ndarray,
    needs_novelty: bool,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities and the novelty of the held-out pixels `indices`.

    Without `needs_novelty` it is 0, and the probabilities are not tempered by it.
    """
    fold_indices = plan.holdout.fold_indices
    probabilities = np.zeros((len(indices), len(plan.training.classes)), np.float32)
    novelty, n_folds = np.zeros(len(indices), np.float32), fold_indices.max() + 1

    def refit_fold(fold: int) -> None:
        if not (is_in_fold := fold_indices[indices] == fold).any():
            return
        training = replace(plan.training, needs_statistics=needs_novelty)
        if plan.band_subsets:
            training = replace(training.select_bands(plan.band_subsets[fold]), cache={})
        training_mask = fold_indices != fold
        # The clone repeats all tuning, and held-out labels are never its seed labels.
        refitted = _clone_without_oob_score(model).fit_training(
            training.reweight_pixels(training.weights * training_mask)
        )
        probabilities[is_in_fold], novelty[is_in_fold] = predict_held_out(
            refitted, training, training_mask, indices[is_in_fold]
        )

    # A refit from cached features is too short to use several threads itself.
    worker_count = min(get_thread_count(), n_folds) if plan.training.cache else 1
    progress(_STAGE, 0, n_folds)
    for done, _ in enumerate(thread_imap(refit_fold, range(n_folds), worker_count), 1):
        progress(_STAGE, done, n_folds)
    return probabilities, novelty


def _clone_without_oob_score(model: SceneClassifier) -> Any:
    estimator = clone(model)
    if "oob_score" in estimator.get_params():
        estimator.set_params(oob_score=False)
    return estimator
