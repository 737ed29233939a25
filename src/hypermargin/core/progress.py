"""The progress callback, which decouples long computations from the terminal."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called as ``progress(stage, done, total)``, from any thread."""


def ignore_progress(stage: str, done: int, total: int) -> None:
    """Discard a progress update."""
