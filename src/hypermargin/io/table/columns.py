"""Read a column as numbers or categories, raising an error on ambiguous cells."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list, format_option
from hypermargin.core.text import are_codes, index_unique_keys
from hypermargin.io.table import cells as spelling
from hypermargin.io.table.cells import MISSING_MARKERS, make_category_key, make_loose_key
from hypermargin.io.table.grid import convert_to_text, is_number_type

_COMPARISON_OPERATORS = ("<", ">", "<=", ">=", "≤", "≥")
_MAX_CATEGORY_CODES = 10  # a column with more unique numbers holds measurements
_STANDARD_MISSING_MARKERS = pa.array(["", "NA", "NaN", "nan", "N/A", "NULL"])


@dataclass
class Column:
    """The cells of one column. Parsing appends a message to `notes` for each coercion."""

    name: str
    cells: pa.ChunkedArray  # text, or the values of a source that has types
    source: str
    row_numbers: np.ndarray
    decimal: str | None  # None if the separator is ambiguous
    missing: Sequence[str]
    notes: list[str]
    is_typed: bool
    labels: dict[str, str]  # the value label of each code
    unit: str = ""  # what `read_numbers` stripped from the cells

    @cached_property
    def text(self) -> pa.ChunkedArray:
        return convert_to_text(self.cells)

    @cached_property
    def plain_numbers(self) -> np.ndarray | None:
        """The values by a vectorised cast, or None if any cell needs the full parser."""
        cells = self.cells
        if not is_number_type(cells):
            cells = pc.ascii_trim_whitespace(self.text)
            cells = pc.if_else(pc.is_in(cells, _STANDARD_MISSING_MARKERS), None, cells)
            if self.decimal != "." and pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", ".") if self.decimal == "," else cells
        try:
            values = cells.cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowInvalid:
            return None
        return None if np.isinf(values).any() else values

    def is_numeric(self) -> bool:
        """Return whether the column holds measurements, allowing for a few non-numeric cells."""
        if self.labels and set(self._factorized[1]) <= {"", *self.labels}:
            return False
        if self.cells.type != pa.string():
            return is_number_type(self.cells)
        is_code = are_codes(texts := pc.unique(self.cells[:2000]).to_pylist())
        if is_code or (self.is_typed and self.plain_numbers is not None):
            is_long = len(texts) > _MAX_CATEGORY_CODES
            if is_long and not is_code and np.nansum(self.read_numbers() % 1):
                raise InputError(
                    f"{self.source}: column {self.name!r} is stored as text, but holds numbers. "
                    f"Convert it to numbers, or give {format_option('categorical', self.name)}."
                )
            if is_code or is_long:
                self.add_note(f"numbers like {min(filter(None, texts))!r} were read as categories.")
            return False
        if self.plain_numbers is not None:
            return True
        _, texts, counts = self._factorized
        quantities = self._parse_cells(range(0, len(texts), len(texts) // 1000 + 1))
        plain = [i for i, (values, affix) in quantities.items() if values and not affix]
        affixes = Counter(affix for values, affix in quantities.values() if values and affix)
        n_others, n_numbers = len(quantities) - len(plain), len(plain) + affixes.total()
        has_one_unit = len(affixes.keys() - _COMPARISON_OPERATORS) == len(affixes) == 1
        return bool(
            2 * counts[plain].sum() > counts[list(quantities)].sum()
            or n_numbers > max(_MAX_CATEGORY_CODES, len(quantities) - n_numbers)
            or len(plain) > max(2, 2 * n_others)
            or (has_one_unit and affixes.total() == n_others > 2)
        )

    def read_numbers(self, *, require_numeric: bool = False, unit: str | None = None) -> np.ndarray:
        """Return the cells as float64, NaN where missing; raise `InputError` on other text.

        `unit` is the only unit allowed in the cells; None allows any single unit. Set
        `require_numeric` if the column cannot be declared categorical instead.
        """
        if (values := self.plain_numbers) is None:
            values = self._parse_formatted_numbers(require_numeric, unit)
        markers = spelling.parse_option_numbers(self.missing)
        return np.where(np.isin(values, markers), np.nan, values) if markers else values

    def read_levels(self, training_levels: Sequence[str] = ()) -> tuple[np.ndarray, list[str]]:
        """Return each cell's level index (−1 if missing) and the levels, `training_levels` first.

        Spellings with one `make_category_key` are merged under the most frequent. A spelling such
        as "2.0" matches the training level "2" only if it could match no other.
        """
        codes, texts, counts = self._factorized
        labels = {} if self.labels.keys() & training_levels else self.labels
        names = [spelling.normalize_cell(labels.get(text, text)) for text in texts]
        keys = list(map(make_category_key, names))
        if len(set(keys) - {""}) == 1 and max(map(len, keys)) == 1:
            keys = names  # the alleles "A" and "a"
        markers = {""} if self.is_typed else MISSING_MARKERS - {"-", "--"}
        others = " ".join(set(names) - {"NA", ""})
        if not training_levels and re.fullmatch("[A-Z]{2,}( [A-Z]{2,})*", others):
            markers -= {"na"}  # a code, like "EU" beside it
        declared = {make_loose_key(text) for text in self.missing}
        levels, merged, level_indices = list(training_levels), [], np.full(len(texts), -1)
        index_by_name = {name: index for index, name in enumerate(levels)}
        index_by_key = index_unique_keys(map(make_category_key, levels))
        index_by_number = index_unique_keys(map(make_loose_key, levels))
        for i in np.argsort(-counts, kind="stable"):
            index = index_by_name.get(names[i], index_by_key.get(keys[i]))
            if index is None and keys[i][-1:].isdigit():
                index = index_by_number.get(make_loose_key(names[i]))
            if declared and declared & {make_loose_key(names[i]), make_loose_key(texts[i])}:
                continue
            if index is None and keys[i] not in markers:
                index = index_by_key[keys[i]] = len(levels)
                levels.append(names[i])
            elif index is not None and not training_levels:
                merged.append(texts[i])
            level_indices[i] = -1 if index is None else index
        if merged and len(levels) < len(codes) / 2:
            self.add_note(f"{format_list(merged)} differed from others only in spelling; merged.")
        return level_indices[codes], levels

    def make_error(self, mask: np.ndarray, message: str) -> InputError:
        """Return an `InputError` that locates `message` at the first cell selected by `mask`."""
        row = self.row_numbers[np.argmax(mask)]
        return InputError(f"{self.source}, row {row}, column {self.name!r}: {message}")

    def add_note(self, message: str) -> None:
        if (note := f"Column {self.name!r}: {message}") not in self.notes:
            self.notes.append(note)

    @cached_property
    def _factorized(self) -> tuple[np.ndarray, list[str], np.ndarray]:
        """Each cell's index into the unique texts, the unique texts, and their counts."""
        texts = pc.unique(self.text)
        codes = pc.index_in(self.text, texts).to_numpy()
        return codes, texts.to_pylist(), np.bincount(codes, minlength=len(texts))

    def _parse_cells(self, indices: range) -> dict[int, tuple[dict[str, float], str]]:
        """Return `parse_quantity` of the unique texts at `indices` that are not missing."""
        markers = MISSING_MARKERS | set(map(spelling.make_cell_key, self.missing))
        keys = {i: spelling.make_cell_key(self._factorized[1][i]) for i in indices}
        return {i: spelling.parse_quantity(key) for i, key in keys.items() if key not in markers}

    def _parse_formatted_numbers(self, require_numeric: bool, unit: str | None) -> np.ndarray:
        codes, texts, counts = self._factorized
        quantities = self._parse_cells(range(len(texts)))
        plain = [values for values, affix in quantities.values() if values and not affix]
        has_fractions = any(value % 1 for values in plain for value in values.values())
        allowed = {""}
        if require_numeric or has_fractions or len(plain) > _MAX_CATEGORY_CODES:
            allowed |= set(_COMPARISON_OPERATORS)
        if len(units := {affix for _, affix in quantities.values()} - allowed) == 1:
            with_unit = [i for i, (_, affix) in quantities.items() if affix in units]
            if units == {"%"} and unit != "%":  # a fraction, as a workbook stores it
                allowed = {"%"}
                self.add_note("percentages were read as fractions: 50% is 0.5.")
            elif units == {unit} or (
                unit is None and 2 * counts[with_unit].sum() > counts[list(quantities)].sum()
            ):
                self.unit, allowed = min(units), allowed | units
                self.add_note(f"the unit {self.unit!r} beside the numbers was ignored.")
        if invalid := [i for i, (v, affix) in quantities.items() if not v or affix not in allowed]:
            hint = "" if require_numeric else f", or give {format_option('categorical', self.name)}"
            raise self.make_error(
                np.isin(codes, invalid),
                f"{format_list(texts[i] for i in invalid)} among "
                f"{'numbers' if '' in allowed else 'percentages'}. Correct or empty such cells, "
                f"or declare a missing-value marker with {format_option('missing')}{hint}.",
            )
        if limits := [texts[i] for i in quantities if quantities[i][1] in _COMPARISON_OPERATORS]:
            self.add_note(f"{format_list(limits)} was read as the limit itself.")
        if markers := [t for i, t in enumerate(texts) if i not in quantities and t.strip()]:
            self.add_note(f"{format_list(markers)} was read as missing.")
        # A cell such as 1,234 follows the column's other cells, or else the table's.
        separators = {min(values) for values, _ in quantities.values() if len(values) == 1}
        separator = min(separators, default=self.decimal) if len(separators) < 2 else None
        numbers = np.full(len(texts), np.nan)
        for i, (values, _) in quantities.items():
            low, high = min(values.values()), max(values.values())
            if low < high and separator is None:
                raise self.make_error(
                    codes == i,
                    f"{texts[i]!r} may mean {low:g} or {high:g}. Use one decimal separator "
                    f"throughout the column, and name it with {format_option('decimal')}.",
                )
            number = values.get(separator or ".", high)
            numbers[i] = number if "" in allowed else float(f"{number / 100:.15g}")
        return numbers[codes]
