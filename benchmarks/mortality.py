"""Compare severity scores, SVMs and additive SVMs on in-hospital mortality, by variable count.

python benchmarks/mortality.py [physionet] [support2] [reduction] [--ebm]

PhysioNet models are trained on set A and are scored on set B. SUPPORT2 is scored by five folds.
"""

import argparse
from functools import partial

import numpy as np
from additive import make_ebm, make_repeated_folds
from common import load_table, measure_time, print_header, print_row
from sklearn.metrics import brier_score_loss, roc_auc_score

import hypermargin as hm
from hypermargin.additive.reduction import reduce_variables
from hypermargin.evaluation.validation.calibration import fit_calibration_line
from hypermargin.tabular.methods import make_learner

SEVERITY_SCORES = {"physionet": ["SAPS_I", "SOFA"], "support2": ["aps", "sps"]}
SUBSET_SIZES = [1, 2, 3, 5, 7, 9, 12, 16, 24, 32, 48, 64]
MODELS = {
    "additive SVM": hm.AdditiveSVC,
    "additive SVM, thesis's settings": partial(hm.AdditiveSVC, n_knots=3, loss="proximal"),
    "linear proximal SVM": partial(make_learner, "proximal", 0, 0, {}),
    "linear SVM": partial(make_learner, "linear", 0, 0, {}),
    "RBF SVM": partial(make_learner, "svm", 0, 0, {}),
}


def load_splits(dataset):
    """Load a list of (X_train, y_train, X_test, y_test), where y is 1 for death."""
    if dataset == "physionet":
        return [(*load_table("physionet2012_a"), *load_table("physionet2012_b"))]
    X, y = load_table(dataset)
    return [
        (X.iloc[train], y[train], X.iloc[test], y[test])
        for train, test in make_repeated_folds(y, 5, 1)
    ]


def evaluate_model(make_model, splits, columns):
    """Return the means over `splits` of AUC, calibration slope, Brier score and fit seconds."""
    results = []
    for X, y, X_test, y_test in splits:
        seconds, model = measure_time(partial(make_model().fit, X[columns], y))
        risks = model.predict_proba(X_test[columns])[:, 1]
        slope, brier = (
            fit_calibration_line(risks, y_test == 1).coefficients[1],
            brier_score_loss(y_test, risks),
        )
        results.append([roc_auc_score(y_test, risks), slope, brier, seconds])
    return np.mean(results, axis=0)


def compute_severity_score_auc(splits, score):
    """Compute the mean AUC of the column `score`, over the test rows where it is not missing."""
    pairs = [(y_test, X_test[score].to_numpy()) for _, _, X_test, y_test in splits]
    return np.mean(
        [roc_auc_score(y[~np.isnan(values)], values[~np.isnan(values)]) for y, values in pairs]
    )


def benchmark_models(dataset, models):
    splits = load_splits(dataset)
    columns = splits[0][0].columns
    print_header(dataset, "AUC", "calibration slope", "Brier", "fit, s", "AUC without the scores")
    for score in SEVERITY_SCORES[dataset]:
        print_row(score, f"{compute_severity_score_auc(splits, score):.4f}", "", "", "", "")
    for name, make_model in models.items():
        auc, slope, brier, seconds = evaluate_model(make_model, splits, columns)
        auc_without_scores = evaluate_model(
            make_model, splits, columns.drop(SEVERITY_SCORES[dataset])
        )[0]
        cells = (
            f"{auc:.4f}",
            f"{slope:.2f}",
            f"{brier:.4f}",
            f"{seconds:.2f}",
            f"{auc_without_scores:.4f}",
        )
        print_row(name, *cells)


def benchmark_reduction(models):
    splits = load_splits("physionet")
    X, y = splits[0][:2]
    seconds, reduction = measure_time(lambda: reduce_variables(X, y))
    print(f"\nReduced {X.shape[1]} variables within set A in {seconds:.1f} s.")
    print_header("rank", "variable", "among the last 9", "among the last 16")
    for rank, name in enumerate(reduction.columns(16), 1):
        print_row(rank, name, *(f"{reduction.survival(size)[name]:.0%}" for size in (9, 16)))
    print_header("variables", "out-of-bag AUC in A", "AUC on B")
    for size in [*SUBSET_SIZES, X.shape[1]]:
        auc = evaluate_model(hm.AdditiveSVC, splits, reduction.columns(size))[0]
        print_row(size, f"{reduction.path.loc[size, 'auc']:.3f}", f"{auc:.3f}")
    print_header("AUC on B", "16 variables", "9 variables")
    for name, make_model in models.items():
        aucs = [evaluate_model(make_model, splits, reduction.columns(size))[0] for size in (16, 9)]
        print_row(name, *(f"{auc:.4f}" for auc in aucs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*SEVERITY_SCORES, "reduction"]
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--ebm", action="store_true", help="add InterpretML's EBM")
    options = parser.parse_args()
    options.parts = options.parts or parts
    models = MODELS | ({"EBM": make_ebm} if options.ebm else {})
    for dataset in SEVERITY_SCORES:
        if dataset in options.parts:
            benchmark_models(dataset, models)
    if "reduction" in options.parts:
        benchmark_reduction(models)


if __name__ == "__main__":
    main()
