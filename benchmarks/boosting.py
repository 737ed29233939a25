"""Time a boosting round with hypermargin's SVM and with scikit-learn's.

    python benchmarks/boosting.py [classic] [adaboost] [--rounds N]

Both use the same loop and the same optimizations; only the weak learner differs.
"""

import argparse
import warnings

import numpy as np
import sklearn.svm
from common import load_cube, load_draws, measure_time, print_header, print_row
from sklearn.datasets import load_digits
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GridSearchCV, train_test_split
from thesis import INDIAN_PINES

import hypermargin as hm


class LazyProbabilitySVC(sklearn.svm.SVC):
    """An SVC that calibrates on first use, so only each round's selected learner does."""

    def fit(self, X, y, sample_weight=None):
        self.data_ = X, y, sample_weight
        return super().fit(X, y, sample_weight)

    def predict_proba(self, X):
        if not hasattr(self, "calibrated_"):
            parameters = self.get_params() | {"probability": True}
            self.calibrated_ = sklearn.svm.SVC(**parameters).fit(*self.data_)
        return self.calibrated_.predict_proba(X)


def benchmark_classic(n_rounds):
    cube = load_cube("indian_pines")
    train, test = load_draws("indian_pines", "patches_3pct")[0]
    learners = {
        "hypermargin": None,
        "scikit-learn": sklearn.svm.SVC(C=64, probability=True),
        "scikit-learn, probabilities for winners only": LazyProbabilitySVC(C=64),
    }
    hm.ClassicSpatialBoost(n_rounds=3, **INDIAN_PINES).fit(cube, train)  # compiles
    print_header("classic SpatialBoost, Indian Pines", "rounds", "s a round", "× ours", "accuracy")
    seconds_per_round = []
    for name, learner in learners.items():
        model = hm.ClassicSpatialBoost(learner, n_rounds=n_rounds, **INDIAN_PINES)
        fit_seconds, _ = measure_time(
            lambda model=model: model.fit(cube, train), 3 if learner is None else 1
        )
        seconds_per_round.append(fit_seconds / len(model.rounds_))
        accuracy = np.mean(model.predict(cube)[test > 0] == test[test > 0])
        print_result(name, len(model.rounds_), seconds_per_round, accuracy)


def benchmark_adaboost(n_rounds):
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    default_model = hm.AdaBoostSVC()
    models = {
        "hypermargin": default_model,
        "scikit-learn's SVC in our loop": hm.AdaBoostSVC(sklearn.svm.SVC(C=default_model.C)),
        "stock AdaBoost over SVC": AdaBoostClassifier(sklearn.svm.SVC(), n_estimators=n_rounds),
    }
    default_model.fit(X, y)  # compiles
    print_header("AdaBoost, digits", "rounds", "s a round", "× ours", "accuracy")
    seconds_per_round = []
    for name, model in models.items():
        fit_seconds, _ = measure_time(lambda model=model: model.fit(X, y), 3)
        seconds_per_round.append(fit_seconds / len(model.estimators_))
        print_result(name, len(model.estimators_), seconds_per_round, model.score(X_test, y_test))
    grid = {"C": [1, 10, 100], "gamma": [1e-4, 3e-4, 1e-3, 3e-3]}
    tuned = GridSearchCV(sklearn.svm.SVC(), grid).fit(X, y)
    print_row("one tuned SVC", "", "", "", f"{tuned.score(X_test, y_test):.2%}")


def print_result(name, n_rounds, seconds_per_round, accuracy):
    ratio = seconds_per_round[-1] / seconds_per_round[0]
    print_row(name, n_rounds, f"{seconds_per_round[-1]:.4f}", f"{ratio:.1f}", f"{accuracy:.2%}")


def main():
    benchmarks = {"classic": benchmark_classic, "adaboost": benchmark_adaboost}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="classic|adaboost")
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*probability", FutureWarning)
    for name in options.parts or benchmarks:
        benchmarks[name](options.rounds)


if __name__ == "__main__":
    main()
