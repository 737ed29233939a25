"""Prediction at labelled pixels that were held out from training."""

import numpy as np

from hypermargin.core.windows import Window
from hypermargin.spatial.base import SceneClassifier
from hypermargin.spatial.tiles import apply_novelty
from hypermargin.spatial.training import TrainingSet


def predict_held_out(
    model: SceneClassifier, training: TrainingSet, train_mask: np.ndarray, indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities of ``model.classes_`` and the novelty at `indices` of `training`.

    Only the pixels in `train_mask` are used as seed labels.
    """
    seed_labels = np.where(train_mask, training.codes, -1)
    seed_labels = remap_codes(seed_labels, training.classes, model.classes_)
    if model.novelty_ is None:
        probabilities = model._predict_from_cache(training, indices, seed_labels)
        if probabilities is not None:
            return probabilities, np.zeros(len(indices), np.float32)
    return _predict_patches(model, training, indices, seed_labels)


def _predict_patches(
    model: SceneClassifier, training: TrainingSet, indices: np.ndarray, seed_labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    seed_labels = np.r_[seed_labels, np.int32(-1)]  # the sentinel maps index −1 (unlabelled) to −1
    is_requested = np.bincount(indices, minlength=len(training.codes)) > 0
    probabilities = np.empty((len(training.codes), len(model.classes_)), dtype=np.float32)
    novelty = np.empty(len(training.codes), dtype=np.float32)
    for patch in training.patches(model.reach_):
        patch_mask = is_requested[patch.index]
        if not patch_mask.any():
            continue
        rows, cols = patch.rows[patch_mask], patch.cols[patch_mask]
        core = Window(*map(int, (rows.min(), cols.min(), rows.max() + 1, cols.max() + 1)))
        outer = core.expand(model.reach_, patch.block.shape)
        block, inner = np.ascontiguousarray(patch.block[outer.slices]), core.relative_to(outer)
        predicted = model._predict_block(block, seed_labels[patch.index_map[outer.slices]], inner)
        scores = apply_novelty(model, block, inner, predicted)
        positions = rows - core.top, cols - core.left
        probabilities[patch.index[patch_mask]] = predicted[positions]
        novelty[patch.index[patch_mask]] = scores[positions]
    return probabilities[indices], novelty[indices]


def remap_codes(codes: np.ndarray, classes: np.ndarray, class_subset: np.ndarray) -> np.ndarray:
    """Convert indices in `classes` to indices in `class_subset`; −1 if unlabelled or absent."""
    lookup_table = np.full(len(classes) + 1, -1, dtype=np.int32)
    lookup_table[np.searchsorted(classes, class_subset)] = np.arange(len(class_subset))
    return lookup_table[codes]
