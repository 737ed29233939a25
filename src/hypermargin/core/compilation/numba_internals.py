"""Every use of Numba's private API: its disk cache, boxing, compile events and array layout.

Run tests/core/compilation before raising the upper bound on numba in pyproject.toml.
"""

import hashlib
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from numba import types
from numba.core import cgutils, event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import Compiler
from numba.core.pythonapi import PythonAPI
from numba.extending import intrinsic

_CHECKSUM_BYTES = hashlib.sha256().digest_size

# Numba's annotations do not reflect that callers omit an intrinsic's first argument.
_intrinsic: Callable[[Any], Any] = intrinsic


def enable_disk_cache(kernel: Any) -> None:
    """Store the machine code of the dispatcher `kernel` on disk, if any directory is writable."""
    with suppress(RuntimeError):  # no writable directory: each process compiles instead
        kernel._cache = _KernelCache(kernel.py_func)


class _KernelCache(FunctionCache):
    """Numba's function cache, made tolerant of corrupt files and write errors."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _ChecksummedCacheFile(
            self.cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp()
        )

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _ChecksummedCacheFile(IndexDataCacheFile):
    """A kernel's index (.nbi) and code (.nbc) files, each a SHA-256 checksum and then a pickle.

    A file that fails its checksum is a cache miss, so Numba compiles again and overwrites it.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (key, data))

    def load(self, key: Any) -> Any:
        # After a failed or concurrent write, the index can name the file of another signature.
        stored_key, data = super().load(key) or (None, None)
        return data if stored_key == key else None

    def _load_index(self) -> dict[Any, str]:
        return self._read_file(self._index_path) or {}

    def _save_index(self, overloads: dict[Any, str]) -> None:
        self._write_file(self._index_path, overloads)

    def _load_data(self, name: str) -> Any:
        return self._read_file(self._data_path(name))

    def _save_data(self, name: str, data: Any) -> None:
        self._write_file(self._data_path(name), data)

    def _read_file(self, path: str) -> Any:
        """Return the value stored at `path`, or None if it is absent, corrupt or stale."""
        try:
            content = Path(path).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != self._compute_checksum(payload):
            return None
        try:
            return pickle.loads(payload)
        except AttributeError, ImportError:  # a signature names a class that has since moved
            return None

    def _write_file(self, path: str, value: Any) -> None:
        payload = self._dump(value)
        with self._open_for_write(path) as file:
            file.write(self._compute_checksum(payload) + payload)

    def _compute_checksum(self, payload: bytes) -> bytes:
        """Hash Numba's version and the source file's stamp too, so that stale files fail."""
        return hashlib.sha256(repr((self._version, self._source_stamp)).encode() + payload).digest()


class SignalSafeCompiler(Compiler):
    """Numba's pipeline, for kernels that return to their caller before a signal handler runs.

    Numba's own boxing unpickles the result's classes in Python bytecode, where a pending handler
    runs, and ignores its exception. For a tuple, Ctrl-C is then lost or becomes SystemError. For a
    named tuple, it causes a segmentation fault.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        context = self.state.targetctx  # a copy that only this compilation uses
        context.get_python_api = partial(_CallWrapperAPI, context)


class _CallWrapperAPI(PythonAPI):
    """Emits a kernel's Python entry point, with `_BoxingAPI` for its result."""

    def from_native_return(self, typ: Any, val: Any, env_manager: Any) -> Any:
        return _BoxingAPI(self, env_manager).from_native_value(typ, val, env_manager)


class _BoxingAPI(PythonAPI):
    """Boxes numbers, arrays and tuples through C calls only, with their classes as constants."""

    def __init__(self, api: Any, constants: Any) -> None:
        super().__init__(api.context, api.builder)
        self.constants = constants

    def serialize_object(self, obj: Any) -> Any:
        return self.constants.read_const(self.constants.add_const(obj))

    def unserialize(self, structptr: Any) -> Any:
        self.incref(structptr)
        return structptr

    def call(self, callee: Any, args: Any = None, kws: Any = None) -> Any:
        """Construct the named tuple class `callee`, bypassing its `__new__`, which is Python."""
        return self.call_function_objargs(self.serialize_object(tuple.__new__), (callee, args))


@contextmanager
def watch_compilation(
    on_start: Callable[[bool], None], on_end: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Call `on_start(has_disk_cache)` and `on_end()` around each compilation, on any thread.

    Compilations nest. Loading a kernel from the disk cache is not a compilation.
    """

    class Listener(event.Listener):
        def on_start(self, event: Any) -> None:
            on_start(bool(event.data["dispatcher"].stats.cache_path))

        def on_end(self, event: Any) -> None:
            on_end()

    with event.install_listener("numba:compile", Listener()):
        yield


def get_element_pointer(
    context: Any, builder: Any, argument_types: Sequence[Any], arguments: Sequence[Any]
) -> Any:
    """Emit the address of ``array[*indices]``, where `arguments` are the array and the indices."""
    array_type, *index_types = argument_types
    array = context.make_array(array_type)(context, builder, arguments[0])
    indices = [
        context.cast(builder, index, index_type, types.intp)
        for index, index_type in zip(arguments[1:], index_types, strict=True)
    ]
    return cgutils.get_item_pointer(context, builder, array_type, array, indices)


@_intrinsic
def borrow_arrays(_: Any, value: Any) -> Any:
    """Return an array, or a tuple of arrays, whose views skip atomic reference counting.

    `value` must outlive the result: a kernel's arguments do, and a local does until `keep_alive`.
    """

    def drop_ownership(context: Any, builder: Any, item_type: Any, item: Any) -> Any:
        if isinstance(item_type, types.Array):
            array = context.make_array(item_type)(context, builder, item)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        element_types: Any = item_type if isinstance(item_type, types.BaseTuple) else ()
        for index, element_type in enumerate(element_types):
            element = drop_ownership(
                context, builder, element_type, builder.extract_value(item, index)
            )
            item = builder.insert_value(item, element, index)
        return item

    return value(value), lambda context, builder, _, items: drop_ownership(
        context, builder, value, items[0]
    )


@_intrinsic
def keep_alive(_: Any, value: Any) -> Any:
    """Reference `value` without effect, so that Numba does not free it before this call."""
    return types.none(value), lambda context, *_: context.get_dummy_value()
