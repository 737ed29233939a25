"""Column selection on a raw table, with a model of ``fit`` for evaluation."""

from typing import Any

import numpy as np

from hypermargin.additive.classifier import AdditiveSVC
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list, format_option
from hypermargin.core.progress import Progress
from hypermargin.evaluation.folds import Folds, make_group_folds
from hypermargin.selection.criteria.base import Criterion
from hypermargin.selection.criteria.dependence import Pairwise
from hypermargin.selection.criteria.wrappers import Wrapper
from hypermargin.selection.selector import SubsetSelector
from hypermargin.tabular.encoding import TableEncoder
from hypermargin.tabular.inputs import TableInputs
from hypermargin.tabular.methods import METHODS, make_learner
from hypermargin.workflows.select.dataset import SelectionDataset, sample_rows

_MAX_ROWS = 20_000


class TableDataset(SelectionDataset):
    feature_type = "columns"
    metric_names = ("overall_accuracy", "average_accuracy", "auc")

    def __init__(self, data: TableInputs, method: str, force: Any, seed: int) -> None:
        self._data, self._method, self._seed = data, method, seed
        self.source, self.notes = data.table.source, list(data.notes)
        self.ids = self.names = list(data.inputs.columns)
        classes, self.target = np.unique(data.target, return_inverse=True)
        self.positive_index = (
            None if data.positive is None else classes.tolist().index(data.positive)
        )
        if data.positive is not None:
            self.notes.append(f"The event is {data.target_name} = {data.positive}.")
        self.holdout_unit = f"groups of {data.group_name}" if data.group_name else "rows"
        self.model_name = f"a model ({METHODS[method]})"
        forced = data.table.find_columns(force)
        if unavailable := [name for name in forced if name not in self.ids]:
            raise InputError(
                f"{format_option('force')} names {format_list(unavailable)}, which is not among "
                f"the inputs from {self.source}. Force only inputs; use {format_option('keep')} to "
                "include a column that was left out."
            )
        self._forced = [self.ids.index(name) for name in forced]
        if len(self.target) > _MAX_ROWS:
            self.notes.append(
                f"Each search used a sample of about {_MAX_ROWS:,} of the "
                f"{len(self.target):,} rows."
            )

    def fit_selector(
        self, selector: SubsetSelector, rows: np.ndarray, progress: Progress
    ) -> np.ndarray:
        rows = sample_rows(self.target, rows, _MAX_ROWS, self._seed)
        X, source_column_indices = self._data.inputs.iloc[rows], np.arange(len(self.ids))
        if not _accepts_dataframes(selector.criterion):
            encoder = TableEncoder().fit(X)
            X, source_column_indices = encoder.transform(X), encoder.source_column_indices_
        if isinstance(selector.criterion, Pairwise):
            # Pairwise criteria would treat the indicators of one variable as mutually redundant.
            blocks = np.split(X, np.flatnonzero(np.diff(source_column_indices)) + 1, axis=1)
            X = np.column_stack([_project_columns(block, self.target[rows]) for block in blocks])
            source_column_indices = np.unique(source_column_indices)
        selector.set_params(
            cv=make_group_folds(self.target[rows], self._get_groups(rows), 5, self._seed),
            feature_groups=[
                np.flatnonzero(source_column_indices == index)
                for index in np.unique(source_column_indices)
            ],
            forced=np.flatnonzero(np.isin(source_column_indices, self._forced)),
        )
        selector.fit(X, self.target[rows], self._get_groups(rows), progress=progress)
        return source_column_indices

    def make_outer_folds(self, n_folds: int) -> tuple[Folds, np.ndarray | None]:
        groups = self._data.groups
        return make_group_folds(self.target, groups, n_folds, self._seed), groups

    def predict(self, features: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        inputs = self._data.inputs.iloc[:, features]
        learner = make_learner(self._method, len(train), self._seed, {})
        learner.fit(inputs.iloc[train], self.target[train], groups=self._get_groups(train))
        return learner.predict_proba(inputs.iloc[test])

    def get_values(self, features: np.ndarray) -> np.ndarray:
        return self._data.encode_rows([self.ids[feature] for feature in features])

    def get_summary_fields(self, features: np.ndarray) -> dict[str, Any]:
        data = self._data
        return {"target": data.target_name, "positive": data.positive, "method": self._method}

    def _get_groups(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self._data.groups is None else self._data.groups[rows]


def _project_columns(block: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Project a variable's encoded columns onto the direction most predictive of `target`."""
    if block.shape[1] == 1:
        return block[:, 0]
    centred = block - block.mean(axis=0)
    weights = np.linalg.lstsq(centred, np.eye(target.max() + 1)[target])[0]
    direction = np.linalg.svd(centred @ weights, full_matrices=False).Vh[0]
    return (centred * (weights @ direction)).sum(axis=1)


def _accepts_dataframes(criterion: Any) -> bool:
    if isinstance(criterion, Wrapper):
        return _accepts_dataframes(criterion.estimator)
    if isinstance(criterion, Criterion):
        return not criterion.needs_numbers
    return isinstance(criterion, AdditiveSVC)
