"""The ν-support vector classifier of Schölkopf, Smola, Williamson and Bartlett (2000).

For each pair of classes, with w the rows' weights, it solves

    minimise  ½ βᵀKβ   subject to  0 ≤ yβ ≤ w,  Σβ = ±ν Σw / 2 within each class,

and divides the solution by its margin ρ, which makes it a soft-margin SVM's with C = 1 / ρ.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError, InputWarning
from hypermargin.core.validation import check_fraction, check_sample_weight
from hypermargin.svm.multiclass import get_class_pairs
from hypermargin.svm.solver.decomposition import TWO_SIDED, Solutions
from hypermargin.svm.solver.starts import fill_bounds
from hypermargin.svm.svc import BaseSVC
from hypermargin.svm.training import SVMTrainer
from hypermargin.svm.validation import TrainingData

_MIN_MARGIN = 1e-12


@dataclass
class _NuTrainer(SVMTrainer):
    nu: float

    def __post_init__(self) -> None:
        super().__post_init__()
        linear = np.zeros(len(self.problems.signs))
        self.problems = self.problems._replace(linear=linear, constraint=TWO_SIDED)
        smaller, total = self._sum_pair_weights(self.weights)
        if (max_nu := (2 * smaller / total)[smaller > 0].min(initial=1)) < self.nu:
            raise InputError(
                f"The specified nu is infeasible: it is {self.nu:g}, but the least balanced pair "
                f"of classes allows at most {max_nu:.3g}."
            )

    def _sum_pair_weights(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weight of each pair's lighter class, and of both."""
        totals = np.bincount(self.codes, weights)
        first, second = (totals[codes] for codes in get_class_pairs(len(totals)))
        return np.minimum(first, second), (first + second).clip(min=np.finfo(float).tiny)

    def _make_start(self, weights: np.ndarray) -> np.ndarray:
        """Return a feasible β. A calibration fold that `nu` does not suit gets the largest one."""
        smaller, total = self._sum_pair_weights(weights)
        indptr, indices, signs = self.problems[:3]
        positive_counts = np.diff(np.r_[0, np.cumsum(signs > 0)][indptr])
        segments = np.r_[np.c_[indptr[:-1], indptr[:-1] + positive_counts].ravel(), indptr[-1]]
        totals = np.minimum(self.nu * total / 2, smaller).repeat(2)
        return signs * fill_bounds(weights[indices], segments, totals)

    def _solve_problems(self, weightings: np.ndarray, start: np.ndarray | None) -> Solutions:
        out = super()._solve_problems(weightings, np.array(list(map(self._make_start, weightings))))
        # A pair with an empty class has no margin, and the bias alone gives it the other class.
        totals = np.array([np.bincount(self.codes, weights) > 0 for weights in weightings], float)
        first, second = (totals[:, None, codes] for codes in get_class_pairs(totals.shape[1]))
        margins = np.where(first * second, np.abs(out.margin).clip(min=_MIN_MARGIN), 1)
        entry_margins = np.repeat(margins, self.problems.sizes, axis=-1)
        return out._replace(
            beta=out.beta / entry_margins,
            gradient=out.gradient / entry_margins,
            bias=np.where(first * second, out.bias / margins, first - second),
        )


class NuSVC(BaseSVC):
    """ν-support vector classifier, a drop-in replacement for scikit-learn's.

    It has the methods and attributes of `SVC`, and is always one-against-one.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]: an upper bound on each pair's fraction of margin errors, and a lower bound on
        its fraction of support vectors.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, n_jobs
        As in `SVC`.
    probability, decision_function_shape, break_ties, random_state
        As in `SVC`.
    class_weight : dict or "balanced", default=None
        It has no effect, as in LIBSVM, since both classes of a pair get the same total weight.

    Examples
    --------
    >>> import hypermargin as hm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> hm.NuSVC(nu=0.2).fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        probability: bool = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.probability = probability
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    def _validate_training_data(self, X: Any, y: Any, sample_weight: Any) -> TrainingData:
        data = super()._validate_training_data(X, y, sample_weight)
        if self.class_weight is None:
            return data
        message = "class_weight has no effect on NuSVC, as in LIBSVM. Use SVC to weight classes."
        warnings.warn(message, InputWarning, stacklevel=4)
        return data._replace(weights=check_sample_weight(sample_weight, len(data.codes)))

    def _make_trainer(self, **fields: Any) -> SVMTrainer:
        check_fraction("nu", self.nu)
        return _NuTrainer(**fields, C=1.0, nu=float(self.nu))
