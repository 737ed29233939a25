"""The additive SVM classifier: one interpretable curve per variable."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from hypermargin.additive.columns import as_frame
from hypermargin.additive.curves import INTERCEPT_LABEL, Curve, make_curve, make_points_table
from hypermargin.additive.pairs.terms import PairEffect, make_pair_effect
from hypermargin.additive.parameters import check_costs, draw_seed, make_task
from hypermargin.additive.terms import NumericTerm
from hypermargin.additive.training import AdditiveTrainer
from hypermargin.additive.validation import TrainingRows, check_training_rows
from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.threads import limit_blas_threads
from hypermargin.core.validation import GROUPED_FIT_REQUESTS


class AdditiveSVC(ClassifierMixin, BaseEstimator):
    """An SVM whose score is a sum of one curve per variable, in calibrated log-odds.

    It accepts numbers, text, categories and missing values without preprocessing, and matches
    DataFrame columns by name at prediction.

    Parameters
    ----------
    n_knots : int or "auto", default="auto"
        "auto" fits many knots under a smoothness penalty. An integer of at least 2 selects
        Golfinopoulou's method: that many knots per round, averaging over the rounds, and a
        smoothing spline over the result.
    n_rounds : int, default=5
        Number of rounds. Ignored if `n_knots` is "auto".
    knots : {"percentile", "random"}, default="percentile"
        Placement of each round's interior knots: at shifted or at random percentiles of the
        distinct values. Ignored if `n_knots` is "auto".
    loss : {"smooth_hinge", "squared_hinge", "proximal"}, default="smooth_hinge"
        Loss function of the margin.
    C : float or "auto", default="auto"
        Inverse regularisation strength. "auto" tunes it by MacKay's evidence updates.
    categorical : list of str or int, default=None
        Names or indices of numeric columns to treat as categorical. Text, Boolean and category
        columns are detected automatically.
    monotone : dict, default=None
        Maps a column name or index to 1 (non-decreasing) or -1 (non-increasing), in the log-odds
        of ``classes_[1]``. Two classes only.
    costs : dict, default=None
        Maps a class label to the cost of misclassifying a row of that class; 1 if omitted.
        `predict` minimises the expected cost. Probabilities are not affected.
    extrapolation : {"flat", "linear"}, default="flat"
        Whether curves are constant or keep their end slopes outside the training range.
    interactions : "auto", int or None, default=None
        "auto" adds terms for up to 20 pairs of variables, as many as lower the loss on held-out
        rows; an integer sets that maximum. Variables in `monotone` are in no pair.
    n_jobs : int, default=None
        Number of threads. None uses all cores.
    random_state : int, RandomState instance or None, default=0
        Seed of the random knots, the folds and the bootstrap.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted class labels.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The log-odds when every curve is at its training mean.
    feature_importances_ : ndarray of shape (n_features,)
        Mean absolute effect on the training rows, in log-odds.
    threshold_ : float
        Probability of ``classes_[1]`` above which it is predicted. Two classes only.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names seen in `fit`. Defined only if they are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> import hypermargin as hm
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> model = hm.AdditiveSVC().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.curves()[0].name
    'mean radius'
    """

    __metadata_request__fit = GROUPED_FIT_REQUESTS

    def __init__(
        self,
        *,
        n_knots: int | str = "auto",
        n_rounds: int = 5,
        knots: str = "percentile",
        loss: str = "smooth_hinge",
        C: float | str = "auto",
        categorical: Any = None,
        monotone: Any = None,
        costs: Any = None,
        extrapolation: str = "flat",
        interactions: int | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_knots = n_knots
        self.n_rounds = n_rounds
        self.knots = knots
        self.loss = loss
        self.C = C
        self.categorical = categorical
        self.monotone = monotone
        self.costs = costs
        self.extrapolation = extrapolation
        self.interactions = interactions
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        progress: Progress = ignore_progress,
    ) -> Self:
        """Fit and calibrate the curves.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Numbers, text or categories, with missing values allowed.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. Integers whose smallest positive value is 1 are frequency
            weights, equivalent to repeated rows. Other weights are relative.
        groups : array-like of shape (n_samples,), default=None
            Group labels. Rows of one group are held out together for tuning and calibration.
        progress : callable, default=ignore_progress
            Called as ``progress(stage, done, total)``.

        Returns
        -------
        self : AdditiveSVC
        """
        rows = check_training_rows(X, y, sample_weight, groups)
        costs = check_costs(self.costs, rows.classes)
        seed = draw_seed(self.random_state)
        trainer = self._train_svms(rows, seed, progress)
        all_effects = trainer.compute_effects()
        self.terms_ = [variable.term for variable in trainer.task.variables]
        self.pair_terms_ = [pair.term for pair in trainer.pairs]
        variable_effects = all_effects[: len(self.terms_)]
        for pair, effects in zip(self.pair_terms_, all_effects[len(self.terms_) :], strict=True):
            pair.effects = effects.reshape(*pair.fractions.shape, -1)
        for term, effects in zip(self.terms_, variable_effects, strict=True):
            term.effects = effects
            if isinstance(term, NumericTerm):
                term.extrapolates = self.extrapolation == "linear"
        self.classes_, self.costs_, self.seed_ = rows.classes, costs, seed
        self.intercept_ = trainer.intercept
        self.importances_ = trainer.compute_importances(variable_effects)
        self.n_features_in_ = rows.frame.shape[1]
        self.columns_ = rows.frame.columns.tolist() if hasattr(X, "columns") else None
        return self

    @property
    def feature_names_in_(self) -> np.ndarray:
        """Column names seen in `fit`, if they are all strings."""
        if not self.columns_ or not all(isinstance(name, str) for name in self.columns_):
            raise AttributeError("feature_names_in_ requires X with string column names in fit.")
        return np.array(self.columns_, dtype=object)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Mean absolute effect of each variable in log-odds, averaged over the classes."""
        return self.importances_.mean(axis=1)

    @property
    def threshold_(self) -> float:
        """Probability of ``classes_[1]`` above which it is predicted."""
        if len(self.classes_) > 2:
            raise AttributeError("threshold_ is defined only for two classes.")
        return float(self.costs_[0] / self.costs_.sum())

    def log_odds(self, X: Any) -> np.ndarray:
        """Compute the intercept plus the sum of the curves and the pair terms.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Input rows. Columns are matched by name if the training data also had names.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            The log-odds of ``classes_[1]`` or, with more than two classes, the softmax logits.
        """
        frame = self._align_columns(X)
        scores = np.tile(self.intercept_, (len(frame), 1))
        for effects in self._iterate_effects(frame):
            scores += effects
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the log-odds, shifted by the logarithms of `costs`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Input rows. Columns are matched by name if the training data also had names.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, a positive score predicts ``classes_[1]``. Otherwise the largest
            column is the predicted class.
        """
        scores, log_costs = self.log_odds(X), np.log(self.costs_)
        return scores + (np.diff(log_costs) if scores.ndim == 1 else log_costs)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Compute calibrated class probabilities.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Input rows. Columns are matched by name if the training data also had names.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Columns are in the order of `classes_`.
        """
        scores = self.log_odds(X)
        return expit(np.c_[-scores, scores]) if scores.ndim == 1 else softmax(scores, axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class that minimises the expected cost.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Input rows. Columns are matched by name if the training data also had names.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def contributions(self, X: Any, *, event: Any = None) -> pd.DataFrame:
        """Decompose each row's log-odds by variable.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Input rows. Columns are matched by name if the training data also had names.
        event : class label, default=None
            Class whose log-odds are explained. None means ``classes_[-1]``.

        Returns
        -------
        contributions : DataFrame of shape (n_samples, 1 + n_features + n_pairs)
            The first column, "(base)", is the intercept, so each row sums to its log-odds. A
            pair's column is named "a × b".
        """
        frame, contrast = self._align_columns(X), self._make_contrast(event)
        contributions = [np.full(len(frame), self.intercept_ @ contrast)]
        contributions += [effects @ contrast for effects in self._iterate_effects(frame)]
        names = [INTERCEPT_LABEL, *(term.name for term in [*self.terms_, *self.pairs()])]
        return pd.DataFrame(np.column_stack(contributions), frame.index, names)

    def importances(self, *, event: Any = None) -> pd.Series:
        """Return each variable's and each pair's mean absolute effect on the training rows.

        Parameters
        ----------
        event : class label, default=None
            Class whose log-odds are explained. None means ``classes_[-1]``.

        Returns
        -------
        importances : Series of shape (n_features + n_pairs,)
            In log-odds, indexed by name, in descending order.
        """
        weights, pairs = np.abs(self._make_contrast(event)), self.pairs(event=event)
        importances = pd.Series(
            [*self.importances_ @ weights, *(pair.importance for pair in pairs)],
            [term.name for term in [*self.terms_, *pairs]],
        )
        return importances.sort_values(ascending=False, kind="stable").rename("importance")

    def curves(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        event: Any = None,
        n_bootstrap: int = 100,
        coverage: float = 0.95,
        progress: Progress = ignore_progress,
    ) -> list[Curve]:
        """Return each variable's effect on the log-odds, optionally with bootstrap bands.

        The model does not store its training data, so bands require the arguments of `fit`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features), default=None
            The `X` passed to `fit`. If None, no bands are computed.
        y : array-like of shape (n_samples,), default=None
            The `y` passed to `fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            The `sample_weight` passed to `fit`.
        groups : array-like of shape (n_samples,), default=None
            The `groups` passed to `fit`. Rows of one group are resampled together.
        event : class label, default=None
            Class whose log-odds are explained. None means ``classes_[-1]``.
        n_bootstrap : int, default=100
            Number of bootstrap refits, at least 2. The knots and C stay fixed.
        coverage : float, default=0.95
            Central fraction of the refits within each pointwise band, between 0 and 1.
        progress : callable, default=ignore_progress
            Called as ``progress(stage, done, total)``.

        Returns
        -------
        curves : list of Curve
            One per variable, in column order.
        """
        contrast = self._make_contrast(event)
        bands: list[Any] = [None] * len(self.terms_)
        if X is not None:
            if n_bootstrap < 2 or not 0 < coverage < 1:
                raise InputError(
                    "Bands need n_bootstrap >= 2 and 0 < coverage < 1, but got "
                    f"n_bootstrap={n_bootstrap!r} and coverage={coverage!r}."
                )
            rows = check_training_rows(self._align_columns(X), y, sample_weight, groups)
            quantiles = [(1 - coverage) / 2, (1 + coverage) / 2]
            samples = self._bootstrap_effects(rows, n_bootstrap, progress)
            bands = [
                np.quantile(effects @ contrast, quantiles, axis=0)
                for effects in samples[: len(self.terms_)]
            ]
        importances = self.importances_ @ np.abs(contrast)
        return [
            make_curve(term, contrast, float(importance), band)
            for term, importance, band in zip(self.terms_, importances, bands, strict=True)
        ]

    def pairs(self, *, event: Any = None) -> list[PairEffect]:
        """Return the pair terms that `interactions` selected, in the order of their selection.

        Parameters
        ----------
        event : class label, default=None
            Class whose log-odds are explained. None means ``classes_[-1]``.

        Returns
        -------
        pairs : list of PairEffect
            Each has a grid of effects, which are added to the two variables' curves.
        """
        contrast = self._make_contrast(event)
        return [make_pair_effect(pair, self.terms_, contrast) for pair in self.pair_terms_]

    def points_table(self, *, event: Any = None) -> pd.DataFrame:
        """Export the model as a table that reproduces its log-odds exactly.

        The log-odds are the points of the "base" row plus those of one row per variable. A missing
        value uses the "missing" row. A category uses its "level" row, or scores 0 if it has none.
        A number x uses the last "range" row with start <= x, or else the "below" row, and scores
        ``points + slope * (x - start)``.

        A pair "a × b" adds the points of one "pair" row, or 0 if none matches. That row has a's
        level, or start <= a < end, and likewise b's level_2, or start_2 and end_2.

        Parameters
        ----------
        event : class label, default=None
            Class whose log-odds are explained. None means ``classes_[-1]``.

        Returns
        -------
        table : DataFrame
            Has the columns variable, kind, level, start, points and slope and, if there are
            pairs, end, level_2, start_2 and end_2.
        """
        contrast = self._make_contrast(event)
        intercept = float(self.intercept_ @ contrast)
        return make_points_table(self.terms_, contrast, intercept, self.pairs(event=event))

    def _iterate_effects(self, frame: pd.DataFrame) -> Iterator[np.ndarray]:
        """Yield the (n_samples, n_outputs) effects of each variable, then of each pair."""
        for term, (_, column) in zip(self.terms_, frame.items(), strict=True):
            yield term.compute_contribution(column)
        for pair in self.pair_terms_:
            yield pair.compute_contribution(self.terms_, frame)

    def _train_svms(self, rows: TrainingRows, seed: int, progress: Progress) -> AdditiveTrainer:
        with limit_blas_threads():
            return AdditiveTrainer(make_task(self, rows, seed), progress)

    def _bootstrap_effects(
        self, rows: TrainingRows, n_bootstrap: int, progress: Progress
    ) -> list[np.ndarray]:
        trainer = self._train_svms(rows, self.seed_, progress)
        for term, effects in zip(self.terms_, trainer.compute_effects(), strict=False):
            if effects.shape != term.effects.shape or not np.allclose(
                effects, term.effects, atol=0.02
            ):
                raise InputError(
                    "Refitting on these rows does not reproduce this model. For bands, pass the "
                    "same X, y, sample_weight and groups as to fit."
                )
        rngs = np.random.default_rng(self.seed_).spawn(n_bootstrap)
        return trainer.bootstrap_effects(rows.draw_bootstrap_weights, rngs, progress)

    def _make_contrast(self, event: Any) -> np.ndarray:
        """Return the (n_outputs,) vector that maps the outputs to the log-odds of `event`."""
        check_is_fitted(self)
        classes = self.classes_.tolist()
        if event is not None and event not in classes:
            raise InputError(f"The event {event!r} is not a class. Choose from {classes}.")
        index = len(classes) - 1 if event is None else classes.index(event)
        return np.array([2.0 * index - 1]) if len(classes) == 2 else np.eye(len(classes))[index]

    def _align_columns(self, X: Any) -> pd.DataFrame:
        """Return the training columns of `X`: by name if both have names, else by position."""
        check_is_fitted(self)
        frame = as_frame(X)
        if self.columns_ and hasattr(X, "columns"):
            missing_names = [str(name) for name in self.columns_ if name not in frame.columns]
            if missing_names:
                raise InputError(
                    f"The model needs columns that are absent: {', '.join(missing_names)}. "
                    "Add them, with empty cells if they were not measured."
                )
            return frame[self.columns_]
        if frame.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {frame.shape[1]} features, but AdditiveSVC is expecting "
                f"{self.n_features_in_} features as input."
            )
        return frame

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
