"""Locate the header and the data rows within a cell grid."""

import re
from collections import Counter
from statistics import median_low

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option, pluralize
from hypermargin.io.table.cells import MISSING_MARKERS, is_number, make_cell_key, normalize_cell
from hypermargin.io.table.grid import CellGrid

Row = list[str]

_FOOTNOTE_PREFIXES = ("# ", "*", "`", "Source:", "Note:", "Notes:")
_SUMMARY_LABEL = re.compile(
    r"(grand |sub)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt|mean|average|median|sd):?"
)


def find_data_rows(grid: CellGrid, source: str) -> tuple[Row, np.ndarray]:
    """Return the header, and the indices of the rows that are not titles, units or footers."""
    rows = np.arange(len(grid.row_numbers))
    if grid.names is not None:
        return grid.names, rows
    if not len(rows):
        raise InputError(f"{source} is empty. Export it again.")
    sample = _read_rows(grid, 0, 60)
    index = _find_header_index(sample)
    header, body, rows = sample[index], sample[index + 1 :], rows[index + 1 :]
    if index:
        grid.notes.append(f"The column names were taken from row {grid.row_numbers[index]}.")
    if _is_data_row(header, body := [row for row in body if row != header]):
        raise InputError(
            f"{source}: row {grid.row_numbers[index]} holds data, not column names. "
            "Add a header row above it."
        )
    repeats = rows  # concatenated files repeat the header
    for column, name in zip(grid.columns, header, strict=True):
        repeats = repeats[pc.equal(column, name).to_numpy()[repeats]] if len(repeats) else repeats
    rows = np.setdiff1d(rows, repeats, assume_unique=True)
    while body and _is_description_row(body.pop(0), body):
        grid.notes.append(f"Row {grid.row_numbers[rows[0]]} describes the columns; skipped.")
        rows = rows[1:]
    while len(rows) > 1 and _ends_with_footer(grid, rows):
        grid.notes.append(f"Row {grid.row_numbers[rows[-1]]} is a total or a footnote; skipped.")
        rows = rows[:-1]
    return _align_header(grid, header, grid.row_lengths[index], rows, source), rows


def name_columns(grid: CellGrid, header: Row, rows: np.ndarray) -> dict[int, str]:
    """Return a unique name for each column that has a name or a value, by its index."""
    names = {
        j: normalize_cell(name) or f"unnamed {j + 1}"
        for j, name in enumerate(header)
        if normalize_cell(name) or grid.names is not None or len(_find_filled_rows(grid, j, rows))
    }
    used_names, counts = set(names.values()), Counter[str]()
    for j, name in names.items():
        counts[name] += 1
        if counts[name] > 1:
            while names[j] in used_names:
                names[j] += f" ({counts[name]})"
            used_names.add(names[j])
            grid.notes.append(f"Several columns are named {name!r}; one is now {names[j]!r}.")
    return names


def _find_filled_rows(grid: CellGrid, index: int, rows: np.ndarray) -> np.ndarray:
    return rows[pc.not_equal(pc.utf8_trim_whitespace(grid.columns[index]), "").to_numpy()[rows]]


def _read_rows(grid: CellGrid, start: int, stop: int) -> list[Row]:
    return list(map(list, zip(*(c[start:stop].to_pylist() for c in grid.columns), strict=True)))


def _find_header_index(sample: list[Row]) -> int:
    """Return the index of the first row about as dense as the data; title rows are sparser."""
    counts = [sum(map(bool, map(str.strip, row))) for row in sample]
    median_count = median_low(counts[len(counts) // 2 :])
    # An index column leaves the header's first cell empty.
    adjusted = [count + (not row[0].strip()) for row, count in zip(sample, counts, strict=True)]
    min_count = min(0.7 * median_count, median_count - (median_count > 2))  # R omits one name
    index = next(i for i, count in enumerate(adjusted) if count >= min_count)
    while (
        index + 1 < len(sample)
        and adjusted[index] < adjusted[index + 1]
        and not any(map(is_number, sample[index + 1]))
        and not _is_data_row(sample[index + 1], sample[index + 2 :])
    ):
        index += 1
    return index


def _is_data_row(header: Row, body: list[Row]) -> bool:
    numbers = pd.to_numeric([cell.replace(",", ".") for cell in header], "coerce")
    directions = np.sign(np.diff(numbers[~np.isnan(numbers)]))
    if header[:2] == ["0", "1"] == header[:-1] or 1 < len(directions) == abs(directions.sum()):
        return False  # wavelengths, years or positions
    cells = [(j, cell) for j, cell in enumerate(header) if cell.strip()]
    n_data_cells = sum(is_number(cell) or any(row[j] == cell for row in body) for j, cell in cells)
    return n_data_cells > 0.6 * len(cells)


def _is_description_row(row: Row, body: list[Row]) -> bool:
    """Return whether `row` holds units or questions: text unlike the `body` under most of it."""
    if not body or any(is_number(cell.lstrip("<>≤≥= ")) for cell in row):
        return False
    indices = [j for j, cell in enumerate(row) if make_cell_key(cell) not in MISSING_MARKERS]
    columns = [{other[j] for other in body} for j in indices]
    n_unlike = sum(any(map(is_number, cells)) or 3 * len(cells) < len(body) for cells in columns)
    recurs = any(row[j] in cells for j, cells in zip(indices, columns, strict=True))
    return 2 * n_unlike > len(indices) and not recurs


def _ends_with_footer(grid: CellGrid, rows: np.ndarray) -> bool:
    (last_row,) = _read_rows(grid, rows[-1], rows[-1] + 1)
    j, *other_indices = (j for j, cell in enumerate(last_row) if cell.strip())
    label, column = last_row[j], grid.columns[j]
    is_apart = np.ptp(grid.row_numbers[rows[-2:]]) > 1 or is_number(column[rows[0]].as_py())
    is_comment = label.startswith(_FOOTNOTE_PREFIXES) or (is_apart and len(label.split()) > 2)
    is_footnote = not other_indices and len(last_row) > 2 and is_comment
    is_alone = (j == 0 or other_indices) and not any(last_row[i].isalpha() for i in other_indices)
    is_summary = is_alone and _SUMMARY_LABEL.fullmatch(make_cell_key(label))
    # A label that recurs in its column, such as "total" (hip replacement), is a category.
    return bool(is_footnote or is_summary) and pc.sum(pc.equal(column, label)).as_py() < 2


def _align_header(grid: CellGrid, header: Row, length: int, rows: np.ndarray, source: str) -> Row:
    """Return `header`, shifted past R's row names; raise `InputError` for other long rows."""
    for index in range(length, len(header)):
        if not len(long_rows := _find_filled_rows(grid, index, rows)):
            continue
        # With a comma as the delimiter, the extra cell could be half of a decimal number.
        is_shifted = grid.delimiter != "," and (grid.row_lengths[rows] == length + 1).all()
        if is_shifted and len(pc.unique(grid.columns[0].take(rows))) == len(rows):
            return ["", *header[:-1]]
        raise InputError(
            f"{source}, row {grid.row_numbers[long_rows[0]]} has {grid.row_lengths[long_rows[0]]} "
            f"cells, but the header has {length}. Name every column, put cells that contain "
            f"{grid.delimiter!r} in quotes, or give {format_option('delimiter')}."
        )
    min_length = max(j for j, name in enumerate(header) if name.strip()) + 1
    if len(short_rows := grid.row_numbers[rows[grid.row_lengths[rows] < min_length]]):
        grid.notes.append(
            f"{pluralize(len(short_rows), 'row')} had fewer cells than the header, first row "
            f"{short_rows[0]}. Their last columns were read as empty: check that no cell is lost."
        )
    return header
