import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.datasets import load_iris, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import hypermargin as hm
from hypermargin import AdditiveSVC, InputError

EXPECTED_FAILED_CHECKS = {
    "check_sample_weight_equivalence_on_dense_data": "tested below, to a tolerance"
}


@parametrize_with_checks(
    [AdditiveSVC(), AdditiveSVC(n_knots=3, n_rounds=2, loss="proximal")],
    expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS,
    xfail_strict=False,
)
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"loss": "squared_hinge"},
        {"n_knots": 4, "loss": "proximal"},
        {"n_knots": 4, "n_rounds": 20, "knots": "random", "C": 1.0},
    ],
)
def test_log_odds_approach_true_auc_and_are_calibrated(make_patients, params):
    model = AdditiveSVC(**params).fit(*make_patients(4000)[:2])
    X, y, true_logits = make_patients(20_000, seed=1)
    scores, is_positive = model.log_odds(X), y == "died"
    assert roc_auc_score(is_positive, scores) > roc_auc_score(is_positive, true_logits) - 0.01
    assert LogisticRegression().fit(scores[:, None], is_positive).coef_[0, 0] == pytest.approx(
        1, abs=0.1
    )
    assert expit(scores).mean() == pytest.approx(is_positive.mean(), abs=0.015)


def test_noise_features_predict_base_rate():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1300, 20)), rng.random(1300) < 0.3
    probabilities = AdditiveSVC().fit(X[:300], y[:300]).predict_proba(X[300:])[:, 1]
    assert log_loss(y[300:], probabilities) < log_loss(y[300:], np.full(1000, 0.3)) + 0.01


def test_multiclass_accuracy_and_log_loss():
    X, y = load_wine(return_X_y=True)
    assert cross_val_score(AdditiveSVC(), X, y).mean() > 0.95
    assert -cross_val_score(AdditiveSVC(), X, y, scoring="neg_log_loss").mean() < 0.15


def test_integer_weights_equal_repeated_rows(make_patients):
    X, y, _ = make_patients(1500)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    row_indices = np.arange(len(y)).repeat(counts)
    weighted = AdditiveSVC().fit(X, y, counts).log_odds(X)
    repeated = AdditiveSVC().fit(X.iloc[row_indices], y[row_indices]).log_odds(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-4)


@pytest.mark.parametrize("multiplier", [1, 1000])
def test_frequency_weights_reproduce_class_rates(multiplier):
    X, y = [[0], [0], [1], [1], [1]], [0, 1, 0, 1, 1]
    model = AdditiveSVC().fit(
        X, y, [900 * multiplier, 100 * multiplier, 500 * multiplier, 500 * multiplier - 1, 1]
    )
    np.testing.assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.1, 0.5], atol=0.005)


@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_relative_weights_are_scale_invariant(make_patients, factor):
    X, y, _ = make_patients(500)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    scaled, unscaled = (AdditiveSVC().fit(X, y, w).log_odds(X) for w in (factor * weights, weights))
    np.testing.assert_allclose(scaled, unscaled, atol=1e-3)


def test_groups_prevent_overfitting_on_repeated_rows(make_patients):
    X, y, _ = make_patients(200)
    X_test, y_test, _ = make_patients(5000, seed=1)
    row_indices = np.arange(200).repeat(15)
    baseline_loss, ungrouped_loss, grouped_loss = (
        log_loss(y_test, model.predict_proba(X_test))
        for model in (
            AdditiveSVC().fit(X, y),
            AdditiveSVC().fit(X.iloc[row_indices], y[row_indices]),
            AdditiveSVC().fit(
                X.iloc[row_indices],
                y[row_indices],
                groups=[f"patient {row}" for row in row_indices],
            ),
        )
    )
    assert grouped_loss < baseline_loss + 0.02 < ungrouped_loss - 0.05


def test_costs_change_threshold_not_probabilities(make_patients):
    X, y, _ = make_patients(500)
    model = AdditiveSVC(costs={"died": 4}).fit(X, y)
    probabilities = model.predict_proba(X)[:, 1]
    assert model.threshold_ == 0.2
    np.testing.assert_array_equal(model.predict(X) == "died", probabilities > 0.2)
    np.testing.assert_array_equal(probabilities, AdditiveSVC().fit(X, y).predict_proba(X)[:, 1])


def test_multiclass_predict_minimises_expected_cost():
    X, y = load_iris(return_X_y=True)
    model = AdditiveSVC(costs={1: 20}).fit(X, y)
    expected = (model.predict_proba(X) * [1, 20, 1]).argmax(axis=1)
    np.testing.assert_array_equal(model.predict(X), expected)
    assert (expected == 1).sum() > 55


@pytest.mark.parametrize("params", [{}, {"n_knots": 5}, {"loss": "squared_hinge"}])
def test_monotone_constraints_hold(make_patients, params):
    X, y, _ = make_patients(1000)
    model = AdditiveSVC(monotone={"age": 1, "pulse": -1, 4: 1}, **params).fit(X, y)
    age, pulse, _, _, noise = (np.diff(curve.effects) for curve in model.curves())
    assert age.min() >= 0 >= pulse.max()
    assert noise.min() >= 0
    assert age.sum() > 1.5
    assert pulse.sum() < -0.5


def test_columns_are_matched_by_name(make_patients):
    X, y, _ = make_patients(300)
    model = AdditiveSVC().fit(X, y)
    shuffled = X[X.columns[::-1]].assign(extra="text")
    np.testing.assert_array_equal(model.log_odds(shuffled), model.log_odds(X))
    with pytest.raises(InputError, match="absent: pulse"):
        model.predict(X.drop(columns="pulse"))


def test_integer_column_labels_are_matched(make_patients):
    X, y, _ = make_patients(300)
    X = X.set_axis([2020, 2021, "ward", 1, 0], axis=1)
    model = AdditiveSVC().fit(X, y)
    np.testing.assert_array_equal(model.log_odds(X[X.columns[::-1]]), model.log_odds(X))


def test_unseen_values_contribute_zero(make_patients):
    X, y, _ = make_patients(300)
    model = AdditiveSVC().fit(X.assign(constant=7, empty=np.nan), y)
    X_test = X.head(2).assign(ward=["burns", None], age=np.nan, constant=[9, np.nan], empty=1.0)
    assert not model.contributions(X_test)[["ward", "age", "constant", "empty"]].to_numpy().any()


def test_extrapolation_flat_and_linear(make_patients):
    X, y, _ = make_patients(1000)
    max_age = X["age"].max()
    X_test = X.iloc[[0] * 3].assign(age=[max_age - 1e-3, max_age, 455])
    flat = AdditiveSVC().fit(X, y).log_odds(X_test)
    linear = AdditiveSVC(extrapolation="linear").fit(X, y).log_odds(X_test)
    assert flat[2] == flat[1]
    assert linear[2] - linear[1] == pytest.approx((linear[1] - linear[0]) * 1e3 * (455 - max_age))


@pytest.mark.parametrize(
    "convert_table",
    [
        lambda X: X.convert_dtypes(),
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X.astype(object),
        lambda X: X.astype({"ward": pd.CategoricalDtype(["surgical", "medical", "cardiac", "x"])}),
        lambda X: X.assign(ward=" " + X["ward"]),
        lambda X: X.assign(lactate=[("" if np.isnan(v) else repr(v)) for v in X["lactate"]]),
        lambda X: X.to_numpy(),
        lambda X: X.to_numpy().tolist(),
        lambda X: X.assign(age=X["age"] * 1e6 + 1e12),
    ],
)
def test_fit_is_invariant_to_table_representation(make_patients, convert_table):
    X, y, _ = make_patients(300)
    actual = AdditiveSVC().fit(convert_table(X), y).log_odds(convert_table(X))
    np.testing.assert_allclose(actual, AdditiveSVC().fit(X, y).log_odds(X), atol=1e-4)


def test_integer_levels_match_across_dtypes():
    codes = np.tile([1, 2, 3], 50)
    model = AdditiveSVC(categorical="unit").fit(pd.DataFrame({"unit": codes}), codes == 2)
    assert model.curves()[0].values.tolist() == ["1", "2", "3"]
    for cells in ([1.0, 2.0, np.nan], ["1", "2", ""], ["1.0", "2.0"]):
        assert model.predict(pd.DataFrame({"unit": cells})).tolist()[:2] == [False, True]


@pytest.mark.parametrize("cells", [[0, 1], [0.0, 1.0], ["FALSE", "TRUE"], [False, True, None]])
def test_boolean_levels_match_across_dtypes(cells):
    flags = np.tile([False, True], 50)
    model = AdditiveSVC().fit(pd.DataFrame({"flag": flags}), flags)
    assert model.predict(pd.DataFrame({"flag": cells})).tolist()[:2] == [False, True]


def test_identifier_column_preserves_log_loss(make_patients):
    X, y, _ = make_patients(1000)
    X_test, y_test, _ = make_patients(4000, seed=1)
    model = AdditiveSVC().fit(X.assign(id=[f"p{row}" for row in range(1000)]), y)
    baseline_loss = log_loss(y_test, AdditiveSVC().fit(X, y).predict_proba(X_test))
    assert log_loss(y_test, model.predict_proba(X_test.assign(id="new"))) < baseline_loss + 0.01


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"age": ["<18", *range(19, 118)]}, "'age' holds numbers, but also '<18'"),
        ({"age": np.inf}, "'age' holds infinity"),
        ({"age": pd.Timestamp("2020-01-01")}, "'age' holds datetime"),
    ],
)
def test_invalid_values_raise_with_column_name(make_patients, overrides, message):
    X, y, _ = make_patients(100)
    with pytest.raises(InputError, match=message):
        AdditiveSVC().fit(X.assign(**overrides), y)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"loss": "hinge"}, "Choose from: smooth_hinge"),
        ({"n_knots": 1}, "at least 2"),
        ({"C": -1}, "positive"),
        ({"costs": {"dead": 2}}, "not a class"),
        ({"costs": (1, 2)}, "must be a dict"),
        ({"monotone": {"agee": 1}}, "not a column"),
        ({"monotone": {"ward": 1}}, "holds categories"),
        ({"monotone": {"age": "up"}}, "Use 1 for increasing"),
    ],
)
def test_invalid_parameters_raise(make_patients, params, message):
    with pytest.raises(InputError, match=message):
        AdditiveSVC(**params).fit(*make_patients(100)[:2])


def test_too_many_coefficients_raise():
    with pytest.raises(InputError, match="exceeds the limit"):
        AdditiveSVC().fit(np.random.default_rng(0).random((4, 6001)), [0, 1, 0, 1])


def test_fit_is_independent_of_n_jobs(make_patients):
    X, y, _ = make_patients(30_000)
    serial, parallel = (AdditiveSVC(n_jobs=n_jobs).fit(X, y).log_odds(X) for n_jobs in (1, 3))
    np.testing.assert_array_equal(serial, parallel)


def test_save_load_preserves_scores_and_points_table(make_patients, tmp_path):
    X, y, _ = make_patients(300)
    model = AdditiveSVC(costs={"died": 3}, monotone={"age": 1}).fit(X, y)
    hm.save(model, tmp_path / "model.hm")
    loaded = hm.load(tmp_path / "model.hm")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    pd.testing.assert_frame_equal(loaded.points_table(), model.points_table())


CELL_STRATEGIES = [
    st.sampled_from([0.0, 1.0, np.nan]),
    st.sampled_from(["a", "b", "", None]),
    st.floats(-1e30, 1e30, width=64, allow_subnormal=False) | st.just(np.nan),
]


@given(st.data(), st.integers(2, 12), st.sampled_from(["auto", 2, 4]), st.booleans())
def test_tiny_tables_give_valid_probabilities_and_bands(data, n_rows, n_knots, use_groups):
    def draw_column(strategy):
        return data.draw(st.lists(strategy, min_size=n_rows, max_size=n_rows))

    strategies = data.draw(st.lists(st.sampled_from(CELL_STRATEGIES), min_size=1, max_size=3))
    X = pd.DataFrame(
        {f"c{index}": draw_column(strategy) for index, strategy in enumerate(strategies)}
    )
    y = [0, 1, *draw_column(st.integers(0, 2))[2:]]
    groups = draw_column(st.integers(0, 3)) if use_groups else None
    model = AdditiveSVC(n_knots=n_knots).fit(X, y, groups=groups)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert all(np.isfinite(curve.band).all() for curve in model.curves(X, y, None, groups))


def test_gini_matches_thesis_on_real_data(shared_data):
    for name, published_gini in {"ionosphere": 0.896, "bupa": 0.570, "pima": 0.675}.items():
        table = pd.read_csv(shared_data / "tables" / f"{name}.csv")
        y = table.pop("target").to_numpy()
        auc = cross_val_score(AdditiveSVC(), table, y, cv=10, scoring="roc_auc").mean()
        assert 2 * auc - 1 > published_gini - 0.03
