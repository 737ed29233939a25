"""Heuristics that distinguish measurements from identifiers, dates and free text."""

import re
from enum import Enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hypermargin.io.table.cells import is_number, make_cell_key
from hypermargin.io.table.columns import Column

_PERSON = r"(patient|patienten|paciente|subject|participant|proband|person)"
_ENTITY = (
    r"(pat|pt|subj|case|fall|record|sample|specimen|(icu|\w*unit)? ?stay|hadm|admission|encounter"
    r"|nhs|customer|client|study|serial|row)"
)
_ID_SUFFIX = r" ?(id|no|nr|nbr|num|number|nummer|code|key|name|#)"
_PERSON_ID_NAME = re.compile(
    rf"id|mrn|uuid|identifier|seqn|eid|u?subjid|hosp(ital)? ?(no|nr|number)"
    rf"|(id )?{_PERSON}({_ID_SUFFIX})?"
)
_ENTITY_ID_NAME = re.compile(
    rf".* id|id .*|[psu]id|{_ENTITY}{_ID_SUFFIX}|case|sample|(first|last|full|sur)? ?name"
)
_DATE = (
    r"^\s*(\d{1,4}[-/. ]+(\d{1,2}|\pL{3,9})[-/., ]+\d{2,4}|\pL{3,9} \d{1,2},? \d{4})"
    r"([ T]\d.*)?\s*$"
)
_COMPACT_DATE = r"^(\d{1,2}\pL{3}\d{2,4}|(19|20)\d\d[-/](0[1-9]|1[0-2]))$"
_TIME = r"(?i)^\d{1,2}:\d\d(:\d\d)? ?([ap]\.?m\.?)?$"
_RANGE = r"^(0|[1-9]\d{0,2}) ?- ?[1-9]\d{0,2}$"
_CODE_NAME = re.compile(r"\b(icd|dx|diag|drg|atc|cpt|snomed|procedure)")
_DATE_NAME = re.compile(
    r"\bdate|date\b|datum|\b(dt|dob)\b|fecha|birth ?day|born|admitted|discharged|enrol"
)
_READING = r"(0|[1-9]\d{0,2})([.,]\d+)?"
_PAIRED_READINGS = rf"^\s*{_READING} ?[/x×+] ?{_READING}[\pL ]*$"
_SERIAL_2000, _SERIAL_2040 = 36_526, 51_136  # spreadsheets count days from 1900
_HASH = re.compile(r"(?=.*[a-f])[0-9a-f-]{8,}")


class Role(Enum):
    VALUE = "a value"
    CODE = "a code for a category"
    IDENTIFIER = "an identifier"
    FREE_TEXT = "text that differs in most rows"
    DATE = "a date"
    PAIRED_READINGS = "two readings in one cell, such as 120/80, which need a column each"
    UNNAMED = "a column without a name"


def _normalize_name(name: str) -> str:
    return make_cell_key(re.sub(r"(?<=[a-z])(?=[A-Z])|[_.:-]", " ", name))


def is_person_id_name(name: str) -> bool:
    return bool(_PERSON_ID_NAME.fullmatch(_normalize_name(name)))


def infer_role(column: Column) -> Role:
    """Infer the role of `column` from its name and its first 5,000 cells."""
    name = _normalize_name(column.name)
    if re.fullmatch(r"unnamed \d+", name):
        return Role.UNNAMED
    is_id_name = is_person_id_name(column.name) or _ENTITY_ID_NAME.fullmatch(name)
    if (numbers := column.plain_numbers) is not None:
        numbers = numbers[:5000][~np.isnan(numbers[:5000])]
        if not is_id_name and _are_date_numbers(numbers, name):
            return Role.DATE
        n_values, n_unique, has_fractions = len(numbers), len(set(numbers)), (numbers % 1).any()
    else:
        head = pc.utf8_trim_whitespace(column.text[:5000])
        texts = pc.unique(head := head.filter(pc.not_equal(head, "")))
        if _match_majority(texts, f"{_DATE}|{_COMPACT_DATE}") and not is_number(texts[0].as_py()):
            return Role.DATE
        n_values, n_unique = len(head), len(texts)
        has_fractions = pc.any(pc.match_substring_regex(texts, r"^-?\d*[.,]\d*[1-9]")).as_py()
    if is_person_id_name(column.name) and n_unique > 2:
        return Role.IDENTIFIER
    if _ENTITY_ID_NAME.fullmatch(name) and n_unique and not has_fractions:
        return Role.IDENTIFIER if n_unique >= 10 else Role.CODE
    if n_unique < min(20, max(8, n_values)):
        return Role.VALUE
    if numbers is not None:
        is_count = not has_fractions and 0 <= numbers.min() <= numbers.max() < 1e18
        is_identifier = is_count and _is_integer_identifier(numbers, len(column.cells))
        return Role.IDENTIFIER if is_identifier else Role.VALUE
    if _match_majority(texts, _PAIRED_READINGS):
        return Role.PAIRED_READINGS
    if _match_majority(texts, _TIME):
        return Role.DATE
    if has_fractions or _match_majority(texts, _RANGE) or _CODE_NAME.search(name):
        return Role.VALUE
    if np.mean([bool(_HASH.fullmatch(make_cell_key(t))) for t in texts[:100].to_pylist()]) > 0.8:
        return Role.IDENTIFIER
    return Role.VALUE if column.is_numeric() else _infer_text_role(texts.to_pylist(), n_values)


def _match_majority(texts: pa.Array, pattern: str) -> bool:
    return (pc.mean(pc.match_substring_regex(texts[:100], pattern)).as_py() or 0) > 0.8


def _are_date_numbers(values: np.ndarray, name: str) -> bool:
    """Return whether `values` are a spreadsheet's serial dates, or dates written as 20240131."""
    if not len(values) or (high := values.max()) < 10_000:
        return False
    if values.min() > 19_000_000 and high < 21_000_000:
        return bool(np.isin(values // 100 % 100, range(1, 13)).all() and (values % 100 < 32).all())
    if _DATE_NAME.search(name):
        return bool(values.min() >= 0 and high < _SERIAL_2040)
    is_recent = values.min() >= _SERIAL_2000 and high < _SERIAL_2040 and np.ptp(values) < 5500
    # Amounts of money are often round, and row numbers consecutive; dates are neither.
    return bool(is_recent and np.mean(values % 10 == 0) < 0.5 and (np.diff(values) != 1).any())


def _is_integer_identifier(values: np.ndarray, n_rows: int) -> bool:
    """Return whether the integers `values` are row, group or serial numbers, not measurements."""
    steps = np.diff(values)
    if len(np.unique(values)) < len(values):
        is_group_counter = bool(values[0] == 1 and np.isin(steps, (0, 1)).all())
        return is_group_counter or _has_repeated_serial_numbers(values)
    is_serial = (
        values.min() >= (10**4 if (steps > 0).all() else 10**7) and np.ptp(np.log10(values)) < 1
    )
    return bool(is_serial or np.ptp(values) < 1.2 * n_rows)


def _has_repeated_serial_numbers(values: np.ndarray) -> bool:
    """Return whether long integers repeat far more often than chance or rounding explains."""
    unique_values = np.unique(values)
    is_long = unique_values[0] >= 10**5 and unique_values[-1] < 10 * unique_values[0]
    is_sparse = np.ptp(unique_values) > 10 * len(values) and np.mean(unique_values % 5 == 0) < 0.5
    return bool(is_long and is_sparse and len(unique_values) < 0.75 * len(values))


def _infer_text_role(unique_values: list[str], n_non_empty: int) -> Role:
    patterns = {re.sub(r"[0-9]+", "0", make_cell_key(text)) for text in unique_values}
    is_serial = len(patterns) == 1 and not re.search(r"0\.0", min(patterns))  # not C10.0
    if is_serial and 50 * len(unique_values) >= n_non_empty:
        return Role.IDENTIFIER  # P001, P002 and so on
    return Role.FREE_TEXT if 2 * len(unique_values) > n_non_empty else Role.VALUE
