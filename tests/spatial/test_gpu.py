"""Parity of GPU and CPU predictions, and device validation."""

import sys
from functools import partial
from itertools import product
from types import FunctionType, SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

import hypermargin as hm
from hypermargin.core.compilation import cuda
from hypermargin.spatial.tiles import predict_tiles
from hypermargin.svm.kernels import blocks
from hypermargin.svm.kernels.functions import make_dense_rows
from tests.fixtures.gpu import unwrap_arrays
from tests.io.model import released_models


def assert_gpu_matches_cpu(model, cube, labels):
    expected = model.predict_proba(cube, labels)
    probabilities, classes = (
        model.predict_proba(cube, labels, device="cuda"),
        model.predict(cube, labels),
    )
    assert np.mean(model.predict(cube, labels, device="cuda") == classes) >= 0.999
    np.testing.assert_array_equal(np.isnan(probabilities), np.isnan(expected))
    assert np.mean(np.isclose(probabilities, expected, atol=2e-3, rtol=0, equal_nan=True)) >= 0.999


@pytest.mark.parametrize(
    "model",
    [
        hm.SpatialBoost(smoothing=0.5),
        hm.SpatialBoost(smoothing=0),
        hm.PixelClassifier(),
        hm.MajorityFilter(),
        hm.SpatialBagging(n_bags=2, oob_score=False),
    ],
    ids=lambda model: type(model).__name__,
)
def test_gpu_predictions_match_cpu(cupy, model, make_scene):
    cube, _, labels = make_scene(shape=(70, 53), bands=9, noise=400)
    cube[..., 3] = np.nan  # an all-nodata band
    model.fit(cube, labels)
    cube[5:20, 30:33], cube[40, 7, 0], cube[50, 9] = np.nan, -3.4e38, 1e6
    assert_gpu_matches_cpu(model, cube, labels)
    assert_gpu_matches_cpu(model, np.nan_to_num(cube[45:46, :7]).astype(np.int16), None)


@pytest.mark.parametrize("name", ["scene", "mosaic"])
def test_format_1_spatialboost_on_gpu_matches_cpu(cupy, name):
    model = hm.load(released_models.RELEASED / "1" / f"{name}-spatialboost.hm")
    cube, labels = released_models.make_datasets()[name]
    cube[:3] = np.nan
    assert_gpu_matches_cpu(model, cube, labels)


def test_gpu_tiles_match_full_prediction(cupy, make_scene):
    cube, _, labels = make_scene(shape=(420, 24))
    cube[:250, :] *= np.where(labels[:250, :, None], 1, np.nan)
    model = hm.SpatialBoost(smoothing=0.5).fit(cube, labels)
    expected = model.predict_proba(cube, labels)
    tiles = list(predict_tiles(model, cube, labels, memory=5 * 10**6, device="cuda"))
    assert len(tiles) > 2
    for window, tile in tiles:
        assert type(tile.probabilities) is type(tile.classes) is np.ndarray
        np.testing.assert_allclose(tile.probabilities, expected[window.slices], atol=2e-3)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize(
    ("kernel_type", "metric"), [(blocks.RBF, "sqeuclidean"), (blocks.EXPONENTIAL, "euclidean")]
)
def test_gpu_kernel_values_match_formula(cupy, kernel_type, metric, dtype, tolerance):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(70_000, 9)), rng.normal(size=(131, 9))
    rows = (make_dense_rows(cupy.asarray(points), 0.0, dtype) for points in (left, right))
    block = blocks.compute_kernel_values(
        blocks.KernelParameters(kernel_type, 0.3, 0.0, 0), *rows
    ).get()
    assert np.abs(block - np.exp(-0.3 * cdist(left, right, metric))).max() < tolerance


def test_unsupported_gpu_kernel_raises(cupy):
    rows = make_dense_rows(cupy.ones((2, 2)), 0.0)
    with pytest.raises(hm.InputError, match="RBF"):
        blocks.compute_kernel_values(blocks.KernelParameters(blocks.POLY, 1.0, 0.0, 2), rows, rows)


def bind_thread(kernel, thread_index, strides):
    """Return the Python source of `kernel` and of its callees, as one GPU thread runs it."""
    source = getattr(kernel, "py_func", kernel)
    names = source.__globals__ | {"LANE_COUNT": 1}
    names["np"] = SimpleNamespace(**vars(np) | {"uint64": int})
    for name in cuda.find_callees(source):
        names[name] = bind_thread(names[name], thread_index, strides)
    names |= {"get_thread_index": lambda: thread_index, "get_thread_strides": lambda: strides}
    return FunctionType(source.__code__, names)


@pytest.mark.parametrize("cupy", ["stub"], indirect=True)
@pytest.mark.parametrize("model", [hm.SpatialBoost(smoothing=1), hm.PixelClassifier()], ids=str)
def test_scalar_threads_match_compiled_kernels(cupy, model, make_scene, monkeypatch):
    def launch_threads(kernel, grid, block, arguments):
        strides = min(grid[2], 2), 1, 3
        for thread_index in product(*map(range, strides)):
            bind_thread(kernel, thread_index, strides)(*unwrap_arrays(arguments))

    cube, _, labels = make_scene(bands=3, noise=400)
    model.fit(cube, labels)
    crop = cube[:4, :11].copy()
    crop[1, 2] = np.nan
    monkeypatch.setattr(cuda, "_translate_kernel", lambda k, _: partial(launch_threads, k))
    with np.errstate(over="ignore"):
        probabilities = model.predict_proba(crop, device="cuda")
    np.testing.assert_allclose(probabilities, model.predict_proba(crop), atol=2e-3)


@pytest.mark.parametrize(
    "model",
    [
        hm.ClassicSpatialBoost(),
        hm.PixelClassifier(LogisticRegression()),
        hm.SpatialBagging(hm.MajorityFilter(hm.ClassicSpatialBoost())),
    ],
)
def test_cpu_only_method_raises_before_fit(model, make_scene):
    cube, _, labels = make_scene()
    with pytest.raises(hm.InputError, match="CPU only"):
        model.fit_predict(cube, labels, device="cuda")
    assert not hasattr(model, "classes_")


def test_unavailable_device_error_names_cause(make_scene, monkeypatch):
    def raise_driver_error():
        raise RuntimeError("driver version is insufficient")

    def get_error_message(device):
        with pytest.raises(hm.HypermarginError) as caught:
            hm.SpatialBoost().fit_predict(*make_scene()[::2], device=device)
        return str(caught.value)

    assert "cpu or cuda" in get_error_message("gpu")
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert 'pip install "hypermargin[cuda]"' in get_error_message("cuda")
    cuda = SimpleNamespace(runtime=SimpleNamespace(memGetInfo=raise_driver_error))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    assert "driver version is insufficient" in get_error_message("cuda")
