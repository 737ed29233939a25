"""The option groups of the table workflows.

To add an option, add it here and to the group's flags in ``cli/options.py``.
"""

from typing import Annotated, Any, TypedDict

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.workflows.options import Option


class DialectOptions(TypedDict, total=False):
    """The keywords that are passed to `Table`."""

    encoding: Annotated[str | None, Option(None, "The encoding of text files; None detects it.")]
    delimiter: Annotated[str | None, Option(None, "A table's delimiter; None detects it.")]
    decimal: Annotated[str | None, Option(None, "A table's decimal separator; None detects it.")]


class TableOptions(DialectOptions, total=False):
    """The keywords that are passed to `prepare_table`."""

    columns: Annotated[
        Any,
        Option(None, "The only columns to use, or the file from `select`.", is_input=True),
    ]
    drop: Annotated[Any, Option(None, "Columns to exclude.")]
    keep: Annotated[
        Any, Option(None, "Columns to use even if they look like identifiers or leaks.")
    ]
    group: Annotated[str | None, Option(None, "A column; rows with equal values share a fold.")]
    positive: Annotated[
        Any, Option(None, "The positive class; by default 1, true or yes, or the rarer.")
    ]
    categorical: Annotated[Any, Option(None, "Columns to treat as categories.")]
    missing: Annotated[
        Any,
        Option(None, 'Missing-value markers: "VALUE", "COLUMN=VALUE", or a dict by column.'),
    ]


def check_event_options(positive: Any, **options: Any) -> None:
    """Raise `InputError` if one of `options` is given, though there is no event `positive`."""
    if positive is None and (names := [name for name, value in options.items() if value]):
        raise InputError(
            f"{format_option(names[0])} needs an event. With three classes or more, name it with "
            f"{format_option('positive')} when you fit the model."
        )
