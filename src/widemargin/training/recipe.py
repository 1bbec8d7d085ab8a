"""What a user can ask of training."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args, get_origin, get_type_hints

Metric: TypeAlias = Literal["accuracy", "balanced_accuracy", "f1", "roc_auc", "average_precision"]
Balance: TypeAlias = Literal[
    "auto", "none", "weights", "oversample", "undersample", "proportions", "threshold"
]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train. Whichever of the kernel, C and gamma are left out are searched.

    Parameters
    ----------
    solver
        exact by default. sgd is linear; online keeps learning, and adapts to drift.
    kernel
        By default, the better of linear and rbf.
    C
        The cost of violating the margin; inf asks for a hard margin.
    gamma
        The kernel's coefficient, on the scaled features.
    approximate
        Build an approximate kernel model on this many rows, for data beyond the exact one's reach.
    metric
        What the search maximises; accuracy by default.
    balance
        How to treat unequal classes. auto moves the threshold for f1 and balanced_accuracy.
    min_precision
        Move the threshold to the most recall at this precision.
    positive
        Of two classes, the one to find. By default 1, yes or true, and otherwise the rarer.
    probability
        Calibrate the model, so that it also gives probabilities.
    memory
        The rows that an online model remembers: 10,000 by default. Fewer adapt sooner.
    hold_out
        The share of rows on which the model is judged: 0.2 by default. 0 skips that step.
    stream
        Read the files in passes, as is done anyway when they do not fit in memory.
    time_limit
        Seconds for the search and the fits.
    seed
        Chooses the held-out rows and the folds.
    """

    solver: Literal["exact", "sgd", "online"] = "exact"
    kernel: Literal["linear", "rbf", "poly", "sigmoid"] | None = None
    C: float | None = None
    gamma: Literal["scale", "auto"] | float | None = None
    approximate: int | None = None
    metric: Metric = "accuracy"
    balance: Balance = "auto"
    min_precision: float | None = None
    positive: str | None = None
    probability: bool = False
    memory: int | None = None
    hold_out: float = 0.2
    stream: bool = False
    time_limit: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        """Refuse bad values before any work."""
        online, kernels = self.solver == "online", {"sgd": ["linear"], "online": ["linear", "rbf"]}
        for name, kind in get_type_hints(type(self)).items():
            if get_origin(kind) is Literal and getattr(self, name) not in get_args(kind):
                raise ValueError(f"{name} must be one of {get_args(kind)}.")
        for holds, message in (
            (
                self.kernel in (None, *kernels.get(self.solver, [self.kernel])),
                f"--solver {self.solver} has no {self.kernel} kernel",
            ),
            (self.solver != "sgd" or self.gamma is None, "--solver sgd has no --gamma"),
            (self.approximate is None or self.approximate > 0, "--approximate must be above 0"),
            (
                not self.approximate
                or (self.solver == "exact" and self.kernel in (None, "rbf", "poly")),
                "--approximate is for the rbf and poly kernels, and takes no --solver",
            ),
            (self.memory is None or online, "--memory needs --solver online"),
            (self.memory is None or self.memory > 0, "--memory must be above 0"),
            (not (online and self.probability), "--solver online gives no --probability"),
            (self.C is None or self.C > 0, "-C must be above 0"),
            (not isinstance(self.gamma, float) or self.gamma > 0, "--gamma must be above 0"),
            (self.kernel != "linear" or self.gamma is None, "The linear kernel has no --gamma"),
            (0 <= self.hold_out <= 0.9, "--hold-out must be a share from 0 to 0.9"),
            (self.time_limit is None or self.time_limit > 0, "--time-limit must be above 0"),
            (0 <= self.seed < 2**32, "--seed must be from 0 to 4,294,967,295"),
            (
                self.min_precision is None or 0 < self.min_precision <= 1,
                "--min-precision must be above 0 and at most 1",
            ),
            (
                self.min_precision is None or self.balance in ("auto", "threshold"),
                "--min-precision moves the threshold, so it takes no other --balance",
            ),
        ):
            if not holds:
                raise ValueError(f"{message}.")
