import math

import numpy as np
import pytest
from scipy.optimize import minimize

from tests.samples import blobs
from widemargin.compute.threads import Team
from widemargin.solvers.control import Control
from widemargin.solvers.joint.problem import JointProblem
from widemargin.solvers.joint.solver import JointSolver
from widemargin.solvers.linear.design import DesignMatrix
from widemargin.solvers.linear.stopping import Route


@pytest.mark.parametrize(("epochs", "method"), [(1, "newton"), (math.inf, "sequential dual")])
@pytest.mark.parametrize("intercept", [True, False])
def test_each_method_agrees_with_scipy_on_the_primal(epochs, method, intercept):
    (X, y), cost = blobs(24, 2, 3), np.linspace(0.2, 1, 24)
    own = y[:, None] == np.arange(3)

    def shortfalls(w, b):
        scores = X @ w.T + b
        return scores + ~own - scores[own][:, None]

    def slack(v):  # v holds the weights, the intercepts, and each row's loss
        return (v[9:, None] - shortfalls(v[:6].reshape(3, 2), intercept * v[6:9])).ravel()

    expected = minimize(
        lambda v: v[:6] @ v[:6] / 2 + cost @ v[9:],
        np.ones(33),
        constraints={"type": "ineq", "fun": slack},
        tol=1e-11,
    ).fun
    solver = JointSolver(DesignMatrix(X, intercept), lambda *_: Route(epochs))
    found = solver(JointProblem(np.arange(24), y, cost, 3, intercept), Control(1e-7, Team(1)))
    loss = cost @ shortfalls(found.weights, found.intercepts).max(axis=1)
    assert (found.method, found.converged) == (method, True)
    assert found.certificate.primal == pytest.approx(found.squared_norm / 2 + loss, rel=1e-12)
    assert found.certificate[:2] == pytest.approx((expected, expected), rel=1e-6)
