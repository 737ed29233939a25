"""Typer support for dataclasses of flags that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any, cast


def expand_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Expose the fields of each dataclass parameter as flags, and pass `command` the instance."""
    signature = inspect.signature(command)
    group_types: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in signature.parameters.items():
        if is_dataclass(parameter.annotation):
            group_types[name] = parameter.annotation
            parameters += [
                parameter.replace(name=field.name, annotation=field.type, default=field.default)
                for field in fields(group_types[name])
            ]
        else:
            parameters.append(parameter)

    @wraps(command)
    def call_wrapped(**arguments: Any) -> None:
        instances = {
            name: group(**{field.name: arguments.pop(field.name) for field in fields(group)})
            for name, group in group_types.items()
        }
        command(**arguments, **instances)

    cast(Any, call_wrapped).__signature__ = signature.replace(parameters=parameters)
    return call_wrapped
