import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.samples import blobs
from widemargin.compute.threads import Team
from widemargin.solvers.control import Control
from widemargin.solvers.linear.design import DesignMatrix
from widemargin.solvers.linear.lasso import LassoSolver
from widemargin.solvers.linear.stopping import Route
from widemargin.solvers.problem import classification


@pytest.mark.parametrize("epochs", [0, math.inf], ids=["by rows", "by columns"])
@pytest.mark.parametrize(("C", "density"), [(0.1, 1), (300, 1), (3, 0.005)])
def test_each_method_meets_the_subgradient_conditions(epochs, C, density):
    X, y = blobs(400, 20 if density == 1 else 200, 2)
    X, signs = X * (np.random.default_rng(0).random(X.shape) < density), 2.0 * y - 1
    problem = classification(np.arange(400), signs, np.ones(400), C, squared=True)
    solver = LassoSolver(DesignMatrix(X, intercept=True), lambda _: Route(epochs))
    solution = solver(problem, Control(1e-9, Team(1)))
    w = solution.weights
    slopes = 2 * C * signs * np.maximum(1 - signs * (X @ w + solution.intercepts), 0)
    assert solution.converged
    assert_allclose((slopes @ X)[w != 0], np.sign(w[w != 0]), atol=1e-3)
    assert np.abs(slopes @ X).max() <= 1 + 1e-3
    assert abs(slopes.sum()) <= 1e-3
