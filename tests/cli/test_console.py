import subprocess
import sys
import warnings
from pathlib import Path

import rasterio

from hypermargin.cli import console


def test_repeated_warning_prints_one_single_line_note(capsys):
    def run_command():
        warnings.simplefilter("always")
        for _ in range(2):
            warnings.warn("Two\n  lines.", stacklevel=1)

    console.wrap_command(run_command)()
    assert capsys.readouterr().err == "Note: Two lines.\n"


def test_future_warning_is_suppressed(capsys):
    console.wrap_command(lambda: warnings.warn("C is deprecated", FutureWarning, stacklevel=1))()
    assert not capsys.readouterr().err


def test_missing_extra_error_includes_install_command(cli_runner, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "tensorly.datasets", None)
    message = cli_runner.run("demo -o", tmp_path, status=1).stderr
    assert f'{sys.executable} -m pip install "hypermargin[demo]"' in message


def test_damaged_tiff_tag_prints_note_without_traceback(synthetic_scene):
    with rasterio.open("cube.tif", "r+") as file:
        file.update_tags(sensor="HyMap")
    Path("cube.tif").write_bytes(Path("cube.tif").read_bytes().replace(b"<Item ", b"<It\xffm "))
    command = [sys.executable, "-m", "hypermargin", "info", "cube.tif"]
    (line,) = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert line.startswith("Note: ") and "cube.tif has a damaged tag" in line
