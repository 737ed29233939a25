import json
import pkgutil

import numpy as np
import pandas as pd
import pytest

import hypermargin as hm
from hypermargin.io.model.migrations import VERSION, migrate_tree
from hypermargin.io.model.schema import SCHEMA
from tests.io.model import mutations, released_models
from tests.io.model.released_models import RELEASED

FORMAT_7_TAGS = "NuSVC", "SVR", "NuSVR", "OneClassSVM"
FORMAT_6_TAGS = "ColumnProfile", "LogisticBaseline", "PairTerm", *FORMAT_7_TAGS
FORMAT_5_TAGS = "SceneReference", "TrainingPixels", *FORMAT_6_TAGS


def find_objects(tree):
    """Return the keys and the JSON of each object in a manifest."""
    nodes = mutations.walk_tree(tree)
    return [(keys, node) for keys, node in nodes if isinstance(node, dict) and "object" in node]


def test_schema_change_has_new_version():
    """If this fails, add a migration, then run ``released_models.py write``."""
    snapshot = json.loads((RELEASED / str(VERSION) / "fields.json").read_text())
    assert released_models.list_schema_fields() == snapshot


@pytest.mark.parametrize(
    ("version", "absent_tags"),
    [
        (1, {"Gate", "LocalMoments", "Logarithm", *FORMAT_5_TAGS}),
        (2, {"Gate", "LocalMoments", "Logarithm", *FORMAT_5_TAGS}),
        (3, {"ProbabilityMachine", *FORMAT_5_TAGS}),
        (4, {"LocalMoments", "ProbabilityMachine", *FORMAT_5_TAGS}),
        (5, {"LocalMoments", "ProbabilityMachine", *FORMAT_6_TAGS}),
        (6, {"LocalMoments", "ProbabilityMachine", *FORMAT_7_TAGS}),
        (VERSION, {"LocalMoments", "ProbabilityMachine"}),
    ],
)
def test_fixtures_cover_every_tag_that_their_release_fits(version, absent_tags):
    tags = set()
    for path in (RELEASED / str(version)).glob("*.hm"):
        manifest, arrays = mutations.read_archive(path)
        assert manifest["version"] == version
        tree = migrate_tree(manifest, version, lambda index, a=arrays: a[f"arrays/{index}.npy"])
        tags |= {node["object"] for _, node in find_objects(tree)}
    assert tags == SCHEMA.keys() - absent_tags


@pytest.mark.parametrize("tag", SCHEMA)
def test_record_lists_constructor_parameters(tag):
    cls = pkgutil.resolve_name(f"hypermargin.{SCHEMA[tag].class_path}")
    expected = cls._get_param_names() if hasattr(cls, "get_params") else None
    parameters = SCHEMA[tag].parameters
    assert (None if parameters is None else sorted(parameters.split())) == expected


@pytest.mark.parametrize("name", ["fit-svm", "fit-additive", "classify-bags", "rows-selector_beam"])
def test_missing_or_unknown_field_raises(name, tmp_path):
    manifest, arrays = mutations.read_archive(RELEASED / str(VERSION) / f"{name}.hm")
    objects = {node["object"]: (keys, node) for keys, node in reversed(find_objects(manifest))}
    for tag, (keys, node) in objects.items():
        required = node["state"].keys() - SCHEMA[tag].optional.keys()
        edits = dict.fromkeys(required, (mutations.DELETE, "lacks the"))
        for field, (value, problem) in (edits | {"extra": (1, "has the unknown")}).items():
            path = tmp_path / "m.hm"
            mutations.write_mutation(path, manifest, arrays, (*keys, "state", field), value)
            with pytest.raises(hm.InputError, match=f"{tag} {problem} field '{field}'"):
                hm.load(path)


def test_attribute_outside_schema_is_not_saved(tmp_path):
    model = hm.load(RELEASED / "1" / "rows-svc_ovo.hm")
    model.strategy_.renamed = vars(model.strategy_).pop("class_mask")
    with pytest.raises(hm.InputError, match=r"SVC.strategy_ .* unknown field 'renamed'"):
        hm.save(model, tmp_path / "m.hm")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", [">i2", "u1", "f4", "?", "U3", "O"])
def test_labels_of_any_dtype_round_trip(dtype, tmp_path):
    X, y = released_models.make_datasets()["rows"]
    labels = y.astype(str).astype(dtype) if dtype == "O" else y.astype(dtype)
    model = hm.SVC().fit(X, labels)
    hm.save(model, tmp_path / "m.hm")
    assert hm.load(tmp_path / "m.hm").predict(X).tolist() == model.predict(X).tolist()


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        (hm.SVC(n_jobs=True, degree=20_000), {}),
        (hm.SVC(), {"n_jobs": 2.0, "decision_function_shape": None}),
        (hm.SVCCV(Cs=[1]), {"probability": True}),
        (hm.AdditiveSVC(), {}),
    ],
)
def test_unusual_parameters_and_column_labels_round_trip(model, changes, tmp_path):
    X, y = released_models.make_datasets()["rows"]
    X = pd.DataFrame(X, columns=pd.Index([(1, (2, 3)), frozenset("a"), 4], tupleize_cols=False))
    hm.save(model.fit(X, y).set_params(**changes), tmp_path / "m.hm")
    X = pd.concat([X] * 300)  # enough rows for several threads
    assert hm.load(tmp_path / "m.hm").predict(X).tolist() == model.predict(X).tolist()


def test_largest_uint64_nodata_round_trips(tmp_path):
    cube, labels = released_models.make_datasets()["scene"]
    hm.save(hm.PixelClassifier().fit(hm.read_scene(cube, nodata=2**64 - 1), labels), tmp_path / "m")
    assert hm.load(tmp_path / "m").bands_.nodata == 2**64 - 1


@pytest.mark.parametrize("name", ["scene-spatialboost", "scene-bagging", "classify-majority"])
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_predictions_ignore_module_constants(name, version, monkeypatch):
    """Changing a default of the code must not change a saved model's probabilities."""
    model = hm.load(RELEASED / str(version) / f"{name}.hm")
    cube = released_models.make_datasets()["scene"][0] * (1000 if "classify" in name else 1)
    cube[0, :4] *= np.array([2, 4, 8, 16])[:, None]  # outliers, whose probabilities are tempered
    expected = model.predict_proba(cube)
    changed_count = 0
    for module_name in {record.class_path.partition(":")[0] for record in SCHEMA.values()}:
        module = pkgutil.resolve_name(f"hypermargin.{module_name}")
        for constant, value in list(vars(module).items()):
            if constant.isupper() and type(value) in (int, float):
                monkeypatch.setattr(
                    module, constant, value + 1 if type(value) is int else value * 2
                )
                changed_count += 1
    assert changed_count > 20
    np.testing.assert_allclose(model.predict_proba(cube), expected, atol=1e-6)
