"""Normalisation and parsing of single cells: names, numbers and missing-value markers."""

import math
import re
from collections.abc import Iterable
from functools import partial

from hypermargin.core.text import make_level_key, make_text_key, normalize_text

MISSING_MARKERS = frozenset(
    {"", "?", "-", "--", ".", "na", "n/a", "n.a.", "n.a", "nan", "null", "<na>", "\\n"}
    | {"#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)

# Every cell of a table file is normalised by the spreadsheet rules.
normalize_cell = partial(normalize_text, spreadsheet=True)
make_cell_key = partial(make_text_key, spreadsheet=True)
make_loose_key = partial(make_level_key, spreadsheet=True)  # equal for "2" and "2.0"

NUMBER_PATTERNS = {
    decimal: rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+)"
    rf"(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    for decimal, thousands in (".,", ",.")
}
"""The regular expression of a number, by decimal separator."""

_NUMBER_REGEXES = {separator: re.compile(pattern) for separator, pattern in NUMBER_PATTERNS.items()}
_ACCOUNTING_NEGATIVE = re.compile(r"\(([0-9., ']+)\)|([0-9][0-9., ']*)-")
_NUMBER_WITH_UNIT = re.compile(
    r"(?P<prefix>[$€£¥]|[<>≤≥]=?)? ?(?P<number>[+-]?[0-9.,](?:[0-9., ']*[0-9])?) ?"
    r"(?P<suffix>[^-+0-9.,/:\s]\S*)?"
)
_GENOTYPE = re.compile(r"(([a-z])/?\2[ /]?)+")


def make_column_key(name: str) -> str:
    """Return a key that ignores case and separators: "heart_rate" matches "Heart Rate"."""
    return re.sub(r"[\s_.-]", "", make_cell_key(name))


def make_category_key(text: str) -> str:
    """Return a key that is equal for "Male", "male " and "male.", but not for "Aa" and "aa"."""
    key = make_cell_key(text)
    return normalize_cell(text) if _GENOTYPE.fullmatch(key) else re.sub(r"(?<=\w\w)\.$", "", key)


def parse_number(cell_key: str) -> dict[str, float]:
    """Return the finite value of `cell_key` under each decimal separator that can parse it."""
    if match := _ACCOUNTING_NEGATIVE.fullmatch(cell_key):
        cell_key = f"-{match[1] or match[2]}"
    values = {
        separator: float(re.sub(rf"[^0-9e+{separator}-]", "", cell_key).replace(",", "."))
        for separator, pattern in _NUMBER_REGEXES.items()
        if pattern.fullmatch(cell_key)
    }
    return {separator: value for separator, value in values.items() if math.isfinite(value)}


def parse_option_numbers(texts: Iterable[str]) -> list[float]:
    """Return the numeric items of `texts`, reading an ambiguous separator as the decimal one."""
    candidates = (parse_number(make_cell_key(text)) for text in texts)
    return [min(values.values(), key=abs) for values in candidates if values]


def is_number(text: str) -> bool:
    return bool(parse_number(make_cell_key(text)))


def parse_quantity(cell_key: str) -> tuple[dict[str, float], str]:
    """Return `parse_number` of a cell such as "12 kg", "$5" or "<0.1", and its affix."""
    match = _NUMBER_WITH_UNIT.fullmatch(cell_key)
    if (values := parse_number(cell_key)) or not match:
        return values, ""
    return parse_number(match["number"]), (match["prefix"] or "") + (match["suffix"] or "")
