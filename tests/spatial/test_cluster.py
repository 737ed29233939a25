import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

from hypermargin.core.errors import HypermarginError, InputError
from hypermargin.spatial import cluster
from hypermargin.spatial.majority import MajorityFilter
from hypermargin.spatial.pixel import PixelClassifier
from hypermargin.spatial.tiles import predict_tiles

distributed = pytest.importorskip("distributed")
LOCAL_CLUSTER_OPTIONS = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "dashboard_address": "127.0.0.1:0",
    "threads_per_worker": 1,
}


def test_prediction_completes_after_worker_is_killed(make_scene):
    cube, _, labels = make_scene((200, 200))
    model = MajorityFilter(PixelClassifier(GaussianNB())).fit(cube, labels)
    classes = np.zeros_like(labels)
    with distributed.LocalCluster(n_workers=2, **LOCAL_CLUSTER_OPTIONS) as local_cluster:
        tiles = predict_tiles(
            model, cube, memory=400_000, scheduler=local_cluster.scheduler_address
        )
        for tile_index, (window, tile) in enumerate(tiles):
            classes[window.slices] = tile.classes
            if tile_index == 3:
                os.kill(local_cluster.workers[0].pid, signal.SIGKILL)
    assert tile_index > 12
    assert np.array_equal(classes, model.predict(cube))


def test_jobs_are_submitted_lazily():
    jobs = iter([(exponent,) for exponent in range(100)])
    with distributed.LocalCluster(
        n_workers=1, processes=False, **LOCAL_CLUSTER_OPTIONS
    ) as local_cluster:
        results = cluster.map_on_cluster(pow, 2, jobs, local_cluster.scheduler_address)
        assert [next(results) for _ in range(3)] == [1, 2, 4]
        results.close()
    assert len(list(jobs)) >= 95


def test_cluster_without_workers_raises(monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_TIMEOUT_SECONDS", 0.1)
    with (
        distributed.LocalCluster(
            n_workers=0, processes=False, **LOCAL_CLUSTER_OPTIONS
        ) as local_cluster,
        pytest.raises(InputError, match="no workers"),
    ):
        list(cluster.map_on_cluster(pow, 2, [(1,)], local_cluster.scheduler_address))


def test_unreachable_scheduler_raises(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))  # reserves the port without listening
        with pytest.raises(InputError, match="No Dask scheduler"):
            list(
                cluster.map_on_cluster(
                    pow, 2, [(1,)], f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
                )
            )


@pytest.fixture
def start_process(tmp_path):
    """Return a function that starts a Dask process, in which `source` replaces the package."""
    processes = []

    def start_command(arguments, source=None):
        directory = tmp_path / str(len(processes))
        directory.mkdir()
        if source is not None:
            (directory / "hypermargin.py").write_text(source)
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command += ["--scheduler-file", str(tmp_path / "scheduler.json")]
        processes.append(subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL))
        return processes[-1]

    yield start_command
    for process in processes:
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    ("scheduler_source", "worker_source", "message"),
    [
        ("raise ModuleNotFoundError('absent')", None, "scheduler at .* cannot import hypermargin"),
        (None, "raise ModuleNotFoundError('absent')", "worker at .* cannot import hypermargin"),
        (None, "__version__ = '0.0.1'", r"worker at .* has hypermargin 0\.0\.1"),
        (None, None, "connection to the Dask scheduler at .* was lost"),
    ],
)
def test_cluster_failure_names_cause(
    start_process, tmp_path, scheduler_source, worker_source, message
):
    scheduler = start_process(["scheduler", "--port", "0"], scheduler_source)
    start_process(["worker", "--no-nanny", "--nthreads", "1"], worker_source)
    with distributed.Client(scheduler_file=tmp_path / "scheduler.json", timeout=120) as client:
        client.wait_for_workers(1, timeout=120)
        address = client.scheduler.address
    with pytest.raises(HypermarginError, match=message):
        for _ in cluster.map_on_cluster(pow, 2, [(1,)] * 50, address):
            scheduler.kill()


def test_task_of_another_build_raises():
    with pytest.raises(InputError, match="another build"):
        cluster._run_task("another digest", pow, 2, 1)
