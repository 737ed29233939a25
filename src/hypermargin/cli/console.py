"""Terminal output: results on stdout; progress, notes and errors on stderr."""

import json
import math
import shlex
import shutil
import signal
import sys
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from typing import Any

import typer

from hypermargin.core.errors import HypermarginError
from hypermargin.core.formatting import use_command_line_syntax
from hypermargin.core.progress import Progress

_printed_notes: set[str] = set()


def wrap_command(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` to print warnings as notes and to exit with one message on an error."""

    @wraps(command)
    def call_wrapped(*args: Any, **kwargs: Any) -> None:
        try:
            with (
                use_command_line_syntax(),
                _show_warnings_as_notes(),
                _treat_sigterm_as_interrupt(),
            ):
                command(*args, **kwargs)
        except BrokenPipeError:
            raise  # Typer exits silently when stdout is a closed pipe
        except (HypermarginError, OSError) as error:
            _exit_with_message(f"Error: {error}", 1)
        except MemoryError:
            _exit_with_message(
                "Error: out of memory. Give a smaller --memory, or use less data.", 1
            )
        except KeyboardInterrupt:
            _exit_with_message("Stopped. No partial output was left.", 130)

    return call_wrapped


def _exit_with_message(message: str, exit_code: int) -> None:
    print(message, file=sys.stderr)
    raise typer.Exit(exit_code)


@contextmanager
def _show_warnings_as_notes() -> Iterator[None]:
    _printed_notes.clear()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # meant for developers, not for users
        warnings.showwarning = lambda message, *args, **kwargs: print_note(str(message))
        yield


@contextmanager
def _treat_sigterm_as_interrupt() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on SIGTERM, so that temporary files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def show_progress() -> AbstractContextManager[Progress]:
    """Return a context manager that yields a callback, which displays the stage and time left."""
    from hypermargin.cli.progress import display_progress

    return display_progress(print_note)


def print_note(text: str) -> None:
    """Print `text` on one line of stderr, unless this command has already printed it."""
    line = " ".join(text.split())
    if line not in _printed_notes:
        _printed_notes.add(line)
        print(f"Note: {line}", file=sys.stderr)


def print_notes(texts: Iterable[str]) -> None:
    for text in texts:
        print_note(text)


def print_warnings(texts: Iterable[str]) -> None:
    """Print what a reader must know about a result, after it, on stderr."""
    sys.stdout.flush()
    for text in texts:
        print(f"Warning: {' '.join(text.split())}", file=sys.stderr)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[Any]], *, text_columns: int = 1
) -> None:
    """Print a table whose first `text_columns` are left-aligned, and the rest right-aligned."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(name, justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    width = None if sys.stdout.isatty() else 1000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def print_text(text: str) -> None:
    """Print a paragraph, word-wrapped if stdout is a terminal."""
    print(textwrap.fill(text, shutil.get_terminal_size().columns) if sys.stdout.isatty() else text)


def print_outputs(outputs: dict[str, Any]) -> None:
    """Print the paths in `outputs`, a mapping from output type to path or None."""
    for output_type, path in outputs.items():
        if path:
            print(f"Wrote the {output_type}: {path}")


def print_json(result: Any) -> None:
    """Print `result` as JSON. Arrays become lists, paths strings, and NaN null."""
    print(json.dumps(_to_json_value(result), indent=2, allow_nan=False, default=str))


def _to_json_value(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def get_command_line() -> str:
    """Return the shell-quoted command line of this process, for a report."""
    return shlex.join(["hypermargin", *sys.argv[1:]])
