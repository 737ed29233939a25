"""Progress on stderr: a bar in a terminal, or periodic lines in a log."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

from rich import progress as rich_progress
from rich.console import Console

from hypermargin.core.compilation.numba_internals import watch_compilation
from hypermargin.core.progress import Progress

_LOG_INTERVAL_SECONDS = 10


@contextmanager
def display_progress(show_note: Callable[[str], None]) -> Iterator[Progress]:
    """Yield a progress callback. `show_note` displays the notice that Numba is compiling."""
    open_display = _display_bar if sys.stderr.isatty() else _display_log
    clock, is_announced = _PausableClock(), False

    def start_compilation(has_disk_cache: bool) -> None:
        nonlocal is_announced
        # Only the first event is for a hypermargin kernel; Numba's internal ones have no cache.
        if not is_announced:
            is_announced = True
            remedy = (
                "Later runs skip it."
                if has_disk_cache
                else "So that later runs skip it, set NUMBA_CACHE_DIR to a writable directory."
            )
            show_note(f"Compiling for this machine, which takes some seconds. {remedy}")
        clock.start_pause()

    with (
        watch_compilation(start_compilation, clock.end_pause),
        open_display(clock.get_time) as progress,
    ):
        yield progress


class _PausableClock:
    """A monotonic clock that excludes Numba compilation, which would distort the time left."""

    def __init__(self) -> None:
        self._paused_seconds = 0.0
        self._pause_starts: list[float] = []  # compilations nest

    def get_time(self) -> float:
        return min([*self._pause_starts, monotonic()]) - self._paused_seconds

    def start_pause(self) -> None:
        self._pause_starts.append(monotonic())

    def end_pause(self) -> None:
        pause_start = self._pause_starts.pop()
        if not self._pause_starts:
            self._paused_seconds += monotonic() - pause_start


@contextmanager
def _display_bar(get_time: Callable[[], float]) -> Iterator[Progress]:
    """Yield a callback that updates one progress bar with the latest stage."""
    columns = (
        rich_progress.SpinnerColumn(),
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.TaskProgressColumn(),
        rich_progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with rich_progress.Progress(
        *columns, console=console, transient=True, get_time=get_time
    ) as display:
        task = display.add_task("Reading", total=None)

        def report_progress(stage: str, done: int, total: int) -> None:
            current_task = display.tasks[0]
            if stage != current_task.description or done < current_task.completed:
                display.reset(task, description=stage, total=total, completed=done)
            display.update(task, total=total, completed=done)

        yield report_progress


@contextmanager
def _display_log(get_time: Callable[[], float]) -> Iterator[Progress]:
    """Yield a callback that logs the start of each stage, then periodically its time left."""
    stage_starts: dict[str, tuple[float, int]] = {}
    last_log_time = 0.0
    lock = threading.Lock()

    def report_progress(stage: str, done: int, total: int) -> None:
        nonlocal last_log_time
        now = get_time()
        with lock:
            if stage not in stage_starts:
                print(f"{stage}...", file=sys.stderr)
                last_log_time = now
            if stage not in stage_starts or done <= stage_starts[stage][1]:
                stage_starts[stage] = now, done
            elif now - last_log_time > _LOG_INTERVAL_SECONDS and done < total:
                start_time, done_at_start = stage_starts[stage]
                remaining = timedelta(
                    seconds=round((now - start_time) * (total - done) / (done - done_at_start))
                )
                print(f"{stage}: {done / total:.0%}, {remaining} left", file=sys.stderr)
                last_log_time = now

    yield report_progress
