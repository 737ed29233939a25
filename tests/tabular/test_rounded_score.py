from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest

import hypermargin as hm
from hypermargin.tabular.rounded_score import _partition_sequence


@pytest.mark.parametrize("seed", range(5))
def test_partition_matches_brute_force(seed):
    values, bounds = np.random.default_rng(seed).normal(size=30), np.arange(0, 31, 3)

    def compute_error(starts):
        return sum(values[i:j].var() * (j - i) for i, j in pairwise(starts))

    best = min(compute_error([0, *inner, 30]) for inner in combinations(bounds[1:-1], 4))
    assert compute_error(bounds[_partition_sequence(values, bounds)]) == pytest.approx(best)


def test_printed_conditions_give_totals(patients):
    result = hm.fit_table(patients, "outcome", folds=3)

    def meets_condition(condition, value):
        if isinstance(value, str) or condition == "any":
            return condition in (value, "any")
        low, _, high = condition.removeprefix("≥").replace(" to ", "").partition("<")
        return float(low or "-inf") <= value < float(high or "inf")

    def read_points(item, value):
        if pd.isna(value):
            return item["missing"]
        (points,) = [
            points for condition, points in item["points"] if meets_condition(condition, value)
        ]
        return points

    summary = result.summary()["rounded_score"]
    totals = [
        sum(read_points(item, case[item["variable"]]) for item in summary["items"])
        for _, case in patients.iterrows()
    ]
    assert totals == result.rounded_score.compute_totals(result.data.inputs).tolist()
    assert max(points for item in summary["items"] for _, points in item["points"]) == 10
    assert summary["model_auc"] == result.estimates["auc"].value
    assert 0 < abs(summary["difference"]) < 0.03
