import signal
import subprocess
import sys

import pytest

from hypermargin import InputError, SubsetSelector
from hypermargin.selection import Genetic
from hypermargin.selection.registry import SEARCHES

KILLED_SEARCH_SCRIPT = """
import os, signal, sys
from sklearn.datasets import load_breast_cancer
from hypermargin import SubsetSelector

def kill_process(stage, done, total):
    if done > 200:
        os.kill(os.getpid(), signal.SIGKILL)

selector = SubsetSelector(search="genetic", n_features=6, checkpoint=sys.argv[1])
selector.fit(*load_breast_cancer(return_X_y=True), progress=kill_process)
"""


def test_killed_search_resumes_to_same_result(wdbc, tmp_path):
    path = tmp_path / "search.log"
    assert (
        subprocess.run([sys.executable, "-c", KILLED_SEARCH_SCRIPT, path]).returncode
        == -signal.SIGKILL
    )
    partial_content = path.read_bytes()
    path.write_bytes(partial_content + b'{"3f": [0.9')
    uninterrupted = SubsetSelector(
        search="genetic", n_features=6, checkpoint=tmp_path / "whole.log"
    )
    resumed = SubsetSelector(search="genetic", n_features=6, checkpoint=path)
    assert resumed.fit(*wdbc).path_ == uninterrupted.fit(*wdbc).path_
    assert len(partial_content) < path.stat().st_size
    assert path.read_bytes() == uninterrupted.checkpoint.read_bytes()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("search", SEARCHES)
def test_all_searches_resume_after_each_batch(three_classes, tmp_path, search):
    search = Genetic(generations=5) if search == "genetic" else search
    uninterrupted = SubsetSelector("scatter", search, 4).fit(*three_classes)
    selector = SubsetSelector("scatter", search, 4, checkpoint=tmp_path / "log")
    for limit in range(1, uninterrupted.n_subsets_, 10):
        selector.set_params(time_budget=1e6, max_subsets=limit).fit(*three_classes)
    assert selector.set_params(max_subsets=10**6).fit(*three_classes).path_ == uninterrupted.path_


def test_checkpoint_rejects_other_data_parameters_and_files(three_classes, tmp_path):
    (X, y), path = three_classes, tmp_path / "log"
    SubsetSelector(n_features=2, checkpoint=path).fit(X, y)
    for options in [{"cv": 3}, {"criterion": "scatter"}, {"forced": [0]}, {"scoring": "accuracy"}]:
        with pytest.raises(InputError, match="other data or settings"):
            SubsetSelector(n_features=2, checkpoint=path, **options).fit(X, y)
    with pytest.raises(InputError, match="other data or settings"):
        SubsetSelector(n_features=2, checkpoint=path).fit(X + (X[5, 5] == X), y)
    path.write_text("my notes")
    with pytest.raises(InputError, match="not a checkpoint"):
        SubsetSelector(checkpoint=path).fit(X, y)
    assert path.read_text() == "my notes"


def test_checkpoint_distinguishes_closure_values(three_classes, tmp_path):
    def make_signed_criterion(sign):
        return lambda X, y: sign * X.sum()

    for _ in range(2):
        SubsetSelector(make_signed_criterion(1), n_features=1, checkpoint=tmp_path / "log").fit(
            *three_classes
        )
    with pytest.raises(InputError, match="other data or settings"):
        SubsetSelector(make_signed_criterion(-1), n_features=1, checkpoint=tmp_path / "log").fit(
            *three_classes
        )
