"""What a user can ask of training."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Parameter


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train.

    Parameters
    ----------
    kernel
        The kernel.
    C
        The price of violating the margin; inf asks for a hard margin.
    gamma
        The kernel's coefficient, on the scaled features.
    seed
        Chooses the rows that are held out.
    """

    kernel: Literal["linear", "rbf", "poly", "sigmoid"] = "rbf"
    C: Annotated[float, Parameter(name=["-C", "--C"])] = 1.0
    gamma: Literal["scale", "auto"] | float = "scale"
    seed: int = 0
