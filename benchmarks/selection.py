"""Feature selection: speed against mlxtend, pruning, and the accuracy of the selected subsets.

python benchmarks/selection.py [speed] [pruning] [madelon] [pavia] [--draws N] [--small]
"""

import argparse
import math
import warnings

import joblib
import numpy as np
from common import (
    get_data_path,
    load_cube,
    load_draws,
    load_table,
    measure_time,
    print_header,
    print_row,
    read_mat,
)
from sklearn import svm
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import hypermargin as hm
from hypermargin.selection.registry import CRITERIA, make_criterion

N_JOBS = 2


def patch_mlxtend():
    """Work around mlxtend's string comparison, which orders scikit-learn 1.10 before 1.4."""
    from mlxtend.feature_selection import utilities

    utilities.sklearn_version = "1.4"


def benchmark_speed(args):
    """Time forward selection of 10 of 200 Indian Pines bands, on 500 pixels and 5 fixed folds."""
    from mlxtend.feature_selection import SequentialFeatureSelector

    truth = read_mat("indian_pines", "truth.mat")
    rows = np.random.default_rng(0).permutation(np.count_nonzero(truth))[:500]
    X, y = scale(load_cube("indian_pines")[truth > 0][rows].astype(float)), truth[truth > 0][rows]
    X, n_features = (X[:, ::25], 2) if args.small else (X, 10)
    warnings.filterwarnings("ignore", "The least populated class")
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))

    def score_subset(estimator, bands):
        return cross_val_score(estimator, X[:, list(bands)], y, cv=folds).mean()

    def measure_mlxtend(estimator):
        def fit_selector(X, n_features):
            selector = SequentialFeatureSelector(estimator, n_features, cv=folds, n_jobs=N_JOBS)
            with joblib.parallel_config("loky", initializer=patch_mlxtend):
                return selector.fit(X, y)

        fit_selector(X[:, :4], 1)  # starts the worker processes
        seconds, selector = measure_time(lambda: fit_selector(X, n_features))
        return estimator, seconds, score_subset(estimator, selector.k_feature_idx_)

    def measure_criterion(criterion, estimator):
        selector = hm.SubsetSelector(criterion, "forward", n_features, folds, N_JOBS)
        seconds, _ = measure_time(lambda: selector.fit(X, y), repeats=2)
        return seconds, score_subset(estimator, selector.get_support(indices=True))

    def compare_criterion(name, criterion, baseline):
        estimator, baseline_seconds, baseline_score = baseline
        seconds, score = measure_criterion(criterion, estimator)
        times = f"{seconds:.3f}", f"{baseline_seconds:.1f}", f"{baseline_seconds / seconds:,.1f}×"
        print_row(name, estimator, *times, f"{score:.3f}", f"{baseline_score:.3f}")

    print("Both subsets are scored by mlxtend's estimator on the same folds.")
    print_header("criterion", "mlxtend's", "s", "mlxtend s", "ratio", "score", "mlxtend score")
    rbf, ridge = measure_mlxtend(svm.SVC(C=100)), measure_mlxtend(RidgeClassifier())
    compare_criterion("SVC()", hm.SVC(), measure_mlxtend(svm.SVC()))
    compare_criterion("SVC(C=100)", hm.SVC(C=100), rbf)
    compare_criterion(
        "SVC(C=100, gamma='auto')",
        hm.SVC(C=100, gamma="auto"),
        measure_mlxtend(svm.SVC(C=100, gamma="auto")),
    )
    compare_criterion("ProximalSVC(C=1)", hm.ProximalSVC(C=1), ridge)
    compare_criterion("proximal", "proximal", ridge)
    print_header("filter", "s", "score")
    for name in CRITERIA:
        if not make_criterion(name).held_out:
            seconds, score = measure_criterion(name, rbf[0])
            print_row(name, f"{seconds:.3f}", f"{score:.3f}")


def benchmark_pruning(args):
    X, y = load_table("wdbc")
    seconds, selector = measure_time(
        lambda: hm.SubsetSelector("scatter", "branch_and_bound", 10).fit(X, y)
    )
    fraction = selector.n_subsets_ / math.comb(30, 10)
    print_header("branch and bound", "subsets scored", "fraction of all", "s")
    print_row(
        "10 of 30 WDBC features", f"{selector.n_subsets_:,}", f"{fraction:.2%}", f"{seconds:.1f}"
    )


def benchmark_madelon(args):
    (X, y), validation = load_table("madelon"), load_table("madelon_valid")
    print_header("madelon: criterion", "features", "tuned RBF SVM on madelon_valid")
    for criterion, n_features in [
        ("joint_information", 20),
        ("joint_information", "auto"),
        ("proximal", 20),
    ]:
        selector = hm.SubsetSelector(criterion, n_features=n_features)
        model = make_pipeline(selector, StandardScaler(), hm.SVCCV()).fit(X, y)
        print_row(
            criterion, f"{selector.n_features_} ({n_features})", f"{model.score(*validation):.1%}"
        )


def benchmark_pavia(args):
    """Print overall accuracy on the 15 bands that `select` chooses from each training set."""
    cube = load_cube("pavia_university")
    evenly_spaced = np.linspace(0, cube.shape[2] - 1, 15).round().astype(int)

    def compute_accuracies(train, test):
        scene = get_data_path("scenes", "pavia_university", "cube.tif")
        selected = np.array(hm.select(scene, train, count=15, estimate=False).bands) - 1
        return [
            np.mean(method().fit_predict(cube[:, :, bands], train)[test > 0] == test[test > 0])
            for method in (hm.SpatialBoost, hm.PixelClassifier)
            for bands in (selected, evenly_spaced, slice(None))
        ]

    subsets = ("selected", "evenly spaced", "all")
    print_header("Pavia draw", *(f"{m}, {s}" for m in ("SpatialBoost", "SVM") for s in subsets))
    scores = []
    for draw, labels in enumerate(load_draws("pavia_university", "per_class_30")[: args.draws]):
        scores.append(compute_accuracies(*labels))
        print_row(draw, *(f"{score:.2%}" for score in scores[-1]))
    print_row("mean", *(f"{score:.2%}" for score in np.mean(scores, axis=0)))


BENCHMARKS = {
    "speed": benchmark_speed,
    "pruning": benchmark_pruning,
    "madelon": benchmark_madelon,
    "pavia": benchmark_pavia,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(BENCHMARKS))
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--small", action="store_true", help="time 2 of 8 bands, as a quick check")
    args = parser.parse_args()
    for name in args.parts or BENCHMARKS:
        BENCHMARKS[name](args)
