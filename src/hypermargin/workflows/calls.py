"""Formatting of a workflow call as Python source, from which its report can be reproduced."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from typing import Any, cast


def record_call[F: Callable[..., Any]](workflow: F) -> F:
    """Default a workflow's ``command`` to the text of its call, if a ``report`` is requested."""
    signature = inspect.signature(workflow)

    @wraps(workflow)
    def call_wrapped(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("report") and not kwargs.get("command"):
            try:
                call = signature.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{workflow.__name__}() {error}") from None
            call.apply_defaults()
            kwargs["command"] = _format_call(workflow, call.arguments)
        return workflow(*args, **kwargs)

    return cast(F, call_wrapped)


def _format_call(function: Callable[..., Any], arguments: dict[str, Any]) -> str:
    """Format a call of `function` as Python source, omitting arguments at their defaults."""
    formatted_arguments = [
        f"{name}={_format_literal(arguments[name], name)}"
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "progress"
        and _format_literal(arguments[name], name) != _format_literal(parameter.default, name)
    ]
    return f"hypermargin.{function.__name__}({', '.join(formatted_arguments)})"


def _format_literal(value: Any, name: str) -> str:
    """Format `value` as Python source. In-memory data is represented by the parameter `name`."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(_format_literal(item, name) for item in value)}]"
    if isinstance(value, dict):
        items = (f"{key!r}: {_format_literal(item, name)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    has_usable_repr = isinstance(value, str | int | float | None) or hasattr(value, "get_params")
    if has_usable_repr:
        return repr(value)
    return "" if value is inspect.Parameter.empty else name
