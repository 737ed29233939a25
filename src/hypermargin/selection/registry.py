"""Searches and criteria by name, and their construction from user arguments."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.selection.criteria import dependence, separability
from hypermargin.selection.criteria.base import Criterion
from hypermargin.selection.criteria.proximal import ProximalWrapper
from hypermargin.selection.criteria.rbf import SCORINGS, RBFWrapper
from hypermargin.selection.criteria.wrappers import FunctionCriterion, Wrapper
from hypermargin.selection.searches import optimal, sequential, stochastic
from hypermargin.selection.searches.base import Search
from hypermargin.svm.proximal import ProximalSVC
from hypermargin.svm.svc import SVC

SEARCHES: dict[str, Callable[[], Search]] = {
    "ranking": sequential.Ranking,
    "forward": sequential.Forward,
    "backward": sequential.Backward,
    "floating_forward": sequential.FloatingForward,
    "floating_backward": sequential.FloatingBackward,
    "plus_minus": sequential.PlusMinus,
    "bidirectional": sequential.Bidirectional,
    "beam": sequential.Beam,
    "exhaustive": optimal.Exhaustive,
    "branch_and_bound": optimal.BranchAndBound,
    "approximate_branch_and_bound": optimal.ApproximateBranchAndBound,
    "random_sequential": stochastic.RandomSequential,
    "genetic": stochastic.Genetic,
}

CRITERIA: dict[str, Callable[[], Criterion]] = {
    "proximal": ProximalWrapper,
    "svm": RBFWrapper,
    "euclidean": separability.Euclidean,
    "scatter": separability.Scatter,
    "bhattacharyya": separability.Bhattacharyya,
    "jeffries_matusita": separability.JeffriesMatusita,
    "correlation": dependence.Correlation,
    "mutual_information": dependence.MutualInformation,
    "mrmr": dependence.MRMR,
    "joint_information": dependence.JointInformation,
}


def make_search(search: Any) -> Search:
    """Return the search named `search`, or `search` itself if it is a `Search`."""
    return search if isinstance(search, Search) else create_by_name(search, SEARCHES, "search")


def make_criterion(criterion: Any, scoring: Any = None) -> Criterion:
    """Create a new criterion from a name, a `Criterion`, an estimator or a function."""
    if isinstance(criterion, Criterion):
        instance = copy(criterion)
    elif hasattr(criterion, "fit"):
        return _wrap_estimator(criterion, scoring)
    elif callable(criterion):
        instance = FunctionCriterion(criterion, getattr(criterion, "monotone", False))
    else:
        instance = create_by_name(criterion, CRITERIA, "criterion")
    if scoring is not None and "scoring" not in instance.get_params():
        raise InputError(f"The criterion {criterion!r} is not a wrapper. Leave scoring out.")
    return instance if scoring is None else instance.set_params(scoring=scoring)


def _wrap_estimator(estimator: Any, scoring: Any) -> Criterion:
    """Return a wrapper for `estimator`, with a fast path for supported hypermargin SVMs."""
    scoring_name = scoring or "accuracy"
    if (
        _has_default_parameters(estimator, SVC, "C", "gamma", "class_weight", "tol")
        and scoring_name in SCORINGS
    ):
        parameters = {"class_weight": estimator.class_weight, "tol": estimator.tol}
        return RBFWrapper(
            estimator.C, estimator.gamma, **parameters, scoring=scoring_name, standardise=False
        )
    if (
        _has_default_parameters(estimator, ProximalSVC, "C")
        and scoring_name == "accuracy"
        and np.isscalar(estimator.C)
    ):
        return ProximalWrapper(estimator.C, "accuracy", standardise=False)
    return Wrapper(estimator, scoring)


def _has_default_parameters(estimator: Any, estimator_class: type, *exempt_names: str) -> bool:
    """Return whether `estimator` is an `estimator_class` with default parameters.

    `exempt_names`, and the parameters that do not affect scores, may have any value.
    """
    return type(estimator) is estimator_class and all(
        np.array_equal(getattr(estimator, name), default)
        for name, default in estimator_class().get_params().items()
        if name not in (*exempt_names, "n_jobs", "random_state", "cache_size", "shrinking")
    )


def create_by_name[T](name: Any, factories: dict[str, Callable[[], T]], parameter_name: str) -> T:
    """Call the factory for `name`, ignoring case and treating hyphens as underscores."""
    key = name.lower().replace("-", "_") if isinstance(name, str) else None
    if key not in factories:
        raise InputError(
            f"There is no {parameter_name} {name!r}. Choose from: {', '.join(factories)}."
        )
    return factories[key]()
