"""Choose a model for some training rows, and fit it to them."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from widemargin.estimators.folds import FOLDS, Fold
from widemargin.selection.pipelines import unwrap
from widemargin.training.learned import LearnedEntry, fit_metric, with_learned
from widemargin.training.rows import Rows
from widemargin.training.tasks.base import Family, Task
from widemargin.training.tuning import Clock, Entry, Search, Tuning

LONG_FIT = 300.0  # seconds, which the user is warned of
MANY_ROWS = 100_000  # with fewer, no fit is that long
DEAR_BASELINE = 2e7  # values times classes, from which it is tuned on one fold
SHORTEST_FIT = 0.1  # seconds that a fit gets even when the time is up


class Encoded(NamedTuple):
    """A fitted encoder, and its training rows as features."""

    encoder: Any
    rows: Rows


@dataclass(frozen=True, repr=False)
class Choice:
    """A family and its best parameters, with the search that found them."""

    family: Family
    estimator: Any  # unfitted
    tunings: dict[str, Tuning] = field(default_factory=dict)  # of the families that were searched
    search_rows: int = 0
    finished: bool = True  # whether the clock let the search end


@dataclass
class Chooser:
    """Searches and fits on one set of training rows, which each encoder sees once."""

    task: Task
    rows: Rows
    verbose: bool = False
    _encodings: dict[Any, Encoded] = field(default_factory=dict)  # by the unfitted encoder

    def __post_init__(self) -> None:
        self.rows = self.task.learnable(self.rows)

    def encoded(self, encoder: Any) -> Encoded:
        """Return a fitted copy of the encoder, and the rows as its features."""
        if encoder not in self._encodings:
            copy = clone(encoder)
            self._encodings[encoder] = Encoded(copy, self.rows.encoded_by(copy))
        return self._encodings[encoder]

    def families(self, encoder: Any) -> list[Family]:
        """List the task's families, given the usual encoder."""
        return self.task.families(self.encoded(encoder).rows, encoder)

    def contenders(self, encoder: Any) -> list[Family]:
        """List the task's families together with any of the learned kernel."""
        plain = self.encoded(encoder).rows.X
        return with_learned(self.task, self.families(encoder), self.rows, plain)

    def encoded_for(self, family: Family) -> Encoded:
        """Return a fitted copy of the family's encoder, which may see the targets."""
        if family.supervised and family.encoder not in self._encodings:
            metric, y = clone(family.encoder), self.rows.y
            if metric.target == "numbers":  # as the SVM gets them
                y = self.task.contest(family, self.rows).y
            features = fit_metric(metric, self.rows, y)
            self._encodings[family.encoder] = Encoded(metric, replace(self.rows, X=features))
        return self.encoded(family.encoder)

    def choose(
        self, families: Sequence[Family], clock: Clock, *, most_folds: int = FOLDS
    ) -> Choice:
        """Search the families on a sample of the rows."""
        task, first = self.task, families[0]
        if not first.searched:
            return Choice(first, first.estimator)
        places = self.rows.split.sample(task.search_size(self.rows))
        sample = self.rows[places]
        encoders = {each.encoder for each in families if not each.supervised}
        features = {encoder: self.encoded(encoder).rows.X[places] for encoder in encoders}
        fixed = [name for name, value in vars(task.recipe).items() if value is not None]
        entries: list[Entry] = []
        for family in families:
            contest = task.contest(family, sample)
            if family.supervised:
                entries.append(LearnedEntry(Tuning(family), sample, contest, {}, fixed))
            else:
                X = features[family.encoder]
                entries.append(Entry(Tuning(family), X, contest, task.grid(family, X, contest)))
        folds = sample.split.folds()[:most_folds]
        if not (folds and (len(families) > 1 or entries[0].grid or first.refinements)):
            return Choice(first, first.estimator, search_rows=len(places))
        search = Search(entries, sample, folds, clock, self.verbose)
        search.run()
        tunings = {e.tuning.family.name: e.tuning for e in entries if e.tuning.candidates}
        winner = search.winner()
        return Choice(winner.family, winner.best, tunings, len(places), search.finished)

    def choose_baseline(self, families: Sequence[Family], clock: Clock) -> Choice | None:
        """Tune the task's baseline, if it has one, on the same rows and folds."""
        if not (baselines := self.task.baselines(families)):
            return None
        rows = self.encoded(baselines[0].encoder).rows
        share = min(self.task.search_size(rows) / len(rows), 1)
        dear = share * rows.X.size * rows.split.strata.max() > DEAR_BASELINE
        return self.choose(baselines, clock, most_folds=1 if dear else FOLDS)

    def affordable(
        self, choice: Choice, n_rows: int, clock: Clock, tell: Callable[[str], None]
    ) -> Choice:
        """Fall back on the linear model if only it fits the time, and warn of a long wait."""
        seconds = self._expected_seconds(choice, n_rows, clock)
        linear = next((t for name, t in choice.tunings.items() if name.startswith("linear")), None)
        if linear is not None and seconds > 0 and 2 * seconds > clock.left:
            tell(
                f"The {choice.family.name} kernel scores better, but only the linear one "
                "fits the time limit."
            )
            return Choice(linear.family, linear.best, choice.tunings, choice.search_rows)
        if seconds > LONG_FIT:
            sooner = "--approximate 1000 or " if "approximate" in self.task.options else ""
            tell(
                f"Each exact kernel fit may take {seconds / 60:,.0f} minutes. "
                f"{sooner}--kernel linear gives a model far sooner."
            )
        return choice

    def fit(self, choice: Choice, clock: Clock = Clock()) -> Pipeline:
        """Return the chosen model of the rows, as a pipeline that takes their fields."""
        encoder, rows = self.encoded_for(choice.family)
        svm = clone(choice.estimator)
        running: dict[str, Any] = {"verbose": self.verbose}
        if clock.left < math.inf:
            running["max_time"] = max(clock.left / self.task.fits, SHORTEST_FIT)
        running = {name: value for name, value in running.items() if hasattr(svm, name)}
        resting = {name: getattr(svm, name) for name in running}
        encode = partial(self._encode_fold, choice.family)
        model = self.task.fit(choice.family, svm.set_params(**running), rows, encode)
        for each in (getattr(model, "estimator", model), unwrap(model)[1]):
            each.set_params(**resting)
        return Pipeline([("encoder", encoder), ("svm", model)])

    def _encode_fold(self, family: Family, fold: Fold) -> tuple[Rows, Any]:
        encoder, known = Chooser(self.task, self.rows[fold[0]]).encoded_for(family)
        return known, encoder.transform(self.rows.X[fold[1]])

    def _expected_seconds(self, choice: Choice, n_rows: int, clock: Clock) -> float:
        """Estimate an exact kernel fit, whose work grows with the rows times the support."""
        exact = hasattr(choice.estimator, "cache_size") and not self.task.recipe.approximate
        if not (exact and choice.family.searched) or (
            n_rows < MANY_ROWS and clock.left == math.inf
        ):
            return 0.0
        rows = self.encoded_for(choice.family).rows
        sample = rows[rows.split.sample(self.task.search_size(rows))]
        if len(sample) == len(rows) and n_rows < MANY_ROWS:  # the search has made such fits in time
            return 0.0
        contest, started = self.task.contest(choice.family, sample), time.monotonic()
        clone(choice.estimator).fit(sample.X, contest.y, contest.weights)
        return (time.monotonic() - started) * math.pow(n_rows / len(sample), 1.8)
