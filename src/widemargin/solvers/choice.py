"""Choose the solver for a fit."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from widemargin.compute.arrays import Matrix
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.joint.solver import JointSolver
from widemargin.solvers.kernel.nu import NuSolver
from widemargin.solvers.kernel.plain import LinearKernelSolver, PlainKernelSolver
from widemargin.solvers.kernel.solver import KernelSolver
from widemargin.solvers.linear.lasso import LassoSolver
from widemargin.solvers.linear.solver import LinearSolver
from widemargin.solvers.tasks import Solver

# LIBSVM's five formulations, and regression that allows no error.
SvmType: TypeAlias = Literal["c_svc", "nu_svc", "epsilon_svr", "hard_svr", "nu_svr", "one_class"]


def kernel_solver(
    svm_type: SvmType,
    matrix: Callable[[], KernelMatrix],
    cache_bytes: int,
    linear_rows: Matrix | None = None,
) -> Solver:
    """Return a solver for the kernel `matrix()`. Under the linear kernel, pass its rows too."""
    if svm_type == "one_class":  # the origin matters, so the rows cannot be centred
        return KernelSolver(matrix(), cache_bytes, inclusive=True)
    solver: Solver
    if linear_rows is None:
        solver = KernelSolver(matrix(), cache_bytes)
    elif svm_type == "c_svc":
        solver = LinearKernelSolver(linear_rows, cache_bytes)
    elif svm_type == "epsilon_svr":
        solver = LinearSolver(linear_rows, kkt=True)
    else:
        solver = PlainKernelSolver(linear_rows, cache_bytes)
    return NuSolver(solver) if svm_type == "nu_svc" else solver


def linear_solver(X: Matrix, intercept: bool, penalty: str = "l2", joint: bool = False) -> Solver:
    """Return a solver for a model that is only its weights; `joint` is Crammer-Singer's."""
    if joint:
        return JointSolver(X, intercept=intercept)
    return (LassoSolver if penalty == "l1" else LinearSolver)(X, intercept=intercept)
