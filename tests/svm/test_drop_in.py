"""Code that was written for scikit-learn's SVMs works with ours."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import svm
from sklearn.model_selection import GridSearchCV, GroupKFold

import hypermargin as hm

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
# Each key is a row of the table of differences in docs/svm.md.
DELIBERATE_DIFFERENCES = {
    "rounding": "libsvm_parameters precomputed tweak_params svc_clone_with_callable_kernel "
    "custom_kernel_not_array_input svc_ovr_tie_breaking",
    "negative weights": "negative_weights_svc_leave_just_one_label "
    "negative_weights_svc_leave_two_labels negative_weight_equal_coeffs",
    "errors and warnings": "svr_errors negative_sample_weights_mask_all_samples timeout "
    "svc_nonfinite_params sparse_precomputed libsvm_convergence_warnings",
    "`probability`": "probability_raises_futurewarning svc_nusvc_probA_probB_deprecated",
    "also accepted": "bad_input svc_invalid_break_ties_param",
    "private attributes": "gamma_scale svc_raises_error_internal_representation",
}


def test_sklearn_suite_fails_only_for_documented_differences(tmp_path):
    root = Path(__file__).parents[2]
    modules = [f"sklearn.svm.tests.test_{name}" for name in ("svm", "sparse")]
    options = ["-p", "tests.svm.sklearn_plugin", "-p", "no:cacheprovider", "-rf", "--tb=no"]
    options += ["-c", str(tmp_path / "pytest.ini"), "-k", "not linearsv and not liblinear"]
    (tmp_path / "pytest.ini").touch()
    command = [sys.executable, "-m", "pytest", *options, "--pyargs", *modules]
    output = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout
    failed = set(re.findall(r"^FAILED \S*?::test_(\w+)", output, re.MULTILINE))
    assert failed - set(" ".join(DELIBERATE_DIFFERENCES.values()).split()) == set()
    assert "gamma_scale" in failed  # so our estimators were the ones tested
    assert int(re.search(r"(\d+) passed", output)[1]) > 100
    manual = (root / "docs/svm.md").read_text("utf-8")
    assert [topic for topic in DELIBERATE_DIFFERENCES if f"\n| {topic} |" not in manual] == []


@pytest.mark.parametrize("name", NAMES)
def test_sklearn_parameters_give_the_same_model(name, wine):
    expected = getattr(svm, name)()
    model = getattr(hm, name)(**expected.get_params())
    assert not hasattr(model, "predict_proba")
    model.set_params(tol=1e-6).fit(*wine)
    X = 1.1 * wine[0]
    np.testing.assert_allclose(model.predict(X), expected.fit(*wine).predict(X), atol=2e-3)
    assert getattr(model, "calibration_", None) is None


@pytest.mark.parametrize(
    "estimator",
    [
        *(getattr(hm, name)() for name in NAMES),
        *(hm.SVCCV([1], cv=2), hm.ProximalSVC(), hm.ReducedSVC(), hm.AdditiveSVC()),
        hm.AdaBoostSVC(n_estimators=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_search_routes_groups_and_weights(estimator, wine):
    X, y = wine
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = sklearn.clone(estimator).set_fit_request(sample_weight=True)
        search = GridSearchCV(estimator, {}, cv=GroupKFold(2), scoring=lambda *arguments: 0.0)
        search.fit(X, y, groups=np.arange(len(y)) % 4, sample_weight=1.0 * (y != 1))
        requests = estimator.get_metadata_routing().fit.requests
    assert not {"progress", "gram"} & set(requests)
    expected = sklearn.clone(estimator).fit(X, y, sample_weight=1.0 * (y != 1))
    np.testing.assert_allclose(search.predict(X), expected.predict(X))


def count_shared_words(left, right):
    left, right = (list(x["text"] if isinstance(x, pd.DataFrame) else x) for x in (left, right))
    return np.array([[len(set(a.split()) & set(b.split())) for b in right] for a in left])


@pytest.mark.parametrize("container", [list, np.array, lambda x: pd.DataFrame({"text": x})])
@pytest.mark.parametrize("name", NAMES)
def test_callable_kernel_gets_the_rows_as_given(name, container):
    texts = ["red wine", "red rose", "white wine", "blue sky", "blue sea", "grey sky"]
    queries, y = container(["red sky wine", "blue", "sea sky"]), [0, 0, 0, 1, 1, 1]
    model, expected = (
        getattr(library, name)(kernel=count_shared_words, tol=1e-6).fit(container(texts), y)
        for library in (hm, svm)
    )
    method = "predict" if "SVR" in name else "decision_function"
    np.testing.assert_allclose(
        getattr(model, method)(queries), getattr(expected, method)(queries), atol=1e-4
    )
