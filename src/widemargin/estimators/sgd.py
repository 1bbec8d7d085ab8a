"""The linear classifier that is trained by stochastic gradient descent."""

import copy
import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.threads import Team
from widemargin.compute.working_copy import plain_rows
from widemargin.estimators.base import count_rows, dense
from widemargin.estimators.calibration import Calibration
from widemargin.estimators.classifier import Classifier, is_on
from widemargin.estimators.folds import hold_out
from widemargin.estimators.linear_machine import LinearMachine
from widemargin.estimators.multiclass import encode, problems_of, sides
from widemargin.estimators.parameters import (
    AUTO,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    RULES,
    SHARE,
    SIZE,
    Rule,
    check_parameters,
    one_of,
)
from widemargin.estimators.weights import check_weights, class_weights
from widemargin.solvers.batch import Settings
from widemargin.solvers.problem import Certificate, ScalingError, Solution
from widemargin.solvers.stochastic import stream
from widemargin.solvers.stochastic.epochs import Epoch, Schedule, minimise
from widemargin.solvers.stochastic.steps import Learner, Lesson, Pace

CALIBRATION_ROWS = 2000  # `partial_fit` calibrates on this many of the latest rows


class SGDSVC(Classifier, LinearMachine):
    """A linear SVM by stochastic gradient descent, which can also learn batch by batch.

    Minimises ½‖w‖² + C Σ weight_i · max(0, 1 − y_i (w·x_i + b)), as `LinearSVC(loss="hinge")`
    does. With n rows, a step on one that violates the margin is w ← w − η (w/n − C y x).

    Parameters
    ----------
    C : float, default=1.0
    learning_rate : "auto" or float, default="auto"
        The first step size η₀. "auto" suits it to C and to each column's size.
    decay : "auto" or float, default="auto"
        "auto" spreads the fall over `max_epochs`, or over as many epochs as suit the data.
    schedule : {"exponential", "inverse", "constant"}, default="exponential"
        In epoch t the step is η₀·exp(−decay·t), η₀/(1 + decay·t) or η₀.
    batch_size : int or None, default=1
        Rows whose gradients are averaged for a step. None is all: plain gradient descent.
    max_epochs : int, optional
    stop : {"objective", "weights", "validation"}, default="objective"
        Stop when the relative change of the objective or of the weights, or the gain in
        held-out accuracy, is at most `tol` for `patience` epochs in a row.
    tol : float, default=1e-4
    patience : int, default=5
    validation_fraction : float, optional
        The share of rows to hold out; with `stop="validation"`, 0.1 by default.
    average : bool, default=True
        An epoch's result is the mean of its models, which is far less noisy than its last.
    multi_class : {"ovr", "ovo"}, default="ovr"
    fit_intercept : bool, default=True
    random_state : int or RandomState, optional
        Draws the starting weights and the shuffles. None is a fixed seed.
    class_weight, probability, calibration, verbose, n_jobs, max_time
        As in `SVC`.

    Attributes
    ----------
    coef_, intercept_, classes_, margin_, objective_
        As in `LinearSVC`. `dual_gap_` is NaN: this method proves nothing.
    converged_ : bool
        Whether the stopping rule was met.
    history_ : dict of ndarray
        "objective", "learning_rate" and "validation_score", by epoch.
    n_iter_ : int
        The epochs of `fit`.

    Examples
    --------
    >>> from widemargin import SGDSVC
    >>> model = SGDSVC().fit([[0.0], [1.0], [3.0], [5.0]], [0, 0, 1, 1])
    >>> round(model.objective_, 2), model.partial_fit([[4.0]], [1]).predict([[0.5]]).tolist()
    (0.5, [0])
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **RULES,
        "learning_rate": AUTO | POSITIVE,
        "decay": AUTO | NON_NEGATIVE,
        "schedule": one_of("exponential", "inverse", "constant"),
        "batch_size": SIZE | NONE,
        "max_epochs": SIZE | NONE,
        "stop": one_of("objective", "weights", "validation"),
        "tol": NON_NEGATIVE,
        "patience": SIZE,
        "validation_fraction": SHARE | NONE,
    }
    _stream: tuple[Indices, Floats, Floats, Floats, Floats]  # what `partial_fit` carries on

    def __init__(
        self,
        *,
        C: float = 1.0,
        learning_rate: str | float = "auto",
        decay: str | float = "auto",
        schedule: str = "exponential",
        batch_size: int | None = 1,
        max_epochs: int | None = None,
        stop: str = "objective",
        tol: float = 1e-4,
        patience: int = 5,
        validation_fraction: float | None = None,
        average: bool = True,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        probability: bool = False,
        calibration: str = "sigmoid",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    @classmethod
    def from_model(cls, model: Any, **params: Any) -> Self:
        """A copy of a fitted `LinearSVC` or `SVC(kernel="linear")`, ready for `partial_fit`.

        It goes on with the hinge loss, as if it had itself seen that model's rows.
        """
        check_is_fitted(model)
        given = model.get_params()
        if not (hasattr(model, "coef_") and hasattr(model, "class_totals_") and "C" in given):
            raise ValueError("Only a linear classifier of ours with a C can go on by SGD.")
        if (
            given.get("penalty") == "l1"
            or model.multi_class == "crammer_singer"
            or math.isinf(model.C)
        ):
            raise ValueError("SGD cannot go on from an L1, Crammer-Singer or hard-margin model.")
        shared = {
            name: given[name] for name in cls().get_params() if name in given and name != "tol"
        }
        result = cls(**shared | params)
        for name in ("classes_", "class_weight_", "class_totals_", "calibration_", "intercept_",
                     "n_features_in_", "feature_names_in_"):  # fmt: skip
            if name in vars(model):
                setattr(result, name, copy.deepcopy(vars(model)[name]))
        result.coef_ = np.array(dense(model.coef_), np.float64, order="C")
        return result

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass over new rows. The first call needs `classes` if y lacks some.

        They join the objective, so n grows and the penalty's share falls. So does the step, as
        η₀/√(1 + n/100), unless the schedule is "constant".
        """
        first = "coef_" not in vars(self)
        if first or "_stream" not in vars(self):
            check_parameters(self, self._rules)
        rows = self._check_rows(X, reset=first)
        if first:
            self._begin(rows, y if classes is None else classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as at first, {self.classes_}.")
        codes = self._codes_of(y, count_rows(rows))
        weights = self.class_weight_[codes]
        if sample_weight is not None:
            weights *= check_weights(sample_weight, len(codes))
        if "_stream" not in vars(self):
            self._take_up()
        problems, signs, owed, totals, seen = self._stream
        if is_on(self.probability):
            self._recalibrate(self._checked_scores(rows), codes, weights)
        if not (self.coef_.flags.writeable and seen.flags.writeable):  # as joblib maps them
            self.coef_, self.intercept_, self._stream = copy.deepcopy(
                (self.coef_, self.intercept_, self._stream)
            )
            problems, signs, owed, totals, seen = self._stream
        if (
            self.coef_.shape != (len(totals), rows.shape[1])
            or self.intercept_.shape != totals.shape
        ):
            raise self._altered()
        batch = min(self.batch_size or len(codes), len(codes))
        step = 0.0 if self.learning_rate == "auto" else float(self.learning_rate)
        seed = self.random_state if isinstance(self.random_state, Integral) else 0
        if not stream.learn_batch(
            plain_rows(rows),
            Lesson(codes, self.C * weights, problems, signs),
            Learner(self.coef_, self.intercept_, owed),
            totals,
            seen,
            Pace(step, float(self.fit_intercept), batch),
            self.schedule != "constant",
            int(seed),
            np.empty(len(codes), np.intp),
            np.empty((batch, problems.shape[1])),
        ):
            raise ScalingError
        return self

    def _begin(self, rows: Matrix, labels: Any) -> None:
        if self.class_weight == "balanced":
            raise ValueError(
                "partial_fit cannot know the balance in advance: give class_weight a dict."
            )
        classes = encode(np.ravel(labels))[0]
        if len(classes) < 2:
            raise ValueError(
                "The first call of partial_fit has 1 class: name them all in `classes`."
            )
        self.classes_, self.class_totals_ = classes, np.zeros(len(classes))
        self.class_weight_ = class_weights(self.class_weight, classes, np.arange(0), np.empty(0))
        count = len(sides(len(classes), self._paired))
        self.coef_, self.intercept_ = np.zeros((count, rows.shape[1])), np.zeros(count)

    def _take_up(self) -> None:
        """Begin the running sums from those of `fit`, whose own figures now lapse."""
        problems, signs = problems_of(sides(len(self.classes_), self._paired), len(self.classes_))
        costs, seen = self.C * self.class_totals_, stream.nothing_seen()
        seen[stream.ROWS] = self.class_totals_.sum()
        totals = np.bincount(problems.ravel(), costs.repeat(problems.shape[1]))
        self._stream = problems, signs, np.zeros(len(totals)), totals, seen
        self.coef_ = np.array(dense(self.coef_), np.float64, order="C")
        for name in ("objective_", "dual_gap_", "converged_", "margin_"):
            self.__dict__.pop(name, None)

    def _recalibrate(self, scores: Floats, codes: Indices, weights: Floats) -> None:
        """On scores from before their rows were learnt, whenever a fifth of them are new."""
        *old, fresh = vars(self).get("_latest", (scores[:0], codes[:0], weights[:0], 0))
        latest = [
            np.concatenate(pair)[-CALIBRATION_ROWS:]
            for pair in zip(old, (scores, codes, weights), strict=True)
        ]
        fresh, least = fresh + len(codes), CALIBRATION_ROWS // 2 * self.class_totals_.any()
        if not self._calibrated or (5 * fresh >= len(latest[1]) >= least and latest[2].any()):
            totals = np.bincount(latest[1], latest[2], len(self.classes_)) + latest[2].mean() / 2
            contests, isotonic = sides(len(totals), self._paired), self.calibration == "isotonic"
            self.calibration_, fresh = (
                Calibration.fit(latest[0], latest[1], latest[2], contests, totals, isotonic),
                0,
            )
        self._latest = (*latest, fresh)

    def _fit_margins(
        self, X: Matrix, y: Any, weights: Floats, settings: Settings
    ) -> list[Solution]:
        for name in ("_stream", "_latest"):
            self.__dict__.pop(name, None)
        contests, validate = self._contests(y, weights), None
        costs, codes = self.C * contests.weights, contests.codes

        def keep(epoch: Epoch) -> None:
            self.coef_ = contests.spread_coefficients(epoch.weights[contests.solved])
            self.intercept_ = contests.spread_intercepts(epoch.intercepts[contests.solved])

        if share := self.validation_fraction or 0.1 * (self.stop == "validation"):
            used = np.flatnonzero(costs)
            held = used[hold_out(codes[used], share, settings.seed)]
            if len(held) == 0:
                raise ValueError("There are too few rows to hold any out for validation.")
            costs[held], rows = 0, X[held]

            def validate(epoch: Epoch) -> float:
                keep(epoch)
                right = self._checked_scores(rows, self._winners) == codes[held]
                return float(np.average(right, weights=contests.weights[held]))

        problems, signs = problems_of(contests.sides, contests.n_classes)
        by_class = np.bincount(codes, costs, contests.n_classes).repeat(problems.shape[1])
        totals = contests.spread(np.bincount(problems.ravel(), by_class)[contests.solved])
        with Team(settings.threads, settings.inherited.team) as team:
            control = settings.control(team)
            lesson = Lesson(codes, costs, problems, signs)
            result = minimise(X, lesson, totals, self._schedule(len(codes)), control, validate)
        keep(result.last)
        self.history_, self.n_iter_ = result.history, len(result.history["objective"])
        with np.errstate(divide="ignore"):
            self.margin_ = 2 / np.linalg.norm(self.coef_, axis=1)
        nothing: NDArray[Any] = np.empty(0)
        bounds = Certificate(result.last.objective, math.nan, 1.0)
        return [
            Solution(nothing, nothing, nothing, math.nan, bounds, result.converged, self.n_iter_)
        ]

    def _schedule(self, n_rows: int) -> Schedule:
        rate, decay = (
            None if each == "auto" else each for each in (self.learning_rate, self.decay)
        )
        return Schedule(
            rate,
            decay,
            self.schedule,
            self.batch_size or n_rows,
            self.max_epochs,
            bool(self.average),
            self.stop,
            self.patience,
            bool(self.fit_intercept),
        )

    def _shortfall(self, steps: int) -> str:
        return (
            f"SGDSVC had not settled to tol={self.tol} when it stopped after {steps} epochs. "
            "Raise max_epochs, max_time or decay, or use LinearSVC for the exact optimum."
        )
