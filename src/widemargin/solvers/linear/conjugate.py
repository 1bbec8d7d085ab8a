"""Conjugate gradients on the free dual variables, for when coordinate descent crawls.

It crawls where rows share a few strong directions (raw counts) or nearly repeat under a
large C. As in Moré and Toraldo (1991), the bounds are ignored for a number of steps, and
the result is then projected back into the box.
"""

import numpy as np

from widemargin.compute.arrays import Floats
from widemargin.compute.rows import Rows
from widemargin.solvers.control import Control
from widemargin.solvers.linear.design import scores_of, weighted_sum
from widemargin.solvers.problem import DualProblem

REDUCTION = 0.05  # of the gradient; going further is wasted while the free set still changes
MOST_STEPS = 150
BACKTRACKS = 6


def improve_face(
    rows: Rows, face: DualProblem, norms: Floats, model: Floats, control: Control
) -> tuple[Floats, int]:
    """Improve on `face.start`, whose variables are all free, and update `model` to match.

    `norms` is ‖x‖² for each variable. Returns the new β, and the passes that it took.
    """
    if len(face.ids) < 2:
        return face.start, 0
    team, ridge = control.team, face.ridge / face.cost
    scaling = 1 / (norms + ridge + 1e-9 * norms.mean() + 1e-100)
    gradient = scores_of(rows, face.ids, model, team) + face.linear + ridge * face.start

    def common_part(vector: Floats) -> float:
        """Return what the intercept can take off; the rest gives a direction that sums to 0."""
        return float(scaling @ vector / scaling.sum()) if face.intercept else 0.0

    residual = common_part(gradient) - gradient
    step, direction, passes = np.zeros(len(gradient)), scaling * residual, 1
    size = first_size = residual @ direction
    shift = -common_part(gradient)
    box = np.minimum(face.upper - face.lower, 1e3 * np.abs(face.start).max())
    while size > REDUCTION**2 * first_size and passes < 2 * MOST_STEPS and not control.exhausted(0):
        w_change = np.append(weighted_sum(rows, face.ids, direction, team), 0.0)
        change = scores_of(rows, face.ids, w_change, team) + ridge * direction
        # Along a flat valley the step is long but finite.
        length = size / max(direction @ change, 1e-12 * direction @ (direction / scaling))
        # It ends once a variable has crossed its whole box: the rest would be lost in rounding.
        across = np.abs(length * direction / box).max()
        length /= max(across, 1.0)
        step += length * direction
        shift -= length * common_part(change)
        residual -= length * (change - common_part(change))
        size, previous = residual @ (scaling * residual), size
        direction = scaling * residual + size / previous * direction
        passes += 2
        if across > 1:
            break

    # The last attempt ends on the first bound in the way, and so is sure to gain.
    moving = step != 0
    reaches = (np.where(step > 0, face.upper, face.lower) - face.start)[moving] / step[moving]
    safe = min(reaches.min(initial=1.0) * (1 + 1e-12), 1.0)
    for length in (*(0.3**k for k in range(BACKTRACKS) if 0.3**k > safe), safe):
        beta = (face.start + length * step).clip(face.lower, face.upper)
        moved = beta - face.start
        w_change = weighted_sum(rows, face.ids, moved, team)
        passes += 1
        if moved @ (gradient + length * shift + ridge * moved / 2) + w_change @ w_change / 2 < 0:
            model[:-1] += w_change
            model[-1] += length * shift
            return beta, passes
    return face.start, passes
