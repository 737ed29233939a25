"""The predictions of many weak learners, with kernel values shared among those that are SVMs."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from hypermargin.boosting.learners import is_voting_svm
from hypermargin.svm.decision_functions import DecisionFunctions
from hypermargin.svm.svc import SVC

_MIN_MERGED_ROWS = 200  # for fewer rows, merging the SVMs takes longer than it saves


def generate_predictions(learners: Sequence[Any], X: np.ndarray) -> Iterator[np.ndarray]:
    """Yield ``learner.predict(X)`` for each of `learners`, which were fitted on the same rows."""
    for key, run in groupby(learners, _get_merge_key):
        group = list(run)
        if key is None or len(group) == 1 or len(X) < _MIN_MERGED_ROWS:
            yield from (learner.predict(X) for learner in group)
        else:
            yield from _predict_merged(group, X)


def _get_merge_key(learner: Any) -> tuple[Any, ...] | None:
    """Return a key that is equal for SVMs that vote alike on the same kernel values, or None."""
    if not is_voting_svm(learner):
        return None
    functions = learner.decision_functions_
    if functions.kernel.name in ("linear", "precomputed"):
        return None
    return functions.kernel, functions.origin.tolist(), learner.classes_.tolist()


def _predict_merged(svms: list[SVC], X: np.ndarray) -> Iterator[np.ndarray]:
    def count_votes(decisions: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = zip(svms, np.split(decisions, len(svms)), np.split(errors, len(svms)), strict=True)
        votes = [svm.strategy_.predict_by_vote(*arrays) for svm, *arrays in parts]
        codes, is_uncertain = zip(*votes, strict=True)
        return np.transpose(codes), np.any(is_uncertain, axis=0)

    functions = DecisionFunctions.merge(
        [svm.decision_functions_ for svm in svms], [svm.support_ for svm in svms]
    )
    return (
        svms[0].classes_[codes] for codes in functions.map_labels(X, count_votes, svms[0].n_jobs).T
    )
