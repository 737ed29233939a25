"""Time windowed reads, against rasterio on one open file, and the writing of maps.

python benchmarks/files.py [--copies 4] [--only envi-bsq]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import load_cube, measure_time, print_header, print_row

import hypermargin as hm
from hypermargin.core.windows import Window
from hypermargin.io.drivers.gdal import open_dataset, to_ranges
from hypermargin.io.drivers.stores import split_window
from hypermargin.io.maps import open_layers_writer

LAYOUTS = {
    "envi-bsq": {"driver": "ENVI", "interleave": "bsq"},
    "envi-bip": {"driver": "ENVI", "interleave": "bip"},
    "tiff-strips": {"driver": "GTiff"},
    "tiff-strips-deflate": {"driver": "GTiff", "compress": "deflate"},
    "tiff-tiles-deflate": {"driver": "GTiff", "compress": "deflate", "tiled": True},
}


def read_with_rasterio(path, windows):
    with open_dataset(path) as dataset:
        for window in windows:
            np.ascontiguousarray(np.moveaxis(dataset.read(window=to_ranges(window)), 0, 2))


def write_probabilities(path, scene, windows):
    with open_layers_writer(path, scene.grid, list("abcdefghi")) as write_window:
        for window in windows:
            write_window(window, np.random.default_rng(0).random((*window.shape, 9), np.float32))


def benchmark_layout(layout, cube, directory):
    path = Path(directory, "scene.img" if layout.startswith("envi") else "scene.tif")
    size = dict(zip(("height", "width", "count"), cube.shape, strict=True))
    with open_dataset(path, "w", dtype=cube.dtype, **size, **LAYOUTS[layout]) as dataset:
        dataset.write(np.moveaxis(cube, 2, 0))
    windows = split_window(Window.from_shape(cube.shape), 400, 400)
    open_seconds, scene = measure_time(lambda: hm.read_scene(path))
    read_seconds, _ = measure_time(lambda: [scene.read(window).shape for window in windows], 2)
    rasterio_seconds, _ = measure_time(lambda: read_with_rasterio(path, windows), 2)
    write_seconds, _ = measure_time(
        lambda: write_probabilities(Path(directory, "p.tif"), scene, windows)
    )
    print_row(
        layout,
        *(
            f"{seconds:.2f}"
            for seconds in (open_seconds, read_seconds, rasterio_seconds, write_seconds)
        ),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=4, help="copies of Pavia, side by side")
    parser.add_argument("--only", choices=LAYOUTS)
    options = parser.parse_args()
    mosaic = np.tile(load_cube("pavia_university"), (1, options.copies, 1))
    print_header("layout", "open (s)", "read tiles (s)", "rasterio (s)", "write 9 layers (s)")
    for layout in [options.only] if options.only else LAYOUTS:
        with tempfile.TemporaryDirectory() as directory:
            benchmark_layout(layout, mosaic, directory)
