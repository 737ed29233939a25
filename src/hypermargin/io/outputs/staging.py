"""The hidden directories in which a job writes its outputs."""

import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hypermargin.core.errors import OutputError
from hypermargin.io.extensions import check_extension
from hypermargin.io.outputs.errors import wrap_write_errors
from hypermargin.io.outputs.planning import OutputPlan, check_destination
from hypermargin.io.outputs.publication import StagedOutput, publish_outputs
from hypermargin.io.outputs.signals import unwind_on_signals

_STAGING_SUFFIX = ".partial"


@contextmanager
def stage_outputs(plan: OutputPlan) -> Iterator[dict[str, Path]]:
    """Yield a temporary path for each output type, with the same file name.

    Writers write directly to these paths, and put sidecars beside them. If the block succeeds,
    all of those files are published; if the block or the publication fails, none is.
    """
    with unwind_on_signals(), ExitStack() as cleanup:
        outputs = {}
        for output_type, path in plan.paths.items():
            with wrap_write_errors(path):
                check_destination(path)
                outputs[output_type] = cleanup.enter_context(_stage_output(path))
        with wrap_write_errors(*plan.paths.values()):
            yield {output_type: output.staged_path for output_type, output in outputs.items()}
        publish_outputs(list(outputs.values()), plan)


@contextmanager
def create_output_directories(directories: Iterable[Path]) -> Iterator[None]:
    """Create the missing `directories`, and remove those that are empty after the block."""
    with ExitStack() as cleanup:
        for directory in directories:
            if not directory.is_dir():
                check_extension(directory, "directory")
            for path in reversed([directory, *directory.parents]):
                if not path.exists():
                    path.mkdir(exist_ok=True)
                    cleanup.callback(_remove_if_empty, path)
                elif not path.is_dir():
                    raise OutputError(f"{path} is a file, not a directory. Name a directory.")
        yield


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


@contextmanager
def _stage_output(path: Path) -> Iterator[StagedOutput]:
    target = path.resolve()  # write through a symbolic link, as open() would
    prefix = f".{target.name[:40]}."
    for candidate in target.parent.glob(f"{glob.escape(prefix)}*{_STAGING_SUFFIX}"):
        # An empty directory may be a new one that its owner has yet to lock.
        with suppress(OSError), _lock_directory(candidate, blocking=False) as is_abandoned:
            if is_abandoned and any(candidate.iterdir()):
                shutil.rmtree(candidate)
    directory = Path(tempfile.mkdtemp(_STAGING_SUFFIX, prefix, target.parent))
    try:
        with _lock_directory(directory, blocking=True):
            backup_directory = Path(tempfile.mkdtemp(".backup", prefix, directory))
            yield StagedOutput(path, target, directory / path.name, backup_directory)
    finally:
        shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def _lock_directory(directory: Path, *, blocking: bool) -> Iterator[bool]:
    """Yield whether the lock was acquired. It is released when its process dies."""
    if sys.platform == "win32":
        yield False
        return
    import fcntl

    with ExitStack() as cleanup:
        descriptor = os.open(directory, os.O_RDONLY)
        cleanup.callback(os.close, descriptor)
        is_locked = False
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
            is_locked = True
        yield is_locked
