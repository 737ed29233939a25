import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from hypermargin.evaluation.auc import compute_aucs


@settings(deadline=None)
@given(st.lists(st.tuples(st.integers(-3, 3), st.booleans()), max_size=30))
def test_aucs_match_scikit_learn_with_ties(pairs):
    scores, is_event = map(np.array, zip((1, True), (-1, False), *pairs, strict=True))
    expected = roc_auc_score(is_event, scores)
    aucs = compute_aucs(np.array([scores / 7, -scores / 7], np.float32), is_event)
    assert aucs == pytest.approx([expected, 1 - expected])


def test_integer_scores_up_to_65536_stay_distinct():
    scores = np.arange(65_537, dtype=np.float32)
    is_event = scores % 3 == 0
    expected = roc_auc_score(is_event, scores)
    assert compute_aucs(scores[None], is_event)[0] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("is_event", [False, True])
def test_auc_is_half_for_single_class(is_event):
    assert compute_aucs(np.float32([[1, 2, 3]]), np.full(3, is_event)).tolist() == [0.5]
