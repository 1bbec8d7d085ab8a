import math

import numpy as np
import pytest

from tests.samples import blobs
from widemargin.compute.chunks import Chunks
from widemargin.compute.threads import Team
from widemargin.solvers.choice import linear_solver
from widemargin.solvers.chunked.solver import Census, solve_in_passes
from widemargin.solvers.control import Control
from widemargin.solvers.problem import classification


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize(("tol", "max_iter"), [(0.9, math.inf), (1e-9, 3)])
def test_the_bounds_are_true_under_a_loose_tolerance_and_a_limit(squared, scale, tol, max_iter):
    X, y = blobs(8000, 30, 2, distance=4)
    X, signs, costs = scale * X, 2.0 * y - 1, 1.0 + np.arange(8000) % 3
    chunks, census = Chunks.of_arrays(X, y, costs), Census(np.bincount(y) * 1.0, 30, 30)
    control, sides = Control(tol, Team(1), max_iter), np.array([[1, 0]])
    (found,) = solve_in_passes(chunks, census, sides, squared, True, control, lambda *_: None)
    w, bounds = found.weights, found.certificate
    loss = costs @ np.maximum(1 - signs * (X @ w + found.intercepts), 0) ** (1 + squared)
    problem = classification(np.arange(8000), signs, costs, 1.0, squared=squared)
    exact = linear_solver(X, True)(problem, Control(1e-8, Team(1))).certificate
    assert bounds.primal == pytest.approx(w @ w / 2 + loss, rel=1e-10)
    assert bounds.dual <= exact.primal * (1 + 1e-10)
    assert found.converged == (bounds.gap <= min(tol, 0.01))
    assert found.converged or found.iterations == max_iter
