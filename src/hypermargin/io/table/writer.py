"""Write tables as CSV, Excel or Parquet, escaping text that would be evaluated as a formula."""

import csv
import gzip
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hypermargin.core.errors import OutputError
from hypermargin.core.text import are_codes
from hypermargin.io.extensions import PARQUET_EXTENSIONS
from hypermargin.io.outputs.errors import wrap_write_errors
from hypermargin.io.paths import split_name
from hypermargin.io.table.grid import convert_to_text, frame_to_grid, is_number_type
from hypermargin.io.table.reader import Table

_MAX_EXCEL_ROWS, _MAX_EXCEL_COLUMNS = 1_048_575, 16_384
_FORMULA_PREFIX = r"^\s*[=@+-]"
_SIGNED_NUMBER = r"^\s*[+-][0-9.,' %+-]*([eE][+-]?[0-9]+)?\s*$"
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_rows(table: Table, new_columns: pd.DataFrame, path: str | Path) -> None:
    """Write the raw cells of `table` in its original dialect, followed by `new_columns`."""
    names = list(table.raw_names)
    for index, name in enumerate(names):
        if name in new_columns:
            names[index] = f"{name} (earlier)"
            table.notes.append(f"The existing column {name!r} was renamed {names[index]!r}.")
    _write_table([*names, *new_columns], list(table.cells.values()), new_columns, Path(path), table)


def write_frame(frame: pd.DataFrame, path: str | Path, dialect_source: Table | None = None) -> None:
    """Write `frame`, in the dialect of `dialect_source` if that is given."""
    _write_table(list(map(str, frame)), [], frame, Path(path), dialect_source)


def write_edited_column(table: Table, name: str, texts: list[str], path: Path) -> None:
    """Write the file that `table` was read from to `path`, with `texts` in the column `name`."""
    if path.suffix.lower() != ".xlsx":
        columns = table.cells | {name: pa.chunked_array([texts], pa.string())}
        _write_table(table.raw_names, list(columns.values()), pd.DataFrame(), path, table)
        return
    import openpyxl

    # Editing the cells keeps the workbook's formats and other sheets.
    file, sheet_name = split_name(table.source)
    workbook, header = openpyxl.load_workbook(file), table.raw_names[table.names.index(name)]
    sheet, column = next(
        (sheet, cell.column)
        for sheet in ([workbook[sheet_name]] if sheet_name else workbook)
        for row in sheet.iter_rows(max_row=table.row_numbers[0] - 1)
        for cell in row
        if cell.value == header
    )
    for row_number, text in zip(table.row_numbers.tolist(), texts, strict=True):
        cell = sheet.cell(row_number, column)
        cell.value, cell.data_type = _CONTROL_CHARACTERS.sub("", text) or None, "s"
    workbook.save(path)


def _write_table(
    names: list[str],
    raw_columns: list[pa.ChunkedArray],
    new_columns: pd.DataFrame,
    path: Path,
    dialect_source: Table | None,
) -> None:
    extension, decimal = path.suffix.lower(), (dialect_source and dialect_source.decimal) or "."
    delimiter = (
        "\t" if extension == ".tsv" else (dialect_source and dialect_source.delimiter) or ","
    )
    new_cells = frame_to_grid(new_columns.reset_index(drop=True)).columns
    with wrap_write_errors(path):
        if extension in PARQUET_EXTENSIONS:
            _write_parquet(path, names, raw_columns, new_columns)
        elif extension == ".xlsx":
            columns = [_convert_for_sheet(cells, decimal) for cells in raw_columns + new_cells]
            _write_workbook(path, names, columns)
        else:
            # Without a byte-order mark, Excel decodes the file with the legacy system code page.
            source_encoding = "utf-8" if dialect_source is None else dialect_source.encoding
            encoding = "utf-8" if source_encoding in ("ascii", "utf-8") else "utf-8-sig"
            decimal = "." if delimiter == "," else decimal
            columns = [_format_cells(cells, decimal) for cells in raw_columns + new_cells]
            _write_text(path, names, columns, delimiter, encoding)


def _format_cells(cells: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    text = convert_to_text(cells)
    return pc.replace_substring(text, ".", decimal) if is_number_type(cells) else text


def _iterate_rows(columns: list[Any]) -> Iterator[Sequence[str]]:
    for start in range(0, len(columns[0]), 4096):
        yield from zip(*(cells[start : start + 4096].to_pylist() for cells in columns), strict=True)


def _write_text(
    path: Path, names: list[str], columns: list[pa.ChunkedArray], delimiter: str, encoding: str
) -> None:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "wt", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(_escape_formulas(pa.array(names)).to_pylist())
        writer.writerows(_iterate_rows([_escape_formulas(cells) for cells in columns]))


def _escape_formulas(cells: Any) -> Any:
    """Prefix an apostrophe to cells that would be formulas, since CSV has no text type."""
    is_formula = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA_PREFIX),
        pc.match_substring_regex(cells, _SIGNED_NUMBER),
    )
    if not pc.any(is_formula).as_py():
        return cells
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)


def _write_workbook(path: Path, names: list[str], columns: list[list[Any]]) -> None:
    from openpyxl import Workbook

    if len(columns[0]) > _MAX_EXCEL_ROWS or len(columns) > _MAX_EXCEL_COLUMNS:
        raise OutputError(f"{path.name}: the table is too large for Excel. Write .csv or .parquet.")
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("Table")
    sheet.freeze_panes = "A2"
    for row in chain([names], zip(*columns, strict=True)):
        sheet.append([make_sheet_cell(sheet, value) for value in row])
    workbook.save(path)


def make_sheet_cell(sheet: Any, value: Any) -> Any:
    """Convert `value` to a worksheet cell. Strings stay text even if they start with "="."""
    from openpyxl.cell import WriteOnlyCell

    if not isinstance(value, str):
        return None if pd.isna(value) else value
    cell = WriteOnlyCell(sheet, _CONTROL_CHARACTERS.sub("", value))
    cell.data_type = "s"
    return cell


def _convert_for_sheet(cells: pa.ChunkedArray, decimal: str) -> list[Any]:
    """Return `cells` with numbers as floats, unless the column holds codes such as "250.00"."""
    texts = _format_cells(cells, decimal).to_pylist()
    if are_codes(unique_texts := list(set(texts))):
        return [text or None for text in texts]
    values = {text: _parse_sheet_value(text, decimal) for text in unique_texts}
    return [values[text] for text in texts]


def _parse_sheet_value(text: str, decimal: str) -> float | str | None:
    """Return `text` as a float, unless it has leading zeros or exceeds Excel's precision."""
    if re.fullmatch(rf"-?(0|[1-9][0-9]{{0,14}})([{decimal}][0-9]+)?(e[+-]?[0-9]{{1,2}})?", text):
        return float(text.replace(",", "."))
    return text or None


def _write_parquet(
    path: Path, names: list[str], raw_columns: list[Any], new_columns: pd.DataFrame
) -> None:
    import pyarrow.parquet as pq

    columns = [
        *map(_as_numeric_if_lossless, raw_columns),
        *(pa.array(column, from_pandas=True) for _, column in new_columns.items()),
    ]
    pq.write_table(pa.table(columns, names), path)


def _as_numeric_if_lossless(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast `cells` to int64 or float64 if their text round-trips exactly."""
    if cells.type != pa.string():
        return cells
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    for dtype in (pa.int64(), pa.float64()):
        try:
            numbers = cells.cast(dtype)
        except pa.ArrowInvalid:
            continue
        if numbers.cast(pa.string()).equals(cells):
            return numbers
    return cells
