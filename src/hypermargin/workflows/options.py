"""Groups of keyword options that several workflows share.

A group is a `TypedDict` whose values are annotated with an `Option`. A workflow takes its groups
as ``**options: Unpack[...]``, which types them for editors, and is decorated with `expand_options`.
The groups are in ``scene/options.py`` and ``table/options.py``; their flags are in
``cli/options.py``.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any, cast, get_args

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option

_RETURNS_HEADING = "Returns\n-------"


@dataclass(frozen=True)
class Option:
    """An option's default value, its docstring text, and whether it may name input files."""

    default: Any
    description: str
    is_input: bool = False


def expand_options[F: Callable[..., Any]](*, before: str) -> Callable[[F], F]:
    """Make the keys of a workflow's ``**options: Unpack[Group]`` behave as keyword parameters.

    They are listed in its docstring ahead of "Returns", and in its signature ahead of `before`. An
    unknown keyword raises `TypeError`, and ``options`` holds the default of each omitted key.
    """

    def decorate_workflow(workflow: F) -> F:
        signature = inspect.signature(workflow)
        *parameters, variadic = signature.parameters.values()
        (group,) = get_args(variadic.annotation)
        definitions = _get_definitions(group)
        defaults = {name: option.default for name, (_, option) in definitions.items()}
        index = list(signature.parameters).index(before)
        parameters[index:index] = [
            inspect.Parameter(
                name, variadic.KEYWORD_ONLY, default=option.default, annotation=annotation
            )
            for name, (annotation, option) in definitions.items()
        ]
        signature = signature.replace(parameters=parameters)

        @wraps(workflow)
        def call_wrapped(*args: Any, **kwargs: Any) -> Any:
            if unknown := [name for name in kwargs if name not in signature.parameters]:
                raise TypeError(
                    f"{workflow.__name__}() got an unexpected keyword argument {unknown[0]!r}"
                )
            return workflow(*args, **(defaults | kwargs))

        cast(Any, call_wrapped).__signature__ = signature
        call_wrapped.__doc__ = (inspect.getdoc(workflow) or "").replace(
            _RETURNS_HEADING, f"{_format_docstring_section(group)}\n\n{_RETURNS_HEADING}"
        )
        return cast(F, call_wrapped)

    return decorate_workflow


def extract_options(group: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items of `options` that belong to `group`."""
    return {name: options[name] for name in _get_definitions(group) if name in options}


def list_changed_options(group: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items of `options` that belong to `group` and differ from their defaults."""
    return {
        name: value
        for name, (_, option) in _get_definitions(group).items()
        if type(value := options[name]) is not type(option.default) or value != option.default
    }


def reject_arguments(arguments: Mapping[str, Any], subject: str) -> None:
    """Raise `InputError` if any of `arguments`, which do not apply to `subject`, is not None."""
    for name, value in arguments.items():
        if value is not None:
            option = format_option(name, value if isinstance(value, bool) else None)
            raise InputError(f"{option} does not apply to {subject}. Leave it out.")


def list_option_inputs(group: type, options: Mapping[str, Any]) -> list[Any]:
    """Return the values of those options of `group` that may name input files."""
    definitions = _get_definitions(group)
    return [options.get(name) for name, (_, option) in definitions.items() if option.is_input]


def _get_definitions(group: type) -> dict[str, tuple[Any, ...]]:
    """Return the type and the `Option` of each key of `group`."""
    return {
        name: get_args(annotation) for name, annotation in inspect.get_annotations(group).items()
    }


def _format_docstring_section(group: type) -> str:
    entries = (
        f"{name} : default {option.default!r}\n    {option.description}"
        for name, (_, option) in _get_definitions(group).items()
    )
    return "\n".join(["Other Parameters", "----------------", *entries])
