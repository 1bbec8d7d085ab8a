"""What each constructor argument may be. A name means the same in every estimator."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.functions import FAMILIES


class Rule(NamedTuple):
    """A test, and its words for the error message."""

    holds: Callable[[Any], object]
    wanted: str

    def __or__(self, other: "Rule") -> "Rule":
        """Either rule."""
        return Rule(lambda x: self.holds(x) or other.holds(x), f"{self.wanted} or {other.wanted}")


def one_of(*names: str) -> Rule:
    """One of these strings."""
    return Rule(lambda x: isinstance(x, str) and x in names, " or ".join(map(repr, names)))


def _number(holds: Callable[[Any], bool], wanted: str, kind: type = Real) -> Rule:
    return Rule(lambda x: isinstance(x, kind) and holds(x), wanted)


POSITIVE = _number(lambda x: 0 < x < math.inf, "a finite number above 0")
POSITIVE_OR_INFINITE = _number(lambda x: x > 0, "a number above 0, or np.inf")
NON_NEGATIVE = _number(lambda x: 0 <= x < math.inf, "a finite number of 0 or more")
_COUNT = _number(lambda x: 0 <= x < 2**32, "a whole number of 0 or more", Integral)
_FLAG = Rule(lambda x: isinstance(x, bool | np.bool_), "True or False")
NONE = Rule(lambda x: x is None, "None")
AUTO = one_of("auto")
SIZE = _number(lambda x: x > 0, "a whole number above 0", Integral)
SHARE = _number(lambda x: 0 < x < 1, "a number between 0 and 1")

RULES: Mapping[str, Rule] = {
    "C": POSITIVE,
    "average": _FLAG,
    "break_ties": _FLAG,
    "cache_size": POSITIVE | NONE,
    "calibration": one_of("sigmoid", "isotonic"),
    "class_weight": Rule(lambda x: isinstance(x, Mapping), "a dict") | one_of("balanced") | NONE,
    "coef0": _number(math.isfinite, "a finite number"),
    "decision_function_shape": one_of("ovr", "ovo"),
    "degree": _COUNT,
    "dual": _FLAG | AUTO,
    "epsilon": NON_NEGATIVE,
    "fit_intercept": _FLAG,
    "gamma": one_of("scale", "auto") | NON_NEGATIVE,
    "intercept_scaling": POSITIVE,
    "kernel": one_of("linear", *FAMILIES, "precomputed") | Rule(callable, "a function"),
    "max_iter": _number(lambda x: x >= -1, "a whole number, or -1 for no limit", Integral),
    "max_time": POSITIVE_OR_INFINITE | NONE,
    "multi_class": one_of("ovo", "ovr"),
    "n_jobs": _number(lambda x: x != 0, "a whole number other than 0", Integral) | NONE,
    "nu": _number(lambda x: 0 < x <= 1, "a number above 0 and at most 1"),
    "probability": _FLAG | one_of("deprecated"),
    "random_state": _COUNT
    | Rule(lambda x: isinstance(x, np.random.RandomState), "a RandomState")
    | NONE,
    "shrinking": _FLAG,
    "tol": POSITIVE,
    "verbose": _FLAG | _COUNT,
}


def check_parameters(estimator: object, rules: Mapping[str, Rule]) -> None:
    """Raise a ValueError that names the first parameter that breaks its rule."""
    for name, value in vars(estimator).items():
        if name in rules and not rules[name].holds(value):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be "
                f"{rules[name].wanted}. Got {value!r} instead."
            )
