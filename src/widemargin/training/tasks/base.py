"""What training and the commands ask of a task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Flags, Floats, Indices, Matrix
from widemargin.estimators.folds import Fold
from widemargin.features.examples import Examples
from widemargin.features.schema import Schema
from widemargin.readers.table import Table
from widemargin.selection.answers import Answers
from widemargin.selection.baseline import baseline_of, penalty_of
from widemargin.selection.evaluation import Evaluation
from widemargin.selection.metrics import Measure
from widemargin.selection.ranges import default_grid, weight_unit
from widemargin.training.recipe import Recipe, option_name
from widemargin.training.rows import Rows

SEARCH_ROWS = 6000  # enough to rank candidates on
_COMMON_OPTIONS = ("kernel", "gamma", "hold_out", "stream", "time_limit", "seed")


@dataclass(frozen=True, eq=False)
class Family:
    """Candidates that differ only in the parameters of their estimator."""

    name: str
    estimator: Any  # unfitted
    # Unfitted. It is fitted on training rows alone, once for all families that share the object.
    encoder: Any
    log_target: bool = False
    supervised: bool = False  # whether the encoder sees targets, so that each fold needs its own
    widenings: int = 2  # steps by which the grid may grow past an edge
    searched: bool = True  # or the estimator is taken as it is
    # For some parameters, factors to try on the best value once the grid is done.
    refinements: Mapping[str, Sequence[float]] = field(default_factory=dict)


class Contest(NamedTuple):
    """How a family's candidates are fitted and scored on the search's rows."""

    y: Any
    weights: Floats | None
    # Takes a fitted candidate, test rows, their y and their numbers. Higher values are better.
    measure: Callable[[Any, Any, Any, Indices], Measure]


# Returns a fold's training rows and test features, from an encoder of those training rows alone.
FoldEncoder: TypeAlias = Callable[[Fold], tuple[Rows, Matrix]]


class Truth(NamedTuple):
    """A file's targets, in the terms of a model's answers."""

    known: Flags  # the rows that have one
    y: Any
    notes: list[str]
    positive: str | None = None  # the class that the metrics are to describe


@dataclass(frozen=True)
class Task:
    """A task owns its estimators, search ranges, metrics, baseline and output columns.

    One that only applies a saved model has the default recipe.
    """

    name: ClassVar[str]
    title: ClassVar[str]  # as in "an option of classification"
    names: ClassVar[tuple[str, str]]  # of a model and its baseline
    evaluation: ClassVar[type[Evaluation]]
    metrics: ClassVar[Sequence[str]]  # that a search or a verdict may be about; the default first
    options: ClassVar[Sequence[str]]  # those of a recipe that it takes, beyond the common ones

    schema: Schema
    recipe: Recipe = field(default_factory=Recipe)

    # Applying a model

    def answers(self, estimator: Any, X: Matrix) -> Any:
        """Return all that a fitted estimator says of these features. Indexing selects rows."""
        raise NotImplementedError

    def joined(self, answers: Sequence[Any]) -> Any:
        """Concatenate answers."""
        return Answers.joined(answers)

    def outputs(
        self, estimator: Any, X: Matrix, interval: float | None, abstain: float | None
    ) -> dict[str, Any]:
        """Return the output columns by name. One that has a value for each class is a matrix."""
        raise NotImplementedError

    def truth_of(self, estimator: Any, column: Table, positive: str | None) -> Truth:
        """Read a table's only column as the targets to judge a fitted estimator by."""
        raise NotImplementedError

    def respelt(self, answers: Any, truth: Truth) -> Any:
        """Return another model's answers in the terms of this task's truth."""
        return answers

    def metric_named(self, name: str | None) -> str:
        """Return that metric or the default, and refuse one of another task."""
        if name not in (None, *self.metrics):
            raise ValueError(
                f"--metric {name} is not one of {self.title}: {', '.join(self.metrics)}."
            )
        return name or self.metrics[0]

    # Training one

    @classmethod
    def for_training(cls, examples: Examples, recipe: Recipe) -> Self:
        """Settle what the recipe means for these examples, and refuse another task's options."""
        for each in fields(Recipe):
            foreign = each.name not in (*_COMMON_OPTIONS, *cls.options)
            if foreign and getattr(recipe, each.name) != each.default:
                raise ValueError(
                    f"{option_name(each.name)} is not an option of {cls.title}, which is the task "
                    "here. --task sets another."
                )
        task = cls(examples.schema, recipe)
        task.metric_named(recipe.metric)
        return task

    @property
    def metric(self) -> str:
        """The metric that the user cares about."""
        return self.metric_named(self.recipe.metric)

    @property
    def headline_metrics(self) -> Sequence[str]:
        """The metrics that a one-line summary gives."""
        return list(dict.fromkeys([self.metrics[0], self.metric]))

    @property
    def search_metric(self) -> str:
        """The metric that candidates are ranked by."""
        return self.metric

    @property
    def balance(self) -> str:
        """How unequal classes are treated."""
        return "none"

    @property
    def fits(self) -> int:
        """How many fits of its estimator `fit` may make."""
        return 1

    def strata(self, y: Any) -> Indices:
        """Number the classes that a split has to keep in proportion."""
        return np.unique(y, return_inverse=True)[1]

    def truth(self, rows: Rows) -> Any:
        """Return training rows' targets in the terms of `answers`."""
        return np.array(self.schema.spellings, dtype=object)[rows.split.strata]

    def learnable(self, rows: Rows) -> Rows:
        """Return those of the rows that a model may be fitted on."""
        return rows

    def search_size(self, rows: Rows) -> float:
        """Return the number of rows to rank candidates on."""
        return SEARCH_ROWS

    def families(self, rows: Rows, encoder: Any) -> list[Family]:
        """List the families to search, the simplest first, given this encoder and its rows."""
        raise NotImplementedError

    def baselines(self, families: Sequence[Family]) -> list[Family]:
        """List the families that the baseline is chosen from: it gets all that the SVM gets."""
        simplest = {family.log_target: family for family in reversed(families)}
        return [
            Family(
                "baseline", baseline_of(family.estimator), family.encoder, log_target, widenings=1
            )
            for log_target, family in sorted(simplest.items())
        ]

    def grid(self, family: Family, X: Matrix, contest: Contest) -> dict[str, list[float]]:
        """Return rising geometric series of the parameters that the user has left open."""
        if family.name == "baseline":
            name, unit = penalty_of(family.estimator), weight_unit(contest.weights)
            return {
                name: [value * (unit if name == "alpha" else 1 / unit) for value in (0.1, 1, 10)]
            }
        grid = default_grid(family.estimator, X, contest.y, contest.weights)
        if "C" in grid:
            grid["C"].pop()  # the dearest fits, which are only made if their neighbours win
        return {
            name: each for name, each in grid.items() if getattr(self.recipe, name, None) is None
        }

    def contest(self, family: Family, rows: Rows) -> Contest:
        """Say how this family's candidates are fitted and scored on these encoded rows."""
        raise NotImplementedError

    def fit(self, family: Family, estimator: Any, rows: Rows, encode: FoldEncoder) -> Any:
        """Fit a copy of the family's chosen estimator, within whatever the task puts round it."""
        raise NotImplementedError

    def finish(self, model: Any, out_of_fold: Callable[[float], tuple[Rows, Any]]) -> None:
        """Complete the final model, given a way to get at least so many out-of-fold answers."""

    def notes(self, rows: Rows) -> list[str]:
        """Return warnings for the user about training on these rows."""
        return []

    def describe_targets(self, y: Any) -> str:
        """Say in a few words what the training rows' targets are."""
        raise NotImplementedError

    def describe(self, model: Any) -> dict[str, str]:
        """Return facts for the user on what `fit` has put round the SVM."""
        return {}

    def kernels(self, X: Matrix) -> list[str]:
        """List the kernels that the recipe leaves open, the simplest first."""
        if self.recipe.kernel is not None:
            # The learned kernel's families are made from the rbf one.
            return ["rbf" if self.recipe.kernel == "learned" else self.recipe.kernel]
        if self.recipe.gamma is not None:
            return ["rbf"]
        # With more sparse features than rows, a kernel has nothing to add.
        return ["linear"] if sp.issparse(X) and X.shape[1] > X.shape[0] else ["linear", "rbf"]


def refuse_outputs(title: str, **asked: float | None) -> None:
    """Refuse options of `predict` that a task does not have."""
    for name, value in asked.items():
        if value is not None:
            raise ValueError(f"{option_name(name)} is not for a model of {title}.")
