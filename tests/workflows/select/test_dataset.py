import numpy as np

from hypermargin.workflows.select.dataset import sample_rows


def test_sample_rows_retains_rare_class():
    target = (np.arange(10_000) < 30).astype(int)
    counts = np.bincount(target[sample_rows(target, np.arange(10_000), 1000, 0)])
    assert counts.tolist() == [997, 30]
