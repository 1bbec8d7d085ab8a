"""When a solver stops, and how it reports on the way."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from widemargin.compute.threads import Team


@dataclass(frozen=True)
class Control:
    """What one solver run is given besides its problem."""

    tol: float
    team: Team
    max_iter: float = math.inf
    deadline: float = math.inf  # on `time.monotonic`'s clock
    seed: int = 0
    report: Callable[[float], None] | None = None  # takes the share that is done
    quoted: bool = True  # whether anyone reads the certificate, or only `converged` matters

    def exhausted(self, iterations: int) -> bool:
        """Whether a limit of the user's has been reached. Solvers ask between steps."""
        self.team.checkpoint()
        return iterations >= self.max_iter or time.monotonic() >= self.deadline

    def progress(self, error: float) -> None:
        """Report how many of the digits between 1 and `tol` this error has gained."""
        if self.report is not None and self.tol < error < 1:
            self.report(math.log(error) / math.log(self.tol))
