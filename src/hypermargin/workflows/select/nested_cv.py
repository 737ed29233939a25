"""Nested cross-validation of a selection, on rows withheld from both search and model."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress
from hypermargin.evaluation.folds import Folds
from hypermargin.evaluation.risk import HeldOutPredictions
from hypermargin.workflows.select.dataset import SelectionDataset

PROGRESS_STAGE = "Testing on unseen data"


@dataclass(frozen=True)
class NestedCVResult:
    """Held-out predictions with the `selected` features and with all features (`baseline`).

    `subsets` holds the feature indices that the search selected in each of `folds`.
    """

    description: str
    selected: HeldOutPredictions | None = None
    baseline: HeldOutPredictions | None = None
    subsets: tuple[np.ndarray, ...] = ()
    folds: Folds = field(default_factory=list)


def run_nested_cv(
    dataset: SelectionDataset,
    select_features: Callable[[np.ndarray, int], np.ndarray],
    n_folds: int,
    progress: Progress,
) -> NestedCVResult:
    """Cross-validate ``select_features(train, fold)``, which repeats the search on each fold."""
    folds, group_ids = dataset.make_outer_folds(n_folds)
    test_indices = np.concatenate([np.empty(0, int), *(test for _, test in folds)])
    if len(np.unique(dataset.target[test_indices])) < 2:
        return NestedCVResult(
            "Accuracy could not be estimated: too few classes have enough "
            f"{dataset.holdout_unit} to hold some out."
        )
    subsets, selected, baseline = [], [], []
    try:
        for fold, (train, test) in enumerate(folds):
            progress(PROGRESS_STAGE, fold, len(folds))
            subsets.append(select_features(train, fold))
            selected.append(dataset.predict(subsets[-1], train, test))
            baseline.append(dataset.predict(np.arange(len(dataset.ids)), train, test))
    except InputError as error:
        return NestedCVResult(f"Accuracy could not be estimated, because a repeat failed: {error}")
    progress(PROGRESS_STAGE, len(folds), len(folds))

    def merge_predictions(fold_probabilities: list[np.ndarray]) -> HeldOutPredictions:
        probabilities = np.vstack(fold_probabilities)
        groups = None if group_ids is None else group_ids[test_indices]
        return HeldOutPredictions(
            dataset.target[test_indices],
            probabilities.argmax(axis=1),
            probabilities,
            groups,
            dataset.positive_index,
        )

    description = _describe_method(dataset, test_indices, len(folds))
    return NestedCVResult(
        description, merge_predictions(selected), merge_predictions(baseline), tuple(subsets), folds
    )


def _describe_method(dataset: SelectionDataset, test_indices: np.ndarray, n_folds: int) -> str:
    text = (
        f"The search was repeated {n_folds} times, each time without some of the "
        f"{dataset.holdout_unit}. Then {dataset.model_name} was fitted on that search's "
        f"{dataset.feature_type}, and tested on the {dataset.holdout_unit} left out."
    )
    if untested_count := dataset.target.max() + 1 - len(np.unique(dataset.target[test_indices])):
        text += (
            f" {untested_count} of the classes had too few {dataset.holdout_unit} to hold any out, "
            "and went untested."
        )
    return text
