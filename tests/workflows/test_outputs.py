"""Output-file behaviour that all commands share."""

import errno
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hypermargin as hm
from hypermargin.core.errors import OutputError

SCENE_ARGUMENTS = "cube.tif --labels train.tif"
TABLE_ARGUMENTS = "t.csv --target y"


@pytest.fixture
def table(synthetic_scene):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 2)), columns=["x", "files"])
    frame["y"] = np.where(frame["x"] + rng.normal(size=60) > 0, "high", "low")
    frame.to_csv("t.csv", index=False)
    return frame


@pytest.mark.parametrize(
    "line",
    [
        "demo --report x.pdf",
        "demo -o x.png",
        *(
            f"classify {SCENE_ARGUMENTS} {option}"
            for option in (
                *("-o x.png", "-o x.sli", "--probabilities x.csv", "--confidence x.jpg"),
                *("--report x.pdf", "--save-model x.tif", "--save-model x.pkl"),
            )
        ),
        f"evaluate {SCENE_ARGUMENTS} --protocol fields --report x.pdf",
        *(
            f"fit {TABLE_ARGUMENTS} {option}"
            for option in ("-o x.csv", "--points x.xls", "--report x.docx")
        ),
        *(
            f"select {TABLE_ARGUMENTS} {option}"
            for option in ("-o x.csv", "--plot x.html", "--report x.pdf", "--checkpoint x.json")
        ),
        *(
            f"predict scene.hm {options}"
            for options in (
                *("cube.tif -o x.png", "cube.tif -o m.tif --report x.pdf"),
                *("scans -o x.img", "scans -o new/maps --confidence x.tiff"),
                "scans -o new/maps --report x.pdf",
            )
        ),
        "predict table.hm t.csv -o x.tif",
        "score saps2 t.csv -o x.xlsx.gz",
        "info cube.tif --picture x.jpg",
    ],
)
def test_wrong_output_extension_raises_before_processing(synthetic_scene, table, cli_runner, line):
    synthetic_scene.write_raster("scans/a.tif", synthetic_scene.cube)
    hm.save(
        hm.PixelClassifier(hm.ProximalSVC()).fit(synthetic_scene.cube, synthetic_scene.train),
        "scene.hm",
    )
    hm.save(hm.ProximalSVC().fit(table[["x"]], table["y"]), "table.hm")
    snapshot = synthetic_scene.snapshot_files()
    message = cli_runner.run(line, status=1).stderr
    assert message.startswith(f"Error: {line.split()[-1]} ") and message.count("\n") == 1
    assert synthetic_scene.snapshot_files() == snapshot


def test_failed_model_write_leaves_no_report(synthetic_scene, table, monkeypatch):
    def raise_disk_full(*model_and_path):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("hypermargin.workflows.table.outputs.write_model", raise_disk_full)
    snapshot = synthetic_scene.snapshot_files()
    with pytest.raises(OutputError, match=r"^m\.hm could not be written: No space"):
        hm.fit_table(table, "y", "m.hm", method="proximal", report="r.html")
    assert synthetic_scene.snapshot_files() == snapshot


def test_python_report_quotes_call(table):
    hm.fit_table("t.csv", "y", method="proximal", report="r.html")
    assert "hypermargin.fit_table(table=" in Path("r.html").read_text("utf-8")


def test_column_named_files_is_not_treated_as_input_paths(table):
    assert hm.select(table, target="y", count=1, estimate=False, folds=1).columns == ["x"]


def test_model_in_home_directory_can_be_overwritten(table, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(Path.cwd()))
    for C in (1.0, 2.0):
        hm.save(hm.ProximalSVC(C=C), "~/m.hm")
    assert hm.load("~/m.hm").C == 2


COMMAND_OUTPUTS = [
    (
        f"classify {SCENE_ARGUMENTS} --method svm --no-estimate -o a.tif --save-model b.hm",
        "a.tif b.hm",
    ),
    (f"evaluate {SCENE_ARGUMENTS} --test truth.tif --method svm --report a.html", "a.html"),
    ("predict scene.hm cube.tif -o a.img --confidence b.tif", "a.hdr b.tif"),
    ("predict table.hm t.csv -o a.csv", "a.csv"),
    (f"fit {TABLE_ARGUMENTS} --folds 2 -o a.hm --points b.csv", "a.hm b.csv"),
    (f"select {TABLE_ARGUMENTS} --count 1 --no-estimate -o a.json --plot b.svg", "a.json b.svg"),
    ("info cube.tif --picture a.png", "a.png"),
]
parametrize_outputs = pytest.mark.parametrize(
    ("line", "name"), [(line, name) for line, names in COMMAND_OUTPUTS for name in names.split()]
)


@pytest.fixture
def saved_models(synthetic_scene, table):
    hm.save(
        hm.PixelClassifier(hm.ProximalSVC()).fit(synthetic_scene.cube, synthetic_scene.train),
        "scene.hm",
    )
    hm.save(hm.ProximalSVC().fit(table[["x"]], table["y"]), "table.hm")


def create_file_on_fsync(monkeypatch, path):
    monkeypatch.setattr(os, "fsync", lambda descriptor: path.write_bytes(b"other"))


@parametrize_outputs
@pytest.mark.usefixtures("saved_models")
def test_file_created_during_run_is_not_replaced(
    synthetic_scene, cli_runner, monkeypatch, line, name
):
    expected = synthetic_scene.snapshot_files() | {Path(name): b"other"}
    create_file_on_fsync(monkeypatch, Path(name))
    assert f"Error: {name} was created or modified" in cli_runner.run(line, status=1).stderr
    assert synthetic_scene.snapshot_files() == expected


@parametrize_outputs
@pytest.mark.usefixtures("saved_models")
def test_failed_publication_restores_all_outputs(
    synthetic_scene, cli_runner, monkeypatch, line, name
):
    for output in dict(COMMAND_OUTPUTS)[line].split():
        Path(output).write_text("old")
    expected, destination, original_replace = (
        synthetic_scene.snapshot_files(),
        Path(name).resolve(),
        Path.replace,
    )

    def fail_for_one_output(source, target):
        if target == destination:
            raise PermissionError(errno.EACCES, "in use")
        return original_replace(source, target)

    monkeypatch.setattr(Path, "replace", fail_for_one_output)
    assert "could not be written: in use" in cli_runner.run(line, "--overwrite", status=1).stderr
    assert synthetic_scene.snapshot_files() == expected


@pytest.mark.usefixtures("saved_models")
def test_conflict_in_directory_run_fails_only_that_scan(synthetic_scene, cli_runner, monkeypatch):
    for name in "a", "b":
        synthetic_scene.write_raster(f"scans/{name}.tif", synthetic_scene.cube)
    create_file_on_fsync(monkeypatch, Path("maps/b_confidence.tif"))
    summary = cli_runner.run_json("predict scene.hm scans -o maps --confidence maps", status=1)
    assert list(summary["failures"]) == ["b.tif"]
    assert Path("maps/a.tif").exists() and not list(Path("maps").glob("b.*"))
    assert Path("maps/b_confidence.tif").read_bytes() == b"other"
