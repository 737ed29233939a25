import pytest

import hypermargin as hm


@pytest.fixture
def saved_model(synthetic_scene):
    """Return a fitted pixel SVM, which is also saved as ``m.hm``."""
    options = {"method": "svm", "bands": "1-4", "estimate": False}
    return hm.classify("cube.tif", "train.tif", save_model="m.hm", **options).model
