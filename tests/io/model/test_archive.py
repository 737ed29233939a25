import io
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold

import hypermargin as hm
from hypermargin.core.errors import OutputError
from hypermargin.io.model import archive as model_archive
from hypermargin.io.model.migrations import VERSION
from hypermargin.selection import Wrapper
from hypermargin.spatial.base import SceneClassifier

file_settings = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def path(tmp_path):
    hm.save(Wrapper([np.arange(50.0), "text"]), tmp_path / "model.hm")
    return tmp_path / "model.hm"


def save_and_load(model, path):
    hm.save(model, path, overwrite=True)
    return hm.load(path)


def rewrite_archive(path, manifest=None, entries=None):
    with zipfile.ZipFile(path) as archive:
        content = {name: archive.read(name) for name in archive.namelist()}
    content["model.json"] = json.dumps(json.loads(content["model.json"]) | (manifest or {}))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (content | (entries or {})).items():
            archive.writestr(name, data)


def make_manifest(node):
    return {"model": {"object": "Wrapper", "state": {"estimator": node, "scoring": None}}}


def list_public_estimators():
    members = (getattr(hm, name) for name in hm.__all__)
    return [cls for cls in members if isinstance(cls, type) and issubclass(cls, BaseEstimator)]


def compute_outputs(model, data):
    methods = ("predict", "predict_proba", "decision_function", "transform")
    return {
        name: np.asarray(getattr(model, name)(data)) for name in methods if hasattr(model, name)
    }


@pytest.fixture(scope="module")
def iris():
    data = load_iris(as_frame=True)
    return data.data[::3], pd.Series(data.target_names[data.target[::3]], dtype=object)


@pytest.mark.parametrize("cls", list_public_estimators())
def test_every_public_estimator_round_trips(cls, path, iris):
    data, target = iris
    if issubclass(cls, SceneClassifier):
        classes = np.repeat([1, 10, 300], 5)[:, None].repeat(12, axis=1)
        data = np.random.default_rng(0).normal(np.log(classes)[:, :, None], 1, (15, 12, 4))
        data[0, 1], target = np.nan, classes * (np.arange(12) % 4 == 0)
    elif cls in (hm.SVR, hm.NuSVR):
        target = data.iloc[:, 0]
    model = (cls(hm.PixelClassifier()) if cls is hm.SpatialBagging else cls()).fit(data, target)
    loaded = save_and_load(model, path)
    assert compute_outputs(model, data)
    assert_equal(compute_outputs(loaded, data), compute_outputs(model, data))
    assert (repr(clone(loaded)), vars(loaded).keys()) == (repr(model), vars(model).keys())


@pytest.mark.parametrize(
    "multiclass", ["ovo", "ovr", "dag", "ecoc", "weston_watkins", "crammer_singer"]
)
def test_sparse_support_vectors_round_trip(path, iris, multiclass):
    rows, target = scipy.sparse.csr_matrix(iris[0]), iris[1].to_numpy(str)
    model = hm.SVC(probability=True, multiclass=multiclass, class_weight={"setosa": 2}).fit(
        rows, target
    )
    loaded = save_and_load(model, path)
    assert_equal(compute_outputs(loaded, rows), compute_outputs(model, rows))
    assert_array_equal(loaded.support_vectors_.toarray(), model.support_vectors_.toarray())


def test_text_columns_and_empty_cells_round_trip(path, iris):
    table = iris[0].mask(iris[0] > 7).assign(site=(["a", None, "b"] * 17)[:50])
    model = hm.AdditiveSVC().fit(table, iris[1])
    assert_equal(compute_outputs(save_and_load(model, path), table), compute_outputs(model, table))


def test_fresh_process_restores_band_selection(path, envi, cube):

    scene = hm.read_scene(envi(cube, "bbl = {1, 0, 1, 1, 1}"), bands="1-4")
    labels = hm.read_labels(np.arange(120).reshape(12, 10) % 3, scene)
    model = hm.PixelClassifier(hm.ProximalSVC()).fit(scene, labels)
    hm.save(model, path)
    script = "import sys, hypermargin as hm; model = hm.load(sys.argv[1]);"
    script += "print(model.predict(hm.read_scene(sys.argv[2])).tolist())"
    output = subprocess.check_output([sys.executable, "-c", script, path, envi(cube)])
    assert json.loads(output) == model.predict(scene).tolist()


KEYS = st.one_of(st.none(), st.integers(), st.text(max_size=4), st.tuples(st.integers()))
DTYPES = st.one_of(
    arrays.floating_dtypes(), arrays.integer_dtypes(), arrays.unicode_string_dtypes()
)
LEAVES = st.one_of(
    KEYS,
    st.floats(),
    st.booleans(),
    st.frozensets(KEYS),
    DTYPES.flatmap(arrays.from_dtype),
    arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0, max_side=3)),
    st.lists(KEYS).map(lambda items: np.fromiter(items, object)),
)
STATE = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(KEYS, inner),
    max_leaves=6,
)


@settings(file_settings, max_examples=60)
@given(value=STATE)
def test_plain_values_round_trip(path, value):
    loaded = save_and_load(Wrapper(value), path).estimator
    assert_equal(loaded, value)
    assert type(loaded) is type(value)


@pytest.mark.parametrize(
    "splitter",
    [
        StratifiedKFold(2, shuffle=True, random_state=np.random.RandomState(1)),
        RepeatedStratifiedKFold(n_splits=2, random_state=1),
    ],
)
def test_splitters_and_generators_keep_their_state(path, iris, splitter):
    generator = np.random.default_rng(3)
    other_splitter, other_generator = save_and_load(Wrapper((splitter, generator)), path).estimator
    assert_equal(list(other_splitter.split(*iris)), list(splitter.split(*iris)))
    assert other_generator.random() == generator.random()


def test_unsupported_value_error_names_attribute(tmp_path):
    with pytest.raises(hm.InputError, match=r"PixelClassifier.estimator is a .*RandomForest"):
        hm.save(hm.PixelClassifier(RandomForestClassifier()), tmp_path / "model.hm")
    with pytest.raises(hm.InputError, match=r"SVC.kernel is a .*function"):
        hm.save(hm.SVC(kernel=lambda a, b: a @ b.T), tmp_path / "model.hm")
    assert not list(tmp_path.iterdir())


def test_save_replaces_only_model_files(path):
    before = path.read_bytes()
    hm.save(hm.load(path), path)
    assert path.read_bytes() == before
    path.write_text("my data")
    with pytest.raises(OutputError, match="already exists"):
        hm.save(Wrapper(1), path)


def encode_npy(array, shape=None):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue().replace(b"(1,), }" + b" " * 12, shape or b"(1,), }" + b" " * 12)


@pytest.mark.parametrize(
    ("manifest", "entries", "message"),
    [
        ({"version": VERSION + 1}, {}, "newer.*Upgrade"),
        ({"format": "other"}, {}, "not a hypermargin model"),
        ({"model": {"object": "Popen", "state": {}}}, {}, "unknown tag"),
        (
            {"model": {"object": "SVC", "state": {"fit": 1}}},
            {},
            "unknown field 'fit'",
        ),
        (make_manifest({"splitter": "cross_val_score", "state": {}}), {}, "unknown type"),
        (make_manifest({"splitter": "KFold", "state": {"split": 1}}), {}, "would replace"),
        (make_manifest({"array": 7}), {}, "damaged"),
        ({}, {"arrays/0.npy": encode_npy(np.array([print], object))}, "not a plain array"),
        ({}, {"arrays/0.npy": encode_npy(np.zeros(1), b"(1000000000000,), }")}, "stated size"),
        ({}, {"arrays/0.npy": bytes(20 << 20)}, "too large"),
        ({}, {"model.json": "[" * 100_000}, "damaged"),
    ],
    ids=range(11),
)
def test_invalid_archive_raises(path, manifest, entries, message):
    rewrite_archive(path, manifest, entries)
    with pytest.raises(hm.InputError, match=f"model.hm.*{message}"):
        hm.load(path)


def test_repacked_archive_loads_and_pickle_raises(path):
    rewrite_archive(path)
    assert hm.load(path).estimator[1] == "text"
    path.write_bytes(pickle.dumps({"a": 1}))
    with pytest.raises(hm.InputError, match="not a hypermargin model"):
        hm.load(path)


def test_size_limit_applies_to_save_and_load(path, monkeypatch):
    monkeypatch.setattr(model_archive, "MAX_BYTES", 500)
    for operation in (hm.load, lambda path: hm.save(Wrapper(np.zeros(99)), path)):
        with pytest.raises(hm.InputError, match="too large"):
            operation(path)


def test_corrupted_or_truncated_file_raises_or_loads_intact(path):
    content = path.read_bytes()
    for index in range(0, len(content), 5):
        for damaged in (
            content[:index],
            content[:index] + bytes([content[index] ^ 16]) + content[index + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                assert_equal(hm.load(path).estimator, [np.arange(50.0), "text"])
            except hm.InputError as error:
                assert "model.hm" in str(error)


TAGS = st.sampled_from(
    [
        "array",
        "float",
        "scalar",
        "dtype",
        "items",
        "shape",
        "dict",
        "object",
        "state",
        "tuple",
        "set",
        "splitter",
        "generator",
        "csr_array",
    ]
)
JSON = st.recursive(
    st.none()
    | st.integers(-1, 3)
    | st.sampled_from(["nan", "<f4", "O", "U999999999", "Wrapper", "KFold"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TAGS, inner, max_size=3),
    max_leaves=8,
)


@settings(file_settings, max_examples=100)
@given(node=JSON)
def test_arbitrary_manifest_loads_or_raises_input_error(path, node):
    rewrite_archive(path, make_manifest(node))
    try:
        assert isinstance(hm.load(path), Wrapper)
    except hm.InputError as error:
        assert "model.hm" in str(error)
