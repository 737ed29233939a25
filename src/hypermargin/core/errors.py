"""The exception and warning classes of hypermargin."""

import sys
from importlib import import_module
from types import ModuleType


class HypermarginError(Exception):
    """Base class of hypermargin's errors. The message states the cause and the remedy."""


class InputError(HypermarginError, ValueError):
    """Raised when a file, array or parameter is invalid. Also a `ValueError`."""


class OutOfRangeError(InputError):
    """Raised when a scene's values lie outside a model's range, for no known reason."""


class OutputError(HypermarginError, OSError):
    """Raised when a result cannot be written to the requested path. Also an `OSError`."""


class MissingExtraError(HypermarginError, ImportError):
    """Raised when an optional dependency is not installed. Also an `ImportError`."""


class HypermarginWarning(UserWarning):
    """Base class of hypermargin's warnings, for use in warning filters."""


class InputWarning(HypermarginWarning):
    """Issued when input values are merged, converted or ignored."""


class MissingClassWarning(InputWarning):
    """Issued when a labelled class has no usable pixel."""


class DamagedFileWarning(InputWarning):
    """Issued when a file is readable, but its metadata may be lost."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import the optional `module`, or raise `MissingExtraError` with the install command."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}, which is not installed. "
            f'Run: {sys.executable} -m pip install "hypermargin[{extra}]"'
        ) from error
