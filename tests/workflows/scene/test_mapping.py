"""Memory budgets, tiled mapping and mapping on a cluster."""

import os
import signal
import socket
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB

import hypermargin as hm
from hypermargin.core.windows import Window
from hypermargin.evaluation.map_statistics import MapStatistics
from hypermargin.spatial.base import SceneClassifier, make_planning_stub
from hypermargin.spatial.tiles import get_tile_bytes_per_pixel
from hypermargin.workflows.scene.mapping import MapSettings

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@pytest.mark.parametrize(
    ("text", "size"), [("1GB", 10**9), ("1.5 g", 1.5e9), ("512MiB", 2**29), ("100B", 100)]
)
def test_memory_size_is_parsed(text, size):
    assert MapSettings.from_options({"memory": text}).memory == size


def get_minimum_memory(run_workflow, monkeypatch):
    """Return the minimum memory that `run_workflow` reports, which must not require a fit."""
    with (
        monkeypatch.context() as patch,
        pytest.raises(hm.InputError, match="minimum") as error_info,
    ):
        patch.delattr(SceneClassifier, "fit_training")
        run_workflow(memory="1KB")
    return str(error_info.value).split("minimum is ")[1].split(":")[0]


@pytest.mark.parametrize(
    ("method", "bags"),
    [("spatialboost", None), ("svm", None), ("classic", None), ("majority", None), ("majority", 2)],
)
def test_insufficient_memory_raises_before_fit_with_valid_minimum(
    synthetic_scene, monkeypatch, method, bags
):
    run_workflow = partial(
        hm.classify, "cube.tif", "train.tif", method=method, bags=bags, estimate=False
    )
    assert run_workflow(memory=get_minimum_memory(run_workflow, monkeypatch)).map.all()


def test_evaluate_minimum_memory_covers_all_methods(synthetic_scene, monkeypatch):
    run_workflow = partial(hm.evaluate, "cube.tif", "truth.tif", "per_class_10", repeats=1)
    assert len(run_workflow(memory=get_minimum_memory(run_workflow, monkeypatch)).confusions) == 4


@pytest.mark.parametrize(
    "model",
    [
        hm.ClassicSpatialBoost(n_rounds=3, radius=2),
        hm.MajorityFilter(size=7),
        hm.SpatialBagging(hm.MajorityFilter(), 2),
        hm.SpatialBagging(n_bags=1),
    ],
)
def test_planning_stub_bounds_fitted_model_requirements(synthetic_scene, model):
    stub = make_planning_stub(model, synthetic_scene.ids, synthetic_scene.cube.shape[2])
    fitted = clone(model).fit(
        synthetic_scene.make_cube(synthetic_scene.truth, noise=400), synthetic_scene.train
    )
    assert fitted.reach_ <= stub.reach_
    assert get_tile_bytes_per_pixel(fitted) <= get_tile_bytes_per_pixel(stub)


def test_custom_classifier_has_no_planning_stub(synthetic_scene):
    assert (
        make_planning_stub(
            hm.SpatialBagging(hm.MajorityFilter(SceneClassifier())), synthetic_scene.ids, 5
        )
        is None
    )


def test_unsaveable_method_raises_before_fit(synthetic_scene, monkeypatch):
    monkeypatch.delattr(SceneClassifier, "fit_training")
    with pytest.raises(hm.InputError, match="GaussianNB, which a model file cannot hold"):
        hm.classify("cube.tif", "train.tif", method=GaussianNB(), save_model="m.hm")


def test_unreachable_scheduler_raises_before_fit(synthetic_scene, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("hypermargin.spatial.cluster.CONNECT_TIMEOUT_SECONDS", 0.2)
    monkeypatch.delattr(SceneClassifier, "fit_training")
    with socket.socket() as bound_socket, pytest.raises(hm.InputError, match="No Dask scheduler"):
        bound_socket.bind(("127.0.0.1", 0))  # bound by this test, but not listening
        hm.classify(
            "cube.tif", "train.tif", scheduler=f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        )


@given(st.integers(1, 2499), st.integers(1, 6))
def test_tiled_statistics_match_whole_map(row, col):
    classes = np.random.default_rng(0).choice([0, 2, 9], (2500, 7))
    confidence = np.where(classes, np.random.default_rng(1).random(classes.shape), np.nan)
    probe_positions = np.array([[0, 0], [1234, 3], [2499, 6]])
    statistics = MapStatistics(classes.shape, np.array([2, 9]), 0.25, probe_positions)
    for top, bottom in (0, row), (row, 2500):
        for window in Window(top, 0, bottom, col), Window(top, col, bottom, 7):
            statistics.add_tile(window, classes[window.slices], confidence[window.slices], None)
    expected = np.where(confidence >= 0.25, classes, 0)
    assert statistics.pixel_counts.tolist() == [np.sum(expected == 2), np.sum(expected == 9)]
    assert statistics.mean_confidence[1] == pytest.approx(confidence[expected == 9].mean())
    np.testing.assert_array_equal(statistics.preview_classes, expected[::3, ::3])
    np.testing.assert_array_equal(statistics.probed_classes, classes[tuple(probe_positions.T)])


@requires_posix
def test_untiled_tiled_and_cluster_maps_match_after_worker_kill(synthetic_scene):
    distributed = pytest.importorskip("distributed")
    synthetic_scene.write_raster(
        "cube.tif", synthetic_scene.make_cube(np.tile(synthetic_scene.truth, (1, 5)), noise=300)
    )
    synthetic_scene.write_raster(
        "train.tif", np.tile(synthetic_scene.train * (np.arange(60) < 30), (1, 5)).astype(np.uint16)
    )
    untiled = hm.classify("cube.tif", "train.tif", "whole.tif", estimate=False)
    with pytest.raises(hm.InputError, match="minimum is") as error_info:
        predict_to_file(untiled.model, "never.tif", MapSettings(memory=1))
    min_memory = int(str(error_info.value).split("minimum is ")[1].split()[0]) * 10**6
    progress_calls = []
    predict_to_file(
        untiled.model,
        "tiled.tif",
        MapSettings(memory=min_memory),
        lambda *step: progress_calls.append(step),
    )
    assert progress_calls[-1][2] >= 3

    dashboard_options = dict.fromkeys(
        ["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0"
    )
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            silence_logs=50,
            **dashboard_options,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        worker_pids = list(client.run(os.getpid).values())[:1]

        def kill_worker(stage, done, total):
            if done == 1:
                os.kill(worker_pids.pop(), signal.SIGKILL)

        settings = MapSettings(memory=min_memory, scheduler=cluster.scheduler_address)
        predict_to_file(untiled.model, "cluster.tif", settings, kill_worker)
    assert not worker_pids
    for name in "tiled.tif", "cluster.tif":
        assert np.mean(synthetic_scene.read_raster(name) == untiled.map) >= 0.9999


def predict_to_file(model, output, settings, progress=lambda *step: None):
    options = {"memory": settings.memory, "scheduler": settings.scheduler}
    hm.predict(model, "cube.tif", output, labels="train.tif", progress=progress, **options)
