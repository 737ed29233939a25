"""A log of scores on disk. Searches are deterministic, so replaying the log resumes a search."""

import json
from numbers import Number
from pathlib import Path
from types import FunctionType
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator

from hypermargin.core.errors import InputError, OutputError

_FORMAT = "hypermargin selection checkpoint 1"

Scores = dict[int, tuple[float, float]]
"""The score and standard error of each subset, by subset key."""


class Checkpoint:
    """A file with a header line that holds `fingerprint`, then one JSON line per batch."""

    def __init__(self, path: str | Path, fingerprint: str) -> None:
        self.path = Path(path)
        self.scores: Scores = {}
        header = f"{_FORMAT} {fingerprint}\n".encode()
        try:
            if self.path.exists() and self.path.stat().st_size:
                self._load_scores(header)
            else:
                self.path.write_bytes(header)
        except OSError as error:
            raise self._make_write_error(error) from error

    def append_scores(self, scores: Scores) -> None:
        line = json.dumps({f"{key:x}": values for key, values in scores.items()})
        try:
            with self.path.open("a") as file:
                file.write(line + "\n")
        except OSError as error:
            raise self._make_write_error(error) from error

    def _load_scores(self, header: bytes) -> None:
        with self.path.open("r+b") as file:
            self._check_header(file.readline(len(header)), header)
            valid_length = file.tell()
            for line in file:
                if not line.endswith(b"\n"):  # partial line from an interrupted write
                    break
                self.scores.update(self._parse_line(line))
                valid_length += len(line)
            file.truncate(valid_length)

    def _check_header(self, actual_header: bytes, expected_header: bytes) -> None:
        if not actual_header.startswith(_FORMAT.encode()):
            raise InputError(f"{self.path} exists and is not a checkpoint. Give another path.")
        if actual_header != expected_header:
            raise InputError(
                f"{self.path} is the checkpoint of a search with other data or settings. "
                "Repeat that search exactly, delete the file, or give another path."
            )

    def _parse_line(self, line: bytes) -> Scores:
        try:
            batch = json.loads(line).items()
            return {int(key, 16): (float(score), float(error)) for key, (score, error) in batch}
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"The checkpoint {self.path} is damaged. Delete it to start again."
            ) from error

    def _make_write_error(self, error: OSError) -> OutputError:
        return OutputError(
            f"The checkpoint {self.path} cannot be written ({error.strerror}). Give another path."
        )


def compute_fingerprint(*inputs: Any) -> str:
    """Return a digest of `inputs` that is the same in every process.

    The digest includes the class and parameter names of each estimator, criterion and search, so
    renaming one invalidates existing checkpoints.
    """
    return joblib.hash(_normalise_value(inputs))


def _normalise_value(value: Any) -> Any:
    """Convert `value` to a picklable form whose hash depends only on its content."""
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype == object else np.ascontiguousarray(value)
    if hasattr(value, "iloc"):  # equal DataFrames can have different memory layouts
        return value.to_csv(index=False)
    if isinstance(value, list | tuple):
        return [_normalise_value(item) for item in value]
    if isinstance(value, dict):
        return {key: _normalise_value(item) for key, item in value.items()}
    if isinstance(value, BaseEstimator):
        parameters = value.get_params(deep=False)
        parameters.pop("n_jobs", None)
        return type(value).__name__, _normalise_value(parameters)
    if isinstance(value, FunctionType):  # lambdas cannot be pickled
        code, cells = value.__code__, [cell.cell_contents for cell in value.__closure__ or ()]
        values = [*code.co_consts, *cells, *(value.__defaults__ or ())]
        parameters = [v for v in values if isinstance(v, str | Number | np.ndarray | BaseEstimator)]
        return code.co_code, code.co_names, _normalise_value(parameters)
    return value
