"""Time commands on large scenes, from file to file, each in a process of its own.

python benchmarks/large_scene.py [sentinel] [hyperspectral] [sparse] [cores] [--directory DIRECTORY]

sentinel       10,980² pixels of ten compressed bands: noisy copies of the Amazon scene
hyperspectral  4 GB: 48 copies of Pavia University, as uncompressed float32
sparse         162 labels on 40,000² pixels; and a scene with data in 0.1% of its pixels
cores          one and all cores, as threads and as Dask workers

`--directory` needs 5 GB of free space.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import suite
from common import load_cube, load_draws, print_header, print_row
from rasterio.windows import Window

import hypermargin as hm
from hypermargin.core.threads import get_thread_count
from hypermargin.io.drivers.gdal import GdalStore

GRID = {"crs": "EPSG:32632", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 5_000_000)}
COMPRESSED = {"compress": "deflate", "predictor": 2, "zlevel": 1, "num_threads": "all_cpus"}
TILED = {"tiled": True, "blockxsize": 512, "blockysize": 512}


def create_raster(path, shape, count, dtype, **options):
    size = {"height": shape[0], "width": shape[1], "count": count, "dtype": dtype}
    return rasterio.open(path, "w", "GTiff", bigtiff="if_safer", **size, **GRID, **options)


def write_scene(directory, cube, labels, shape, dtype, **options):
    """Write copies of `cube`, with noise if they are compressed, and `labels` in the first."""
    paths, rng = (directory / "scene.tif", directory / "labels.tif"), np.random.default_rng(0)
    bands = np.moveaxis(cube, 2, 0).astype(dtype)[:, :, np.arange(shape[1]) % cube.shape[1]]
    with create_raster(paths[0], shape, len(bands), dtype, **options) as file:
        for top in range(0, shape[0], 512):
            chunk = bands[:, np.arange(top, min(top + 512, shape[0])) % len(cube)]
            if "compress" in options:
                chunk += rng.integers(0, 16, chunk.shape, dtype)
            file.write(chunk, window=Window(0, top, shape[1], chunk.shape[1]))
    with create_raster(paths[1], shape, 1, "uint8", **TILED, **COMPRESSED) as file:
        file.write(labels.astype("uint8"), 1, window=Window(0, 0, *labels.shape[::-1]))
    return paths


def measure_command(*arguments, environment=None):
    """Run a hypermargin command, and return its seconds and peak resident memory in GB."""
    # A child inherits its parent's peak memory, so a small intermediate process starts it.
    wrapper_script = (
        "import resource, subprocess, sys\n"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-m", "hypermargin", *map(str, arguments), "--overwrite"]
    start = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", wrapper_script, *command], env=os.environ | (environment or {})
    )
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, int(output) * unit_bytes / 1e9


def print_job(name, scene, labels, *options):
    output = scene.with_name("map.tif")
    seconds, memory = measure_command("classify", scene, "--labels", labels, "-o", output, *options)
    with rasterio.open(output) as file:
        pace = 1e6 * seconds / (file.width * file.height)
    print_row(name, f"{seconds:.1f}", f"{pace:.2f}", f"{memory:.2f}")


def count_decodes(scene, labels):
    """Return the pixels that `hm.classify` decodes, as a multiple of the scene's."""
    with rasterio.open(scene) as file:
        pixel_count = file.width * file.height
    decode_window, fractions = GdalStore.read, []

    def record_window(store, window, bands):
        if len(bands) > 1:  # the labels have one band
            fractions.append(np.prod(window.shape) / pixel_count)
        return decode_window(store, window, bands)

    GdalStore.read = record_window
    hm.classify(scene, labels)
    GdalStore.read = decode_window
    return sum(fractions)


def load_amazon():
    return 10_000 * load_cube("amazon_sentinel2")[..., 1:11], suite.load_truth("amazon_sentinel2")


def benchmark_sentinel(directory):
    paths = write_scene(directory, *load_amazon(), (10_980,) * 2, "uint16", **TILED, **COMPRESSED)
    print_job("Sentinel-2 size", *paths)
    print_job("the same, with the context: `--smoothing 1`", *paths, "--smoothing", "1")
    print(f"It is decoded {count_decodes(*paths):.2f} times.", file=sys.stderr)


def benchmark_hyperspectral(directory):
    labels = load_draws("pavia_university", "fixed_3921")[0][0]
    cube, shape = load_cube("pavia_university"), np.multiply(labels.shape, (6, 8)).tolist()
    print_job(
        "48 Pavias, 4 GB", *write_scene(directory, cube, labels, shape, "float32", tiled=True)
    )


def benchmark_sparse(directory):
    (cube, truth), scene, labels = load_amazon(), directory / "scene.tif", directory / "labels.tif"
    bands = np.moveaxis(cube, 2, 0).astype("uint16")
    indices = np.random.default_rng(0).choice(np.flatnonzero(truth), 162, replace=False)
    points = np.where(np.isin(np.arange(truth.size), indices).reshape(truth.shape), truth, 0)
    for side in (40_000, 7600):
        for path, values in (scene, bands), (labels, points[None].astype("uint16")):
            options = {"nodata": 0, "sparse_ok": True, **TILED, **COMPRESSED}
            with create_raster(path, (side, side), len(values), "uint16", **options) as file:
                file.write(values, window=Window(side // 2, side // 2, *truth.shape[::-1]))
        if side == 40_000:
            arguments = scene, "--labels", labels, "--save-model", directory / "model.hm"
            seconds, memory = measure_command("classify", *arguments, "--no-estimate")
            print_row("162 labels on 40,000² pixels, no map", f"{seconds:.1f}", "", f"{memory:.2f}")
        else:
            print_job("data in 0.1% of 7,600² pixels", scene, labels)


def benchmark_cores(directory):
    from distributed import LocalCluster

    scene, labels = write_scene(directory, *load_amazon(), (3000, 3000), "uint16", **TILED)
    model, arguments = directory / "model.hm", [scene, "-o", directory / "map.tif"]
    hm.classify(scene, labels, save_model=model, smoothing=1, keep_map=False, estimate=False)
    for count in (1, get_thread_count()):
        limit = {"OMP_NUM_THREADS": str(count)}
        run_locally = partial(measure_command, "predict", model, *arguments, environment=limit)
        results = {"threads": min(run_locally() for _ in range(2))}
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=count, **options) as cluster:
            command = "predict", model, *arguments, "--scheduler", cluster.scheduler_address
            results["Dask workers"] = min(measure_command(*command) for _ in range(2))
        for name, (seconds, _) in results.items():
            print_row(f"3,000², {name}: {count}", f"{seconds:.1f}", f"{seconds / 9:.2f}", "")


def main():
    parts = {
        "sentinel": benchmark_sentinel,
        "hyperspectral": benchmark_hyperspectral,
        "sparse": benchmark_sparse,
        "cores": benchmark_cores,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--directory", help="the directory for temporary files")
    arguments = parser.parse_args()
    hm.classify(*load_amazon(), smoothing=1)  # compiles
    print_header("job", "seconds", "µs a pixel", "peak GB")
    for name in arguments.parts or parts:
        with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
            parts[name](Path(directory))


if __name__ == "__main__":
    main()
