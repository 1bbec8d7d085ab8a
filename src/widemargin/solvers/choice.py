"""Choose the route of a fit: the solver by its formulation, and the methods by estimated work.

Work is counted in processor cycles from the data's shape, never timed, so a fit repeats exactly.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from widemargin.compute.arrays import Indices, Matrix
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.interface import Solver
from widemargin.solvers.joint.solver import JointSolver
from widemargin.solvers.kernel.centred import LinearKernelSolver
from widemargin.solvers.kernel.solver import KernelSolver
from widemargin.solvers.linear.coordinate import ROW_WORK
from widemargin.solvers.linear.design import DesignMatrix
from widemargin.solvers.linear.hessian import LARGEST_FACTOR
from widemargin.solvers.linear.lasso import LassoSolver
from widemargin.solvers.linear.solver import LinearSolver
from widemargin.solvers.linear.stack import step_work
from widemargin.solvers.linear.stopping import Route

# LIBSVM's five formulations, and regression that allows no error.
SvmType: TypeAlias = Literal["c_svc", "nu_svc", "epsilon_svr", "hard_svr", "nu_svr", "one_class"]

PYTHON_WORK = 1.5e6  # around one problem, in the general solver
POLISH_WORK, EXACT_GAP = 5e4, 1e-14  # a problem whose Newton step costs less is solved that far
FEWEST_EPOCHS, MOST_EPOCHS = 5, 200  # of coordinate descent, where Newton's method may follow
LARGEST_JOINT_MODEL = 4000  # weights; Newton's system and its factor then take 256 MB


def kernel_solver(
    svm_type: SvmType,
    matrix: Callable[[], KernelMatrix],
    cache_bytes: int,
    linear_rows: Matrix | None = None,
) -> Solver:
    """Return a solver for the kernel `matrix()`. Under the linear kernel, pass its rows too."""
    if linear_rows is None or svm_type == "one_class":  # whose rows cannot be centred
        return KernelSolver(matrix(), cache_bytes)
    if svm_type in ("c_svc", "epsilon_svr"):
        design = DesignMatrix(linear_rows, intercept=True)
        return LinearSolver(design, LinearCosts(design), dual_model=True)
    return LinearKernelSolver(linear_rows, cache_bytes)


def linear_solver(X: Matrix, intercept: bool, penalty: str = "l2", joint: bool = False) -> Solver:
    """Return a solver for a model that is only its weights; `joint` is Crammer-Singer's."""
    design = DesignMatrix(X, intercept)
    costs = LinearCosts(design)
    if joint:
        return JointSolver(design, costs.joint_route)
    return LassoSolver(design, costs.l1_route) if penalty == "l1" else LinearSolver(design, costs)


@dataclass(frozen=True)
class LinearCosts:
    """The work of each linear method on n of a matrix's rows, and the routes that follow."""

    design: DesignMatrix

    def pass_work(self, n: Any) -> Any:
        """Estimate one pass over the rows."""
        return n * (self.design.row_length + ROW_WORK)

    def factor_work(self, n: int) -> float:
        """Estimate the solution of one Newton system, through the features or through the rows."""
        d = self.design.rows.n_features
        return d**3 / 24 if d <= 2 * n else n**3 / 24 + n * n * self.design.row_length / 8

    def route(self, n: int) -> Route:
        """Give coordinate descent a share of what Newton's method would cost.

        It then either finishes or gives that method a good start.
        """
        if min(n, self.design.rows.n_features) > LARGEST_FACTOR:
            return Route(math.inf)
        small = self.pass_work(n) + self.factor_work(n) < POLISH_WORK
        epochs = 3 * self.factor_work(n) / self.pass_work(n)
        if small or epochs < 1.5:
            return Route(0, EXACT_GAP if small else math.inf)
        return Route(min(max(epochs, FEWEST_EPOCHS), MOST_EPOCHS))

    def l1_route(self, n: int) -> Route:
        """Keep the whole Hessian where that costs a few passes; otherwise descend by columns."""
        d, values = self.design.rows.n_features, n * self.design.row_length
        narrow = d < 64 or (d <= min(800, n) and self.factor_work(n) < 8 * values)
        return Route(0 if narrow else math.inf, 100 * EXACT_GAP if values < 1000 else math.inf)

    def joint_route(self, n: int, n_classes: int) -> Route:
        """Give the sequential method a few epochs, and the work of some Newton steps."""
        size = n_classes * (self.design.rows.n_features + 1)
        if size > LARGEST_JOINT_MODEL:
            return Route(math.inf)
        return Route(8 + size**3 / (n_classes * self.pass_work(n)))

    def smo_work(self, sizes: Indices) -> Any:
        """Estimate SMO on easy problems of these sizes; ∞ where it is not worth trying."""
        if len(sizes) == 1 or not self.design.intercept:
            return np.full(len(sizes), np.inf)
        # That is about a step for each row, and a few dozen rows of the Gram matrix.
        gram_work = np.minimum(sizes, 32) * sizes * self.design.rows.n_features / 4
        work = sizes * step_work(sizes) + gram_work
        return np.where(work < self.smo_budget(sizes, squared=False) / 3, work, np.inf)

    def smo_budget(self, n: Any, squared: bool) -> Any:
        """Return the work after which SMO gives up: nearly that of the general solver."""
        return (PYTHON_WORK + 30 * self.pass_work(n)) / (3 if squared else 1)
