"""Search families of models as an expert would, and spend few folds on candidates that cannot win.

A plain grid is screened on a part of the training rows. Its best candidates run on the first folds,
and it is widened where its edge wins. Only those within reach of the leader go on to the others.
"""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.model_selection import ParameterGrid

from widemargin.compute.threads import Team, thread_count
from widemargin.estimators.folds import Fold
from widemargin.estimators.nystroem import NystroemSVC
from widemargin.estimators.progress import progress_bar
from widemargin.estimators.svc import SVC
from widemargin.selection.intervals import Dependence, difference_error
from widemargin.selection.metrics import Measure
from widemargin.selection.ranges import rounded
from widemargin.selection.trials import Outcome, Trials, run_trials
from widemargin.training.rows import Rows, dependence_of
from widemargin.training.tasks.base import Contest, Family

Params: TypeAlias = dict[str, float]

CLEAR_GAIN = 0.001  # relative; an edge must lead its neighbours by this to be worth going beyond
FIRST_ROUND_ROWS = 400  # that every candidate is tested on
REACH = 2.5  # standard errors behind the leader, beyond which a candidate cannot win
# Standard errors by which a plain regressor must lead a learned one, which cannot extrapolate
# wildly on an outlying row, and whose folds have a rougher metric than its final fit.
LEARNED_MARGIN = 2.0
SETTLING_ROWS = 2000  # after which the neighbours of one family differ too little to matter
SCREENED_ROWS, SCREENING_SHARE = 2000, 0.3  # a fold with so many is screened on this share of them
RANKING_TOL = 0.01  # on that many rows, solving further hardly changes a score
FINALISTS = (6, 3)  # of a family, at most, in the second round and in the last


@dataclass(frozen=True)
class Clock:
    """The time that is left for a step."""

    deadline: float = math.inf  # on `time.monotonic`'s scale

    @property
    def left(self) -> float:
        """The seconds until the deadline."""
        return self.deadline - time.monotonic()

    def part(self, share: float) -> "Clock":
        """Return a clock for this share of the time that is left."""
        return Clock(time.monotonic() + share * self.left)


@dataclass(eq=False)
class Candidate:
    """One setting of a family's parameters, and its score on each fold that it has run."""

    params: Params
    measures: list[Measure] = field(default_factory=list)

    @property
    def scores(self) -> Any:
        """By fold. Higher is better."""
        return np.array([measure.value for measure in self.measures])


@dataclass(eq=False, repr=False)
class Tuning:
    """What has been tried of one family."""

    family: Family
    usual: Params = field(default_factory=dict)  # the middle of its grid
    candidates: list[Candidate] = field(default_factory=list)
    screened_out: list[tuple[Params, float]] = field(default_factory=list)  # and the lag

    def ranked(self) -> list[Candidate]:
        """List the candidates from the best: those that went furthest, by their scores.

        Of equals, the nearest to the usual comes first: a plateau's edge is a poor place to stand.
        """

        def rank(candidate: Candidate) -> tuple[int, float, float]:
            distance = sum(abs(math.log(candidate.params[n] / v)) for n, v in self.usual.items())
            return -len(candidate.measures), -float(f"{candidate.scores.mean():.9g}"), distance

        return sorted(self.candidates, key=rank)

    @property
    def best_params_(self) -> Params:
        """The winning parameters, or none if nothing has been tried."""
        if len(self.candidates) == 1:  # time ran out, and the first is only the quickest
            return self.usual
        return self.ranked()[0].params if self.candidates else {}

    @property
    def best(self) -> Any:
        """The winning estimator, unfitted."""
        return clone(self.family.estimator).set_params(**self.best_params_)

    @property
    def best_score(self) -> float:
        """The winner's mean score."""
        return float(self.ranked()[0].scores.mean())

    @property
    def cv_results_(self) -> dict[str, Any]:
        """As much of a search's table as the heat map needs.

        One that dropped out scores as far behind the winner as it was on the folds that it ran.
        """
        best = self.ranked()[0].scores
        lags = [max((best[: len(c.measures)] - c.scores).mean(), 0) for c in self.candidates]
        params = [candidate.params for candidate in self.candidates]
        for each, lag in self.screened_out:
            params.append(each)
            lags.append(lag)
        return {"params": params, "mean_test_score": best.mean() - np.array(lags)}

    def to_dict(self) -> dict[str, Any]:
        """Return the candidates as JSON values. A loss is a negative score."""
        params, scores = self.cv_results_.values()
        table = [{**each, "score": s} for each, s in zip(params, scores.tolist(), strict=True)]
        return {"best": table[self.candidates.index(self.ranked()[0])], "candidates": table}


@dataclass(eq=False)
class Entry:
    """A family in a search, with the search's rows as its encoder gives them."""

    tuning: Tuning
    X: Any
    contest: Contest
    grid: dict[str, list[float]]  # each list is a rising geometric series

    def parts(self, folds: Sequence[Fold]) -> list[tuple[Any, Sequence[Fold]]]:
        """Divide these folds by the features that they share. This settles the grid, too."""
        return [(self.X, folds)]


@dataclass
class Search:
    """Races the candidates of several families on the same rows and folds."""

    entries: Sequence[Entry]  # the simplest family first
    rows: Rows
    folds: Sequence[Fold]
    clock: Clock
    verbose: bool = False
    finished: bool = True  # until the clock cuts a step short

    def run(self) -> None:
        """Fill in the entries' tunings."""
        tested = np.cumsum([len(test) for _, test in self.folds])
        done = min(1 + int(tested.searchsorted(FIRST_ROUND_ROWS)), len(self.folds))
        self._first_round(self.folds[:done])
        for most, until in zip(FINALISTS, (2 * done, len(self.folds)), strict=True):
            finalists = {e: self._within_reach(e, done)[:most] for e in self._still_racing()}
            if not (folds := self.folds[done:until]) or sum(map(len, finalists.values())) < 2:
                return
            results = {
                candidate: measures
                for entry, candidates in finalists.items()
                for candidate, measures in self._measure(entry, candidates, folds, self.clock)
            }
            if not self.finished:  # an unequal round would favour whoever ran first
                return
            for candidate, measures in results.items():
                candidate.measures += measures
            done += len(folds)
            racing = [entry for entry in self.entries if self._within_reach(entry, done)]
            if len(racing) == 1 and sum(m.rows for m in self._leader().measures) >= SETTLING_ROWS:
                return

    def winner(self) -> Tuning:
        """Return the most preferred family that is as good as the best within noise."""
        tried = [entry.tuning for entry in self.entries if entry.tuning.candidates]
        if not tried:
            return self.entries[0].tuning
        leader = self._leader()
        tried.sort(key=_preference)
        plain_leads = not any(t.family.supervised and leader in t.candidates for t in tried)
        for each in tried:
            bounded = each.family.supervised and is_regressor(each.family.estimator)
            margin = LEARNED_MARGIN if bounded and plain_leads else 1.0
            if as_good(each.ranked()[0].scores, leader.scores, margin):
                break
        return each

    def _first_round(self, folds: Sequence[Fold]) -> None:
        for number, entry in enumerate(self.entries):
            if entry.tuning.family.supervised and not self._worth_learning(entry.tuning.family):
                continue
            entry.parts(folds)
            entry.tuning.usual = {name: each[len(each) // 2] for name, each in entry.grid.items()}
            # Later families are dearer, and each leaves time to those after it.
            clock = self.clock.part(1 / (len(self.entries) - number))
            self._try(entry, self._screen(entry, folds[0], clock), folds, clock)
        for entry in self._still_racing():
            # The grid of a family that is only a little behind may just be off its centre.
            if self._within_reach(entry, len(folds), 2 * REACH):
                self._widen(entry, folds)
        for entry in self._still_racing():
            if self._within_reach(entry, len(folds)):
                self._refine(entry, folds)

    def _screen(self, entry: Entry, fold: Fold, clock: Clock) -> Sequence[Params]:
        """Return the best of a grid, as fitted on a part of the fold's rows if those are many."""
        (train, test), grid = fold, list(ParameterGrid(entry.grid))
        kept = 2 + len(grid) // 5
        if len(train) < SCREENED_ROWS or len(grid) <= kept + 1 or entry.tuning.family.supervised:
            return grid
        part = train[self.rows.split[train].sample(SCREENING_SHARE * len(train))]
        found = self._measure(entry, list(map(Candidate, grid)), [(part, test)], clock.part(0.5))
        screened = Tuning(entry.tuning.family, entry.tuning.usual)
        screened.candidates = [Candidate(each.params, measures) for each, measures in found]
        if not self.finished:  # only the smallest C has had its turn
            return [entry.tuning.usual]
        ranked = screened.ranked()
        for each in ranked[kept:]:
            entry.tuning.screened_out.append((each.params, ranked[0].scores[0] - each.scores[0]))
        return [each.params for each in ranked[:kept]] or grid

    def _still_racing(self) -> list[Entry]:
        """List the families that have run. Of a target and its logarithm, the better goes on."""
        best: dict[tuple[str, bool], Entry] = {}
        for entry in self.entries:
            if entry.tuning.candidates:
                family = entry.tuning.family
                kernel = _kernel_of(family)  # linear fits are cheap, and the logarithm is a risk
                kind = kernel, family.log_target if kernel == "linear" else family.supervised
                best[kind] = max(best.get(kind, entry), entry, key=_best_standing)
        return list(best.values())

    def _worth_learning(self, family: Family) -> bool:
        """Say whether there is time for a learned kernel, and any mistake for it to mend."""
        if not (racing := self._still_racing()):
            return True
        for other in (entry.tuning.family for entry in racing):
            settled = other.supervised and _kernel_of(other) != _kernel_of(family)
            if settled and other.log_target != family.log_target:  # the first kernel decides that
                return False
        self.finished &= self.clock.left > 0
        return self.clock.left > 0 and self._leader().scores.mean() < 1

    def _widen(self, entry: Entry, folds: Sequence[Fold]) -> None:
        for _ in range(entry.tuning.family.widenings if len(entry.tuning.candidates) > 1 else 0):
            for name, values in entry.grid.items():
                best, *others = entry.tuning.ranked()
                value, score = best.params[name], best.scores.mean()
                rival = next((each for each in others if each.params[name] != value), None)
                if len(values) < 2 or value not in (values[0], values[-1]):
                    continue
                if rival is None or score - rival.scores.mean() > CLEAR_GAIN * abs(score):
                    beyond = rounded(value**2 / (values[1] if value == values[0] else values[-2]))
                    near = {n: _around(best.params[n], each) for n, each in entry.grid.items()}
                    if name == "C" and beyond > value and "gamma" in near:
                        # Good pairs lie on a ridge, and those beyond it are the slowest to fit.
                        near["gamma"] = [g for g in near["gamma"] if g <= best.params["gamma"]]
                    self._try(entry, ParameterGrid(near | {name: [beyond]}), folds, self.clock)
                    values[:] = sorted([*values, beyond])

    def _refine(self, entry: Entry, folds: Sequence[Fold]) -> None:
        tuning = entry.tuning
        for name, factors in tuning.family.refinements.items():
            value = getattr(tuning.best, name)
            near = [tuning.best_params_ | {name: rounded(value * each)} for each in factors]
            self._try(entry, near, folds, self.clock)

    def _try(
        self, entry: Entry, grid: Iterable[Params], folds: Sequence[Fold], clock: Clock
    ) -> None:
        candidates = list(map(Candidate, grid))
        for candidate, measures in self._measure(entry, candidates, folds, clock):
            candidate.measures = measures
            entry.tuning.candidates.append(candidate)

    def _measure(
        self, entry: Entry, candidates: list[Candidate], folds: Sequence[Fold], clock: Clock
    ) -> list[tuple[Candidate, list[Measure]]]:
        """Score the candidates. One that fails or runs out of time just loses."""
        if not candidates:
            return []
        if clock.left <= 0:
            self.finished = False
            return []
        contest, family = entry.contest, entry.tuning.family
        title = f"Trying {len(candidates)} candidates ({family.name})"
        parts, params = entry.parts(folds), [candidate.params for candidate in candidates]

        def run(part: tuple[Any, Sequence[Fold]]) -> list[list[Outcome]]:
            trials = Trials(
                part[0],
                contest.y,
                part[1],
                {"measure": contest.measure},
                fit_params={} if contest.weights is None else {"sample_weight": contest.weights},
                threads=max(team.size // len(parts), 1),
                deadline=clock.deadline,
                report=report,
            )
            return run_trials(trials, _stand_in(family.estimator, len(self.rows)), params)

        shown = self.verbose and len(candidates) > FINALISTS[0]
        with progress_bar(title, shown) as report, Team(thread_count(None)) as team:
            table = [list(chain(*row)) for row in zip(*team.map(run, parts), strict=True)]
        self.finished &= all(outcome.figures or outcome.error for row in table for outcome in row)
        return [
            (candidate, [outcome.figures["test_measure"] for outcome in row])
            for candidate, row in zip(candidates, table, strict=True)
            if all(outcome.figures for outcome in row)
        ]

    def _leader(self) -> Candidate:
        bests = [entry.tuning.ranked()[0] for entry in self.entries if entry.tuning.candidates]
        return max(bests, key=_standing)

    def _within_reach(self, entry: Entry, n_folds: int, reach: float = REACH) -> list[Candidate]:
        """List a family's candidates that have run this many folds and may win, best first."""
        running = [each for each in entry.tuning.ranked() if len(each.measures) == n_folds]
        if not running:
            return []
        leader = self._leader()
        dependences = [dependence_of(self.rows.split[test]) for _, test in self.folds[:n_folds]]
        return [each for each in running if _lag(each, leader, dependences) <= reach]


def as_good(scores: Any, best: Any, margin: float = 1.0) -> bool:
    """Say whether scores on all the best one's folds trail by at most so many standard errors."""
    if len(scores) < len(best):
        return False
    lead = best - scores
    noise = lead.std(ddof=1) / math.sqrt(len(lead)) if len(lead) > 1 else 0.0
    return bool(lead.mean() <= margin * noise)


def _preference(tuning: Tuning) -> int:
    """Order families that the folds cannot tell apart.

    The linear model is the simplest, but the exponential of one explodes on an outlying row.
    Learned kernels tend to do better on new rows than plain ones. But among classes, plain RBF
    gains more than the learned one from the rows beyond the search's sample.
    """
    family = tuning.family
    if not hasattr(family.estimator, "kernel"):
        return 4 if family.log_target else 0
    if not family.supervised:
        return 2
    return 1 if _kernel_of(family) == "laplacian" or is_regressor(family.estimator) else 3


def _kernel_of(family: Family) -> str:
    return getattr(family.estimator, "kernel", "linear")


def _best_standing(entry: Entry) -> tuple[int, float]:
    return _standing(entry.tuning.ranked()[0])


def _standing(candidate: Candidate) -> tuple[int, float]:
    return len(candidate.measures), candidate.scores.mean()


def _lag(candidate: Candidate, leader: Candidate, dependences: Sequence[Dependence]) -> float:
    """Return how many standard errors a candidate is behind the leader, on the same rows."""
    errors = map(difference_error, leader.measures, candidate.measures, dependences)
    return float((leader.scores - candidate.scores).sum() / math.hypot(*errors))


def _around(value: float, values: list[float]) -> list[float]:
    place = values.index(value)
    return values[max(place - 1, 0) : place + 2]


def _stand_in(svm: Any, n_rows: int) -> Any:
    """Return a quicker estimator. On a sample, the exact model beats its approximation."""
    if isinstance(svm, NystroemSVC):
        svm = SVC(C=svm.C, kernel=svm.kernel, gamma=svm.gamma, class_weight=svm.class_weight)
    rough = n_rows >= SCREENED_ROWS and hasattr(svm, "tol")
    return clone(svm).set_params(tol=RANKING_TOL) if rough else svm
