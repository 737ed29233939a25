"""The reference expressions restate the rules that saved models depend on."""

import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypermargin.core.text import format_value, make_level_key, make_text_key, normalize_text

FRAGMENTS = [
    *" \t\n\0\xa0\u3000'=+-@.,01aAßİé\u0301\u2212\u2013\u2019\ufb01\uff11\uff07\xb4",
    *(".0", ",00", "'-", "TRUE", "false", "male"),
]
texts = st.text() | st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join)


def unescape_formula(text):
    return re.sub(r"^'(?=[=+@-])", "", text)


def make_reference_cell_key(text):
    replacements = str.maketrans("\u2212\u2013\u2014\u2018\u2019\0", "---'' ")
    text = unicodedata.normalize("NFKC", text).translate(replacements)
    return " ".join(unescape_formula(text).casefold().split())


@given(texts)
def test_display_forms_match_reference(text):
    cell = unicodedata.normalize("NFC", unescape_formula(text).replace("\0", " "))
    assert normalize_text(text, spreadsheet=True) == " ".join(cell.split())
    assert normalize_text(text, compose=False) == " ".join(text.split())


@given(texts)
def test_keys_match_reference(text):
    assert make_text_key(text) == " ".join(unicodedata.normalize("NFC", text).casefold().split())
    cell_key = make_reference_cell_key(text)
    assert make_text_key(text, spreadsheet=True) == cell_key
    level_key = re.sub(r"^(-?[0-9]+)[.,]00?$|(\w\w)\.$", r"\1\2", cell_key)
    assert make_level_key(text, spreadsheet=True) == level_key


@given(texts)
def test_display_form_is_idempotent_and_preserves_key(text):
    display = normalize_text(text)
    assert normalize_text(display) == display
    assert make_text_key(display) == make_text_key(text)


@given(texts)
def test_text_key_ignores_padding_and_accent_encoding(text):
    assert make_text_key(f" {unicodedata.normalize('NFD', text)}\t") == make_text_key(text)


@given(st.integers(-(2**31), 2**31))
def test_integer_has_unique_form_and_key(number):
    values = (number, float(number), np.int64(number), np.float64(number), f" {number} ")
    assert set(map(format_value, values)) == {str(number)}
    for spreadsheet in (False, True):
        assert make_level_key(f"{number}.0", spreadsheet=spreadsheet) == str(number)


@given(st.floats(allow_nan=False))
def test_distinct_floats_stay_distinct(number):
    assert float(make_level_key(format_value(number), spreadsheet=False)) == number


@pytest.mark.parametrize(
    ("first", "second", "equal_in_spreadsheet", "equal_in_array"),
    [
        ("Male", "male", True, True),
        ("male.", "male", True, False),
        ("a  b", "a b", True, False),
        ("1,00", "1", True, False),
        ("'+ve", "+ve", True, False),
        ("TRUE", "1", False, True),
        (format_value(False), "0.0", False, True),
        ("01", "1", False, False),
    ],
)
def test_level_key_modes(first, second, equal_in_spreadsheet, equal_in_array):
    for spreadsheet, expected in ((True, equal_in_spreadsheet), (False, equal_in_array)):
        keys = {make_level_key(text, spreadsheet=spreadsheet) for text in (first, second)}
        assert (len(keys) == 1) == expected
