import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

import hypermargin as hm
from hypermargin.core.errors import InputError
from hypermargin.svm.decision_functions import DECISION_TOLERANCE
from hypermargin.svm.solver import decomposition


def get_expected_failed_checks(estimator):
    reason = "gamma='scale' and folds ignore weights; see test_integer_weights_match_repeated_rows"
    if type(estimator) is hm.SVCCV or (type(estimator) is hm.ProximalSVC and estimator.C != "auto"):
        return {}
    failures = {
        f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")
    }
    if type(estimator) is hm.NuSVC:  # scikit-learn's own fails it too
        failures["check_class_weight_classifiers"] = "class_weight has no effect"
    return failures


@parametrize_with_checks(
    [
        hm.SVC(),
        hm.NuSVC(),
        hm.SVR(),
        hm.NuSVR(),
        hm.OneClassSVM(),
        hm.SVCCV([1, 10], cv=3),
        hm.ProximalSVC(),
        hm.ProximalSVC(C=2),
        hm.ReducedSVC(subset=0.5),
    ],
    expected_failed_checks=get_expected_failed_checks,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("C", [10, 3000])
def test_optimality_conditions_hold_in_float64(overlapping, C):
    X, y = overlapping[0][:3000], overlapping[1][:3000]
    model = hm.SVC(C=C, gamma=0.2).fit(X, y)
    beta, signs = np.zeros(len(y)), 2.0 * y - 1
    beta[model.support_] = model.dual_coef_[0]
    gradient = signs - rbf_kernel(X, gamma=0.2) @ beta
    can_increase, can_decrease = beta < np.maximum(C * signs, 0), beta > np.minimum(C * signs, 0)
    assert gradient[can_increase].max() - gradient[can_decrease].min() < 1.2 * model.tol
    assert abs(beta.sum()) < 1e-8 * C


@pytest.mark.parametrize("C", [1, 1000])
def test_decisions_match_across_batches_and_threads(overlapping, C):
    X, y = overlapping
    serial, parallel = (hm.SVC(C=C, n_jobs=n).fit(X[:3000], y[:3000]) for n in (1, 2))
    expected = serial.decision_function(X)
    batched = np.concatenate([serial.decision_function(batch) for batch in np.array_split(X, 700)])
    np.testing.assert_allclose(batched, expected, atol=DECISION_TOLERANCE)
    np.testing.assert_allclose(parallel.decision_function(X), expected, atol=0.03)
    assert (serial.predict(X) == (batched > 0)).all()


def fit_and_predict(data):
    return hm.SVC().fit(*data).predict(data[0]).tolist()


def test_concurrent_fits(digits):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit_and_predict, [digits] * 4)) == [fit_and_predict(digits)] * 4


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
def test_forked_workers(digits):
    expected = fit_and_predict(digits)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(fit_and_predict, [digits] * 2).get(120) == [expected] * 2


def test_keyboard_interrupt_stops_large_fit(overlapping, monkeypatch):
    optimise, calls = decomposition.optimise_working_set, []

    def interrupt_third_call(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return optimise(*arguments)

    hm.SVC().fit(*overlapping)
    monkeypatch.setattr(decomposition, "optimise_working_set", interrupt_third_call)
    with pytest.raises(KeyboardInterrupt):
        hm.SVC().fit(*overlapping)
    assert len(calls) == 3


@pytest.mark.parametrize("strategy", ["ovo", "crammer_singer"])
def test_max_iter_reached_warns(cancer, strategy):
    with pytest.warns(ConvergenceWarning, match="scale them"):
        model = hm.SVC(max_iter=5, multiclass=strategy).fit(*cancer)
    assert model.fit_status_ == 1 and model.n_iter_.max() <= 5


@pytest.mark.parametrize(
    "parameters",
    [
        {"C": 0},
        {"C": np.nan},
        {"gamma": -1},
        {"gamma": "wide"},
        {"kernel": "gauss"},
        {"multiclass": "all"},
        {"degree": 1.5},
        {"n_jobs": 0},
    ],
    ids=str,
)
def test_invalid_parameter_is_named_in_error(wine, parameters):
    with pytest.raises(hm.InputError, match=next(iter(parameters))):
        hm.SVC(**parameters).fit(*wine)


@pytest.mark.parametrize("n_rows", [200, 1000])
def test_kernel_overflow_raises(digits, n_rows):
    with pytest.raises(hm.InputError, match="Scale the features"):
        hm.SVC(kernel="poly", gamma=1).fit(digits[0][:n_rows] * 1e9, digits[1][:n_rows])


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("factor", [1e-30, 1e-20, 1e18, 1e25])
def test_gamma_scale_is_scale_invariant(digits, kernel, factor):
    X, y = digits[0][:800], digits[1][:800] % 2
    expected = hm.SVC(kernel=kernel).fit(X, y).decision_function(X)
    actual = hm.SVC(kernel=kernel).fit(X * factor, y).decision_function(X * factor)
    np.testing.assert_allclose(actual, expected, atol=0.01)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
@pytest.mark.parametrize("outlier", [1e4, 1e15, -3.4e38])
def test_outlier_decisions_are_batch_independent(digits, kernel, outlier):
    X, y = digits
    model, rows = hm.SVC(kernel=kernel).fit(X[:400], y[:400] % 2), X.copy()
    rows[:5, :9] = outlier
    expected = model.decision_function(rows[:5])
    np.testing.assert_allclose(model.decision_function(rows)[:5], expected, atol=DECISION_TOLERANCE)
    assert np.array_equal(model.predict(rows)[:5], expected > 0)


@pytest.mark.parametrize(("kernel", "factor"), [("linear", 1e7), ("rbf", 1e13)])
def test_training_outlier_preserves_precision(cancer, kernel, factor):
    X, y = cancer
    X_outlier = np.r_[X, factor * X[y == 1].mean(axis=0, keepdims=True)]
    actual, expected = (
        estimator_class(kernel=kernel, gamma=0.03, max_iter=50_000)
        .fit(X_outlier, np.r_[y, 1])
        .decision_function(X)
        for estimator_class in (hm.SVC, svm.SVC)
    )
    np.testing.assert_allclose(actual, expected, atol=0.05)


@pytest.mark.parametrize("C", [1e35, np.inf])
def test_unbounded_problem_warns(C):
    K = np.random.default_rng(0).normal(size=(70, 70))
    with pytest.warns(ConvergenceWarning):
        model = hm.SVC(kernel="precomputed", C=C, max_iter=50_000).fit(
            -abs(K + K.T), np.arange(70) % 2
        )
    assert model.n_iter_[0] < 100


@pytest.mark.parametrize("model", [hm.SVC(probability=True), hm.SVCCV()])
def test_groups_length_mismatch_raises(wine, model):
    with pytest.raises(InputError, match="groups has shape"):
        model.fit(*wine, groups=[1, 2])


@pytest.mark.usefixtures("ctrl_c")
def test_sigint_in_kernel_raises_keyboard_interrupt():
    # Fitting pure noise takes millions of steps.
    X, y = np.random.default_rng(0).normal(size=(2500, 3)), np.arange(2500) % 2
    with pytest.warns(ConvergenceWarning):
        hm.SVC(C=1e7, max_iter=10).fit(X, y)
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            hm.SVC(C=1e7).fit(X, y)
    finally:
        timer.cancel()


def test_stalled_fit_stops_and_warns():
    asymmetric, y = np.random.default_rng(0).normal(size=(48, 48)), np.arange(48) % 2
    model = hm.SVC(kernel="precomputed", max_iter=20_000_000)
    with pytest.warns(ConvergenceWarning):
        assert model.fit(asymmetric, y).n_iter_[0] < 15_000_000
