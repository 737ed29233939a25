"""Estimates after `select` on pure noise, where any accuracy above chance is selection bias."""

import numpy as np
import pandas as pd
import pytest

import hypermargin as hm
from hypermargin.selection import Forward
from hypermargin.workflows.select import run
from hypermargin.workflows.select.fingerprints import Fingerprint

SEARCH = {"count": 8, "search": "forward"}


def make_noise_table(seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(120, 80)).round(3)).add_prefix("x")
    return table.assign(ward=rng.choice(["a", "b"], 120), died=np.arange(120) % 2)


@pytest.fixture
def noise_scene():
    """64 fields, each with a random spectrum and a random class."""
    rng, field_ids = (
        np.random.default_rng(0),
        np.kron(np.arange(64).reshape(8, 8), np.ones((4, 4), int)),
    )
    cube = rng.normal(size=(64, 120))[field_ids] + rng.normal(0, 0.05, (32, 32, 120))
    labels = (1 + rng.permutation(64) % 2)[field_ids]
    labels[::4], labels[:, ::4] = 0, 0
    return cube, labels


def test_fit_repeats_the_nested_estimate_of_select(cli_runner, monkeypatch):
    make_noise_table().to_csv("t.csv", index=False)
    selected = cli_runner.run_json(
        "select t.csv --target died --count 8 --search forward -o s.json"
    )
    monkeypatch.setattr(run, "select", None)  # the saved folds suffice
    nested = cli_runner.run_json("fit t.csv --target died --columns s.json -o m.hm")
    assert nested["nested"]
    assert nested["auc"] == pytest.approx(selected["auc"])
    assert [variable.name for variable in hm.load("m.hm").variables] == selected["columns"]
    biased = hm.fit_table("t.csv", "died", columns=selected["columns"])
    assert biased.estimates["auc"].value > nested["auc"] + 0.15


@pytest.mark.parametrize("change", ["none", "shuffle", "subset", "no estimate", "drop", "monotone"])
def test_changed_table_is_still_nested(change):
    table = make_noise_table()
    selection = hm.select(table, target="died", **SEARCH, estimate=change != "no estimate")
    table = {"shuffle": table.sample(frac=1, random_state=0), "subset": table[10:]}.get(
        change, table
    )
    name = next(name for name in selection.columns if name != "ward")
    options = {"drop": {"drop": name}, "monotone": {"increasing": name}}.get(change, {})
    result = hm.fit_table(table, "died", columns=selection.columns, **options)
    assert result.is_nested
    assert result.estimates["auc"].value < 0.65


@pytest.mark.parametrize(
    ("is_binary", "edit", "options"),
    [
        (False, lambda table: table.round(2), {}),
        (False, lambda table: table.assign(**table.filter(like="x") * 10), {}),
        (False, lambda table: table[:80], {}),
        (True, lambda table: table[1:], {}),
        (True, lambda table: table, {"categorical": [f"x{i}" for i in range(80)]}),
    ],
)
def test_converted_values_are_still_recognised(is_binary, edit, options):
    table = make_noise_table()
    if is_binary:
        table = table.assign(**(table.filter(like="x") > 0).astype(int))
    selection = hm.select(table, target="died", count=3, search="forward", estimate=False)
    assert hm.fit_table(edit(table), "died", columns=selection.columns, **options).is_nested


@pytest.mark.parametrize("level_count", [2, 5, 50])
@pytest.mark.parametrize("column_count", [1, 4, 9])
@pytest.mark.parametrize("row_count", [60, 3000])
def test_unrelated_rows_do_not_match(level_count, column_count, row_count):
    rng = np.random.default_rng(0)
    first, second = np.float32(rng.integers(level_count, size=(2, row_count, column_count + 1)))
    first[:, -1] = second[:, -1] = np.arange(row_count) % 2
    fingerprint = Fingerprint.from_values(first)
    assert fingerprint.shares_rows(first[::-1])
    assert not fingerprint.shares_rows(second)


def test_edited_record_raises(tmp_path):
    table, path = make_noise_table(), tmp_path / "s.json"
    hm.select(table, output=path, target="died", count=2, search="forward", estimate=False)
    path.write_text(path.read_text().replace('"fold_count": 4', '"fold_count": "x"'))
    with pytest.raises(hm.InputError, match="was changed"):
        hm.fit_table(table, "died", columns=path)


def test_another_cohort_is_cross_validated_as_usual():
    selection = hm.select(make_noise_table(), target="died", **SEARCH, estimate=False)
    result = hm.fit_table(make_noise_table(seed=1), "died", columns=selection.columns)
    assert (result.is_nested, result.n_folds) == (False, 5)


def test_selection_that_cannot_be_repeated_withholds_the_estimate():
    table = make_noise_table()
    selection = hm.select(table, target="died", count=8, search=Forward())
    assert hm.fit_table(table, "died", columns=selection.columns).is_nested
    for changed in table[1:], table[[*selection.columns, "died"]]:
        result = hm.fit_table(changed, "died", columns=selection.columns)
        assert result.estimates == {}
        assert f"{selection.estimates['overall_accuracy'].value:.1%}" in result.notes[-1]


@pytest.mark.parametrize("estimate", [True, False])
def test_classify_nests_its_estimate(estimate, noise_scene, tmp_path):
    selection = hm.select(*noise_scene, tmp_path / "b.json", **SEARCH, estimate=estimate)
    nested, biased = (
        hm.classify(*noise_scene, bands=bands, method="svm")
        for bands in (tmp_path / "b.json", list(selection.bands))
    )
    np.testing.assert_array_equal(nested.map, biased.map)
    assert "nested" in nested.accuracy.description
    assert nested.accuracy.overall_accuracy < 0.65 < biased.accuracy.overall_accuracy


def test_another_scene_is_not_nested_but_a_rescaled_one_is(noise_scene):
    cube, labels = noise_scene
    bands = hm.select(cube, labels, **SEARCH, estimate=False).bands
    other = hm.classify(cube[::-1] + 1, labels, bands=bands)
    assert "nested" not in other.accuracy.description
    assert "selected on other data" in other.notes[-1]
    assert "nested" in hm.classify(cube, labels, bands=bands, scale=0.01).accuracy.description
