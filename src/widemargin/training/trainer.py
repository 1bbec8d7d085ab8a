"""From labelled rows to a tuned model, with an honest estimate of how good it is."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from widemargin.compute.arrays import Flags, Indices, Matrix
from widemargin.estimators.folds import FOLDS, Split
from widemargin.estimators.nystroem import NystroemSVC
from widemargin.estimators.svc import SVC
from widemargin.features.encoder import Encoder
from widemargin.features.examples import Examples
from widemargin.readers.labels import find_label, usual_positive
from widemargin.selection.answers import Answers
from widemargin.selection.evaluation import Evaluation, paired
from widemargin.selection.pipelines import unwrap
from widemargin.selection.ranges import default_grid
from widemargin.training.plan import Plan
from widemargin.training.recipe import Recipe
from widemargin.training.tuning import Sample, Tuning, tune

SEARCH_ROWS, MOST_SEARCH_ROWS = 6000, 20_000
ENOUGH_OF_A_CLASS = 200  # the search's sample grows until the rarest class has this many rows
SEARCH_SHARE = 0.4  # of a time limit
LONG_FIT = 300.0  # seconds, which the user is warned of
MANY_ROWS = 100_000  # with fewer, no fit is that long
BASELINE_PRICES = [0.1, 1.0, 10.0]
DEAR_BASELINE = 2e7  # values times classes, from which it is tuned on one fold


@dataclass(frozen=True, repr=False)
class Training:
    """A model of all rows, and how the same recipe did on rows that it had not seen."""

    model: Pipeline
    evaluation: Evaluation | None
    columns: Mapping[str, list[str]]  # by how they were taken
    notes: list[str]
    plan: Plan
    tunings: dict[str, Tuning]  # by kernel; empty if nothing was searched
    search_rows: int
    held: Flags  # the rows of the evaluation
    seconds: float

    def to_dict(self) -> dict[str, Any]:
        """As JSON values."""
        svm, threshold = unwrap(self.model)[1], getattr(self.model[-1], "threshold_", None)
        gap, C, objective = (
            value if math.isfinite(value) else None
            for value in (getattr(svm, name, math.nan) for name in ("dual_gap_", "C", "objective_"))
        )
        return {
            "columns": self.columns,
            "notes": self.notes,
            "model": {
                "solver": self.plan.recipe.solver,
                "approximate": isinstance(svm, NystroemSVC),
                "kernel": getattr(svm, "kernel", "linear"),
                "C": C,
                "gamma": getattr(svm, "gamma_", None),
                "balance": self.plan.balance,
                "threshold": threshold,
            },
            "search": {
                "metric": self.plan.search_metric,
                "rows": self.search_rows,
                "kernels": {kernel: each.to_dict() for kernel, each in self.tunings.items()},
            },
            "held_out": self.evaluation and self.evaluation.to_dict(),
            "certificate": {
                "converged": getattr(svm, "converged_", None),
                "objective": objective,
                "dual_gap": gap,
            },
            "seconds": self.seconds,
        }


def train_on(
    examples: Examples, recipe: Recipe, tell: Callable[[str], None], verbose: bool = False
) -> Training:
    """Search and fit on most rows, judge on the rest, and then fit on all.

    `tell` takes notes for the user, and `verbose` shows progress bars.
    """
    schema, (classes, sizes) = examples.schema, np.unique(examples.y, return_counts=True)
    if recipe.positive is not None:
        schema.positive = find_label(recipe.positive, schema.spellings or [])
    elif len(classes) == 2:
        schema.positive = usual_positive(schema.spellings or [], sizes)
    positive = classes.tolist()[schema.positive] if len(classes) == 2 else None
    return _Trainer(examples, Plan.of(recipe, positive), tell, verbose).run()


def _exact(svm: Any) -> Any:
    """On the search's sample, the exact model is quicker than its approximation."""
    if not isinstance(svm, NystroemSVC):
        return svm
    return SVC(C=svm.C, kernel=svm.kernel, gamma=svm.gamma, class_weight=svm.class_weight)


@dataclass(frozen=True)
class _Part:
    """Some of the examples, through preprocessing that has seen no others."""

    encoder: Encoder
    X: Matrix
    y: Any
    codes: Indices


@dataclass
class _Trainer:
    examples: Examples
    plan: Plan
    tell: Callable[[str], None]
    verbose: bool
    started: float = field(default_factory=time.monotonic)

    def run(self) -> Training:
        examples, plan, recipe = self.examples, self.plan, self.plan.recipe
        codes = np.unique(examples.y, return_inverse=True)[1]
        held = Split(codes, recipe.seed).held_out(recipe.hold_out)
        part, evaluation = self._part(codes, ~held), None
        sample = self._sample(part)
        tunings = self._search(part.X, sample)
        svm = self._choose(tunings, sample, len(codes))
        if held.any():
            new = part.encoder.transform(examples.X[held])
            names = np.array(examples.schema.spellings, dtype=object)
            answers, baseline = (
                replace(Answers.of(each, new), classes=names, positive=examples.schema.positive)
                for each in (self._fit(svm, part, 0.3), self._baseline(part, sample))
            )
            evaluation = paired(answers, baseline, names[codes[held]], None)
            del part, new
            part = self._part(codes, np.ones(len(codes), np.bool_))
        model = Pipeline(
            [
                ("schema", examples.schema),
                ("encoder", part.encoder),
                ("svm", self._fit(svm, part, 1)),
            ]
        )
        searched = {kernel: tuning for kernel, tuning in tunings.items() if tuning.params}
        seconds = time.monotonic() - self.started
        return Training(
            model,
            evaluation,
            examples.taken,
            examples.notes,
            plan,
            searched,
            len(sample.y),
            held,
            seconds,
        )

    def _part(self, codes: Indices, rows: Any) -> _Part:
        encoder = Encoder()
        X = encoder.fit_transform(self.examples.X if rows.all() else self.examples.X[rows])
        return _Part(encoder, X, self.examples.y[rows], codes[rows])

    def _sample(self, part: _Part) -> Sample:
        plan, seed = self.plan, self.plan.recipe.seed
        sizes, size = np.bincount(part.codes), float(SEARCH_ROWS)
        if len(sizes) == 2:  # among many, a rare class decides little
            size = np.clip(ENOUGH_OF_A_CLASS / sizes.min() * sizes.sum(), size, MOST_SEARCH_ROWS)
        rows = Split(part.codes, seed).sample(size)
        codes = part.codes[rows]
        folds = Split(codes, seed).folds()
        return Sample(
            part.X[rows], part.y[rows], plan.weights(codes), folds, plan.score, self.verbose
        )

    def _search(self, X: Matrix, sample: Sample) -> dict[str, Tuning]:
        families, tunings = self.plan.families(X), {}
        for number, (kernel, svm) in enumerate(families.items(), 1):
            grid = default_grid(svm, sample.X, sample.y)
            grid["C"] = grid["C"][:-1]  # the dearest fits, which are only made if they promise
            grid = {
                name: each for name, each in grid.items() if not getattr(self.plan.recipe, name)
            }
            if sample.folds and (grid or len(families) > 1) and hasattr(svm, "max_time"):
                share = SEARCH_SHARE * (1 if number == len(families) else 0.3)
                tuning = tune(_exact(svm), grid, sample, self._after(share))
                tunings[kernel] = replace(tuning, estimator=svm)
            else:
                tunings[kernel] = Tuning(svm)
        return tunings

    def _choose(self, tunings: dict[str, Tuning], sample: Sample, rows: int) -> Any:
        """The kernel, unless the linear model is as good within noise, or alone fits the time."""
        *simpler, tuning = tunings.values()
        if not tuning.params and simpler:
            return simpler[0].best
        if tuning.params and simpler and simpler[0].params:
            lead = tuning.scores[tuning.best_index] - simpler[0].scores[simpler[0].best_index]
            if lead.mean() <= lead.std() / len(lead):
                return simpler[0].best
        seconds = self._expected_seconds(tuning.best, sample, rows)
        if simpler and 2 * seconds > self._left:
            self.tell("The rbf kernel scores better, but only the linear one fits the time limit.")
            return simpler[0].best
        if seconds > LONG_FIT:
            self.tell(
                f"Each exact kernel fit may take {seconds / 60:,.0f} minutes. --approximate 1000 "
                "gives an approximate model far sooner, as does --kernel linear."
            )
        return tuning.best

    def _expected_seconds(self, svm: Any, sample: Sample, rows: int) -> float:
        """Of an exact kernel fit, whose work grows with the rows times the support vectors."""
        if not isinstance(svm, SVC) or (rows < MANY_ROWS and self._left == math.inf):
            return 0.0
        for _ in range(2):  # the first may have to compile
            started = time.monotonic()
            clone(svm).fit(sample.X, sample.y)
        return (time.monotonic() - started) * math.pow(rows / len(sample.y), 1.8)

    def _fit(self, svm: Any, part: _Part, share: float) -> Any:
        """Within this share of the time that is left."""
        fits = 1 + FOLDS * (self.plan.balance in ("threshold", "proportions"))
        limit = None if self._left == math.inf else max(share * self._left / fits, 0.1)
        if not hasattr(svm, "max_time"):
            return self.plan.fit(svm, part.X, part.y, part.codes)
        svm = clone(svm).set_params(max_time=limit, verbose=self.verbose)
        model = self.plan.fit(svm, part.X, part.y, part.codes)
        for each in (getattr(model, "estimator", model), unwrap(model)[1]):
            each.set_params(max_time=None, verbose=False)
        return model

    def _baseline(self, part: _Part, sample: Sample) -> Any:
        """Tuned on the same folds. It has no clock, so a time limit only cuts its search."""
        model = self.plan.baseline()
        if sample.folds and self._left > 0:
            deadline = time.monotonic() + 0.15 * self._left
            if sample.X.size * part.codes.max() > DEAR_BASELINE:
                sample = replace(sample, folds=sample.folds[:1])
            model = tune(model, {"C": BASELINE_PRICES}, sample, deadline).best
        return self.plan.fit(model, part.X, part.y, part.codes)

    def _after(self, share: float) -> float:
        return self.started + share * (self.plan.recipe.time_limit or math.inf)

    @property
    def _left(self) -> float:
        return self._after(1) - time.monotonic()
