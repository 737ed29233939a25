"""The record of the data that a subset was selected on, by which later jobs recognise that data.

Cross-validating a fixed subset on the rows that chose it is optimistically biased. With this
record, `classify` and `fit_table` test each fold on the subset that was chosen without it.
"""

import json
import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.arguments import as_list
from hypermargin.core.errors import InputError
from hypermargin.evaluation.folds import Folds
from hypermargin.io.paths import is_path, wrap_read_errors
from hypermargin.workflows.select.fingerprints import Fingerprint, digest_folds

RECORD_KEY = "provenance"
OTHER_DATA_NOTE = (
    "The {} seem to have been selected on other data, so the estimate is not nested. "
    "If this is an altered copy of that data, run select on it first."
)


@dataclass(frozen=True)
class SelectionRecord:
    """Plain values that describe one selection. Features are band numbers or column names.

    Attributes
    ----------
    selected, candidates : list
        The selected features, and all that the search could select.
    settings : dict or None
        The keywords of `select` that repeat the search; None if one is a Python object.
    fold_count, seed : int
        The arguments that made the outer folds.
    fold_subsets : list of list
        The features that were selected without each outer fold; empty without an estimate.
    overall_accuracy : float or None
        The nested estimate of `select` itself.
    fingerprint : Fingerprint
        That of the rows, in the selected features.
    folds_digest : str
        A digest of those rows in their order, with the folds.
    """

    selected: list[Any]
    candidates: list[Any]
    settings: dict[str, Any] | None
    fold_count: int
    seed: int
    fold_subsets: list[list[Any]]
    overall_accuracy: float | None
    fingerprint: Fingerprint
    folds_digest: str

    def to_json_value(self) -> dict[str, Any]:
        """Return the record as JSON values, with a checksum that reveals any edit."""
        content = json.loads(json.dumps(asdict(self)))
        return content | {"checksum": _compute_checksum(content)}

    def find_fold_subsets(
        self,
        values: np.ndarray,
        make_folds: Callable[[int, int], Folds],
        repeat_selection: Callable[..., Any],
    ) -> tuple[Folds, list[list[Any]]]:
        """Return outer folds, and the features selected without each; or raise `InputError`.

        `values` are the rows in the selected features. If they or their classes have changed,
        ``repeat_selection(**keywords)`` is called.
        """
        folds, record = make_folds(self.fold_count, self.seed), self
        if not self.fold_subsets or digest_folds(values, folds) != self.folds_digest:
            if self.settings is None:
                raise InputError("its search or criterion is a Python object, which is not saved.")
            selection = repeat_selection(**self.settings, folds=self.fold_count, seed=self.seed)
            record, folds = selection.record, selection.nested_cv.folds
        if not record.fold_subsets:
            raise InputError("too few labels can be held out.")
        return folds, record.fold_subsets

    def describe_failure(self, noun: str, error: Exception) -> str:
        """Return why there is no estimate, with that of `select` if it made one."""
        text = (
            f"Accuracy was not estimated: the {noun} were selected on this data, which would bias "
            f"it, and the selection cannot be repeated in each fold: {error}"
        )
        if self.overall_accuracy is None:
            return text
        return f"{text} The nested estimate of select is {self.overall_accuracy:.1%} correct."


class SelectedFeatures(list[Any]):
    """The band numbers or column names of a selection, with its `record`."""

    record: SelectionRecord


def find_selection_record(option: Any) -> SelectionRecord | None:
    """Return the record in a `bands` or `columns` option: a subset file, or a selection's list."""
    if isinstance(option, SelectedFeatures):
        return option.record
    for item in as_list(option):
        if is_path(item) and str(item).lower().endswith(".json"):
            with wrap_read_errors(item, "the JSON file that select writes"):
                content = json.loads(Path(item).expanduser().read_bytes())
            if isinstance(content, dict) and RECORD_KEY in content:
                return _parse_record(content[RECORD_KEY], item)
    return None


def _parse_record(content: Any, path: Any) -> SelectionRecord:
    fields = dict(content) if isinstance(content, dict) else {}
    if fields.pop("checksum", None) != _compute_checksum(fields):
        raise InputError(f"The entry '{RECORD_KEY}' of {path} was changed. Run select again.")
    fields["fingerprint"] = Fingerprint(*fields["fingerprint"])
    return SelectionRecord(**fields)


def _compute_checksum(content: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())
