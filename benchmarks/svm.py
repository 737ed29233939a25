"""Compare the SVM engine with scikit-learn and scikit-learn-intelex, on the same cores.

python benchmarks/svm.py [workloads] [others] [family] [probabilities] [grid] [large] [schemes]
"""

import multiprocessing
import resource
import time
from functools import partial

import numpy as np
import pandas as pd
from common import (
    compute_geometric_mean,
    load_cube,
    load_table,
    measure_time,
    print_header,
    print_row,
    read_mat,
    run_parts,
)
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import hypermargin as hm
from hypermargin.svm.multiclass import STRATEGIES


def import_libraries():
    from sklearnex import svm as intelex

    return svm, intelex, hm


def load_pixels(scene):
    pixels = load_cube(scene).astype(float)
    pixels = pixels.reshape(-1, pixels.shape[2])
    return (pixels - pixels.min(axis=0)) / np.ptp(pixels, axis=0)


def load_indian_pines(n):
    """Load `n` training pixels and labels, all pixels, and their test labels (0 if none)."""
    pixels, labels = load_pixels("indian_pines"), read_mat("indian_pines", "truth.mat").ravel()
    train = np.random.default_rng(0).permutation(np.flatnonzero(labels))[:n]
    return (
        pixels[train],
        labels[train],
        pixels,
        np.where(np.isin(range(len(labels)), train), 0, labels),
    )


def load_pavia():
    pixels = load_pixels("pavia_university")
    train, test = (read_mat("pavia_university", f"{n}.mat").ravel() for n in ("train", "test"))
    return pixels[train > 0], train[train > 0], pixels, test


def load_table_split(name, max_rows=None):
    inputs, target = load_table(name)
    X, y = pd.get_dummies(inputs).to_numpy(float), np.unique(target, return_inverse=True)[1] + 1
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[: 4 * len(y) // 5][:max_rows], order[4 * len(y) // 5 :]
    X = (X - X[train].mean(axis=0)) / np.maximum(X[train].std(axis=0), 1e-9)
    return X[train], y[train], X[test], y[test]


def measure_min_time(function, time_limit=1.5):
    """Return the minimum time of two or more calls within about `time_limit` s, and the result."""
    time.sleep(0.3)  # lets the previous library's spin-waiting threads block
    first_seconds, _ = measure_time(function)
    later_seconds, result = measure_time(function, int(np.clip(time_limit / first_seconds, 1, 200)))
    return min(first_seconds, later_seconds), result


def measure_estimator(SVC, data, parameters):
    X, y, X_test, _ = data
    fit_seconds, model = measure_min_time(lambda: SVC(**parameters).fit(X, y))
    predict_seconds, labels = measure_min_time(lambda: model.predict(X_test))
    return fit_seconds, predict_seconds, labels, model


def measure_matmul_rate():
    a = np.random.default_rng(0).random((3000, 3000), np.float32)
    b = a.copy()
    return 2 * 3000**3 / measure_min_time(lambda: a @ b)[0]


def format_times(seconds):
    return " / ".join(f"{float(f'{1e3 * value:.3g}'):g}" for value in seconds)


def compare_libraries(cases):
    rate, ratios = measure_matmul_rate(), []
    print_header(
        "workload", "fit, ms: scikit-learn / intelex / ours", "ratio",
        "predict, ms", "ratio", "share of product rate", "same labels",
    )  # fmt: skip
    for name, data, parameters in cases:
        *baselines, result = (
            measure_estimator(library.SVC, data, parameters) for library in import_libraries()
        )
        cells = []
        for step in (0, 1):
            ratios.append(min(baseline[step] for baseline in baselines) / result[step])
            times = format_times(measurement[step] for measurement in (*baselines, result))
            cells += [times, f"{ratios[-1]:.1f}×"]
        efficiency = 2 * data[2].size * len(result[3].support_) / result[1] / rate
        efficiency = "–" if parameters.get("kernel") == "linear" else f"{efficiency:.0%}"
        print_row(name, *cells, efficiency, f"{np.mean(result[2] == baselines[0][2]):.2%}")
    fit_ratio = compute_geometric_mean(ratios[::2])
    predict_ratio = compute_geometric_mean(ratios[1::2])
    print_row(
        "geometric mean", "", f"**{fit_ratio:.1f}×**", "", f"**{predict_ratio:.1f}×**", "", ""
    )
    print(f"\nFloat32 matrix product: {rate / 1e9:.0f} GFLOP/s")


def generate_workload_cases():
    for n in (500, 2500, 8000):
        yield f"Indian Pines {n:,}", load_indian_pines(n), {"C": 64, "gamma": 0.5}
    yield "Pavia", load_pavia(), {"C": 2048, "gamma": 1}
    for name in ("satimage", "spambase", "letter", "magic"):
        yield name, load_table_split(name), {"C": 10, "gamma": "auto"}


def generate_other_cases():
    for name in ("adult", "shuttle"):
        yield name, load_table_split(name), {"C": 10, "gamma": "auto"}
    yield "wdbc, 100 rows", load_table_split("wdbc", 100), {}
    X, y, X_test, y_test = load_table_split("satimage")
    yield "satimage, predicting one row", (X, y, X_test[:1], y_test[:1]), {"C": 10, "gamma": "auto"}
    for kernel in ("linear", "poly"):
        for name in ("satimage", "spambase", "magic"):
            yield f"{name}, {kernel}", load_table_split(name), {"kernel": kernel}


def benchmark_workloads():
    compare_libraries(generate_workload_cases())


def benchmark_other_cases():
    compare_libraries(generate_other_cases())


def generate_family_cases():
    """Yield each case's estimator, data and parameters. Regression predicts the first column."""
    for name in "wdbc", "spambase", "satimage", "magic":
        X, y, X_test, _ = load_table_split(name)
        yield "NuSVC", name, (X, y, X_test), {"nu": 0.4 if name == "magic" else 0.2}
        for estimator in "SVR", "NuSVR":
            yield estimator, name, (X[:, 1:].copy(), X[:, 0].copy(), X_test[:, 1:].copy()), {}
        yield "OneClassSVM", name, (X, None, X_test), {"nu": 0.1}


def benchmark_family():
    print_header(
        "estimator", "table", "fit, ms: scikit-learn / intelex / ours", "ratio", "difference"
    )
    ratios = {}
    for estimator, name, (X, y, X_test), parameters in generate_family_cases():
        models = [
            getattr(library, estimator)(**parameters)
            for library in import_libraries()
            if hasattr(library, estimator)  # intelex has no OneClassSVM
        ]
        seconds = [measure_min_time(partial(model.fit, X, y))[0] for model in models]
        ratios.setdefault(estimator, []).append(ratio := min(seconds[:-1]) / seconds[-1])
        errors = np.abs(models[0].predict(X_test) - models[-1].predict(X_test))
        difference = f"{errors.max():.4f}" if "SVR" in estimator else f"{np.mean(errors > 0):.2%}"
        print_row(f"`{estimator}`", name, format_times(seconds), f"{ratio:.1f}×", difference)
    for estimator, values in ratios.items():
        mean = f"**{compute_geometric_mean(values):.1f}×**"
        print_row(f"`{estimator}`", "geometric mean", "", mean, "")


def benchmark_probabilities():
    print_header("data", "fit, s: calibrated / ours", "ratio", "log loss: calibrated / ours")
    cases = [(name, load_table_split(name)) for name in ("satimage", "spambase", "letter", "magic")]
    for name, (X, y, X_test, y_test) in [("Indian Pines 2,500", load_indian_pines(2500)), *cases]:
        models = CalibratedClassifierCV(svm.SVC(), ensemble=False), hm.SVC(probability=True)
        times = [measure_min_time(lambda m=model, X=X, y=y: m.fit(X, y))[0] for model in models]
        X_test, y_test = X_test[y_test > 0], y_test[y_test > 0]
        losses = [log_loss(y_test, m.predict_proba(X_test), labels=m.classes_) for m in models]
        ratio = f"{times[0] / times[1]:.1f}×"
        print_row(name, "{:.2f} / {:.3f}".format(*times), ratio, "{:.4f} / {:.4f}".format(*losses))


def benchmark_grid_search():
    X, y, *_ = load_indian_pines(2500)
    Cs, gammas = 4.0 ** np.arange(7), 2.0 ** np.arange(-4, 3)
    folds = list(StratifiedKFold(10, shuffle=True, random_state=0).split(X, y))
    seconds, model = measure_time(lambda: hm.SVCCV(Cs, gammas, folds).fit(X, y), 2)
    search = GridSearchCV(svm.SVC(), {"C": Cs, "gamma": gammas}, cv=folds, n_jobs=2)
    baseline_seconds, _ = measure_time(lambda: search.fit(X, y))
    print_header("7×7 grid, 10 folds", "seconds", "best score")
    print_row("GridSearchCV", f"{baseline_seconds:.1f}", f"{search.best_score_:.2%}")
    print_row(
        "SVCCV", f"{seconds:.2f} ({baseline_seconds / seconds:.1f}×)", f"{model.best_score_:.2%}"
    )


def fit_large(n):
    X, y = make_classification(n, 20, n_informative=10, flip_y=0.02, random_state=0)
    hm.SVC().fit(X[:3000], y[:3000])
    seconds, model = measure_time(lambda: hm.SVC().fit(X, y))
    return seconds, len(model.support_), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def benchmark_large_data():
    print_header("rows of 20 features", "fit, s", "support vectors", "peak memory, MB")
    for n in (20_000, 200_000):
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            seconds, support_count, memory = pool.apply(fit_large, [n])
        print_row(f"{n:,}", f"{seconds:.2f}", f"{support_count:,}", f"{memory:.0f}")


def benchmark_multiclass():
    print_header("data", "scheme", "accuracy", "fit, s", "predict, s", "support vectors")
    cases = [
        ("Indian Pines 2,500", load_indian_pines(2500), {"C": 64, "gamma": 0.5}),
        ("satimage", load_table_split("satimage"), {"C": 10, "gamma": "auto"}),
    ]
    for name, data, parameters in cases:
        for strategy in STRATEGIES:
            fit_seconds, predict_seconds, labels, model = measure_estimator(
                hm.SVC, data, {**parameters, "multiclass": strategy}
            )
            accuracy = np.mean((labels == data[3])[data[3] > 0])
            cells = (
                f"{accuracy:.1%}",
                f"{fit_seconds:.3f}",
                f"{predict_seconds:.3f}",
                f"{len(model.support_):,}",
            )
            print_row(name, strategy, *cells)


if __name__ == "__main__":
    run_parts(
        __doc__,
        workloads=benchmark_workloads,
        others=benchmark_other_cases,
        family=benchmark_family,
        probabilities=benchmark_probabilities,
        grid=benchmark_grid_search,
        large=benchmark_large_data,
        schemes=benchmark_multiclass,
    )
