"""Compare the accuracy that `classify` estimates, and its intervals, with that on test labels.

python benchmarks/estimate.py [SCENE:PROTOCOL...] [--method NAME] [--draws N]

Without jobs it runs the suite's draws, and those of scattered points that papers use.
"""

import argparse

import numpy as np
import suite
from common import load_cube, load_draws, print_header, print_row

import hypermargin as hm
from hypermargin.evaluation.metrics import compute_confusion

POINT_DRAW_COUNTS = {
    ("indian_pines", "per_class_30"): 10,
    ("indian_pines", "fields"): 10,
    ("pavia_university", "per_class_30"): 3,
    ("pavia_university", "fixed_3921"): 1,
    ("enmap_potsdam", "per_class_30"): 3,
}


def measure_draw(cube, train, test, method):
    """Return the (true value, estimate, low, high) of overall accuracy, and of each class's."""
    result = hm.classify(cube, train, method=method)
    accuracy, is_tested = result.accuracy, (test > 0) & (result.map > 0)
    estimated = accuracy.confusion
    confusion = compute_confusion(test[is_tested], result.map[is_tested], estimated.classes)
    indices = np.searchsorted(confusion.classes, estimated.classes)
    classes = np.r_[
        np.c_[
            confusion.producers_accuracy[indices],
            estimated.producers_accuracy,
            accuracy.producers_intervals,
        ],
        np.c_[
            confusion.users_accuracy[indices], estimated.users_accuracy, accuracy.users_intervals
        ],
    ]
    overall = [confusion.overall_accuracy, accuracy.overall_accuracy, *accuracy.interval]
    return overall, classes[np.isfinite(classes).all(axis=1)]


def print_summary(name, rows):
    truth, estimate, low, high = 100 * np.transpose(rows)
    covered_count = np.sum((low <= truth) & (truth <= high))
    metrics = truth.mean(), estimate.mean(), np.median(high - low)
    print_row(name, *(f"{value:.1f}" for value in metrics), f"{covered_count} of {len(rows)}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", metavar="SCENE:PROTOCOL")
    parser.add_argument("--method", default="spatialboost")
    parser.add_argument("--draws", type=int)
    args = parser.parse_args()
    counts = dict.fromkeys(suite.load_baselines(), suite.SUITE_DRAW_COUNT) | POINT_DRAW_COUNTS
    if args.jobs:
        counts = dict.fromkeys(tuple(job.split(":")) for job in args.jobs)

    print_header("draws", "test (%)", "estimate (%)", "median width", "intervals that hold")
    all_overall, all_classes = [], []
    for (scene, protocol), count in counts.items():
        cube, draws = load_cube(scene), load_draws(scene, protocol)[: args.draws or count]
        overall, classes = zip(*(measure_draw(cube, *d, args.method) for d in draws), strict=True)
        print_summary(f"`{scene}`, `{protocol}`", overall)
        all_overall += overall
        all_classes += classes
    print_summary("all draws", all_overall)
    print_summary("their classes, producer's and user's", np.concatenate(all_classes))


if __name__ == "__main__":
    main()
