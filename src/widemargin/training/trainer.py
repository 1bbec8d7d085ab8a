"""From examples to a tuned model, with an honest estimate of how good it is."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import sklearn
from sklearn.pipeline import Pipeline

from widemargin.compute.arrays import Indices
from widemargin.estimators.folds import Fold, Split
from widemargin.estimators.nystroem import NystroemSVC
from widemargin.features.choices import Choices
from widemargin.features.encoder import Encoder
from widemargin.features.examples import Examples
from widemargin.kernels.functions import FAMILIES
from widemargin.selection.evaluation import Evaluation
from widemargin.selection.pipelines import unwrap
from widemargin.training.choosing import Choice, Chooser
from widemargin.training.clocks import clock_places, without_idle_clocks
from widemargin.training.recipe import Recipe
from widemargin.training.rows import Rows, dependence_of
from widemargin.training.splits import choose_split
from widemargin.training.tasks import TASKS
from widemargin.training.tasks.base import Task
from widemargin.training.tuning import Clock, Tuning

HOLD_OUT = 0.2
HANDFUL = 40  # held-out rows or groups; with fewer, the whole search is cross-validated
MOST_CROSS_VALIDATED = 3000  # rows, beyond which that takes too long
SEARCH_SHARE = 0.4  # of the time that is left

Validation: TypeAlias = Literal["held-out rows", "cross-validation", "test file"]
# Judges a model and any baseline on a file of the user's, given whether the baseline is finished.
Examiner: TypeAlias = Callable[[Sequence[Pipeline], bool], Evaluation]


class OutOfFold(NamedTuple):
    """Some examples' numbers, and the answers for them of models that had not seen them."""

    rows: Indices
    answers: Any


@dataclass(frozen=True, repr=False)
class Training:
    """A model of all rows, and how the same recipe did on rows that it had not seen."""

    model: Pipeline
    evaluation: Evaluation | None
    validation: Validation | None  # where the evaluation's rows come from
    held: OutOfFold | None  # those rows, unless they are a test file's
    columns: Mapping[str, list[str]]  # by how they were taken
    notes: list[str]
    task: Task
    examples: Examples
    rows: Rows
    choice: Choice
    seconds: float

    @property
    def split(self) -> Split:
        """How the rows were divided, and why."""
        return self.rows.split

    @property
    def tunings(self) -> dict[str, Tuning]:
        """What was tried of each family. It is empty if nothing was searched."""
        return self.choice.tunings

    def out_of_fold(self, enough: float = math.inf) -> OutOfFold:
        """Return the chosen model's out-of-fold answers for at least so many rows, or for all.

        Those of the evaluation serve if they are enough. Otherwise the model is fitted on folds.
        """
        if self.held is not None and len(self.held.rows) >= min(enough, len(self.rows)):
            return self.held
        folds, answers = self.split.folds(enough), []
        with _plain_configuration():
            for train, test in folds:
                model = Chooser(self.task, self.rows[train]).fit(self.choice)
                answers += _answers(self.task, [model], self.rows[test])
        return _joined(self.task, folds, answers)

    def to_dict(self) -> dict[str, Any]:
        """Return all that the command reports, as JSON values."""
        svm, task = unwrap(self.model)[1], self.task
        gap, C, objective = (
            value if math.isfinite(value) else None
            for value in (getattr(svm, name, math.nan) for name in ("dual_gap_", "C", "objective_"))
        )
        return {
            "task": task.name,
            "columns": self.columns,
            "notes": self.notes,
            "split": {
                "kind": self.split.kind,
                "reason": self.split.reason,
                "validation": self.validation,
            },
            "model": {
                "solver": task.recipe.solver,
                "approximate": isinstance(svm, NystroemSVC),
                "kernel": getattr(svm, "kernel", "linear"),
                "learned_metric": self.choice.family.supervised,
                "C": C,
                "gamma": getattr(svm, "gamma_", None),
                "epsilon": getattr(svm, "epsilon", None),
                "log_target": self.choice.family.log_target,
                "balance": task.balance,
                "threshold": getattr(self.model[-1], "threshold_", None),
            },
            "search": {
                "metric": task.search_metric,
                "rows": self.choice.search_rows,
                "kernels": {name: each.to_dict() for name, each in self.tunings.items()},
            },
            "held_out": self.evaluation and self.evaluation.to_dict(),
            "certificate": {
                "converged": getattr(svm, "converged_", None),
                "objective": objective,
                "dual_gap": gap,
            },
            "seconds": self.seconds,
        }

    def __repr__(self) -> str:
        parts = [self.task.name, self.choice.family.name, f"{self.split.kind} split"]
        if self.evaluation is not None:
            metrics = self.evaluation.metrics
            parts += [f"{n} {metrics[n]:.4g}" for n in self.task.headline_metrics if n in metrics]
        return f"<Training: {', '.join(parts)}>"


class _Trial(NamedTuple):
    """The whole recipe, run on some rows."""

    choice: Choice
    models: list[Pipeline]  # the SVM, and any baseline
    baseline_finished: bool


@dataclass
class Trainer:
    """Searches and fits on most rows, judges on the rest, and then fits on all."""

    examples: Examples
    choices: Choices
    recipe: Recipe
    tell: Callable[[str], None]  # takes notes for the user
    verbose: bool = False  # shows progress bars
    examiner: Examiner | None = None  # stands in for held-out rows
    _started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        examples, recipe = self.examples, self.recipe
        self._task = TASKS[examples.task].for_training(examples, recipe)
        strata = self._task.strata(examples.y)
        self.split = choose_split(examples, strata, self.choices, recipe.seed)
        share = HOLD_OUT if recipe.hold_out is None else recipe.hold_out
        X = without_idle_clocks(examples, self.split, 0.0 if self.examiner else share)
        self._rows = Rows(X, examples.y, examples.weights, self.split)
        scaled = recipe.kernel not in FAMILIES or FAMILIES[recipe.kernel].shiftable
        self._encoder = Encoder(clamped=clock_places(examples, self.split), scaled=scaled)
        self._clock = Clock(self._started + (recipe.time_limit or math.inf))

    def run(self) -> Training:
        """Return the model of all rows."""
        for note in self._task.notes(self._rows):
            self.tell(note)
        with _plain_configuration():
            if self.examiner is not None:
                trial = self._trial(self._rows, self._clock)
                models = [self._with_schema(model) for model in trial.models]
                tested = self.examiner(models, trial.baseline_finished)
                return self._result(trial.models[0], trial.choice, tested, "test file", None)
            folds, validation = self._validation_folds()
            choice, evaluation, held = None, None, None
            if folds:
                choice, evaluation, held = self._judge(folds)
            chooser = Chooser(self._task, self._rows, self.verbose)
            if choice is None or validation == "cross-validation":
                choice = self._choose(chooser, self._clock)
            return self._result(
                chooser.fit(choice, self._clock), choice, evaluation, validation, held
            )

    def _validation_folds(self) -> tuple[list[Fold], Validation | None]:
        split, share = self._rows.split, self.recipe.hold_out
        small = HOLD_OUT * split.n_units < HANDFUL and len(self._rows) <= MOST_CROSS_VALIDATED
        if share is None and small and (folds := split.folds()):
            return folds, "cross-validation"
        held = split.held_out(HOLD_OUT if share is None else share)
        if not held.any():
            return [], None
        return [(np.flatnonzero(~held), np.flatnonzero(held))], "held-out rows"

    def _judge(self, folds: list[Fold]) -> tuple[Choice, Evaluation, OutOfFold]:
        """Run the whole recipe on each fold. Also return the last one's choice."""
        task, answers, finished = self._task, [], True
        for number, (train, test) in enumerate(folds):
            # After the last fold, one fit is left or, with several, a further search.
            share = 0.7 if len(folds) == 1 else 1 / (len(folds) + 1 - number)
            trial = self._trial(self._rows[train], self._clock.part(share), quiet=len(folds) > 1)
            answers.append(_answers(task, trial.models, self._rows[test]))
            finished &= trial.baseline_finished
        own, *others = (_joined(task, folds, each) for each in zip(*answers, strict=True))
        rows = self._rows[own.rows]
        evaluation = task.evaluation.of(
            [each.answers for each in (own, *others)],
            task.truth(rows),
            weights=rows.weights,
            dependence=dependence_of(rows.split, cross_validated=len(folds) > 1),
            baseline_finished=finished,
        )
        return trial.choice, evaluation, own

    def _trial(self, rows: Rows, clock: Clock, *, quiet: bool = False) -> _Trial:
        chooser = Chooser(self._task, rows, self.verbose and not quiet)
        choice = self._choose(chooser, clock)
        model = chooser.fit(choice, clock.part(0.6))
        rival = chooser.choose_baseline(chooser.families(self._encoder), clock.part(0.5))
        if rival is None:
            return _Trial(choice, [model], True)
        baseline = chooser.fit(rival, clock)
        finished = rival.finished and getattr(unwrap(baseline)[1], "converged_", True)
        return _Trial(choice, [model, baseline], finished)

    def _choose(self, chooser: Chooser, clock: Clock) -> Choice:
        choice = chooser.choose(chooser.contenders(self._encoder), clock.part(SEARCH_SHARE))
        return chooser.affordable(choice, len(self._rows), self._clock, self.tell)

    def _with_schema(self, model: Pipeline) -> Pipeline:
        return Pipeline([("schema", self.examples.schema), *model.steps])

    def _result(
        self,
        model: Pipeline,
        choice: Choice,
        evaluation: Evaluation | None,
        validation: Validation | None,
        held: OutOfFold | None,
    ) -> Training:
        training = Training(
            model=self._with_schema(model),
            evaluation=evaluation,
            validation=validation,
            held=held,
            columns=self.examples.taken,
            notes=self.examples.notes,
            task=self._task,
            examples=self.examples,
            rows=self._rows,
            choice=choice,
            seconds=0.0,
        )

        def out_of_fold(enough: float) -> tuple[Rows, Any]:
            # Under a time limit the held-out rows have to do, or else one fold.
            enough = math.inf if self.split.kind == "time" else enough  # errors vary by period
            rows, answers = training.out_of_fold(enough if self._clock.left == math.inf else 1)
            return self._rows[rows], answers

        self._task.finish(model[-1], out_of_fold)
        return replace(training, seconds=time.monotonic() - self._started)


def _plain_configuration() -> Any:
    """Keep the caller's settings for scikit-learn from the steps inside training."""
    return sklearn.config_context(transform_output="default", enable_metadata_routing=False)


def _answers(task: Task, models: Sequence[Pipeline], rows: Rows) -> list[Any]:
    features = {encoder: encoder.transform(rows.X) for encoder in {model[0] for model in models}}
    return [task.answers(model[-1], features[model[0]]) for model in models]


def _joined(task: Task, folds: Sequence[Fold], answers: Sequence[Any]) -> OutOfFold:
    """Put the folds' answers in the order of their rows."""
    if not folds:
        return OutOfFold(np.arange(0), None)
    rows = np.concatenate([test for _, test in folds])
    order = rows.argsort()
    return OutOfFold(rows[order], task.joined(answers)[order])
