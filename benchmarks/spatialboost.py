"""Measure the default SpatialBoost on the accuracy suite, beside the strongest baseline.

python benchmarks/spatialboost.py [suite] [baselines] [dates] [--maps DIRECTORY]

suite      the 18 rows against their recorded baselines, the 12 classic rows, and the motorways
baselines  the 18 rows against the four baselines, fitted in this run
dates      other dates and scans of the suite's sites, which informed no design choice
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
import suite
from common import load_cube, load_draws, print_header, print_row

import hypermargin as hm
from hypermargin.evaluation.protocols import split_labels
from hypermargin.workflows.scene.methods import make_classifier

OTHER_DATES = [
    ("chiapas_2002", "fields"), ("hong_kong_2013", "fields"), ("salami_day01", "fields"),
    ("salami_day28", "fields"), ("slovenia_date2", "polygons"),
]  # fmt: skip
LEAD_COLUMNS = "overall", "worst row", "average", "thin"


def score_map(scene, class_map, test):
    return suite.compute_metric_weights(scene, test) @ (class_map == test)[test > 0]


def score_spatialboost(scene, draws):
    """Return (draws, 3) accuracies, and the mean confidence and smoothing."""
    cube, accuracies, statistics = load_cube(scene), [], []
    for train, test in draws:
        model = hm.SpatialBoost().fit(cube, train)
        probabilities = model.predict_proba(cube, train)
        accuracies.append(score_map(scene, model.classes_[probabilities.argmax(axis=2)], test))
        statistics.append([100 * np.nanmean(probabilities[test > 0].max(axis=1)), model.smoothing_])
    return np.array(accuracies), np.mean(statistics, axis=0)


@cache
def score_row(row):
    return score_spatialboost(row[0], suite.load_row_draws(row))


def score_baselines(scene, draws):
    """Return each metric's best mean of the SVM and the forest, with and without a 5×5 filter."""
    cube, accuracies = load_cube(scene), []
    for train, test in draws:
        maps = [make_classifier(name).fit_predict(cube, train) for name in ("svm", "forest")]
        maps += [hm.majority_filter(class_map, 5) for class_map in maps]
        accuracies.append([score_map(scene, class_map, test) for class_map in maps])
    return np.mean(accuracies, axis=0).max(axis=0)


def format_pair(accuracy, baseline):
    return "" if np.isnan(accuracy) else f"{accuracy:.1f} ({baseline:.1f})"


def print_comparison(accuracies, baselines):
    print_header("scene", "protocol", "overall", "average", "thin")
    leads = []
    for row, baseline in baselines.items():
        means = accuracies[row][: suite.SUITE_DRAW_COUNT].mean(axis=0)
        cells = [format_pair(*pair) for pair in zip(means, baseline, strict=True)]
        print_row(*(f"`{name}`" for name in row), *cells)
        leads.append(means - baseline)
    mean_baseline = np.nanmean(list(baselines.values()), axis=0)
    pairs = zip(mean_baseline + np.nanmean(leads, axis=0), mean_baseline, strict=True)
    print_row("mean", "", *(format_pair(*pair) for pair in pairs))
    print_header(*(f"lead: {name}" for name in LEAD_COLUMNS))
    print_row(*suite.format_leads(np.array(leads)))


def benchmark_suite():
    baselines = suite.load_baselines()
    accuracies = {row: score_row(row)[0] for row in baselines | suite.CLASSIC_ROWS}
    print_comparison(accuracies, baselines)

    changes = suite.compute_classic_changes(accuracies)
    print_header("scene", "protocol", "overall", "change", "average", "mean confidence")
    for row, change in zip(suite.CLASSIC_ROWS, changes, strict=True):
        overall, average, _ = accuracies[row].T
        spread = f" ± {overall.std():.1f}" * (len(overall) > 1)
        print_row(
            *(f"`{name}`" for name in row), f"{overall.mean():.1f}{spread}", f"{change:+.1f}",
            f"{average.mean():.1f}", f"{score_row(row)[1][0]:.1f}",
        )  # fmt: skip
    print_row("mean", "", "", f"{changes.mean():+.1f}", "", "")
    excess = [score_row(row)[1][0] - accuracies[row][:, 0].mean() for row in baselines]
    print(f"\nSuite rows' mean confidence minus accuracy: {np.round(sorted(excess))}")

    cube, motorways = load_cube(suite.MOTORWAY_SCENE), suite.trace_motorways()
    ((train, _),) = load_draws(suite.MOTORWAY_SCENE, "fixed")
    print_header("method", "motorway pixels mapped as developed", "isolated pixels")
    for method in ("spatialboost", "svm", "forest", "majority"):
        class_map = make_classifier(method).fit_predict(cube, train)
        recall = np.mean(class_map[motorways] == suite.MOTORWAY_CLASS)
        print_row(method, f"{recall:.0%}", f"{compute_isolated_fraction(class_map):.1%}")


def compute_isolated_fraction(class_map):
    """Return the fraction of the pixels whose four neighbours all have other classes."""
    centre = class_map[1:-1, 1:-1]
    sides = class_map[:-2, 1:-1], class_map[2:, 1:-1], class_map[1:-1, :-2], class_map[1:-1, 2:]
    return np.all(np.not_equal(sides, centre), axis=0)[centre > 0].mean()


def benchmark_baselines():
    rows = suite.load_baselines()
    print_comparison(
        {row: score_row(row)[0] for row in rows},
        {row: score_baselines(row[0], load_draws(*row)[: suite.SUITE_DRAW_COUNT]) for row in rows},
    )


def benchmark_dates():
    accuracies, baselines = {}, {}
    for row in OTHER_DATES:
        truth = suite.load_truth(row[0]) * np.isfinite(load_cube(row[0])).all(axis=2)
        draws = [split_labels(truth, row[1], seed) for seed in range(suite.SUITE_DRAW_COUNT)]
        accuracies[row] = score_spatialboost(row[0], draws)[0]
        baselines[row] = score_baselines(row[0], draws)
    print_comparison(accuracies, baselines)


def write_reports(directory):
    """Write a report of each suite row's first draw, with the map beside the false colour."""
    directory.mkdir(parents=True, exist_ok=True)
    for scene, protocol in suite.load_baselines():
        train, test = load_draws(scene, protocol)[0]
        report = directory / f"{scene}_{protocol}.html"
        hm.classify(load_cube(scene), train, test=test, report=report, overwrite=True)


if __name__ == "__main__":
    parts = {
        "suite": benchmark_suite,
        "baselines": benchmark_baselines,
        "dates": benchmark_dates,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--maps", type=Path, help="write a report of each suite row there")
    arguments = parser.parse_args()
    for name in arguments.parts or ["suite"]:
        parts[name]()
    if arguments.maps:
        write_reports(arguments.maps)
