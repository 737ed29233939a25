"""Compare AdditiveSVC with InterpretML's Explainable Boosting Machine, on the same folds.

python benchmarks/additive.py [accuracy] [large] [scaling] [pairs] [--sets NAME...] [--repeats N]
"""

import argparse
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from common import compute_geometric_mean, load_table, measure_time, print_header, print_row
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

import hypermargin as hm

SMALL_DATASETS = [
    *["ionosphere", "bupa", "pima", "hepatitis", "australian"],
    *["wdbc", "german", "heart", "spambase", "thyroid_sick"],
]
LARGE_DATASETS = ["physionet2012_a", "support2", "bank_semicolons", "magic", "adult"]
PAIR_DATASETS = [*SMALL_DATASETS, "bank_semicolons", "magic", "adult"]
THESIS_GINI = {"ionosphere": 0.896, "bupa": 0.570, "pima": 0.675, "hepatitis": 0.638}


def make_ebm(**parameters):
    from interpret.glassbox import ExplainableBoostingClassifier

    warnings.filterwarnings("ignore", "Missing values detected")
    return ExplainableBoostingClassifier(**parameters or {"interactions": 0, "n_jobs": 2})


def make_thesis_model():
    return hm.AdditiveSVC(n_knots=4, n_rounds=5, loss="proximal")


def cross_validate(make_model, X, y, folds):
    """Return the means over `folds` of Gini, accuracy, average accuracy and fit seconds."""
    results = []
    for train, test in folds:
        seconds, model = measure_time(partial(make_model().fit, X.iloc[train], y[train]))
        risks = model.predict_proba(X.iloc[test])[:, 1]
        labels = model.classes_[(risks > 0.5).astype(int)]
        gini = 2 * roc_auc_score(y[test], risks) - 1
        accuracies = accuracy_score(y[test], labels), balanced_accuracy_score(y[test], labels)
        results.append([gini, *accuracies, seconds])
    return np.mean(results, axis=0)


def make_repeated_folds(y, n_folds, repeats):
    splitters = [
        StratifiedKFold(n_folds, shuffle=True, random_state=seed) for seed in range(repeats)
    ]
    return [fold for splitter in splitters for fold in splitter.split(y, y)]


def benchmark_accuracy(names, n_folds, repeats):
    X, y = load_table("heart")
    for make_model in (hm.AdditiveSVC, make_ebm):  # compile the kernels and start EBM's workers
        make_model().fit(X, y)
    print_header(
        *["set", "thesis, published", "thesis's settings", "default", "EBM"],
        *["accuracy", "average accuracy", "fit, s", "EBM's fit, s", "speed-up"],
    )
    ginis, ratios = [], []
    for name in names:
        X, y = load_table(name)
        folds = make_repeated_folds(y, n_folds, repeats)
        factories = make_thesis_model, hm.AdditiveSVC, make_ebm
        thesis, default, ebm_result = (
            cross_validate(make_model, X, y, folds) for make_model in factories
        )
        ginis.append([thesis[0], default[0], ebm_result[0]])
        ratios.append(ebm_result[3] / default[3])
        cells = [f"{value:.3f}" for value in (*ginis[-1], *default[1:], ebm_result[3])]
        print_row(name, THESIS_GINI.get(name, ""), *cells, f"{ratios[-1]:.0f}×")
    means = [f"{value:.4f}" for value in np.mean(ginis, axis=0)]
    print_row("mean", "", *means, "", "", "", "", f"{compute_geometric_mean(ratios):.0f}×")


def benchmark_pairs(names):
    """Compare pair terms with EBM's defaults, by AUC and by CPU time on one thread each."""
    factories = [
        partial(hm.AdditiveSVC, n_jobs=1),
        partial(hm.AdditiveSVC, interactions="auto", n_jobs=1),
        partial(make_ebm, n_jobs=1),
    ]
    factories[1]().fit(*load_table("heart"))  # load the kernels
    print_header("set", "no pairs", "pairs", "EBM", "fit, s", "EBM's fit, s", "speed-up")
    results = []
    for name in names:
        X, y = load_table(name)
        aucs, seconds = [], []
        folds = make_repeated_folds(y, 5, 1)[: 2 if len(y) > 30_000 else 5]  # EBM is slow
        for make_model in factories:
            start = time.process_time()
            with threadpool_limits(1):
                gini = cross_validate(make_model, X, y, folds)[0]
            aucs.append((gini + 1) / 2)
            seconds.append((time.process_time() - start) / len(folds))
        results.append([*aucs, seconds[2] / seconds[1]])
        times = (f"{value:.2f}" for value in seconds[1:])
        print_row(name, *(f"{auc:.4f}" for auc in aucs), *times, f"{results[-1][3]:.0f}×")
    *means, ratios = np.transpose(results)
    ratio = compute_geometric_mean(ratios)
    print_row("mean", *(f"{aucs.mean():.4f}" for aucs in means), "", "", f"{ratio:.0f}×")


def fit_synthetic(n_rows, n_variables=50):
    """Return the fit seconds, and the process's peak memory in GB, including the table."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_variables))
    score = sum(np.sin(X[:, j] * (1 + j % 3)) / (1 + j / 5) for j in range(n_variables))
    y = score + rng.logistic(size=n_rows) > 0
    hm.AdditiveSVC().fit(X[:100], y[:100])
    seconds, _ = measure_time(lambda: hm.AdditiveSVC().fit(X, y))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def benchmark_scaling(max_rows):
    print_header("rows of 50 variables", "fit, s", "µs a row", "peak memory, GB")
    for n_rows in (max_rows // 16, max_rows // 4, max_rows):
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            seconds, peak = executor.submit(fit_synthetic, n_rows).result()
        print_row(f"{n_rows:,}", f"{seconds:.1f}", f"{1e6 * seconds / n_rows:.1f}", f"{peak:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=["accuracy", "large", "pairs", "scaling"])
    parser.add_argument("--sets", nargs="+", help="tables to use instead of the defaults")
    parser.add_argument("--repeats", type=int, default=1, help="shuffles of the folds")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    options.parts = options.parts or ["accuracy", "large", "scaling"]
    if "accuracy" in options.parts:
        benchmark_accuracy(options.sets or SMALL_DATASETS, 10, options.repeats)
    if "large" in options.parts:
        benchmark_accuracy(options.sets or LARGE_DATASETS, 5, options.repeats)
    if "pairs" in options.parts:
        benchmark_pairs(options.sets or PAIR_DATASETS)
    if "scaling" in options.parts:
        benchmark_scaling(options.rows)


if __name__ == "__main__":
    main()
