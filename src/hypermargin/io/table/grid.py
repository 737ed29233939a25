"""The cells of a table as Arrow columns, built from rows of text or from a DataFrame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import batched, zip_longest
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hypermargin.core.errors import InputError

MAX_COLUMNS = 100_000


@dataclass
class CellGrid:
    """The columns of a source, and its dialect."""

    columns: list[pa.ChunkedArray]
    row_numbers: np.ndarray
    row_lengths: np.ndarray
    names: list[str] | None = None  # of a source that has types; other sources' columns are text
    delimiter: str | None = None
    encoding: str = "utf-8"
    untyped_indices: set[int] = field(default_factory=set)  # formatted here, with decimal points
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def rows_to_grid(rows: Iterable[tuple[int, Sequence[str]]], source: object) -> CellGrid:
    """Convert numbered `rows`, except blank ones, in batches that limit the live Python strings."""
    batches, row_numbers, row_lengths = [], list[int](), list[int]()
    for batch in batched((row for row in rows if any(map(str.strip, row[1]))), 4096, strict=False):
        numbers, cells = zip(*batch, strict=True)
        row_numbers += numbers
        row_lengths += map(len, cells)
        if max(map(len, cells)) > MAX_COLUMNS:
            raise InputError(f"{source} has over {MAX_COLUMNS:,} columns. Remove some.")
        batches.append([pa.array(v, pa.string()) for v in zip_longest(*cells, fillvalue="")])
    columns = [
        pa.chunked_array(b[j] if j < len(b) else pa.repeat("", len(b[0])) for b in batches)
        for j in range(max(row_lengths, default=0))
    ]
    return CellGrid(columns, np.array(row_numbers, int), np.array(row_lengths, int))


def frame_to_grid(frame: pd.DataFrame) -> CellGrid:
    """Convert `frame`, keeping its types. A column of mixed Python objects becomes text."""
    if all(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    rows = np.arange(1, len(frame) + 1)
    grid = CellGrid([], rows, np.full(len(rows), frame.shape[1]), list(map(str, frame.columns)))
    for index, (_, column) in enumerate(frame.infer_objects().items()):
        column = column / pd.Timedelta(days=1) if column.dtype.kind == "m" else column
        if column.dtype.kind in "iuf":
            cells = pa.array(column.sparse.to_dense() if hasattr(column, "sparse") else column)
        else:
            is_typed = column.dtype != object or pd.api.types.infer_dtype(column) == "string"
            texts = column if is_typed else column.map(format_cell, na_action="ignore")
            codes, values = pd.factorize(texts)
            levels = pa.array(map(format_cell, values), pa.string())
            cells = pa.DictionaryArray.from_arrays(codes, levels, mask=codes < 0)
            if column.dtype != "category":
                cells = cells.dictionary_decode().fill_null("")
            grid.untyped_indices |= set() if is_typed else {index}
        grid.columns.append(pa.chunked_array(cells if hasattr(cells, "chunks") else [cells]))
    return grid


def is_number_type(cells: pa.ChunkedArray) -> bool:
    return pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)


def convert_to_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells if cells.type == pa.string() else cells.cast(pa.string()).fill_null("")


def format_cell(cell: Any) -> str:
    suffix = ".0" if isinstance(cell, float) else " 00:00:00" if isinstance(cell, datetime) else ""
    return "" if cell is None else str(cell).removesuffix(suffix)
