"""Lists, counts and options as text, for messages."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any, SupportsInt

_is_command_line = ContextVar("is_command_line", default=False)


@contextmanager
def use_command_line_syntax() -> Iterator[None]:
    """Make `format_option` return command-line flags within the block."""
    with _is_command_line.set(True):
        yield


def format_option(name: str, value: object = None) -> str:
    """Return the parameter `name`, with its `value` if given, as the caller would type it.

    That is ``class_field='id'`` or ``stack=True`` in Python, and ``--class-field id`` or
    ``--stack`` within `use_command_line_syntax`.
    """
    if not _is_command_line.get():
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{flag}" if value is False else f"--{flag}"
    return f"--{flag} {shlex.quote(str(value))}"


def format_list(items: Iterable[Any], max_items: int = 5) -> str:
    """Return the first `max_items` of `items`, quoted, and the number of the others."""
    iterator = iter(items)
    text = ", ".join(repr(str(item)[:60]) for item in islice(iterator, max_items))
    n_omitted = sum(1 for _ in iterator)
    return f"{text} and {n_omitted:,} more" if n_omitted else text


def pluralize(count: SupportsInt, noun: str) -> str:
    """Return `count` followed by `noun`, with an "s" unless `count` is 1."""
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"
