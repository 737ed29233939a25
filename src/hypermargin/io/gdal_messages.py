"""GDAL error messages that are not UTF-8.

rasterio's error handler decodes each message inside a C callback, and prints a traceback when that
fails, before anything reaches `logging`. It has no setting for this, so a handler is pushed above
it through GDAL's C API. GDAL keeps a separate stack of handlers for each thread.
"""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import rasterio.crs

_this_thread = threading.local()


@contextmanager
def capture_undecodable_messages() -> Iterator[list[bytes]]:
    """Yield a list that collects this thread's non-UTF-8 messages. Use inside `rasterio.Env`.

    rasterio still logs every message, with U+FFFD for invalid bytes. If the GDAL library cannot be
    located, the list stays empty and rasterio prints its traceback.
    """
    messages: list[bytes] = []
    if (gdal := _load_gdal()) is None:
        yield messages
        return
    outer_messages, _this_thread.messages = getattr(_this_thread, "messages", None), messages
    gdal.CPLPushErrorHandler(_handle_message)
    try:
        yield messages
    finally:
        gdal.CPLPopErrorHandler()
        _this_thread.messages = outer_messages


@ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_int, ctypes.c_char_p)
def _handle_message(severity: int, error_number: int, message: bytes) -> None:
    valid_message = message.decode(errors="replace").encode()
    if valid_message != message:
        _this_thread.messages.append(message)
    if gdal := _load_gdal():
        gdal.CPLCallPreviousHandler(severity, error_number, valid_message)


@cache
def _load_gdal() -> ctypes.CDLL | None:
    """Return the GDAL library that rasterio is linked to, or None if it cannot be located."""
    # On POSIX an extension module's handle resolves the symbols of its dependencies too.
    extension = Path(rasterio.crs.__file__)
    windows_libraries = extension.parent.with_name("rasterio.libs").glob("gdal*.dll")
    for path in (extension, *windows_libraries):
        with suppress(OSError):
            if hasattr(library := ctypes.CDLL(str(path)), "CPLCallPreviousHandler"):
                return library
    return None
