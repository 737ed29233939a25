"""Time the default map beside scikit-learn's RandomForestClassifier(100, n_jobs=-1).

python benchmarks/forest.py [predict] [job] [--scenes NAME...]

predict  `predict` on a mosaic of about 600,000 pixels
job      `hm.classify` with its estimate, against the forest's four folds, final fit and map

Each time is the fastest of three, and the two methods alternate.
"""

import argparse

import numpy as np
import suite
from common import (
    compute_geometric_mean,
    load_cube,
    load_draws,
    measure_time,
    print_header,
    print_row,
)
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import hypermargin as hm

# A protocol's first draw, or all the ground truth.
WORKLOADS = [
    ("north_carolina", "fixed"),
    ("gewata", "fields"),
    ("chiapas_1999", "fields"),
    ("hong_kong_2013", "all"),
    ("amazon_sentinel2", "all"),
    ("salami_day06", "fields"),
    ("slovenia_stack", "all"),
    ("pavia_university", "polygons"),
    ("pavia_university", "fixed_3921"),
    ("indian_pines", "per_class_30"),
]
MOSAIC_PIXELS, REPEATS = 600_000, 3


def load_workload(scene, protocol):
    cube = load_cube(scene)
    labels = suite.load_truth(scene) if protocol == "all" else load_draws(scene, protocol)[0][0]
    return cube, labels * np.isfinite(cube).all(axis=2)


def make_forest():
    return RandomForestClassifier(100, n_jobs=-1, random_state=0)


def map_with_forest(forest, cube):
    valid_mask = np.isfinite(cube).all(axis=2)
    if valid_mask.all():
        return forest.predict(cube.reshape(-1, cube.shape[2])).reshape(valid_mask.shape)
    classes = np.zeros(valid_mask.shape, int)
    classes[valid_mask] = forest.predict(cube[valid_mask])
    return classes


def time_alternately(*functions):
    rounds = [[measure_time(function)[0] for function in functions] for _ in range(REPEATS)]
    return np.min(rounds, axis=0)


def time_prediction(cube, labels):
    """Return our and the forest's µs a pixel."""
    side = MOSAIC_PIXELS**0.5
    down = max(1, round(side / cube.shape[0]))
    across = max(1, round(MOSAIC_PIXELS / (down * labels.size)))
    mosaic = np.tile(cube, (down, across, 1))
    model = hm.SpatialBoost().fit(cube, labels)
    forest = make_forest().fit(cube[labels > 0], labels[labels > 0])
    times = time_alternately(lambda: model.predict(mosaic), lambda: map_with_forest(forest, mosaic))
    return 1e6 * times / (down * across * labels.size)


def time_job(cube, labels):
    """Return our and the forest's seconds."""

    def run_forest_job():
        X, y = cube[labels > 0], labels[labels > 0]
        cross_val_predict(make_forest(), X, y, cv=StratifiedKFold(4, shuffle=True, random_state=0))
        map_with_forest(make_forest().fit(X, y), cube)

    return time_alternately(lambda: hm.classify(cube, labels), run_forest_job)


def main():
    parts = {"predict": (time_prediction, "µs a pixel"), "job": (time_job, "seconds")}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--scenes", nargs="+", help="only the workloads of these scenes")
    arguments = parser.parse_args()
    selected = [parts[name] for name in arguments.parts or parts]
    columns = [name for _, unit in selected for name in (unit, "forest", "ratio")]
    print_header("scene", "labels", "bands", "classes", *columns)
    ratios = []
    for scene, protocol in WORKLOADS:
        if arguments.scenes and scene not in arguments.scenes:
            continue
        cube, labels = load_workload(scene, protocol)
        times = [function(cube, labels) for function, _ in selected]
        ratios.append([forest_time / own_time for own_time, forest_time in times])
        cells = [x for a, b in times for x in (f"{a:.2f}", f"{b:.2f}", f"{b / a:.1f}×")]
        counts = f"{np.count_nonzero(labels):,}, `{protocol}`", cube.shape[2]
        print_row(f"`{scene}`", *counts, len(np.unique(labels[labels > 0])), *cells)
    means = [compute_geometric_mean(column) for column in np.transpose(ratios)]
    print_row("geometric mean", "", "", "", *(x for m in means for x in ("", "", f"{m:.1f}×")))


if __name__ == "__main__":
    main()
