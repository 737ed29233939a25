"""The dataset interface of ``select``, for tables and labelled scenes."""

from typing import Any

import numpy as np

from hypermargin.core.progress import Progress
from hypermargin.evaluation.folds import Folds
from hypermargin.evaluation.sampling import subsample_per_class
from hypermargin.selection.selector import SubsetSelector


class SelectionDataset:
    """Labelled rows of candidate features. `rows`, `train` and `test` are indices into `target`."""

    feature_type: str
    """Either "bands" or "columns": the key of the subset in the output file."""
    source: str
    ids: list[Any]
    """The band number or column name of each feature."""
    names: list[str]
    """The display name of each feature."""
    target: np.ndarray
    notes: list[str]
    model_name: str
    holdout_unit: str
    """The plural name of the unit that folds never split, such as "fields"."""
    metric_names: tuple[str, ...] = ("overall_accuracy", "average_accuracy")
    positive_index: int | None = None

    def fit_selector(
        self, selector: SubsetSelector, rows: np.ndarray, progress: Progress
    ) -> np.ndarray:
        """Fit `selector` on `rows`, and return the feature index of each of its input columns."""
        raise NotImplementedError

    def make_outer_folds(self, n_folds: int) -> tuple[Folds, np.ndarray | None]:
        """Return the outer folds, and each row's field or group ID if errors are correlated."""
        raise NotImplementedError

    def predict(self, features: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Fit a model on `features` of the `train` rows; return class probabilities for `test`."""
        raise NotImplementedError

    def get_values(self, features: np.ndarray) -> np.ndarray:
        """Return the float32 rows in `features`, as a job that reads only those has them."""
        raise NotImplementedError

    def get_summary_fields(self, features: np.ndarray) -> dict[str, Any]:
        """Return the dataset-specific items of `Selection.summary`."""
        return {}

    def draw_features(self, axes: Any, features: np.ndarray) -> None:
        """Plot the selected `features` on `axes`. Only scenes implement this."""
        raise NotImplementedError


def sample_rows(target: np.ndarray, rows: np.ndarray, max_rows: int, seed: int) -> np.ndarray:
    """Return a stratified sample of about `max_rows` of `rows`, with a minimum count per class."""
    if len(rows) <= max_rows:
        return rows
    min_count = max_rows // (4 * len(np.unique(target[rows]))) + 1

    def compute_quotas(class_sizes: np.ndarray) -> np.ndarray:
        return np.maximum(min_count, max_rows * class_sizes // len(rows))

    indices = subsample_per_class(target[rows], compute_quotas, np.random.default_rng(seed))
    return np.sort(rows[indices])
