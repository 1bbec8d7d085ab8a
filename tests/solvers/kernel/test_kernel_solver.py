"""The kernel solver and its parts, called directly and checked against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

from tests.samples import blobs
from widemargin.compute.threads import Team
from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers import problem as formulations
from widemargin.solvers.control import Control
from widemargin.solvers.interface import Stack
from widemargin.solvers.kernel import precision, subproblem
from widemargin.solvers.kernel.certificate import Rounding
from widemargin.solvers.kernel.newton import minimise_free
from widemargin.solvers.kernel.precision import MixedPrecision
from widemargin.solvers.kernel.solver import KernelSolver
from widemargin.solvers.kernel.state import DualState, slack, violation
from widemargin.solvers.kernel.stopping import CONTINUE, CONVERGED, StopRule, Target, assess
from widemargin.solvers.kernel.working_set import WorkingSet, choose_active
from widemargin.solvers.solutions import Solutions

GAMMA = 0.25


def sample(rows, formulation="classification", C=3.0):
    X, y = blobs(rows, classes=2)
    order = np.argsort(-y, kind="stable")  # ν-classification wants the positive rows first
    X, signs = X[order], 2.0 * y[order] - 1
    ids, weights = np.arange(rows), np.random.default_rng(0).uniform(0.5, 2, rows)
    problem = {
        "classification": lambda: formulations.classification(ids, signs, weights, C),
        "regression": lambda: formulations.regression(ids, X[:, 0], weights, C, 0.2),
        "nu_regression": lambda: formulations.nu_regression(ids, X[:, 0], weights, C, 0.4),
        "nu_classification": lambda: formulations.nu_classification(ids, signs, weights, 0.6),
        "one_class": lambda: formulations.one_class(ids, weights, 0.3),
    }[formulation]()
    return X, problem, rbf_kernel(X, gamma=GAMMA)[np.ix_(problem.ids, problem.ids)]


def general_minimum(problem, K):
    groups = {0: np.arange(len(K)) < problem.split, 1: np.arange(len(K)) >= problem.split}
    rows = np.array([flags for flags in groups.values() if flags.any()], float)
    return minimize(
        lambda beta: (beta @ K @ beta / 2 + problem.linear @ beta, K @ beta + problem.linear),
        problem.start,
        jac=True,
        method="SLSQP",
        bounds=list(zip(problem.lower, problem.upper, strict=True)),
        constraints={
            "type": "eq",
            "fun": lambda b: rows @ (b - problem.start),
            "jac": lambda _: rows,
        },
        options={"ftol": 1e-12, "maxiter": 1000},
    ).fun


@pytest.mark.parametrize(
    "formulation",
    ["classification", "regression", "nu_regression", "nu_classification", "one_class"],
)
def test_both_routes_bracket_a_general_minimiser(formulation):
    X, problem, K = sample(30, formulation)
    solver = KernelSolver(KernelMatrix.of_rows(X, Kernel("rbf", GAMMA)), 2**24)
    control, optimum = Control(1e-7, Team(1)), -general_minimum(problem, K)
    alone = Solutions.of([solver(problem, control)])
    stacked = solver.solve_stack(Stack.of([problem]), control)
    assert (alone.methods, stacked.methods) == ({"smo"}, {"stacked smo"})
    for solutions in (alone, stacked):
        assert not solutions.limits
        assert solutions.duals.tolist() == [pytest.approx(optimum, rel=1e-8)]
        assert solutions.primals.tolist() == [pytest.approx(optimum, rel=1e-5)]


def state_at(problem, K, beta):
    return DualState.at_start(problem._replace(start=beta), K @ beta + problem.linear)


def feasible_point(problem, seed):
    beta = np.random.default_rng(seed).random(len(problem.ids)) * (problem.lower + problem.upper)
    sides = [beta > 0, beta < 0]
    least = min(abs(beta[side].sum()) for side in sides)
    for side in sides:
        beta[side] *= least / abs(beta[side].sum())
    return beta


@pytest.mark.parametrize("seed", range(5))
def test_the_primal_bound_is_that_of_the_best_intercept(seed):
    _, problem, K = sample(50)
    beta, spare = feasible_point(problem, seed), np.empty(51, np.intp)
    rule, exact = StopRule(1e-3, True, True), Rounding(0.0, 0.0, True)
    status = assess(problem, state_at(problem, K, beta), rule, Target(1.0, 0.0, True), exact, spare)

    def primal(b):
        return beta @ K @ beta / 2 + problem.cost @ (1 + problem.linear * (K @ beta + b)).clip(0)

    assert status.outcome == CONTINUE
    assert status.summary.primal == pytest.approx(primal(status.summary.intercept))
    assert status.summary.primal == pytest.approx(min(map(primal, -problem.linear - K @ beta)))


def test_rounding_counts_against_convergence_and_asks_for_float64():
    X, problem, K = sample(50)
    matrix = KernelMatrix.of_rows(X, Kernel("rbf", GAMMA))
    solution = KernelSolver(matrix, 2**24)(problem, Control(1e-9, Team(1)))
    state = state_at(problem, K, np.bincount(solution.ids, solution.beta, 50))
    arguments = problem, state, StopRule(1e-3, True, True), Target(9e-4, 0.0, False)
    spare = np.empty(51, np.intp)
    assert assess(*arguments, Rounding(1e-7, 1e-7, False), spare).outcome == CONVERGED
    blurred = assess(*arguments, Rounding(1e-3, 1e-3, False), spare)
    assert (blurred.outcome, blurred.trusted, blurred.target.precise) == (CONTINUE, False, True)


def test_shrinking_keeps_the_free_variables_and_the_worst_violators():
    _, problem, K = sample(1000)
    beta = feasible_point(problem, 0) * (np.arange(1000) % 20 == 0)
    state, active = state_at(problem, K, beta), np.empty(1001, np.intp)
    active = active[: choose_active(state, WorkingSet.create(32, np.float32), 200, 0.0, active)[0]]
    assert 200 <= len(active) <= 270
    assert set(np.flatnonzero(beta)) | {slack(state).argmin()} <= set(active)


def test_newton_steps_reach_the_minimum_over_the_variables_that_stay_free():
    _, problem, K = sample(40)
    start = feasible_point(problem, 0)
    gradient = K @ start + problem.linear
    beta, _ = minimise_free(problem._replace(start=start), K, gradient, Control(1e-3, Team(1)))
    free = (problem.lower < beta) & (beta < problem.upper)
    assert 2 <= free.sum() < 40
    assert abs(beta.sum()) < 1e-12
    assert np.ptp((K @ beta + problem.linear)[free]) < 1e-9


@pytest.mark.parametrize("C", [1.0, 1e4])
def test_the_gradient_stays_within_its_stated_rounding(C, monkeypatch):
    monkeypatch.setattr(subproblem, "SMALLEST_SHRUNK", 200)
    X, problem, K = sample(1000, C=C)
    run = subproblem.Run(Control(1e-3, Team(1)), lambda dtype: WorkingSet.create(512, dtype))
    matrix = KernelMatrix.of_rows(X, Kernel("rbf", GAMMA))
    descent = MixedPrecision(problem, matrix, np.empty(2**18), run)
    state = descent.state
    descent.descend(Target(1e-3, 0.0, False))
    assert_allclose(state.gradient, K @ state.beta + problem.linear, atol=2 * descent.rounding.near)
    while not (descent.rounding.final and violation(state) <= 1e-6):
        descent.descend(Target(1e-6, 0.0, True))
    assert violation(state_at(problem, K, state.beta)) <= 1e-6 + 2 * descent.rounding.near


def test_measured_rounding_spares_float64_and_still_covers_every_error(monkeypatch):
    monkeypatch.setattr(precision, "SAMPLE", 16)
    X, y = blobs(1000, 100, 2, distance=0)
    problem = formulations.classification(np.arange(1000), 2.0 * y - 1, np.ones(1000), 10.0)
    matrix, roundings = KernelMatrix.of_rows(X, Kernel("rbf", 0.01)), []
    for goal in (1e-3, 1e-4):  # only the second leaves too little for the estimate
        run = subproblem.Run(Control(goal, Team(1)), lambda dtype: WorkingSet.create(512, dtype))
        descent = MixedPrecision(problem, matrix, np.empty(2**20), run)
        descent.descend(Target(goal, 0.0, False))
        roundings.append(descent.rounding.near)
    exact = rbf_kernel(X, gamma=0.01) @ descent.state.beta + problem.linear
    assert np.abs(descent.state.gradient - exact).max() <= roundings[1] < roundings[0] / 2


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
@pytest.mark.parametrize("clump", [0, 10, 300])
@pytest.mark.parametrize("width", [5, 50, 300])
def test_rounding_is_only_discounted_where_it_still_covers_every_error(name, clump, width):
    X, y = blobs(1000, width, 2)
    X[:clump] = X[0] + X[:clump] / 10  # rows between which the kernel does not fade
    problem = formulations.classification(np.arange(1000), 2.0 * y - 1, np.ones(1000), 10.0)
    kernel, ids = Kernel(name, 16 / width), np.arange(1000)
    matrix = KernelMatrix.of_rows(X, kernel).stored(ids, Team(1))
    run = subproblem.Run(Control(1e-3, Team(1)), lambda dtype: WorkingSet.create(512, dtype))
    whole = subproblem.Subproblem(problem, problem.linear.copy(), matrix, np.empty(2**20), run)
    whole.descend(1e-3)
    before = whole.rounding
    whole.discount_rounding()
    exact = pairwise_kernels(X, metric=name, gamma=kernel.gamma) @ whole.state.beta + problem.linear
    assert min(np.abs(whole.state.gradient - exact).max(), before) <= whole.rounding <= before
    assert clump or width == 5 or whole.rounding < before / 2


@pytest.mark.parametrize(("distance", "gamma", "filled"), [(0, 0.02, True), (40, 1e-3, False)])
def test_the_cache_is_filled_at_once_only_where_most_rows_become_support(distance, gamma, filled):
    X, y = blobs(2500, 200, 2, distance=distance)
    problem = formulations.classification(np.arange(2500), 2.0 * y - 1, np.ones(2500), 10.0)
    matrix, memory = KernelMatrix.of_rows(X, Kernel("rbf", gamma)), np.zeros(2500**2 // 2)
    with Team(2) as team:
        run = subproblem.Run(Control(1e-3, team), lambda dtype: WorkingSet.create(512, dtype))
        part = subproblem.Subproblem(problem, problem.linear.copy(), matrix, memory, run)
        part.descend(1e-3)
    K = rbf_kernel(X, gamma=gamma)
    assert np.allclose(memory.view(np.float32), K.ravel(), atol=1e-5) == filled
    assert violation(state_at(problem, K, part.state.beta)) <= 1.1e-3
