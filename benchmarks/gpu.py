"""Time the mapping of ten million in-memory pixels on this machine's CPU cores and on its GPU.

The scenes are copies of a real one, each with independent noise. It needs 10 GB of memory.
"""

import argparse
from functools import partial

import numpy as np
from common import load_cube, load_draws, measure_time, print_header, print_row

import hypermargin as hm
from hypermargin.core.threads import get_thread_count, limit_threads, thread_map

WORKLOADS = [
    "pavia_university:per_class_30",
    "pavia_university:fixed_3921",
    "indian_pines:per_class_30",
]


def make_mosaic(cube, pixel_count):
    rows, cols, bands = cube.shape
    tile_cols = max(1, round(pixel_count**0.5 / cols))
    tile_rows = -(-pixel_count // (rows * cols * tile_cols))
    scene = np.empty((tile_rows, rows, tile_cols, cols, bands), np.float32)
    noise_scale = 0.05 * cube.std(axis=(0, 1))

    def write_copy(index):
        noise = np.random.default_rng(index).standard_normal(cube.shape, np.float32)
        scene[index // tile_cols, :, index % tile_cols] = cube + noise_scale * noise

    thread_map(write_copy, range(tile_rows * tile_cols))
    return scene.reshape(tile_rows * rows, tile_cols * cols, bands)


def compare_devices(model, scene):
    """Return the table cells for the CPU and GPU times, and the label agreement."""
    for device in ("cpu", "cuda"):
        model.predict(scene[:300, :300], device=device)  # compiles
    predict = partial(model.predict, scene)
    with limit_threads(2):
        two_core_seconds, _ = measure_time(predict)
    cpu_seconds, expected = measure_time(predict, 2)
    gpu_seconds, classes = measure_time(partial(predict, device="cuda"), 2)
    times = (f"{seconds:.2f}" for seconds in (two_core_seconds, cpu_seconds, gpu_seconds))
    return *times, f"{np.mean(classes == expected):.4%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pixels", type=int, default=10**7)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, metavar="SCENE:PROTOCOL")
    arguments = parser.parse_args()

    cpu_columns = "2 cores, s", f"{get_thread_count()} cores, s"
    print_header("scene", "labels", "method", *cpu_columns, "GPU, s", "same labels")
    for workload in arguments.workloads:
        name, protocol = workload.split(":")
        cube, labels = load_cube(name), load_draws(name, protocol)[0][0]
        scene = make_mosaic(cube, arguments.pixels)
        for model in (hm.SpatialBoost(), hm.PixelClassifier()):
            cells = compare_devices(model.fit(cube, labels), scene)
            print_row(name, protocol, type(model).__name__, *cells)


if __name__ == "__main__":
    main()
