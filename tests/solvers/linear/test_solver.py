"""Each method of the L2 solver alone, against SciPy's minimiser on the dual."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import Bounds, minimize

from tests.samples import blobs
from widemargin.compute import working_copy
from widemargin.compute.threads import Team
from widemargin.solvers.choice import LinearCosts
from widemargin.solvers.control import Control
from widemargin.solvers.interface import Stack
from widemargin.solvers.linear.design import DesignMatrix
from widemargin.solvers.linear.solver import LinearSolver
from widemargin.solvers.linear.stopping import Route
from widemargin.solvers.problem import classification, regression

EPOCHS = {"coordinate descent": math.inf, "newton": 0}


@dataclass(frozen=True)
class Forced(LinearCosts):
    epochs: float = 0

    def route(self, n):
        return Route(self.epochs)


def solver_for(X, epochs=0, *, intercept=True, dual_model=False):
    design = DesignMatrix(X, intercept)
    return LinearSolver(design, Forced(design, epochs), dual_model=dual_model)


def optimum(X, problem, intercept=True):
    rows = X[problem.ids]
    Q = rows @ rows.T + np.diag(problem.ridge / problem.cost)
    found = minimize(
        lambda beta: (beta @ Q @ beta / 2 + problem.linear @ beta, Q @ beta + problem.linear),
        problem.start,
        jac=True,
        bounds=Bounds(problem.lower, problem.upper),
        constraints=[{"type": "eq", "fun": np.sum, "jac": np.ones_like}] if intercept else [],
        method="SLSQP",
        options={"ftol": 1e-13, "maxiter": 1000},
    )
    return -found.fun


def problem_on(y, kind, squared, C=0.7):
    ids, weights = np.arange(len(y)), np.linspace(0.5, 2, len(y))
    if kind == "classes":
        return classification(ids, 2.0 * y - 1, weights, C, squared=squared)
    return regression(ids, 30 * (y + np.sin(ids)), weights, C, 5.0, squared=squared)


@pytest.mark.parametrize("method", EPOCHS)
@pytest.mark.parametrize("kind", ["classes", "tube"])
@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize(("features", "intercept"), [(3, True), (3, False), (150, True)])
def test_each_method_reaches_the_optimum(method, kind, squared, features, intercept):
    X, y = blobs(30, features, 2)
    X = X * (X > 1.2) if features > 3 else X
    problem, solver = (
        problem_on(y, kind, squared),
        solver_for(X, EPOCHS[method], intercept=intercept),
    )
    solution = solver(problem, Control(1e-8, Team(1)))
    assert (solution.method, solution.converged) == (method, True)
    assert_allclose(solution.certificate[:2], optimum(X, problem, intercept), rtol=1e-6)
    assert_allclose(
        solution.scores, X[problem.ids] @ solution.weights + solution.intercepts, atol=1e-9
    )


@pytest.mark.parametrize("squared", [False, True])
def test_working_sets_samples_and_float32_rows_agree_with_coordinate_descent(squared, monkeypatch):
    monkeypatch.setattr(working_copy, "LARGE_VALUES", 0)
    X, y = blobs(5000, 4, 2)
    X, problem = X.astype(np.float32), problem_on(y, "classes", squared, C=0.02)
    newton = solver_for(X)(problem, Control(1e-7, Team(1)))
    descent = solver_for(X.astype(float), math.inf)(problem, Control(1e-7, Team(1)))
    assert newton.certificate.primal == pytest.approx(descent.certificate.primal, rel=2e-7)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("squared", [False, True])
def test_a_stack_solves_each_of_its_problems(form, squared):
    X, y = blobs(60, 40, 5, distance=2)
    X = X * (X > 1) + np.eye(1, 40) * 100
    pairs = [np.flatnonzero((y == k) | (y == k + 1))[k:] for k in range(4)]
    problems = [
        classification(ids, 2.0 * (y[ids] % 2) - 1, 1 + ids / 60, 0.2, squared=squared)
        for ids in pairs
    ]
    solutions = solver_for(form(X)).solve_stack(Stack.of(problems), Control(1e-8, Team(1)))
    assert solutions.places.tolist() == [0, 1, 2, 3]
    for k, (problem, w) in enumerate(zip(problems, solutions.weights, strict=True)):
        margins = -problem.linear * (X[problem.ids] @ w + solutions.intercepts[k])
        loss, own = (
            problem.cost @ np.maximum(1 - margins, 0) ** (1 + squared),
            solutions.owners == k,
        )
        assert solutions.primals[k] == pytest.approx(w @ w / 2 + loss)
        assert solutions.duals[k] == pytest.approx(optimum(X - X[0], problem))
        assert_allclose(solutions.beta[own] @ X[solutions.ids[own]], w, atol=1e-9)
    assert solutions.gaps.max() <= 1e-8


def test_a_stack_leaves_a_hard_problem_to_the_general_solver():
    X, y = blobs(200, 3, 2, distance=0)
    problems = [problem_on(y, "classes", False, C) for C in (1e9, 1e-3)]
    solutions = solver_for(X).solve_stack(Stack.of(problems), Control(1e-4, Team(1)))
    assert {*solutions.places} == {*solutions.owners} == {1}


@pytest.mark.parametrize("max_iter", [2, math.inf])
@pytest.mark.parametrize("by_label", [False, True])
def test_beta_gives_the_scores_of_a_dual_model_on_unscaled_features(max_iter, by_label):
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 5)) * [1, 10, 100, 1e3, 1e4] + 5e3
    signs = np.sign(X[:, 0] - 5e3 + random.normal(size=2000))
    ids = signs.argsort() if by_label else np.arange(2000)
    problem = classification(ids, signs[ids], np.ones(2000), 176.0)
    solution = solver_for(X, dual_model=True)(problem, Control(1e-3, Team(1), max_iter))
    assert solution.converged == (max_iter > 2)
    w_dual = solution.beta.astype(np.longdouble) @ X[solution.ids]
    assert np.abs(X @ (w_dual - solution.weights)).max() < 0.01


def test_a_loose_tolerance_still_proves_a_hundredth():
    X, y = blobs(500, 10, 2)
    solution = solver_for(X)(problem_on(y, "classes", False, C=100), Control(0.9, Team(1)))
    assert solution.converged
    assert solution.certificate.gap <= 0.01


@pytest.mark.parametrize("C", [1e4, math.inf])
def test_rounding_puts_no_row_inside_a_margin_where_that_would_swamp_the_objective(C):
    X, y = blobs(60, 5, 2, distance=30)
    X, problem = 1e6 * (X + 1000), problem_on(y, "classes", False, C)
    solution = solver_for(X)(problem, Control(1e-4, Team(1)))
    scores = X.astype(np.longdouble) @ solution.weights + solution.intercepts
    assert (-problem.linear * scores).min() >= 1
    assert solution.certificate.primal == pytest.approx(solution.squared_norm / 2, rel=1e-12, abs=0)
