"""Moving the staged files of a job to their destinations, as one transaction."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from hypermargin.core.errors import OutputError
from hypermargin.core.formatting import format_option
from hypermargin.io.outputs.errors import wrap_write_errors
from hypermargin.io.outputs.planning import OutputPlan, get_envi_pair, list_stale_sidecars
from hypermargin.io.outputs.signals import defer_signals


@dataclass
class StagedOutput:
    """One output and its sidecars, between staging and publication.

    Attributes
    ----------
    path, target : Path
        The user's path, and the same with symbolic links resolved.
    staged_path : Path
        Where the writer writes. All files in its directory are published.
    backup_directory : Path
        Holds the replaced files until the whole job is published.
    unrestored_files : list of Path
        The replaced files that a rollback failed to restore.
    """

    path: Path
    target: Path
    staged_path: Path
    backup_directory: Path
    unrestored_files: list[Path] = field(default_factory=list)


def publish_outputs(outputs: Sequence[StagedOutput], plan: OutputPlan) -> None:
    """Publish every file of `outputs`, or raise `OutputError` and restore the previous files."""
    moves = []
    for output in outputs:
        with wrap_write_errors(output.path):
            moves.append(_list_moves(output))
            for file in filter(None, moves[-1].values()):
                with file.open("rb+") as stream:
                    os.fsync(stream.fileno())  # some filesystems report a full disk only here
    # Conflicts are checked first, so that a failing job publishes no output, even briefly.
    for output, sources in zip(outputs, moves, strict=True):
        for destination, source in sources.items():
            exists = os.path.lexists(destination) if source else destination.is_file()
            if exists and not (plan.overwrite or plan.can_replace(destination)):
                raise _make_conflict_error(output, destination)
    with defer_signals():
        try:
            with ExitStack() as rollback:
                for output, sources in zip(outputs, moves, strict=True):
                    with wrap_write_errors(output.path):
                        for destination, source in sources.items():
                            _publish_file(output, source, destination, plan, rollback)
                rollback.pop_all()
        except OSError as error:
            if backups := [
                _preserve_backups(output) for output in outputs if output.unrestored_files
            ]:
                raise OutputError(
                    f"{error} The previous files could not be restored; "
                    f"copy them from {', '.join(map(str, backups))}."
                ) from error
            raise


def _list_moves(output: StagedOutput) -> dict[Path, Path | None]:
    """Return the staged file for each destination, or None where a stale sidecar is removed.

    The data file is last, so that it never appears without its sidecars.
    """
    envi_destinations = dict(
        zip(get_envi_pair(output.staged_path), get_envi_pair(output.target), strict=True)
    )
    data_file = get_envi_pair(output.staged_path)[0]
    files = [file for file in output.staged_path.parent.iterdir() if file.is_file()]
    if not files:
        raise OutputError(f"Nothing was written to {output.path}.")
    moves: dict[Path, Path | None] = dict.fromkeys(list_stale_sidecars(output.target))
    for file in sorted(files, key=lambda file: file == data_file):
        # Behind a symbolic link, sidecars take the name of the link's target.
        name = file.name.replace(output.path.name, output.target.name, 1)
        moves[envi_destinations.get(file) or output.target.with_name(name)] = file
    return moves


def _publish_file(
    output: StagedOutput,
    source: Path | None,
    destination: Path,
    plan: OutputPlan,
    rollback: ExitStack,
) -> None:
    backup = output.backup_directory / destination.name
    if not plan.can_replace(destination):
        if source is None:
            return
        if plan.overwrite:
            source.replace(destination)
        elif not _move_if_absent(source, destination):
            raise _make_conflict_error(output, destination)
        rollback.callback(destination.unlink, missing_ok=True)
    elif source is not None and not destination.is_symlink() and _try_link(destination, backup):
        # With a hard link as the backup, `destination` exists at every instant.
        source.replace(destination)
        rollback.callback(_restore_backup, output, backup, destination)
    else:
        destination.replace(backup)
        rollback.callback(_restore_backup, output, backup, destination)
        if source is not None:
            source.replace(destination)


def _move_if_absent(source: Path, destination: Path) -> bool:
    """Publish `source` unless `destination` exists, atomically; return whether it was published."""
    if _try_link(source, destination):
        return True
    # FAT and some network filesystems have no hard links; exclusive creation reserves the name.
    try:
        destination.touch(exist_ok=False)
    except FileExistsError:
        return False
    try:
        source.replace(destination)
    except OSError:
        destination.unlink()
        raise
    return True


def _try_link(source: Path, destination: Path) -> bool:
    try:
        os.link(source, destination)
    except OSError:
        return False
    return True


def _restore_backup(output: StagedOutput, backup: Path, destination: Path) -> None:
    try:
        backup.replace(destination)
    except OSError:
        output.unrestored_files.append(destination)


def _preserve_backups(output: StagedOutput) -> Path:
    """Move the backups out of the staging directory, which is about to be deleted."""
    return output.backup_directory.rename(output.target.with_name(output.backup_directory.name))


def _make_conflict_error(output: StagedOutput, destination: Path) -> OutputError:
    path = destination if output.path.is_symlink() else output.path.with_name(destination.name)
    return OutputError(
        f"{path} was created or modified during the run, so no output was written. "
        f"Choose another name, or replace it with {format_option('overwrite', True)}."
    )
