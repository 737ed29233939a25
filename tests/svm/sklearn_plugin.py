"""A pytest plugin that puts hypermargin's estimators in the place of scikit-learn's."""

from sklearn import svm

import hypermargin as hm

for name in "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM":
    setattr(svm, name, getattr(hm, name))
