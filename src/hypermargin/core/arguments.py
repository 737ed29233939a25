"""Normalisation of arguments that take one item or several."""

from collections.abc import Iterable
from typing import Any


def as_list(value: Any) -> list[Any]:
    """Convert None, a single item (including a string) or an iterable to a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
