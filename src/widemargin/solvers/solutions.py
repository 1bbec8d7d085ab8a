"""The solutions of many binary problems, as arrays: an object for each would outlast the solver."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.solvers.problem import Solution


class Solutions(NamedTuple):
    """The fields of `Solution` for some of a list of problems, in their order."""

    places: Indices  # of the problems in that list
    owners: Indices  # for each non-zero variable, the place of its problem
    ids: Indices  # its data row
    beta: Floats  # and its value
    intercepts: Floats
    squared_norms: Floats
    primals: Floats
    duals: Floats
    gaps: Floats
    iterations: Indices
    weights: Floats | None  # from a linear solver
    methods: frozenset[str]
    limits: frozenset[str] = frozenset()  # of those that have not converged; "" is rounding

    @classmethod
    def of(cls, solutions: Sequence[Solution]) -> "Solutions":
        """Gather one solution for each problem."""
        places = np.arange(len(solutions))
        bounds = np.array([(*each.certificate[:2], each.certificate.gap) for each in solutions])
        weights = [each.weights for each in solutions]
        return cls(
            places=places,
            owners=places.repeat([len(each.ids) for each in solutions]),
            ids=np.concatenate([each.ids for each in solutions]),
            beta=np.concatenate([each.beta for each in solutions]),
            intercepts=np.concatenate([each.intercepts for each in solutions]),
            squared_norms=np.array([each.squared_norm for each in solutions]),
            primals=bounds[:, 0],
            duals=bounds[:, 1],
            gaps=bounds[:, 2],
            iterations=np.array([each.iterations for each in solutions]),
            weights=None if weights[0] is None else np.array(weights),
            methods=frozenset(each.method for each in solutions),
            limits=frozenset(each.limit for each in solutions if not each.converged),
        )

    @classmethod
    def joined(cls, parts: Sequence["Solutions"]) -> "Solutions":
        """Merge the solutions of different problems of one list."""
        parts = [part for part in parts if len(part.places)]
        places = np.concatenate([part.places for part in parts])
        if len(parts) == 1 and (places[1:] > places[:-1]).all():
            return parts[0]
        order = places.argsort()
        merged: dict[str, Any] = {}
        for name, values in zip(cls._fields, zip(*parts, strict=True), strict=True):
            if isinstance(values[0], frozenset):
                merged[name] = frozenset().union(*values)
            elif name in ("owners", "ids", "beta"):
                merged[name] = np.concatenate(values)
            else:
                merged[name] = None if values[0] is None else np.concatenate(values)[order]
        return cls(**merged)

    def within(self, places: Indices) -> "Solutions":
        """Renumber the problems, whose list lies at these places in a longer one."""
        return self._replace(places=places[self.places], owners=places[self.owners])
