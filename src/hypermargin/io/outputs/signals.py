"""Handling of termination signals while outputs are staged and published."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def defer_signals() -> Iterator[None]:
    """Deliver SIGINT, SIGTERM and SIGHUP only after the block."""
    pending: list[int] = []
    try:
        with _install_handler(lambda signal_number, frame: pending.append(signal_number)):
            yield
    finally:
        for signal_number in pending:
            signal.raise_signal(signal_number)


def unwind_on_signals() -> AbstractContextManager[None]:
    """Raise `SystemExit` on a termination signal that has no handler, so that cleanup runs."""
    return _install_handler(_raise_system_exit, only_unhandled=True)


def _raise_system_exit(signal_number: int, frame: Any) -> None:
    raise SystemExit(128 + signal_number)


@contextmanager
def _install_handler(
    handler: Callable[[int, Any], None], only_unhandled: bool = False
) -> Iterator[None]:
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for signal_number in _STOP_SIGNALS:
                previous = signal.getsignal(signal_number)
                if previous == signal.SIG_DFL or (callable(previous) and not only_unhandled):
                    restore.callback(
                        signal.signal, signal_number, signal.signal(signal_number, handler)
                    )
        yield
