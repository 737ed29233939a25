import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from hypermargin.core.errors import OutputError
from hypermargin.io.outputs import publication
from hypermargin.io.outputs.planning import plan_outputs
from hypermargin.io.outputs.staging import stage_outputs

KILLED_JOB_SCRIPT = """
import signal, sys
from hypermargin.io.outputs.planning import plan_outputs
from hypermargin.io.outputs.staging import stage_outputs
with stage_outputs(plan_outputs({"map": sys.argv[1]}, overwrite=True)) as staged_paths:
    staged_paths["map"].write_text("half")
    signal.raise_signal(int(sys.argv[2]))
"""


def read_directory(directory):
    return {path.name: path.is_file() and path.read_text() for path in directory.iterdir()}


def write_with_sidecar(path, text):
    with stage_outputs(plan_outputs({"map": path}, overwrite=True)) as staged_paths:
        staged_paths["map"].write_text(text)
        staged_paths["map"].with_suffix(".hdr").write_text(text)


def plan_job(directory, overwrite=False):
    requested = {"map": directory / "map.img", "report": directory / "report.html"}
    return plan_outputs(requested, overwrite=overwrite)


def run_job(plan):
    with stage_outputs(plan) as staged_paths:
        for path in [*staged_paths.values(), staged_paths["map"].with_suffix(".hdr")]:
            path.write_text("new")


@pytest.fixture(params=["hard links", "no hard links"])
def any_filesystem(request, monkeypatch):
    def reject_link(source, destination):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", reject_link)


def test_publication_moves_sidecars_and_removes_stale_sidecars(tmp_path):
    for name in ("map.img", "map.hdr", "map.img.hdr", "map.img.ovr", "map.img.aux.xml", "map.qml"):
        (tmp_path / name).write_text("old")
    write_with_sidecar(tmp_path / "map.img", "new")
    assert read_directory(tmp_path) == {"map.img": "new", "map.hdr": "new", "map.qml": "old"}


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_killed_job_preserves_output_and_next_job_cleans_up(tmp_path, signal_number):
    path = tmp_path / "map.img"
    write_with_sidecar(path, "old")
    assert subprocess.run(
        [sys.executable, "-c", KILLED_JOB_SCRIPT, path, str(int(signal_number))]
    ).returncode
    assert path.read_text() == "old"
    assert len(read_directory(tmp_path)) == (3 if signal_number == signal.SIGKILL else 2)
    write_with_sidecar(path, "new")
    assert read_directory(tmp_path) == {"map.img": "new", "map.hdr": "new"}


def test_active_staging_directory_is_not_removed(tmp_path):
    plan = plan_outputs({"scores": tmp_path / "a.txt"}, overwrite=True)
    with stage_outputs(plan) as outer:
        outer["scores"].write_text("outer")
        with stage_outputs(plan) as inner:
            inner["scores"].write_text("inner")
    assert read_directory(tmp_path) == {"a.txt": "outer"}


def test_failed_move_is_rolled_back(tmp_path, monkeypatch):
    write_with_sidecar(tmp_path / "map.img", "old")
    original_replace = Path.replace

    def reject_map_replacement(source, target):
        if target == tmp_path / "map.img":
            raise PermissionError(13, "in use")
        return original_replace(source, target)

    monkeypatch.setattr(Path, "replace", reject_map_replacement)
    with pytest.raises(OutputError, match="in use"):
        write_with_sidecar(tmp_path / "map.img", "new")
    assert read_directory(tmp_path) == {"map.img": "old", "map.hdr": "old"}


def test_sigint_during_publication_is_deferred(tmp_path, monkeypatch, ctrl_c):
    original_replace = Path.replace

    def interrupt_and_replace(source, target):
        signal.raise_signal(signal.SIGINT)
        return original_replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupt_and_replace)
    with pytest.raises(KeyboardInterrupt):
        write_with_sidecar(tmp_path / "map.img", "new")
    assert read_directory(tmp_path) == {"map.img": "new", "map.hdr": "new"}


@pytest.mark.usefixtures("any_filesystem")
def test_job_publishes_all_files_and_removes_stale_sidecar(tmp_path):
    (tmp_path / "map.img.ovr").write_text("old")
    run_job(plan_job(tmp_path))
    assert read_directory(tmp_path) == dict.fromkeys(["map.img", "map.hdr", "report.html"], "new")


@pytest.mark.usefixtures("any_filesystem")
@pytest.mark.parametrize("name", ["map.img", "map.hdr", "map.img.ovr", "report.html"])
def test_file_created_after_planning_blocks_publication(tmp_path, name):
    plan = plan_job(tmp_path)
    (tmp_path / name).write_text("other")
    with pytest.raises(OutputError, match=f"{name} was created or modified during the run"):
        run_job(plan)
    assert read_directory(tmp_path) == {name: "other"}


@pytest.mark.usefixtures("any_filesystem")
def test_file_created_during_publication_causes_rollback(tmp_path, monkeypatch):
    defer_signals = publication.defer_signals

    def create_file_and_defer_signals():
        (tmp_path / "report.html").write_text("other")
        return defer_signals()

    monkeypatch.setattr(publication, "defer_signals", create_file_and_defer_signals)
    with pytest.raises(OutputError, match="during the run"):
        run_job(plan_job(tmp_path))
    assert read_directory(tmp_path) == {"report.html": "other"}


@pytest.mark.usefixtures("any_filesystem")
def test_failure_of_second_output_restores_replaced_files(tmp_path):
    previous = dict.fromkeys(["map.img", "map.hdr", "map.img.ovr"], "old")
    for name in previous:
        (tmp_path / name).write_text("old")
    plan = plan_job(tmp_path, overwrite=True)
    with (
        pytest.raises(OutputError, match=r"^report\.html could not be written"),
        stage_outputs(plan) as staged_paths,
    ):
        for path in staged_paths.values():
            path.write_text("new")
        (tmp_path / "report.html").mkdir()
    assert read_directory(tmp_path) == previous | {"report.html": False}


def test_failed_rollback_preserves_replaced_file(tmp_path, monkeypatch):
    (tmp_path / "map.img").write_text("old")
    original_replace = Path.replace

    def fail_report_and_restore(source, destination):
        if destination.name == "report.html" or source.parent.suffix == ".backup":
            raise OSError(errno.EIO, "Input/output error")
        return original_replace(source, destination)

    monkeypatch.setattr(Path, "replace", fail_report_and_restore)
    with pytest.raises(OutputError, match="could not be restored") as raised:
        run_job(plan_job(tmp_path, overwrite=True))
    (backup,) = tmp_path.glob(".*.backup/map.img")
    assert backup.read_text() == "old" and str(backup.parent) in str(raised.value)


def test_output_is_written_through_symbolic_link(tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "link.img").symlink_to(tmp_path / "store" / "real.img")
    for text in "old", "new":
        write_with_sidecar(tmp_path / "link.img", text)
    assert (tmp_path / "link.img").is_symlink()
    assert read_directory(tmp_path / "store") == {"real.img": "new", "real.hdr": "new"}
