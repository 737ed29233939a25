import numpy as np
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold

from hypermargin.svm.cross_validation import CrossValidationSVM


def test_warm_start_matches_libsvm(wine):
    X, y = wine
    splits = list(StratifiedKFold(4).split(X, y))
    validator, K = CrossValidationSVM(y, splits, C=5), rbf_kernel(X[:, :3]).astype(np.float32)
    start = validator.predict(rbf_kernel(X[:, :2]).astype(np.float32))[1]
    for labels, (train, test) in zip(validator.predict(K, start)[0], splits, strict=True):
        reference = svm.SVC(C=5, gamma=1 / 3).fit(X[train, :3], y[train])
        assert (labels == reference.predict(X[test, :3])).all()
