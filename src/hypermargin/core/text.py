"""Text normalisation: the display form of a name or category, and keys for comparing them.

Saved models match new data to their levels through these functions, so a change here can change
their predictions.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from numbers import Integral, Real

_FORMULA_ESCAPES = ("'=", "'+", "'-", "'@")
_ASCII_PUNCTUATION = str.maketrans("\u2212\u2013\u2014\u2018\u2019", "---''")
_REDUNDANT_SUFFIX = re.compile(r"^(-?[0-9]+)[.,]00?$|(\w\w)\.$")
_BOOLEAN_DIGITS = {"true": "1", "false": "0"}
_LEADING_ZERO = re.compile(r"^ *0[0-9]+(\.[0-9]*)? *$", re.MULTILINE)
_MAX_SPELLED_CODES = 20


def format_value(value: object) -> str:
    """Convert a cell of any type to text, without outer whitespace or a float's trailing ".0"."""
    # One empty cell turns a column of 1 and 2 into 1.0 and 2.0, which must stay the same levels.
    if isinstance(value, Real) and not isinstance(value, Integral):
        return repr(float(value)).removesuffix(".0")
    return str(value).strip()


def normalize_text(text: str, *, spreadsheet: bool = False, compose: bool = True) -> str:
    """Return the display form of `text`: stripped, with each run of whitespace as one space.

    `compose` converts to Unicode NFC. `spreadsheet` treats NUL as whitespace, and removes the
    apostrophe that keeps a cell such as "+ve" from being a formula.
    """
    if spreadsheet:
        text = (text[1:] if text.startswith(_FORMULA_ESCAPES) else text).replace("\0", " ")
    return " ".join((unicodedata.normalize("NFC", text) if compose else text).split())


def make_text_key(text: str, *, spreadsheet: bool = False) -> str:
    """Return the comparison key of `text`: its display form, case-folded.

    `spreadsheet` also maps compatibility characters (NFKC), dashes and single quotes to plain ones.
    """
    if spreadsheet and not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_ASCII_PUNCTUATION)
    return normalize_text(text, spreadsheet=spreadsheet).casefold()


def make_level_key(text: str, *, spreadsheet: bool) -> str:
    """Return the comparison key of a category, equal for "Male" and "male", or "1" and "1.0".

    With `spreadsheet`, `text` was typed by a person: the key builds on `make_text_key`, and also
    ignores the suffixes of "male." and "1,00". Without it, `text` comes from `format_value`: only
    what a round trip through a file can change is ignored, which includes "TRUE" for "1".
    """
    if spreadsheet:
        return _REDUNDANT_SUFFIX.sub(r"\1\2", make_text_key(text, spreadsheet=True))
    key = text.casefold().removesuffix(".0")
    return _BOOLEAN_DIGITS.get(key, key)


def index_unique_keys(keys: Iterable[str]) -> dict[str, int]:
    """Return the index of each of `keys` that occurs once; a repeated key is ambiguous."""
    counts = Counter(keys := list(keys))
    return {key: index for index, key in enumerate(keys) if counts[key] == 1}


def are_codes(texts: list[str]) -> bool:
    """Return whether the distinct `texts` would lose their identity as numbers.

    That is so if they have leading zeros, or if they are few and two differ only in trailing zeros,
    as "250.0" and "250.00" do. "1" beside "1.0" comes from joining two exports, and one or two
    leading zeros among many numbers from typing, so those do not count.
    """
    n_padded = len(_LEADING_ZERO.findall("\n".join(texts)))
    if n_padded or len(texts) > _MAX_SPELLED_CODES:
        return n_padded > 2 or len(texts) <= _MAX_SPELLED_CODES
    decimals = {text for text in map(str.strip, texts) if re.fullmatch(r"[0-9]+\.[0-9]+", text)}
    return len(set(map(float, decimals))) < len(decimals)
