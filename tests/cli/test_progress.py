import numba
import pytest
from numba.extending import overload

from hypermargin.cli import console, progress


def test_compilation_note_printed_once_and_only_on_compile(capsys):
    first, second = numba.njit(lambda: 1), numba.njit(lambda: 2)

    def run_command():
        with console.show_progress():
            assert first() + second() == 3

    for expected_count in 1, 0:
        console.wrap_command(run_command)()
        assert capsys.readouterr().err.count("Compiling") == expected_count


@pytest.mark.parametrize("cache", [False, True])
def test_uncached_compilation_note_names_cache_variable(capsys, cache, monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def run_command():
        with console.show_progress():
            numba.njit(cache=cache)(lambda: 1)()

    console.wrap_command(run_command)()
    assert ("NUMBA_CACHE_DIR" in capsys.readouterr().err) != cache


def test_progress_log_shows_remaining_time(capsys, monkeypatch):
    timestamps = iter([0, 1, 30])
    monkeypatch.setattr(progress, "monotonic", lambda: next(timestamps))
    with console.show_progress() as report_progress:
        for done in 0, 1, 25:
            report_progress("Mapping", done, 100)
    assert capsys.readouterr().err == "Mapping...\nMapping: 25%, 0:01:30 left\n"


def test_remaining_time_excludes_compilation(capsys, monkeypatch):
    elapsed_seconds, nested_kernel = 0, numba.njit(lambda: 1)

    def call_slow_kernel():
        raise NotImplementedError

    @overload(call_slow_kernel)
    def compile_slow_kernel():
        nonlocal elapsed_seconds
        nested_kernel()
        elapsed_seconds = 500
        return lambda: 1

    monkeypatch.setattr(progress, "monotonic", lambda: elapsed_seconds)
    with console.show_progress() as report_progress:
        report_progress("Boosting", 0, 100)
        numba.njit(lambda: call_slow_kernel())()
        report_progress("Boosting", 2, 100)
        elapsed_seconds += 30
        report_progress("Boosting", 25, 100)
    lines = capsys.readouterr().err.splitlines()
    assert [line for line in lines if "left" in line] == ["Boosting: 25%, 0:01:30 left"]
