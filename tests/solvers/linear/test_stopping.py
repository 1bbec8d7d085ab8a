"""The driver, on methods whose gaps follow a script."""

import math
from typing import NamedTuple

from widemargin.compute.threads import Team
from widemargin.solvers.control import Control
from widemargin.solvers.linear.stopping import StopRule, minimise
from widemargin.solvers.problem import Certificate


class Point(NamedTuple):
    certificate: Certificate


class Scripted:
    second_order = True

    def __init__(self, name, gaps):
        self.name, self.gaps, self.steps = name, gaps, 0

    @property
    def stalled(self):
        return self.steps == len(self.gaps)

    def advance(self, gap):
        self.steps += 1
        return True

    def point(self):
        return self.gaps[self.steps - 1], None

    def resume(self, iterate):
        pass


def run(*scripts, max_iter=math.inf, polish_gap=math.inf, is_stationary=lambda _: True):
    """Return the gap, whether it converged, the steps, the method, and whether it is hopeless."""
    stages = [lambda *_, k=k: Scripted(k, scripts[k]) for k in range(len(scripts))]
    rule = StopRule(lambda gap, _: Point(Certificate(1.0, 1.0 - gap)), 2**-10, is_stationary)
    outcome = minimise(stages, rule, Control(1.0, Team(1), max_iter), polish_gap)
    return outcome.iterate.certificate.gap, *outcome[1:]


def test_a_method_that_stalls_hands_over_and_all_steps_count():
    assert run([0.5, 0.25], [0.125, 2**-12, 0]) == (2**-12, True, 4, 1, False)
    assert run([0.5, 2**-12, 0], [0]) == (2**-12, True, 2, 0, False)


def test_a_limit_gives_the_best_iterate_of_any_method():
    assert run([0.5, 0.25], [0.75, 0], max_iter=3) == (0.25, False, 3, 1, False)


def test_a_stall_is_hopeless_only_above_a_hundredth():
    assert run([0.5, 0.25]) == (0.25, False, 2, 0, True)
    assert run([0.5, 2**-8]) == (2**-8, False, 2, 0, False)


def test_a_small_gap_is_not_enough_without_the_kkt_test():
    found = run([2**-11, 2**-12, 2**-13, 0], is_stationary=lambda p: p.certificate.gap < 2**-12)
    assert found[:3] == (2**-13, True, 3)


def test_polishing_never_gives_a_worse_model():
    assert run([2**-11, 2**-30, 0], polish_gap=1e-6)[:2] == (2**-30, True)
    assert run([2**-11, 0.5], polish_gap=1e-6)[:2] == (2**-11, True)
