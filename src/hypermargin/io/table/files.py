"""Read delimited text, workbooks, Parquet, and SPSS, Stata and SAS files into a cell grid."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list, format_option
from hypermargin.io.extensions import PARQUET_EXTENSIONS
from hypermargin.io.paths import resolve_input_file, wrap_read_errors
from hypermargin.io.table.grid import CellGrid, format_cell, frame_to_grid, rows_to_grid

WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_READSTAT_FORMATS = {".sav": "sav", ".zsav": "sav", ".dta": "dta", ".xpt": "xport"}
_READSTAT_FORMATS |= {".sas7bdat": "sas7bdat"}
_COMPRESSIONS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
# A table has too little text to distinguish all encodings; spreadsheets write only these.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_ENCODINGS += ["cp1250", "cp1251", "cp1253", "cp1254", "cp932", "gb18030", "cp949"]
_FILLED_CELL = re.compile(r'<c r="([A-Z]+)([0-9]+)"[^>/]*>(?!</c>)')
_MISSING_LABEL = re.compile(
    r"(?i)missing|unknown|refus|declined|inapplicable|prefer not|do ?n.?t know|n/?a$"
    r"|not? (known|stated|answer|response|data|applicable|asked|recorded|measured|done|available)"
)


def read_grid(
    source: str | Path, encoding: str | None = None, delimiter: str | None = None
) -> CellGrid:
    """Read every cell of ``FILE`` or ``FILE:SHEET``."""
    path, sheet = resolve_input_file(source)
    with wrap_read_errors(path, "a table"):
        if (extension := path.suffix.lower()) in WORKBOOK_EXTENSIONS:
            return _read_workbook(path, sheet)
        if sheet:
            raise InputError(f"{path} is no workbook with a sheet {sheet!r}. Give only its name.")
        if extension in PARQUET_EXTENSIONS:
            return frame_to_grid(pd.read_parquet(path))
        if extension in _READSTAT_FORMATS:
            return _read_labelled_file(path, encoding)
        return _read_text(path, encoding, delimiter)


def _read_text(path: Path, given_encoding: str | None, delimiter: str | None) -> CellGrid:
    import chardet
    import clevercsv

    with _COMPRESSIONS.get(path.suffix.lower(), io).open(path, "rb") as file:
        data = file.read()
    detect = partial(chardet.detect, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
    if not (encoding := given_encoding or detect(data)["encoding"]):
        raise InputError(f"{path} is not text. Save the table as CSV, or as a workbook (.xlsx).")
    text = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    sample = text.read(10_000)
    text.seek(0)
    if not delimiter:
        candidates = list(",;\t|" if ".csv" in path.name.lower() else ",;\t| ")
        delimiter = getattr(clevercsv.Sniffer().sniff(sample, candidates), "delimiter", "") or ","
    is_padded = delimiter == " " or f'{delimiter} "' in sample
    # Without strict=True, an unclosed quote would merge all following rows into one cell.
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=is_padded, strict=True)
    grid = rows_to_grid(_number_csv_rows(reader, path), path)
    grid.delimiter, grid.encoding = delimiter, encoding.lower()
    if not given_encoding and not grid.encoding.startswith(("ascii", "utf")):
        grid.notes.append(
            f"{path.name} was read as {encoding}, which is a guess. If letters look wrong, "
            f"name its encoding, as in {format_option('encoding', 'cp1252')}."
        )
    return grid


def _number_csv_rows(reader: Any, path: Path) -> Iterator[tuple[int, list[str]]]:
    line_number = 0
    try:
        for row_number, row in enumerate(reader, 1):
            line_number = reader.line_num
            yield row_number, row
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line_number + 1}: a quotation mark is misplaced, "
            f"or a cell is too long ({error}). Correct that line."
        ) from error


def _read_workbook(path: Path, sheet_name: str | None) -> CellGrid:
    from python_calamine import CalamineWorkbook

    _check_sheet_extents(path)
    has_merges = path.suffix.lower() != ".ods"  # calamine cannot read them in ODS
    with CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())) as workbook:
        get_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=has_merges)
        sheets = {name: get_sheet(name) for name in workbook.sheet_names}
    names = [name for name, sheet in sheets.items() if min(sheet.height, sheet.width) > 1]
    names = [sheet_name] if sheet_name else names or [n for n in sheets if sheets[n].height]
    if len(names) != 1 or names[0] not in sheets:
        raise InputError(
            f"{path} has the sheets {', '.join(map(repr, sheets))}. "
            f"Name one that holds the table, as in {path.name}:SHEET."
        )
    rows = sheets[names[0]].to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheets[names[0]].merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1]:  # fill vertically merged cells
            row[left : left + 1] = rows[top][left : left + 1]
    grid = rows_to_grid(enumerate((list(map(format_cell, row)) for row in rows), 1), path)
    grid.untyped_indices = {j for r in rows for j, x in enumerate(r) if type(x) is float and x % 1}
    return grid


def _check_sheet_extents(path: Path) -> None:
    """Raise `InputError` for a value far from all others, since calamine allocates up to it."""
    if path.suffix.lower() not in (".xlsx", ".xlsm") or not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/s")):
            xml = archive.read(name).decode()
            last_rows = {cell[1]: cell[2] for cell in _FILLED_CELL.finditer(xml)}
            row, column = max(((int(row), c) for c, row in last_rows.items()), default=(0, ""))
            width = max((26 ** (len(c) - 1) * (ord(c[0]) - 63) for c in last_rows), default=0)
            if row * width > max(2_000_000, 3 * len(xml)):
                raise InputError(
                    f"{path} has values far from its table, out to cell {column}{row} and column "
                    f"{max(sorted(last_rows, reverse=True), key=len)}. Delete the stray cells."
                )


def _read_labelled_file(path: Path, encoding: str | None) -> CellGrid:
    """Read an SPSS, Stata or SAS file, whose declared missing codes become NaN."""
    import pyreadstat

    file_format = _READSTAT_FORMATS[path.suffix.lower()]
    frame, metadata = getattr(pyreadstat, f"read_{file_format}")(path, encoding=encoding)
    labels, notes = metadata.variable_value_labels, []
    catalogs = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    if file_format == "sas7bdat" and (catalog := next(filter(Path.exists, catalogs), None)):
        formats = pyreadstat.read_sas7bcat(catalog, encoding=encoding)[1].value_labels
        labels = {name: formats.get(key, {}) for name, key in metadata.variable_to_label.items()}
    for name, mapping in labels.items():
        codes = [code for code, label in mapping.items() if _MISSING_LABEL.match(label)]
        if codes and not frame[name].dropna().isin(mapping).all():
            notes.append(f"Column {name!r}: {format_list(map(mapping.get, codes))} means missing.")
            frame[name] = frame[name].mask(frame[name].isin(codes))
    grid = replace(frame_to_grid(frame), notes=notes)
    grid.value_labels = {n: {format_cell(c): t for c, t in m.items()} for n, m in labels.items()}
    return grid
