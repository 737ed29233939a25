"""Time every public estimator and command on a tiny, a typical and a ten times larger input.

The inputs are synthetic, and nothing was tuned on them. Commands run in separate processes, so
their times include interpreter start-up.

python benchmarks/sizes.py [estimators] [commands]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import measure_time, print_header, print_row
from large_scene import measure_command
from scipy.spatial import KDTree
from sklearn.datasets import make_classification

import hypermargin as hm
from hypermargin import clinical

ROW_COUNTS = (100, 2_000, 20_000)
SCENE_SIZES = ((30, 5), (200, 30), (632, 300))  # side in pixels, and labels per class (of six)


def make_table(row_count):
    X, y = make_classification(row_count, 20, n_informative=8, flip_y=0.05, random_state=row_count)
    return pd.DataFrame((X - X.mean(0)) / X.std(0)).add_prefix("x"), y


def make_scene(side, per_class, bands=60):
    """Make a cube of noisy fields of about 300 pixels, its training labels and its ground truth."""
    rng = np.random.default_rng(side)
    centres = rng.uniform(0, side, (max(12, side**2 // 300), 2))
    fields = KDTree(centres).query(np.indices((side, side)).transpose(1, 2, 0))[1]
    classes = np.arange(len(centres)) % 6 + 1
    spectra = rng.normal(size=(7, bands))[classes] + rng.normal(size=(len(centres), bands))
    cube = spectra.cumsum(axis=1)[fields] + rng.normal(0, 8, (side, side, bands))
    truth, labels = classes[fields], np.zeros((side, side), np.uint8)
    for code in range(1, 7):
        labels.flat[rng.choice(np.flatnonzero(truth == code), per_class)] = code
    return (3000 + 20 * cube).astype(np.float32), labels, truth.astype(np.uint8)


def measure_and_format_time(function):
    first_seconds = measure_time(function)[0]
    min_seconds = (
        min(first_seconds, measure_time(function)[0]) if first_seconds < 3 else first_seconds
    )
    return f"{float(f'{min_seconds:.2g}'):g}"


def benchmark_estimators():
    print_header("fit and predict, s", *(f"{row_count:,} rows" for row_count in ROW_COUNTS))
    tables = [make_table(row_count) for row_count in ROW_COUNTS]
    estimator_classes = (
        hm.SVC,
        hm.NuSVC,
        hm.SVR,
        hm.NuSVR,
        hm.OneClassSVM,
        hm.SVCCV,
        hm.ProximalSVC,
        hm.ReducedSVC,
        hm.AdaBoostSVC,
        hm.AdditiveSVC,
    )
    for estimator_class in (*estimator_classes, hm.SubsetSelector):
        method_name = "transform" if estimator_class is hm.SubsetSelector else "predict"
        functions = [
            lambda d=data, k=estimator_class, u=method_name: getattr(k().fit(*d), u)(d[0])
            for data in tables
        ]
        functions[1]()
        print_row(
            f"`{estimator_class.__name__}`",
            *(measure_and_format_time(function) for function in functions),
        )

    print_header("`fit_predict`, s", *(f"{side}², {6 * n:,} labels" for side, n in SCENE_SIZES))
    scenes = [make_scene(*size)[:2] for size in SCENE_SIZES]
    models = {
        "SpatialBoost()": hm.SpatialBoost(),
        "PixelClassifier()": hm.PixelClassifier(),
        "ClassicSpatialBoost()": hm.ClassicSpatialBoost(),
        "SpatialBagging(SpatialBoost(), n_bags=3)": hm.SpatialBagging(hm.SpatialBoost(), n_bags=3),
    }
    for name, model in models.items():
        functions = [lambda d=data, m=model: m.fit_predict(*d) for data in scenes]
        functions[0]()
        print_row(f"`{name}`", *(measure_and_format_time(function) for function in functions))


def prepare_commands(directory, row_count, size):
    X, y = make_table(row_count)
    X.assign(outcome=y).to_csv(directory / "table.csv", index=False)
    cube, labels, truth = make_scene(*size)
    for name, array in ("cube", cube), ("labels", labels), ("truth", truth):
        np.save(directory / f"{name}.npy", array)
    hm.sample(directory / "truth.npy", directory / "points.csv", count=size[0] * 3)
    points = pd.read_csv(directory / "points.csv")
    points["reference_class"] = truth[points["row"], points["column"]]
    points.to_csv(directory / "points.csv", index=False)
    make_patients(row_count).to_csv(directory / "patients.csv", index=False)
    lines = {
        "classify": "classify @cube.npy --labels @labels.npy -o @map.tif --save-model @scene.hm",
        "predict, scene": "predict @scene.hm @cube.npy -o @map.tif",
        "classify --suggest": "classify @cube.npy --labels @labels.npy -o @map.tif "
        "--suggest @next.csv",
        "sample": "sample @map.tif --count 90 -o @sample.csv",
        "assess, map": "assess @truth.npy --reference @points.csv",
        "evaluate": "evaluate @cube.npy --labels @truth.npy --protocol per_class_10 --repeats 2",
        "select, scene": "select @cube.npy --labels @labels.npy --count 10",
        "fit": "fit @table.csv --target outcome -o @table.hm",
        "predict, table": "predict @table.hm @table.csv -o @risks.csv",
        "assess, table": "assess @table.hm --reference @table.csv",
        "select, table": "select @table.csv --target outcome",
        "score": "score mpm2 @patients.csv -o @scores.csv",
        "info": "info @cube.npy",
    }
    return {
        name: [directory / token[1:] if token[0] == "@" else token for token in line.split()]
        for name, line in lines.items()
    }


def make_patients(row_count):
    rng = np.random.default_rng(row_count)
    flags = {name: rng.choice(["yes", "no"], row_count) for name in clinical.COLUMNS["mpm2"]}
    measurements = {
        name: rng.integers(50, 99, row_count) for name in ("age", "heart_rate", "systolic_pressure")
    }
    return pd.DataFrame(flags | measurements | {"admission": "medical"})


def benchmark_commands():
    results = {}
    for row_count, size in zip(ROW_COUNTS, SCENE_SIZES, strict=True):
        with tempfile.TemporaryDirectory() as directory:
            for name, arguments in prepare_commands(Path(directory), row_count, size).items():
                if name not in results:
                    measure_command(*arguments)  # compiles
                results.setdefault(name, []).append(
                    "{:.1f} s, {:.2f} GB".format(*measure_command(*arguments))
                )
    print_header("command", "tiny", "usual", "ten times larger")
    for name, cells in results.items():
        print_row(name, *cells)
    help_command = [sys.executable, "-m", "hypermargin", "--help"]
    print(f"\n--help: {measure_time(lambda: subprocess.check_output(help_command), 5)[0]:.2f} s")


if __name__ == "__main__":
    benchmarks = {"estimators": benchmark_estimators, "commands": benchmark_commands}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
