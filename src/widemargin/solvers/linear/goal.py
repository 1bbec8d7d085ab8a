"""Drive any linear method until it has proved enough."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from widemargin.solvers.control import Control

HOPELESS_GAP = 0.01  # a method that rounding stops above this has no answer to give


class Proof(Protocol):
    """A model with bounds on the optimum."""

    @property
    def gap(self) -> float:
        """The relative duality gap."""


Shown = TypeVar("Shown", bound=Proof)
Shown_co = TypeVar("Shown_co", bound=Proof, covariant=True)


class Method(Protocol[Shown_co]):
    """A method's state on one problem."""

    @property
    def steps(self) -> int:
        """What counts towards `max_iter`."""

    @property
    def stalled(self) -> bool:
        """Whether it can do no more."""

    def prove(self, gap: float) -> Shown_co | None:
        """Work for a moment; return evidence once it has some for this gap."""

    def evidence(self) -> Shown_co:
        """The certificate as things stand."""


def pursue(
    method: Method[Shown],
    gap: float,
    control: Control,
    best: Shown | None = None,
    enough: Callable[[Shown], bool] = lambda _: True,
) -> Shown:
    """Run a method until it shows this gap and that is `enough`, or until it has to stop.

    Then the result is the better of its last evidence and the `best` so far.
    """
    while True:
        if (evidence := method.prove(gap)) is not None:
            if enough(evidence):
                return evidence
            best, gap = evidence, min(gap, evidence.gap) / 10
        if method.stalled or control.exhausted(method.steps):
            last = method.evidence()
            return best if best is not None and best.gap < last.gap else last


class Watch:
    """Tells when a method that nothing would follow has stopped closing its gap."""

    def __init__(self, patience: int) -> None:
        """It allows this many looks, plus five times those so far, for each halving."""
        self._patience, self._looks, self._due, self._mark = patience, 0, patience, 1.0

    def see(self, gap: float) -> None:
        """Record the gap at one look."""
        self._looks += 1
        if gap < self._mark / 2:
            self._mark, self._due = gap, 6 * self._looks + self._patience

    @property
    def stalled(self) -> bool:
        """Whether the next halving is overdue."""
        return self._looks > self._due
