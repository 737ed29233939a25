"""Read a table from a file or a DataFrame, and find its columns by name."""

import difflib
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hypermargin.core.arguments import as_list
from hypermargin.core.errors import InputError, InputWarning
from hypermargin.core.formatting import format_list, format_option
from hypermargin.io.table.cells import NUMBER_PATTERNS, make_column_key, normalize_cell
from hypermargin.io.table.columns import Column
from hypermargin.io.table.files import read_grid
from hypermargin.io.table.grid import frame_to_grid
from hypermargin.io.table.layout import find_data_rows, name_columns

type TableSource = str | Path | pd.DataFrame
ColumnNames = str | Path | Iterable[str] | None
MissingValues = str | float | Iterable[Any] | Mapping[str, Any] | None

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def read_table(
    path: str | Path,
    *,
    categorical: ColumnNames = None,
    missing: MissingValues = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, Excel, Parquet, SPSS, Stata or SAS file into a DataFrame.

    Titles, rows of units or questions, totals and footnotes are skipped.

    Parameters
    ----------
    path : str or Path
        The file, or ``FILE:SHEET`` for one sheet of a workbook.
    categorical : str or list of str, default=None
        Columns to read as categories even if they contain numbers.
    missing : str, float, list or dict, default=None
        Additional missing-value markers, for all columns or by column: ``[999, "insulin=0"]`` or
        ``{"insulin": 0}``.
    encoding, delimiter, decimal : str, default=None
        The text encoding, the delimiter and the decimal separator. None detects them.

    Returns
    -------
    DataFrame of shape (n_rows, n_columns)
        Columns of dtype int64, float64, str or category, with NaN for missing values.

    Raises
    ------
    InputError
        If the file cannot be read, or a cell is ambiguous.

    Warns
    -----
    InputWarning
        If cells were coerced, merged or skipped.

    Examples
    --------
    >>> from pathlib import Path
    >>> import hypermargin as hm
    >>> _ = Path("doses.csv").write_text("age;dose\\n61;1,5\\n999;2,25\\n")
    >>> hm.read_table("doses.csv", missing="age=999")
        age  dose
    0  61.0  1.50
    1   NaN  2.25
    """
    table = Table(path, encoding, delimiter, decimal)
    missing_by_column = table.parse_missing_values(missing)
    categorical_names = {*table.find_columns(categorical), *table.categorical_names}
    columns: dict[str, Any] = {}
    for name in table.names:
        column = table.get_column(name, missing_by_column[name])
        if name not in categorical_names and column.is_numeric():
            columns[name] = as_integers_if_whole(column.read_numbers())
        else:
            levels = pd.Series(as_categorical(*column.read_levels()))
            columns[name] = levels if name in categorical_names else levels.astype("str")
        table.release_column(name)
    for note in table.notes:
        warnings.warn(note, InputWarning, stacklevel=2)
    return pd.DataFrame(columns, copy=False)


def as_categorical(codes: np.ndarray, levels: list[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, levels).reorder_categories(sorted(levels))


def as_integers_if_whole(values: np.ndarray) -> np.ndarray:
    is_whole = (values == np.round(values)) & (np.abs(values) < 2**53)
    return values.astype(np.int64) if is_whole.all() else values


class Table:
    """The cells of a source by column name. Parsing is lazy, so unused columns raise no error."""

    def __init__(
        self,
        source: TableSource,
        encoding: str | None = None,
        delimiter: str | None = None,
        decimal: str | None = None,
    ) -> None:
        delimiter = _DELIMITER_NAMES.get(delimiter or "", delimiter)
        if decimal not in (None, ".", ",") or len(delimiter or ",") != 1:
            options = format_option("delimiter"), format_option("decimal")
            raise InputError("{} takes one character or 'tab', and {} '.' or ','.".format(*options))
        if isinstance(source, pd.DataFrame):
            grid, self.source = frame_to_grid(source), "The table"
        else:
            grid, self.source = read_grid(source, encoding, delimiter), str(source)
        header, rows = find_data_rows(grid, self.source)
        if not len(rows) or not header:
            raise InputError(f"{self.source} has no rows of data. Export it again, with its rows.")
        lines = [header, [str(cells[rows[0]]) for cells in grid.columns[:9]]]
        if (
            not delimiter
            and grid.delimiter == ","
            and all(set(";\t") & set("".join(x)) for x in lines)
        ):
            option = format_option("delimiter", ";")
            raise InputError(
                f"{self.source} has two possible delimiters. Name one, as in {option}."
            )
        names = name_columns(grid, header, rows)
        self.delimiter, self.encoding, self.notes = grid.delimiter, grid.encoding, grid.notes
        self.row_numbers, self.value_labels = grid.row_numbers[rows], grid.value_labels
        self.raw_names = [header[j] for j in names]
        self.cells = {name: _take_rows(grid.columns[j], rows) for j, name in names.items()}
        types = {name: cells.type for name, cells in self.cells.items()}
        self.categorical_names = {name for name in types if pa.types.is_dictionary(types[name])}
        self._untyped_names = {names.get(j) for j in grid.untyped_indices}
        self._is_typed, self._given_decimal = grid.names is not None, decimal
        self._names_by_key = defaultdict[str, list[str]](list)
        for name in self.cells:
            self._names_by_key[make_column_key(name)].append(name)
        self.decimal = decimal or self._detect_decimal_separator()

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def names(self) -> list[str]:
        return list(self.cells)

    def _detect_decimal_separator(self) -> str | None:
        """Return the decimal separator of the table's numbers, or None if it is ambiguous."""
        texts = [cells for cells in self.cells.values() if cells.type == pa.string()]
        chunks = [chunk for cells in texts for chunk in cells[: 20 + 10**5 // len(texts)].chunks]
        sample = pd.Series(
            pc.unique(pa.chunked_array(chunks, pa.string())), dtype="str"
        ).str.strip()
        by_point, by_comma = (sample.str.fullmatch(pattern) for pattern in NUMBER_PATTERNS.values())
        if separators := "." * any(by_point & ~by_comma) + "," * any(by_comma & ~by_point):
            return separators if len(separators) == 1 else None
        # With a comma delimiter or none, 1.234 has a decimal point; 1,234 remains ambiguous.
        has_commas = sample[by_comma].str.contains(",").any()
        return "." if self.delimiter in (",", None) and not has_commas else None

    def get_column(self, name: str, missing: Sequence[str] = ()) -> Column:
        cells, decimal = self.cells[name], self.decimal
        if is_untyped := name in self._untyped_names:
            decimal = "."
        elif not self._given_decimal and _may_have_thousands_separator(cells, decimal):
            decimal = None
        location = self.source, self.row_numbers
        types = self._is_typed and not is_untyped, self.value_labels.get(name, {})
        return Column(name, cells, *location, decimal, missing, self.notes, *types)

    def filter_rows(self, mask: np.ndarray) -> None:
        rows = np.flatnonzero(mask)
        self.row_numbers = self.row_numbers[rows]
        for name, cells in self.cells.items():
            self.cells[name] = _take_rows(cells, rows)

    def release_column(self, name: str) -> None:
        """Free the cells of a column that has been parsed."""
        self.cells[name] = self.cells[name].take(np.zeros(0, int))

    def match_column(self, name: str) -> str | None:
        """Return the column matching `name`, ignoring case, spaces and underscores, or None."""
        if normalize_cell(name) in self.cells:
            return normalize_cell(name)
        matches = self._names_by_key.get(make_column_key(name), [])
        if len(matches) > 1:
            choices = format_list(matches)
            raise InputError(f"{self.source}: {name!r} may mean {choices}. Spell it exactly.")
        return matches[0] if matches else None

    def find_column(self, name: str) -> str:
        """Return the column matching `name`; raise `InputError` if there is none."""
        if (column_name := self.match_column(name)) is None:
            suggestions = difflib.get_close_matches(name, self.names, n=3)
            hint = f"It has {format_list(self.names, 12)}."
            hint = f"Did you mean {format_list(suggestions)}?" if suggestions else hint
            raise InputError(f"{self.source} has no column {name!r}. {hint}")
        return column_name

    def find_columns(self, names: ColumnNames) -> list[str]:
        """Return the columns matching `names`, each item of which may be comma-separated."""
        column_names: list[str] = []
        for item in map(str, as_list(names)):
            tokens = [item] if self.match_column(item) else filter(str.strip, item.split(","))
            column_names += map(self.find_column, tokens)
        return list(dict.fromkeys(column_names))

    def parse_missing_values(self, missing: MissingValues) -> dict[str, list[str]]:
        """Return each column's missing-value markers, from ``VALUE`` and ``COLUMN=VALUE`` items."""
        values: dict[str, list[str]] = {name: [] for name in self.cells}
        for names, value in self.parse_assignments(missing):
            for name in names or self.cells:
                values[name].append(value)
        return values

    def parse_assignments(self, specification: MissingValues) -> list[tuple[list[str], str]]:
        """Return (columns, value) pairs from a mapping, or items like ``a,b=0`` or ``a=0,b=1``."""
        if isinstance(specification, Mapping):
            items = specification.items()
            return [([self.find_column(key)], str(x)) for key, xs in items for x in as_list(xs)]
        assignments: list[tuple[list[str], str]] = []
        for item in map(str, as_list(specification)):
            pending: list[str] = []
            for token in item.split(","):
                name, _, value = token.rpartition("=")
                if name.strip("<> "):
                    assignments.append((self.find_columns(",".join([*pending, name])), value))
                    pending = []
                else:
                    pending.append(token)
            column_names = assignments[-1][0] if len(pending) <= item.count(",") else []
            assignments += [(column_names, value) for value in pending]
        return assignments


def _may_have_thousands_separator(cells: pa.ChunkedArray, decimal: str | None) -> bool:
    """Return whether `cells` mix values like 850 and 1.234, where `decimal` may group digits."""
    texts = cells[:200].to_pylist() if decimal and cells.type == pa.string() else []
    separated = [text for text in texts if str(decimal) in text]
    is_grouped = all(re.fullmatch("[1-9][0-9]?[.,][0-9]{3}", text) for text in separated)
    return bool(separated) and is_grouped and any(re.fullmatch("[1-9][0-9]{2}", t) for t in texts)


def _take_rows(cells: pa.ChunkedArray, rows: np.ndarray) -> pa.ChunkedArray:
    is_contiguous = len(rows) and rows[-1] - rows[0] == len(rows) - 1
    return cells[rows[0] : rows[-1] + 1] if is_contiguous else cells.take(rows)
