"""The stopping logic of all linear methods: when to certify, to hand over and to give up."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Protocol, TypeVar

from widemargin.compute.arrays import Floats
from widemargin.solvers.control import Control
from widemargin.solvers.problem import LOOSEST_GAP, Certificate

POLISH_STEPS = 30  # the most that go into the last digits
ROUGH_GAP = 1e-3  # whoever asks for no more than this gets no polish


class Route(NamedTuple):
    """The methods for one problem, as `solvers/choice.py` picks them."""

    epochs: float  # of the first-order method before Newton's; 0 skips it, and ∞ skips Newton's
    polish_gap: float = math.inf  # a tiny problem gets a few more steps, towards this gap


class HasCertificate(Protocol):
    """A model with bounds on the optimum."""

    @property
    def certificate(self) -> Certificate:
        """The bounds."""


Certified = TypeVar("Certified", bound=HasCertificate)
Certified_contra = TypeVar("Certified_contra", bound=HasCertificate, contravariant=True)


class Method(Protocol[Certified_contra]):
    """A method's state on one problem."""

    name: str  # as `solver_` shows it
    second_order: bool  # if such a method stalls, rounding has stopped it and nothing can follow

    @property
    def steps(self) -> int:
        """The steps or epochs so far, which count towards `max_iter`."""

    @property
    def stalled(self) -> bool:
        """Whether the method can do no more."""

    def advance(self, gap: float) -> bool:
        """Work for a moment. Return whether a certificate is due: it may show this gap."""

    def point(self) -> tuple[Floats, Floats]:
        """Return the present model and β."""

    def resume(self, iterate: Certified_contra) -> None:
        """Prepare to go on, because the certificate of the present point was not enough."""


@dataclass(frozen=True)
class StopRule(Generic[Certified]):
    """How a point is certified, and what it must show."""

    certify: Callable[[Floats, Floats], Certified]
    gap: float
    is_stationary: Callable[[Certified], bool] = lambda _: True  # a further test, of KKT

    def is_met(self, iterate: Certified) -> bool:
        """Return whether the iterate counts as converged."""
        return iterate.certificate.gap <= self.gap and self.is_stationary(iterate)


class Outcome(NamedTuple, Generic[Certified]):
    """The best iterate of a run, and how the run ended."""

    iterate: Certified
    converged: bool
    steps: int
    method: str
    hopeless: bool  # rounding has stopped the run far from the optimum


def tolerance(control: Control) -> float:
    """Return the relative gap to prove, which no `tol` loosens beyond 1%."""
    return min(control.tol, LOOSEST_GAP)


def minimise(
    stages: Sequence[Callable[[Control, Certified | None], Method[Certified]]],
    rule: StopRule[Certified],
    control: Control,
    polish_gap: float = math.inf,
) -> Outcome[Certified]:
    """Run methods in turn, each from the best iterate so far, until one meets the rule."""
    best, earlier_steps = None, 0
    for begin in stages:
        remaining = replace(control, max_iter=control.max_iter - earlier_steps)
        method = begin(remaining, best)
        best = _run(method, rule, remaining, best)
        converged = rule.is_met(best)
        if converged or remaining.exhausted(method.steps) or begin is stages[-1]:
            break
        earlier_steps += method.steps
    assert best is not None
    polish = converged and rule.gap < ROUGH_GAP and best.certificate.gap > polish_gap
    if polish and not remaining.exhausted(method.steps):
        brief = replace(control, max_iter=min(remaining.max_iter, method.steps + POLISH_STEPS))
        method.resume(best)
        exact = _run(method, replace(rule, gap=polish_gap), brief, best)
        best = exact if rule.is_met(exact) else best
    hopeless = method.second_order and method.stalled and not best.certificate.gap <= LOOSEST_GAP
    return Outcome(best, converged, earlier_steps + method.steps, method.name, hopeless)


def _run(
    method: Method[Certified], rule: StopRule[Certified], control: Control, best: Certified | None
) -> Certified:
    """Return the first iterate that meets the rule or, failing that, the one of least gap."""
    goal = rule.gap
    while True:
        due = method.advance(goal)
        ended = method.stalled or control.exhausted(method.steps)
        if not (due or ended):
            continue
        iterate = rule.certify(*method.point())
        if rule.is_met(iterate):
            return iterate
        if best is None or iterate.certificate.gap <= best.certificate.gap:
            best = iterate
        if ended:
            return best
        if iterate.certificate.gap <= goal:  # so it is the KKT test that has failed
            goal = iterate.certificate.gap / 10
        method.resume(iterate)


class StallDetector:
    """Tells when a method has stopped closing its gap."""

    def __init__(self, patience: int) -> None:
        """Allow this many checks, plus five times those so far, for each halving of the gap."""
        self._patience, self._checks, self._due, self._mark = patience, 0, patience, 1.0

    def record(self, gap: float) -> None:
        """Count a check that found this gap."""
        self._checks += 1
        if gap < self._mark / 2:
            self._mark, self._due = gap, 6 * self._checks + self._patience

    @property
    def stalled(self) -> bool:
        """Whether the next halving is overdue."""
        return self._checks > self._due
