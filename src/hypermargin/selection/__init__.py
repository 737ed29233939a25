"""Feature selection: criteria, searches and the selector."""

from hypermargin.selection.criteria.base import Criterion, Problem
from hypermargin.selection.criteria.dependence import (
    MRMR,
    Correlation,
    JointInformation,
    MutualInformation,
)
from hypermargin.selection.criteria.proximal import ProximalWrapper
from hypermargin.selection.criteria.rbf import RBFWrapper
from hypermargin.selection.criteria.separability import (
    Bhattacharyya,
    Euclidean,
    JeffriesMatusita,
    Scatter,
)
from hypermargin.selection.criteria.wrappers import FunctionCriterion, Wrapper
from hypermargin.selection.searches.base import Search
from hypermargin.selection.searches.optimal import (
    ApproximateBranchAndBound,
    BranchAndBound,
    Exhaustive,
)
from hypermargin.selection.searches.sequential import (
    Backward,
    Beam,
    Bidirectional,
    FloatingBackward,
    FloatingForward,
    Forward,
    PlusMinus,
    Ranking,
)
from hypermargin.selection.searches.stochastic import Genetic, RandomSequential
from hypermargin.selection.selector import SubsetSelector

__all__ = [
    "MRMR",
    "ApproximateBranchAndBound",
    "Backward",
    "Beam",
    "Bhattacharyya",
    "Bidirectional",
    "BranchAndBound",
    "Correlation",
    "Criterion",
    "Euclidean",
    "Exhaustive",
    "FloatingBackward",
    "FloatingForward",
    "Forward",
    "FunctionCriterion",
    "Genetic",
    "JeffriesMatusita",
    "JointInformation",
    "MutualInformation",
    "PlusMinus",
    "Problem",
    "ProximalWrapper",
    "RBFWrapper",
    "RandomSequential",
    "Ranking",
    "Scatter",
    "Search",
    "SubsetSelector",
    "Wrapper",
]
