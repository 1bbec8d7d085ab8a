import numpy as np
from numpy.testing import assert_allclose

from widemargin import LinearSVR
from widemargin.selection.scaled import ScaledRegressor


def test_a_logarithm_goes_on_along_its_tangent_beyond_the_training_targets():
    X = np.linspace(0, 3, 40)[:, None]
    model = ScaledRegressor(LinearSVR(C=100, tol=1e-9), log=True).fit(X, np.exp(X[:, 0]))
    expected = [np.exp(-2), np.exp(1), np.exp(3) * (1 + 27)]
    assert_allclose(model.predict([[-2.0], [1.0], [30.0]]), expected, rtol=1e-4)
    assert_allclose(model.scale_.back(model.scaled(np.array(expected))), expected)
