import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

import hypermargin as hm
from hypermargin import InputError, SubsetSelector
from hypermargin.selection import Beam, Scatter
from hypermargin.selection.registry import SEARCHES


@parametrize_with_checks([SubsetSelector(), SubsetSelector(Scatter(), Beam(), 1)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("criterion", ["proximal", "scatter", "correlation", "jeffries_matusita"])
def test_auto_size_selects_informative_features(criterion):
    X, y = np.random.default_rng(0).normal(size=(1000, 20)), np.arange(1000) % 2
    X[:, [3, 8, 15]] += y[:, None]
    selector = SubsetSelector(criterion).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [3, 8, 15]
    assert [step["size"] for step in selector.path_] == list(range(1, 21))


def test_auto_size_is_smallest_within_one_standard_error(wdbc):
    selector = SubsetSelector().fit(*wdbc)
    best = max(selector.path_, key=lambda step: step["score"])
    sizes_within_error = [
        step["size"] for step in selector.path_ if step["score"] >= best["score"] - best["error"]
    ]
    assert selector.n_features_ == sizes_within_error[0] < best["size"]


@pytest.mark.parametrize("search", SEARCHES)
def test_forced_and_grouped_features_hold_in_all_searches(three_classes, search):
    X = pd.DataFrame(three_classes[0], columns=list("abcdefgh"))
    selector = SubsetSelector(
        "scatter", search, 3, forced=["h"], feature_groups=[["a", "c"], [3, 4]]
    )
    selector.fit(X, three_classes[1])
    for step in selector.path_:
        columns = set(step["columns"])
        assert (
            7 in columns and (0 in columns) == (2 in columns) and (3 in columns) == (4 in columns)
        )
        assert step["size"] == len(columns - {2, 4})
        reference = SubsetSelector("scatter", n_features=len(columns))
        assert step["score"] == pytest.approx(
            reference.fit(X.iloc[:, [*columns]], three_classes[1]).score_
        )
    assert selector.n_features_ == 3


def test_forced_features_fill_subset(three_classes):
    selector = SubsetSelector(n_features=2, forced=[6, 1]).fit(*three_classes)
    assert selector.get_support(indices=True).tolist() == [1, 6]


def test_groups_prevent_subject_leakage():
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(20), 10)
    y = rng.permutation(20)[subject] % 2
    X = np.c_[subject + 0.01 * rng.normal(size=200), y + 0.5 * rng.normal(size=200)]
    order = rng.permutation(200)
    selector = SubsetSelector(KNeighborsClassifier(3), n_features=1)
    assert selector.fit(X[order], y[order]).support_.tolist() == [True, False]
    assert selector.fit(X[order], y[order], subject[order]).support_.tolist() == [False, True]


def test_wrapper_receives_text_and_missing_values():
    y = np.arange(40) % 2
    X = pd.DataFrame({"noise": [np.nan, 1, 2, 3, 4] * 8, "word": np.array(["no", "yes"])[y]})
    encoder = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
    )
    selector = SubsetSelector(make_pipeline(encoder, GaussianNB()), n_features=1, cv=2).fit(X, y)
    assert selector.transform(X)[:2, 0].tolist() == ["no", "yes"]


def test_wrapper_accepts_regressor():
    X = np.random.default_rng(0).normal(size=(50, 4))
    selector = SubsetSelector(LinearRegression(), n_features=2).fit(X, X[:, 1] - X[:, 3])
    assert selector.get_support(indices=True).tolist() == [1, 3]


def test_wrapper_runs_on_dask(three_classes):
    distributed = pytest.importorskip("distributed")
    selector = SubsetSelector(GaussianNB(), "forward", 2, cv=2)
    expected_path = selector.fit(*three_classes).path_
    with (
        distributed.Client(processes=False, threads_per_worker=2, dashboard_address=None) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert selector.fit(*three_classes).path_ == expected_path
        assert client.cluster.scheduler.n_tasks > 0


def test_progress_increases_to_total(wdbc):
    calls = []
    selector = SubsetSelector(n_features=5).fit(*wdbc, progress=lambda *call: calls.append(call))
    completed_counts = [call[1] for call in calls]
    assert completed_counts == sorted(completed_counts) and len(set(completed_counts)) >= 5
    assert calls[-1][1:] == (selector.n_subsets_, selector.n_subsets_)


def test_exhausted_time_budget_returns_best_so_far(wdbc):
    with pytest.warns(ConvergenceWarning, match="best so far"):
        selector = SubsetSelector("scatter", "exhaustive", 15, time_budget=0).fit(*wdbc)
    assert not selector.complete_
    assert selector.support_.sum() == 15


def test_save_load_round_trip(three_classes, tmp_path):
    selector = SubsetSelector(Scatter(), Beam(2), 3, checkpoint=tmp_path / "log")
    hm.save(selector.fit(*three_classes), tmp_path / "selector.hm")
    loaded = hm.load(tmp_path / "selector.hm")
    assert np.array_equal(loaded.transform(three_classes[0]), selector.transform(three_classes[0]))
    assert loaded.path_ == selector.path_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"search": "sideways"}, "floating_forward"),
        ({"criterion": "luck"}, "scatter"),
        ({"n_features": 9}, "9 of 8"),
        ({"n_features": 0}, "0 of 8"),
        ({"n_features": 1, "forced": [0, 1]}, "2 forced"),
        ({"forced": ["age"]}, "no column 'age'"),
        ({"feature_groups": [[0, 1], [1, 2]]}, "two groups"),
        ({"criterion": "scatter", "scoring": "accuracy"}, "not a wrapper"),
        ({"cv": 1}, "at least 2"),
        ({"search": Beam(0)}, "width"),
    ],
)
def test_invalid_parameters_raise(three_classes, options, message):
    with pytest.raises(InputError, match=message):
        SubsetSelector(**options).fit(*three_classes)
