import numpy as np
import pytest

import hypermargin as hm


def test_gram_does_not_change_fit(digits):
    X, y = digits
    gram = hm.Gram(X, memory=45)
    for gamma in (0.01, 0.03, 0.01):
        model = hm.SVC(gamma=gamma, decision_function_shape="ovo")
        with_gram = model.fit(X, y, gram=gram).decision_function(X)
        np.testing.assert_allclose(with_gram, model.fit(X, y).decision_function(X), atol=5e-3)
    with pytest.raises(hm.InputError, match="other rows"):
        hm.SVC().fit(X + 1, y, gram=gram)
