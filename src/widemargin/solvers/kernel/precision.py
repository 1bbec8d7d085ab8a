"""Mixed precision: float32 for the bulk, and float64 for the variables that it leaves in doubt."""

import math

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.kernels.matrix import STORED_WORK, KernelMatrix
from widemargin.solvers.kernel.certificate import Rounding
from widemargin.solvers.kernel.state import EPS, pad_margin, set_variables, slack
from widemargin.solvers.kernel.stopping import ROUNDING_SHARE, Target
from widemargin.solvers.kernel.subproblem import Run, Subproblem
from widemargin.solvers.problem import LARGEST_COST, DualProblem, ScalingError

HOPELESS_ROUNDING = 0.01  # float64 errors of this share of the scores are refused
DIVERGED = 1e4  # and float32 errors of this many times as much make its work useless
SAMPLE = 128  # variables whose float32 errors are measured
MOST_LOWERED = 4.0  # the factor by which that may lower their estimate


class MixedPrecision:
    """A whole problem, and a record of which entries of its gradient are exact in float64."""

    def __init__(self, problem: DualProblem, matrix: KernelMatrix, memory: Floats, run: Run):
        self._whole = Subproblem(problem, problem.linear.copy(), matrix, memory, run)
        self.state = self._whole.state
        self._exact: Flags | None = None  # None until float64 has been used
        self._exact_rounding = 0.0
        if problem.start.any():
            self._recompute_all()
        # Where the margin is a variable, scores have no unit but their spread.
        spread = max(np.ptp(self.state.gradient), 1.0) if problem.free_margin else 0.0
        run.hopeless = HOPELESS_ROUNDING * (spread or np.abs(problem.linear).max() or 1.0)
        if matrix.refine is None and not self._whole.rounding <= run.hopeless:
            raise ScalingError

    @property
    def rounding(self) -> Rounding:
        """The errors in the gradient. Those near the margin are final if all of them are exact."""
        coarse, exact = self._whole.rounding, self._exact
        if exact is None or not (slack(self.state)[~exact] > 2 * coarse).all():
            return Rounding(coarse, coarse, self._whole.matrix.refine is None)
        far = coarse if self.state.beta[~exact].any() else self._exact_rounding
        return Rounding(self._exact_rounding, far, True)

    def descend(self, target: Target) -> None:
        """Descend to the target, on the variables near the margin alone if it needs float64."""
        whole = self._whole
        if not target.precise or whole.matrix.refine is None:
            self._exact = None
            _descend(whole, target)
            if not whole.rounding <= DIVERGED * whole.run.hopeless:
                self._start_again()
            elif whole.matrix.refine is not None:
                self._lower_rounding(ROUNDING_SHARE * target.goal / 2)
            return
        near = self._near(2 * (target.goal + target.pad))
        matrix, ids = self._make_exact(near)
        if len(members := np.flatnonzero(near)):
            part = whole.part(members, matrix, ids, self._exact_rounding)
            _descend(part, target)
            whole.absorb(members, part.state.beta, part.state.gradient)
            self._exact_rounding = part.rounding

    def renew(self, *, converged: bool) -> None:
        """Make exact each entry of the gradient that the certificate reads."""
        if not converged:
            self._restore_equalities()
        if self._whole.matrix.refine is None:
            self._recompute_all()
            return
        self._exact = self._exact if converged else None  # a long, stalled descent drifts
        # A ν-SVC that ends before it has a margin is given one, which any row may miss.
        reach = np.inf if self._whole.problem.free_margin and not converged else 0.0
        self._make_exact(self._near(reach) | (self.state.beta != 0))

    def _restore_equalities(self) -> None:
        """Give what rounding has taken from each sum to its smallest free variable."""
        state, start = self.state, self._whole.problem.start
        for group in np.split(np.arange(len(start)), [state.split]):
            if len(free := group[~state.at_bound[group]]):
                i = free[[np.abs(state.beta[free]).argmin()]]
                lost = math.fsum(np.append(start[group], -state.beta[group]))
                set_variables(state, i, (state.beta[i] + lost).clip(state.lower[i], state.upper[i]))

    def _lower_rounding(self, wanted: float) -> None:
        """Look closer at float32's errors, if that may spare a pass in float64."""
        whole = self._whole
        if not (whole.matrix.fades and whole.matrix.work <= STORED_WORK):
            self._measure_rounding(wanted)
        elif whole.rounding > wanted or whole.discount < 1:
            whole.discount_rounding()

    def _measure_rounding(self, wanted: float) -> None:
        """Lower the estimate of float32's errors to what a sample of the free variables shows.

        The estimate takes every kernel value to be at its largest, and in many dimensions few are.
        That matters when so many variables are free that float64 would cost a second fit.
        """
        whole, free = self._whole, np.flatnonzero(~self.state.at_bound)
        if not wanted < whole.rounding < MOST_LOWERED * wanted or len(free) < 32 * SAMPLE:
            return
        # The sample is spread over the rows' own error sizes, and includes the largest.
        by_error = free[whole.matrix.rounding[self.state.ids[free]].argsort()]
        sample = np.zeros(len(self.state.beta), np.bool_)
        sample[by_error[:: len(free) // SAMPLE]] = sample[by_error[-SAMPLE // 4 :]] = True
        coarse, estimate = self.state.gradient[sample], whole.rounding
        self._make_exact(sample)
        errors, self._exact = np.abs(coarse - self.state.gradient[sample]), None
        self.state.gradient[sample] = coarse  # which met the goal
        measured = max(5 * np.sqrt(np.mean(errors**2)), 1.5 * errors.max())
        whole.rounding = float(max(measured, estimate / MOST_LOWERED))

    def _start_again(self) -> None:
        """Undo a descent in float32, whose rounding can make a problem without bounds endless."""
        whole = self._whole
        set_variables(self.state, np.arange(len(self.state.beta)), whole.problem.start)
        self._recompute_all()
        whole.rounding = LARGEST_COST  # so that every variable is in doubt

    def _near(self, reach: float) -> Flags:
        """Flag the variables that may come to violate if gradients move by `reach`."""
        near: Flags = slack(self.state) <= 4 * self._whole.rounding + reach
        return near if self._exact is None else near | self._exact

    def _recompute_all(self) -> None:
        self._whole.rounding = self._recompute(slice(None), self._whole.matrix, self.state.ids)

    def _make_exact(self, chosen: Flags) -> tuple[KernelMatrix, Indices]:
        """Recompute the chosen gradients. Return the float64 matrix, and their rows in it."""
        refine, ids = self._whole.matrix.refine, self.state.ids
        assert refine is not None
        needed = np.zeros(ids.max() + 1, np.bool_)
        needed[ids[chosen | (self.state.beta != 0)]] = True
        needed[0] = True  # so that the matrix is not empty, and every variable has a place in it
        matrix, places = refine(np.flatnonzero(needed)), (needed.cumsum() - 1)[ids]
        stale = chosen if self._exact is None else chosen & ~self._exact
        coarse = self.state.gradient[stale]
        rounding = self._recompute(stale, matrix, places)
        self._exact_rounding = max(rounding, 0.0 if self._exact is None else self._exact_rounding)
        self._exact = chosen
        # These rows' errors are now known, and the others' may be as large.
        measured = np.abs(coarse - self.state.gradient[stale]).max(initial=0.0)
        self._whole.rounding = max(self._whole.rounding, measured)
        return matrix, places[chosen]

    def _recompute(self, some: Flags | slice, matrix: KernelMatrix, ids: Indices) -> float:
        """Set some gradients to Kβ + p, given each variable's row in K. Return their rounding."""
        state, linear = self.state, self._whole.problem.linear
        by_row = np.bincount(ids, state.beta)  # a regression row's two variables may cancel
        support = by_row.nonzero()[0]
        sums = matrix.multiply(support, by_row[support], ids[some], self._whole.run.control.team)
        state.gradient[some] = linear[some] + sums
        errors = by_row[support] * matrix.rounding[support]
        largest = np.abs(linear[state.beta != 0]).max() if len(support) else 0.0
        return float(np.linalg.norm(errors) + EPS * largest)


def _descend(subproblem: Subproblem, target: Target) -> None:
    pad_margin(subproblem.state, target.pad)
    subproblem.descend(target.goal)
    pad_margin(subproblem.state, -target.pad)
