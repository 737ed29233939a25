"""Conversion of operating system errors to messages that name the output."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hypermargin.core.errors import HypermarginError, OutputError
from hypermargin.io.paths import PathLike


@contextmanager
def wrap_write_errors(*paths: PathLike) -> Iterator[None]:
    """Convert a filesystem error in the block to an `OutputError` that names `paths`."""
    try:
        yield
    except HypermarginError:
        raise
    except OSError as error:
        if not paths or error.errno is None or isinstance(error, ConnectionError):
            raise
        names = " or ".join(Path(path).name for path in paths)
        raise OutputError(
            f"{names} could not be written: {error.strerror}. "
            "Check the disk's free space and the directory's permissions."
        ) from error
