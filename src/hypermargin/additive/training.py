"""Training of an additive model: one SVM per round and output, averaging, and calibration."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hypermargin.additive.encoding import EncodedVariable
from hypermargin.additive.pairs.encoding import EncodedPair, make_paired_design
from hypermargin.additive.pairs.selection import PairSearch, select_pairs
from hypermargin.additive.solver.design import DesignMatrix
from hypermargin.additive.solver.losses import Loss
from hypermargin.additive.solver.newton import PrimalSVM
from hypermargin.additive.solver.tuning import TOLERANCE, compute_out_of_fold_scores, tune_penalties
from hypermargin.additive.terms import MISSING_SLOT, interpolate_effects
from hypermargin.core.progress import Progress
from hypermargin.core.threads import thread_map
from hypermargin.evaluation.folds import Folds
from hypermargin.svm.calibration import fit_sigmoid, fit_softmax

_MIN_CALIBRATION_SLOPE = 0.25  # in units of 1 / loss.temperature
_BOOTSTRAP_TOLERANCE = 0.02
_MAX_REPEATED_ROWS = 100_000


class AdditiveTask(NamedTuple):
    """Encoded training rows, their classes, and the validated hyperparameters."""

    variables: list[EncodedVariable]
    positions: np.ndarray
    class_indices: np.ndarray
    weights: np.ndarray
    folds: Folds  # by group; empty if the rows are independent
    loss: Loss
    C: float | None  # None: tuned
    adaptive: bool  # whether a tuned C differs between variables
    monotone_signs: dict[int, int]  # variable index to 1 (increasing) or -1 (decreasing)
    n_jobs: int | None
    max_pairs: int
    group_ids: np.ndarray | None
    seed: int


class AdditiveTrainer:
    """Fits and calibrates `svms[round][output]`. Two classes have one output, else one each."""

    def __init__(self, task: AdditiveTask, progress: Progress) -> None:
        self.task, self.pairs = task, list[EncodedPair]()
        held_out_scores = self._fit_svms(progress)
        if task.max_pairs:
            progress("Selecting pairs", 0, 1)
            search = PairSearch(
                self.svms[0],
                task.variables,
                set(task.monotone_signs),
                task.class_indices,
                task.group_ids,
                task.seed,
            )
            self.pairs = select_pairs(search, task.max_pairs, task.n_jobs)
        if self.pairs:
            held_out_scores = self._fit_svms(progress)
        self.scale, self.intercept = self._fit_calibration(held_out_scores)

    def _fit_svms(self, progress: Progress) -> np.ndarray:
        """Fit `svms` to the variables and then the `pairs`, and return their held-out scores."""
        task = self.task
        n_classes = int(task.class_indices.max()) + 1
        positive_classes = [1] if n_classes == 2 else list(range(n_classes))
        round_bases = list(zip(*(variable.bases for variable in task.variables), strict=True))
        held_out_scores = np.zeros((len(task.class_indices), len(positive_classes)))
        n_svms = len(round_bases) * len(positive_classes)
        self.svms: list[list[PrimalSVM]] = []
        for bases in round_bases:
            design = make_paired_design(task.positions, bases, self.pairs, task.n_jobs)
            constraints = _make_monotone_constraints(design, list(bases), task.monotone_signs)
            self.svms.append([])
            for output, class_index in enumerate(positive_classes):
                progress("Fitting curves", sum(map(len, self.svms)), n_svms)
                svm = PrimalSVM(
                    design, task.class_indices == class_index, task.weights, task.loss, constraints
                )
                held_out_scores[:, output] += self._fit_svm(svm) / len(round_bases)
                self.svms[-1].append(svm)
        progress("Fitting curves", n_svms, n_svms)
        return held_out_scores

    def compute_effects(self, svms: list[list[PrimalSVM]] | None = None) -> list[np.ndarray]:
        """Return the (n_slots, n_outputs) effects in log-odds of each variable, then each pair.

        The effects of `svms`, by default `self.svms`, are averaged over the rounds and smoothed.
        """
        svms = svms or self.svms
        round_effects = [
            [svm.design.compute_effects(svm.coefficients) for svm in round_svms]
            for round_svms in svms
        ]
        split_indices = svms[0][0].design.slot_offsets[1:-1]
        variable_effects = np.split(self.scale * np.mean(round_effects, axis=0).T, split_indices)
        return [
            self._postprocess_effects(index, effects.copy())
            if index < len(self.task.variables)
            else effects.copy()
            for index, effects in enumerate(variable_effects)
        ]

    def compute_importances(self, variable_effects: list[np.ndarray]) -> np.ndarray:
        """Return the (n_variables, n_outputs) weighted mean absolute effects over the rows."""
        weights = self.task.weights / self.task.weights.sum()
        pairs = zip(variable_effects, self.task.positions.T, strict=True)
        return np.array(
            [
                weights @ np.abs(interpolate_effects(effects, positions))
                for effects, positions in pairs
            ]
        )

    def bootstrap_effects(
        self,
        draw_weights: Callable[[np.random.Generator], np.ndarray],
        rngs: list[np.random.Generator],
        progress: Progress,
    ) -> list[np.ndarray]:
        """Return each variable's (len(rngs), n_slots, n_outputs) effects, for fixed knots and C."""
        completed = []

        def refit_sample(rng: np.random.Generator) -> list[np.ndarray]:
            weights = draw_weights(rng)
            svms = [
                [svm.copy_with_weights(weights) for svm in round_svms] for round_svms in self.svms
            ]
            for round_svms in svms:
                for svm in round_svms:
                    svm.minimise_objective(_BOOTSTRAP_TOLERANCE)
            completed.append(True)
            progress("Bootstrapping curves", len(completed), len(rngs))
            return self.compute_effects(svms)

        samples = thread_map(refit_sample, rngs, self.task.n_jobs)
        return [np.array(effects) for effects in zip(*samples, strict=True)]

    def _fit_svm(self, svm: PrimalSVM) -> np.ndarray:
        """Fit `svm`, and return its out-of-fold scores or, without folds, leave-one-out scores."""
        task = self.task
        if task.C is None:
            tune_penalties(
                svm,
                _make_high_frequency_mask(svm.design, task.variables) if task.adaptive else None,
            )
        else:
            svm.set_inverse_penalties(np.full(svm.design.n_columns - 1, task.C))
            svm.minimise_objective(TOLERANCE)
            svm.update_hessian()
        scores = compute_out_of_fold_scores(svm, task.folds, task.C is None) if task.folds else None
        svm.minimise_objective(TOLERANCE)
        return svm.compute_loo_scores() if scores is None else scores

    def _fit_calibration(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the scale from held-out `scores` to log-odds, and the intercept in log-odds."""
        row_indices, weights = _repeat_rows(self.task.weights)
        class_indices, scores = self.task.class_indices[row_indices], scores[row_indices]
        log_priors = np.log(np.bincount(class_indices, weights) / weights.sum())
        if scores.shape[1] == 1:
            scale, offset = fit_sigmoid(scores[:, 0], class_indices == 1, weights)
            offsets, log_priors = np.array([offset]), np.diff(log_priors)
        else:
            scale, offsets = fit_softmax(scores, class_indices, weights)
        # With weak signal, omitting a row mainly shifts the intercept away from that row's class.
        min_scale = _MIN_CALIBRATION_SLOPE / self.task.loss.temperature
        if scale < min_scale:
            return min_scale, log_priors
        intercepts = [[svm.coefficients[-1] for svm in round_svms] for round_svms in self.svms]
        return scale, scale * np.mean(intercepts, axis=0) + offsets

    def _postprocess_effects(self, index: int, effects: np.ndarray) -> np.ndarray:
        """Apply the smoother and monotonicity of variable `index` in place, preserving the mean."""
        variable, sign = self.task.variables[index], self.task.monotone_signs.get(index)
        if variable.smoother is None and not sign:
            return effects
        curve, fractions = effects[:MISSING_SLOT], variable.slot_fractions[:MISSING_SLOT]
        mean = fractions @ curve
        if variable.smoother is not None:
            curve[:] = variable.smoother @ curve
        if sign:  # smoothing and rounding can violate the constraint slightly
            curve[:] = sign * np.maximum.accumulate(sign * curve)
        curve += (mean - fractions @ curve) / (fractions.sum() or 1)
        return effects


def _repeat_rows(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return row indices repeated in proportion to `weights`, and the weight of each repeat.

    Platt's target smoothing depends on the row count, not on the sum of the weights.
    """
    repeats = np.maximum(weights * min(1, _MAX_REPEATED_ROWS / weights.sum()), 1)
    repeats = repeats.round().astype(int)
    return np.arange(len(weights)).repeat(repeats), (weights / repeats).repeat(repeats)


def _make_high_frequency_mask(design: DesignMatrix, variables: list[EncodedVariable]) -> np.ndarray:
    mask = np.zeros(design.n_columns - 1, bool)
    for offset, variable in zip(design.column_offsets, variables, strict=False):
        mask[offset:][variable.high_frequency_columns] = True
    mask[design.column_offsets[len(variables)] :] = True  # each pair gets a factor of its own
    return mask


def _make_monotone_constraints(
    design: DesignMatrix, bases: list[np.ndarray], signs: dict[int, int]
) -> np.ndarray | None:
    """Return A such that A @ coefficients ≥ 0 makes each curve in `signs` monotone, or None."""
    blocks = []
    for index, sign in signs.items():
        differences = sign * np.diff(bases[index][:MISSING_SLOT], axis=0)
        start, stop = design.column_offsets[index : index + 2]
        blocks.append(np.pad(differences, ((0, 0), (start, design.n_columns - stop))))
    return np.concatenate(blocks) if sum(map(len, blocks)) else None
