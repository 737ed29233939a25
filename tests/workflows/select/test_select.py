import json

import numpy as np
import pandas as pd
import pytest

import hypermargin as hm
from hypermargin import InputError
from hypermargin.selection import Scatter


@pytest.fixture
def table_path(tmp_path):
    """Write a table whose outcome depends only on the dose, which has NaNs, and the ward."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 4)).round(2), columns=["a", "<b>dose", "c", "d"])
    frame["ward"] = rng.choice(["east", "north", "west"], 300)
    risk = 2 * frame["<b>dose"] + 3 * (frame["ward"] == "north") - 2 + rng.logistic(size=300)
    frame["outcome"] = np.where(risk > 0, "died", "lived")
    frame.loc[::15, "<b>dose"] = np.nan
    frame.to_csv(tmp_path / "stays.csv", sep=";", decimal=",", index=False)
    return tmp_path / "stays.csv"


@pytest.fixture
def scene_paths(tmp_path):
    """Write a 16-field ENVI scene; band 1 is constant, and bands 4 and 7 separate 4 classes."""
    labels = np.kron(
        (np.arange(4) + 2 * np.arange(4)[:, None]) % 4 + 1, np.pad(np.ones((4, 4), int), 1)
    )
    cube = np.random.default_rng(0).normal(1000, 10, (8, 24, 24)).astype("<f4")
    cube[0], cube[3], cube[6] = 0, cube[3] + 50 * (labels % 2), cube[6] + 50 * (labels > 2)
    cube.tofile(tmp_path / "scene.img")
    (tmp_path / "scene.hdr").write_text(
        "ENVI\nsamples = 24\nlines = 24\nbands = 8\ndata type = 4\ninterleave = bsq\n"
        "byte order = 0\nwavelength units = nm\nwavelength = {400,450,500,550,600,650,700,750}\n"
    )
    np.save(tmp_path / "labels.npy", labels)
    return tmp_path / "scene.hdr", tmp_path / "labels.npy"


def test_table_subset_is_reported_and_accepted_by_fit(cli_runner, table_path, tmp_path):
    subset_path, report_path = tmp_path / "subset.json", tmp_path / "report.html"
    result = cli_runner.run(
        "select --target outcome --json", table_path, "-o", subset_path, "--report", report_path
    )
    summary = json.loads(result.stdout)
    assert summary["columns"] == ["<b>dose", "ward"]
    assert summary["positive"] == "died"
    assert 0.8 < summary["intervals"]["auc"][0] < summary["auc"] < 0.97
    assert "&lt;b&gt;dose" in report_path.read_text() and "<b>dose" not in report_path.read_text()
    assert (
        list(hm.fit_table(table_path, "outcome", columns=subset_path).data.inputs)
        == summary["columns"]
    )


def test_scene_subset_uses_file_band_numbers_and_is_accepted_by_classify(
    cli_runner, scene_paths, tmp_path
):
    subset_path, plot = tmp_path / "subset.json", tmp_path / "plot.png"
    result = cli_runner.run(
        "select", scene_paths[0], "--labels", scene_paths[1], "-o", subset_path, "--plot", plot
    )
    assert "4 (550 nm)" in result.stdout
    summary = json.loads(subset_path.read_text())
    assert (summary["bands"], summary["wavelengths"]) == ([4, 7], [550, 700])
    assert summary["overall_accuracy"] > 0.9
    assert plot.read_bytes().startswith(b"\x89PNG")
    model = hm.classify(*scene_paths, bands=subset_path, method="svm", estimate=False).model
    assert model.bands_.numbers == (4, 7)


def test_force_accepts_wavelengths_numbers_and_names(scene_paths, table_path):
    assert hm.select(*scene_paths, count=3, force="750nm", estimate=False).bands == [4, 7, 8]
    result = hm.select(*scene_paths, count=4, force=np.array([2, 8]), estimate=False)
    assert result.bands == [2, 4, 7, 8]
    selected = hm.select(table_path, target="outcome", count=3, force="C", estimate=False).columns
    assert selected == ["<b>dose", "c", "ward"]


@pytest.mark.parametrize("criterion", ["svm", "additive", "mrmr", Scatter()], ids=str)
def test_criteria_accept_text_and_missing_values(table_path, criterion):
    result = hm.select(table_path, target="outcome", criterion=criterion, count=2, estimate=False)
    assert result.columns == ["<b>dose", "ward"]


def test_noise_estimate_is_chance_despite_high_search_score():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 80))).add_prefix("x")
    result = hm.select(frame.assign(y=np.arange(80) % 2), target="y", count=12, method="proximal")
    assert result.selector.score_ > 0.7
    assert result.estimates["overall_accuracy"].value < 0.62


def test_field_specific_signal_does_not_inflate_estimate():
    rng = np.random.default_rng(0)
    field_ids = np.kron(np.arange(64).reshape(8, 8), np.ones((4, 4), int))
    cube = rng.normal(size=(64, 6))[field_ids] + rng.normal(0, 0.01, (32, 32, 6))
    labels = (1 + rng.permutation(64) % 2)[field_ids]
    labels[::4], labels[:, ::4] = 0, 0
    assert hm.select(cube, labels, count=3).estimates["overall_accuracy"].value < 0.7


def test_select_resumes_from_checkpoint_directory(table_path, tmp_path):
    options = {"target": "outcome", "checkpoint": tmp_path / "saved", "folds": 2}
    expected = hm.select(table_path, **options).summary()
    assert hm.select(table_path, **options, time_budget=0).summary() == expected
    with pytest.raises(InputError, match="other data or settings"):
        hm.select(table_path, **options, count=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "either --labels"),
        (["--count", 9], "5 usable columns"),
        (["--search", "branch_and_bound"], "approximate_branch_and_bound"),
        (["--criterion", "luck"], "additive"),
        (["--nodata", 0], "does not apply to a table"),
        (["--force", "a", "--drop", "a"], "not among the inputs"),
        (["--plot", "plot.xyz"], ".png"),
    ],
)
def test_invalid_options_fail_without_output(cli_runner, table_path, tmp_path, options, message):
    target = ["--target", "outcome"] if options else []
    result = cli_runner.run(
        "select", table_path, *target, *options, "-o", tmp_path / "subset.json", status=1
    )
    assert message in result.stderr
    assert list(tmp_path.iterdir()) == [table_path]
