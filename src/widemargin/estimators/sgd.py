"""The linear classifier that is trained by stochastic gradient descent."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.matrices import count_rows, dense
from widemargin.compute.working_copy import plain_rows
from widemargin.estimators.attributes import LinearAttributes
from widemargin.estimators.base import Fit, TrainingSet, fitted, with_parameters
from widemargin.estimators.calibration import calibrated
from widemargin.estimators.classifier import Classifier, is_on, known_codes
from widemargin.estimators.folds import Split
from widemargin.estimators.inputs import check_batch
from widemargin.estimators.linear_fit import linear_fit_of
from widemargin.estimators.multiclass import BinaryProblems, encode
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
from widemargin.models.coding import ClassCoding
from widemargin.models.linear import LinearModel
from widemargin.solvers.batch import Settings
from widemargin.solvers.problem import ScalingError, classification
from widemargin.solvers.reuse import WarmStart
from widemargin.solvers.stochastic.epochs import Schedule
from widemargin.solvers.stochastic.solver import certify, minimise
from widemargin.solvers.stochastic.steps import Labels, Models
from widemargin.solvers.stochastic.stream import ROW_SUMS, StreamSettings, learn_batch

CALIBRATION_ROWS = 2000  # `partial_fit` calibrates on this many of the latest rows


@dataclass(frozen=True, eq=False)
class RunningSums:
    """What `partial_fit` carries from one call to the next, besides the model."""

    pending_penalty: Floats  # for each problem, the penalty's steps that are still to be taken
    total_costs: Floats  # for each problem
    rows: NDArray[Any]  # one record of `ROW_SUMS`

    def __post_init__(self) -> None:
        if (self.rows.dtype, self.rows.shape) != (ROW_SUMS, (1,)):
            raise ValueError("The running sums of SGD have the wrong fields.")


@dataclass(frozen=True, eq=False)
class RecentScores:
    """The latest rows' scores from before they were learnt, on which `partial_fit` calibrates."""

    scores: Floats
    codes: Indices
    weights: Floats
    unused: int  # how many have come since the last calibration


@with_parameters
class SGDSVC(Classifier, LinearAttributes):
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
    coef_, intercept_, classes_, margin_, objective_, dual_gap_
        As in `LinearSVC`, on the rows that were not held out. If a limit has ended the run, the
        gap is true but may be far wider than need be.
    converged_ : bool
        Whether the stopping rule was met and the gap is at most 1%.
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

    C: float = 1.0
    learning_rate: str | float = "auto"
    decay: str | float = "auto"
    schedule: str = "exponential"
    batch_size: int | None = 1
    max_epochs: int | None = None
    stop: str = "objective"
    tol: float = 1e-4
    patience: int = 5
    validation_fraction: float | None = None
    average: bool = True
    fit_intercept: bool = True

    history_: dict[str, Floats] = fitted()
    sums_: RunningSums = fitted()
    recent_: RecentScores = fitted()

    @classmethod
    def from_model(cls, model: Any, **params: Any) -> Self:
        """Copy a fitted `LinearSVC` or `SVC(kernel="linear")`, ready for `partial_fit`.

        The copy predicts as that model does, whatever the `params`: it keeps the model's binary
        problems and calibration. It goes on with the hinge loss, as if it had itself seen that
        model's rows.
        """
        check_is_fitted(model)
        given = model.get_params()
        linear = isinstance(model, Classifier) and isinstance(model.model_, LinearModel)
        if not (linear and "C" in given):
            raise ValueError("Only a linear classifier of ours with a C can go on by SGD.")
        joint = model.coding_.scheme == "crammer_singer"
        if given.get("penalty") == "l1" or joint or math.isinf(model.C):
            raise ValueError("SGD cannot go on from an L1, Crammer-Singer or hard-margin model.")
        shared = {name: given[name] for name in cls().get_params() if name in given}
        del shared["tol"]
        result = cls(**shared | params)
        for name in ("class_weight_", "class_totals_", "n_features_in_", "feature_names_in_"):
            if name in vars(model):
                setattr(result, name, vars(model)[name])
        result.model_, result.coding_ = _own_copy(model.model_), model.present_coding()
        return result

    def fit_from(
        self, warm_start: WarmStart, X: Any, y: Any, sample_weight: Any, folds: Any = None
    ) -> list[Warning]:
        """Fit, and return the warnings. Stopping short of the optimum by validation is no fault."""
        found = super().fit_from(warm_start, X, y, sample_weight, folds)
        if self.stop == "validation":
            return [each for each in found if "(stop=validation)" not in str(each)]
        return found

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass over new rows. The first call needs `classes` if y lacks some.

        They join the objective, so n grows and the penalty's share falls. So does the step, as
        η₀/√(1 + n/100), unless the schedule is "constant". The weights of `model_` change in place.
        """
        first = "model_" not in vars(self)
        if "sums_" not in vars(self):
            check_parameters(self, self._rules)
        rows = check_batch(self, X, first)
        if first:
            self._begin(rows, y if classes is None else classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as at first, {self.classes_}.")
        codes = known_codes(y, count_rows(rows), self.classes_)
        weights = self.class_weight_[codes]
        if sample_weight is not None:
            weights *= check_weights(sample_weight, len(codes))
        if "sums_" not in vars(self):
            self._start_sums()
        if is_on(self.probability):
            self._recalibrate(self.model_.scores(rows), codes, weights)
        if not (self.coef_.flags.writeable and self.sums_.rows.flags.writeable):
            self.model_ = _own_copy(self.model_)  # joblib maps arrays read-only
            self.sums_ = RunningSums(*map(np.array, vars(self.sums_).values()))
        sums, (problems, signs) = self.sums_, self.coding_.by_class
        count = len(self.coding_.sides)
        if (self.coef_.shape, sums.pending_penalty.shape, sums.total_costs.shape) != (
            (count, rows.shape[1]),
            (count,),
            (count,),
        ):
            raise ValueError("The model's weights do not match its classes and features.")
        batch = min(self.batch_size or len(codes), len(codes))
        settings = StreamSettings(
            learning_rate=0.0 if self.learning_rate == "auto" else float(self.learning_rate),
            falling=self.schedule != "constant",
            batch=batch,
            intercept=bool(self.fit_intercept),
            seed=int(self.random_state) if isinstance(self.random_state, Integral) else 0,
        )
        labels = Labels(codes, self.C * weights, problems, signs)
        models = Models(self.coef_, self.intercept_, sums.pending_penalty, sums.total_costs)
        workspace = np.empty(len(codes), np.intp), np.empty((batch, problems.shape[1]))
        if not learn_batch(plain_rows(rows), labels, models, sums.rows, settings, workspace):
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
        self.coding_ = ClassCoding(classes, self.multi_class)
        self.class_totals_, count = np.zeros(len(classes)), len(self.coding_.sides)
        self.class_weight_ = class_weights(self.class_weight, classes, np.arange(0), np.empty(0))
        weights = np.zeros((count, rows.shape[1]))
        self.model_ = LinearModel(weights=weights, intercepts=np.zeros(count))

    def _start_sums(self) -> None:
        """Begin the running sums from those of `fit`, whose certificate now lapses."""
        problems, statistics = self.coding_.by_class[0], np.zeros(1, ROW_SUMS)
        statistics["rows"] = self.class_totals_.sum()
        costs = (self.C * self.class_totals_).repeat(problems.shape[1])
        totals = np.bincount(problems.ravel(), costs)
        self.sums_ = RunningSums(np.zeros(len(totals)), totals, statistics)
        self.model_ = _own_copy(self.model_)
        for name in ("objective_", "dual_gap_", "converged_", "margin_"):
            self.__dict__.pop(name, None)

    def _recalibrate(self, scores: Floats, codes: Indices, weights: Floats) -> None:
        """Calibrate again on the latest rows, whenever a fifth of them are new."""
        old = vars(self).get("recent_") or RecentScores(scores[:0], codes[:0], weights[:0], 0)
        unused = old.unused + len(codes)
        scores, codes, weights = (
            np.concatenate(pair)[-CALIBRATION_ROWS:]
            for pair in ((old.scores, scores), (old.codes, codes), (old.weights, weights))
        )
        least = CALIBRATION_ROWS // 2 if self.class_totals_.any() else 0  # to replace that of `fit`
        if self.coding_.calibrator is None or (5 * unused >= len(codes) >= least and weights.any()):
            totals = np.bincount(codes, weights, len(self.classes_)) + weights.mean() / 2
            self.coding_ = calibrated(
                self.coding_, scores, codes, weights, totals, self.calibration
            )
            unused = 0
        self.recent_ = RecentScores(scores, codes, weights, unused)

    def _solve_problems(
        self, data: TrainingSet, problems: BinaryProblems, settings: Settings
    ) -> Fit:
        costs, codes, validate = self.C * problems.weights, problems.codes, None

        if share := self.validation_fraction or 0.1 * (self.stop == "validation"):
            used = np.flatnonzero(costs)
            held = used[Split(codes[used], settings.seed).held_out(share)]
            if len(held) == 0:
                raise ValueError("There are too few rows to hold any out for validation.")
            costs[held], rows = 0, data.X[held]

            def validate(weights: Floats, intercepts: Floats) -> float:
                model = LinearModel(
                    weights=problems.spread_coefficients(weights[problems.solved]),
                    intercepts=problems.spread_intercepts(intercepts[problems.solved]),
                )
                winners = model.scores(rows, then=problems.coding.winners)
                return float(np.average(winners == codes[held], weights=problems.weights[held]))

        own, signs = problems.coding.by_class
        by_class = np.bincount(codes, costs, problems.n_classes).repeat(own.shape[1])
        totals = problems.spread(np.bincount(own.ravel(), by_class)[problems.solved])
        with settings.team() as team:
            labels, schedule = Labels(codes, costs, own, signs), self._schedule(len(codes))
            result = minimise(data.X, labels, totals, schedule, settings.control(team), validate)
        self.__dict__.setdefault("history_", result.history)  # calibration's refits come later
        trained = BinaryProblems(problems.coding, codes, costs, np.ones(problems.n_classes))
        queue = trained.queue(partial(classification, C=1.0))
        return linear_fit_of(problems, certify(data.X, queue, result, schedule, settings))

    def _schedule(self, n_rows: int) -> Schedule:
        rate, decay = (
            None if each == "auto" else float(each) for each in (self.learning_rate, self.decay)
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


def _own_copy(model: Any) -> LinearModel:
    """Return a linear model with dense arrays of its own, which SGD may change."""
    weights = np.array(dense(model.weights), np.float64, order="C")
    return LinearModel(weights=weights, intercepts=np.array(model.intercepts))
