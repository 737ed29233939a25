"""The record by which a table model recognises the rows that it was fitted on."""

import numpy as np
import pandas as pd

from hypermargin.tabular.inputs import encode_rows
from hypermargin.workflows.select.fingerprints import Fingerprint

_MAX_ROWS, _MAX_COLUMNS = 20_000, 30


def make_fingerprint(inputs: pd.DataFrame, target: np.ndarray) -> tuple:
    """Return an item of `TableModel.fingerprints`."""
    values = encode_rows(inputs.iloc[:_MAX_ROWS, :_MAX_COLUMNS], target[:_MAX_ROWS])
    return tuple(Fingerprint.from_values(values))


def has_recorded_rows(fingerprints: list[tuple], inputs: pd.DataFrame, target: np.ndarray) -> bool:
    """Return whether one of `fingerprints` was made from some of these rows."""
    values = encode_rows(inputs.iloc[:, :_MAX_COLUMNS], target)
    return any(Fingerprint(*item).shares_rows(values) for item in fingerprints)
