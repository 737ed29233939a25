"""Data loading, timing and Markdown table output for the benchmarks."""

import argparse
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import scipy.io

DATA_DIRECTORY = Path(
    os.environ.get("HYPERMARGIN_DATA", Path(__file__).parents[2] / "shared" / "data")
)


def exit_without_data(description):
    sys.exit(f"{description} is absent. Set HYPERMARGIN_DATA; see docs/data.md.")


def has_data(*components):
    return DATA_DIRECTORY.joinpath(*components).exists()


def get_data_path(*components):
    """Return a path in the data directory, or exit with status 1 if it does not exist."""
    path = DATA_DIRECTORY.joinpath(*components)
    if not path.exists():
        exit_without_data(path)
    return path


def read_mat(scene, file_name):
    arrays = scipy.io.loadmat(get_data_path("scenes", scene, file_name))
    return next(value for key, value in arrays.items() if not key.startswith("__"))


def load_cube(scene):
    """Load a scene as float32 (rows, cols, bands), with NaN for nodata and no empty bands."""
    if has_data("scenes", scene, "cube.mat"):
        return np.ascontiguousarray(read_mat(scene, "cube.mat"), dtype=np.float32)
    with rasterio.open(get_data_path("scenes", scene, "cube.tif")) as file:
        cube = file.read(masked=True).astype(np.float32).filled(np.nan)
    return np.ascontiguousarray(np.moveaxis(cube[np.isfinite(cube).any(axis=(1, 2))], 0, -1))


def load_draws(scene, protocol):
    """Load the (train, test) label maps of each draw."""
    path = get_data_path("scenes", scene, "draws.npz")
    with np.load(path) as draws:
        if f"{protocol}_train" not in draws:
            exit_without_data(f"The protocol {protocol} of {path}")
        return list(zip(draws[f"{protocol}_train"], draws[f"{protocol}_test"], strict=True))


def load_table(name):
    """Load a table's inputs and target."""
    extension = ".csv.gz" if has_data("tables", f"{name}.csv.gz") else ".csv"
    path = get_data_path("tables", name + extension)
    table = pd.read_csv(path, sep=";" if name.endswith("semicolons") else ",")
    return table.iloc[:, :-1], table.iloc[:, -1].to_numpy()


def measure_time(function, repeats=1):
    """Return the minimum seconds of `repeats` calls of `function`, and its last result."""
    min_seconds = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        min_seconds = min(min_seconds, time.perf_counter() - start)
    return min_seconds, result


def run_parts(description, **parts):
    """Call the functions `parts` that the command line names, or all of them."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", choices=parts)
    for name in parser.parse_args().parts or parts:
        parts[name]()


def compute_geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def print_header(*columns):
    print()
    print_row(*columns)
    print("|" + "---|" * len(columns))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
