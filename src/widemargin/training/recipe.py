"""What a user can ask of training."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

Metric: TypeAlias = Literal[
    "accuracy", "balanced_accuracy", "f1", "roc_auc", "average_precision", "rmse", "mae", "r2"
]
Solver: TypeAlias = Literal["exact", "sgd", "online"]
Balance: TypeAlias = Literal[
    "auto", "none", "weights", "oversample", "undersample", "proportions", "threshold"
]
KernelName: TypeAlias = Literal[
    "linear", "rbf", "learned", "laplacian", "chi2", "tanimoto", "poly", "sigmoid"
]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train. Whichever of the kernel, C and gamma are left out are searched.

    Parameters
    ----------
    solver
        exact by default. sgd is linear; online keeps learning, and adapts to drift.
    kernel
        By default, the best of linear, rbf and, for a table, learned, which fits its own metric.
    C
        The cost of violating the margin; inf asks for a hard margin.
    gamma
        The kernel's coefficient, on the scaled features.
    epsilon
        For regression, the error that is free, in standard deviations of the target.
    approximate
        Build an approximate kernel model on this many rows, for data beyond the exact one's reach.
    metric
        What the search optimises: by default accuracy, or rmse for regression.
    balance
        How to treat unequal classes. auto moves the threshold for f1 and balanced_accuracy.
    min_precision
        Move the threshold to the most recall at this precision.
    min_recall
        Move the threshold to the fewest false alarms at this recall.
    cost
        Move the threshold to the least cost, given as MISS:FALSE_ALARM, such as 10:1.
    threshold
        The threshold itself: a probability with --probability, and otherwise a decision value.
    false_alarms
        For novelty, the share of normal rows that may be called novel: 0.01 by default.
    probability
        Calibrate the model, so that it also gives probabilities.
    memory
        The rows that an online model remembers: 10,000 by default. Fewer adapt sooner.
    hold_out
        The share of rows on which the model is judged: 0.2 by default, and a small table is
        cross-validated. 0 skips that step.
    stream
        Read the files in passes, as is done anyway when they do not fit in memory.
    time_limit
        Seconds for the search and the fits.
    seed
        Chooses the held-out rows and the folds.
    """

    solver: Solver = "exact"
    kernel: KernelName | None = None
    C: float | None = None
    gamma: Literal["scale", "auto"] | float | None = None
    epsilon: float | None = None
    approximate: int | None = None
    metric: Metric | None = None
    balance: Balance = "auto"
    min_precision: float | None = None
    min_recall: float | None = None
    cost: str | None = None
    threshold: float | None = None
    false_alarms: float | None = None
    probability: bool = False
    memory: int | None = None
    hold_out: float | None = None
    stream: bool = False
    time_limit: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        """Refuse bad values before any work."""
        online, kernels = self.solver == "online", {"sgd": ["linear"], "online": ["linear", "rbf"]}
        for name, kind in (("solver", Solver), ("metric", Metric), ("balance", Balance)):
            if getattr(self, name) not in (*get_args(kind), getattr(Recipe, name)):
                raise ValueError(f"{name} must be one of {get_args(kind)}.")
        demands = self.threshold_options
        for holds, message in (
            (
                self.kernel in (None, *kernels.get(self.solver, [self.kernel])),
                f"--solver {self.solver} has no {self.kernel} kernel",
            ),
            (self.solver != "sgd" or self.gamma is None, "--solver sgd has no --gamma"),
            (self.approximate is None or self.approximate > 0, "--approximate must be above 0"),
            (
                not self.approximate
                or (self.solver == "exact" and self.kernel not in ("linear", "sigmoid", "learned")),
                "--approximate takes no --solver, nor the linear, sigmoid or learned kernel",
            ),
            (self.memory is None or online, "--memory needs --solver online"),
            (self.memory is None or self.memory > 0, "--memory must be above 0"),
            (not (online and self.probability), "--solver online gives no --probability"),
            (self.C is None or self.C > 0, "-C must be above 0"),
            (not isinstance(self.gamma, float) or self.gamma > 0, "--gamma must be above 0"),
            (
                self.kernel not in ("linear", "tanimoto", "learned") or self.gamma is None,
                f"The {self.kernel} kernel has no --gamma",
            ),
            (0 <= (self.hold_out or 0) <= 0.9, "--hold-out must be a share from 0 to 0.9"),
            (self.time_limit is None or self.time_limit > 0, "--time-limit must be above 0"),
            (0 <= self.seed < 2**32, "--seed must be from 0 to 4,294,967,295"),
            (
                self.min_precision is None or 0 < self.min_precision <= 1,
                "--min-precision must be above 0 and at most 1",
            ),
            (
                self.min_recall is None or 0 < self.min_recall <= 1,
                "--min-recall must be above 0 and at most 1",
            ),
            (
                self.cost is None or self.costs is not None,
                "--cost must be MISS:FALSE_ALARM, two numbers above 0 such as 10:1",
            ),
            (
                self.threshold is None
                or (
                    0 <= self.threshold <= 1 if self.probability else math.isfinite(self.threshold)
                ),
                "--threshold must be finite and, with --probability, from 0 to 1",
            ),
            (len(demands) <= 1, f"Give only one of {' and '.join(demands)}"),
            (
                not demands or self.balance in ("auto", "threshold"),
                f"{''.join(demands)} moves the threshold, so it takes no other --balance",
            ),
            (self.epsilon is None or 0 <= self.epsilon < math.inf, "--epsilon must be 0 or more"),
            (
                self.false_alarms is None or 0 < self.false_alarms < 1,
                "--false-alarms must lie between 0 and 1",
            ),
        ):
            if not holds:
                raise ValueError(f"{message}.")

    @property
    def threshold_options(self) -> list[str]:
        """Those of the options that fix the threshold which were given."""
        names = ("min_precision", "min_recall", "cost", "threshold")
        return [option_name(name) for name in names if getattr(self, name) is not None]

    @property
    def costs(self) -> tuple[float, float] | None:
        """The costs of a miss and of a false alarm, if `cost` gives them."""
        parts = self.cost.split(":") if isinstance(self.cost, str) else self.cost or ()
        try:
            miss, false_alarm = map(float, parts)
        except (ValueError, TypeError):
            return None
        return (miss, false_alarm) if 0 < miss < math.inf and 0 < false_alarm < math.inf else None


def option_name(name: str) -> str:
    """Spell a parameter as the command line does."""
    return "-C" if name == "C" else f"--{name.replace('_', '-')}"
