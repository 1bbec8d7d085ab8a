"""Move a classifier's boundary, for unequal classes or unequal costs."""

from collections.abc import Callable, Mapping
from dataclasses import field, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit
from sklearn import get_config
from sklearn.base import ClassifierMixin, clone
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted, column_or_1d

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.estimators.base import fitted, with_parameters
from widemargin.estimators.calibration import fit_line
from widemargin.estimators.chunked import lazy
from widemargin.estimators.folds import Split
from widemargin.estimators.weights import check_weights
from widemargin.selection.answers import Answers, place_of
from widemargin.selection.crossing import calibration_folds, cross_answers
from widemargin.selection.pipelines import prefix
from widemargin.selection.wrapper import Wrapper

# From the true and false positives at every threshold, and the totals of either class.
_GOALS: Mapping[str, Callable[[Floats, Floats, float, float], Floats]] = {
    "accuracy": lambda tp, fp, p, n: (tp + n - fp) / (p + n),
    "balanced_accuracy": lambda tp, fp, p, n: (tp / p + 1 - fp / n) / 2,
    "f1": lambda tp, fp, p, n: 2 * tp / (tp + fp + p),
}
ENOUGH_POSITIVES = 1000  # out-of-fold rows of the rarer class that fix a threshold
TRIED_THRESHOLDS = 200  # for a metric that is a function of the user's


@with_parameters
class ThresholdClassifier(ClassifierMixin, Wrapper):
    """Predicts the positive class where the score passes a threshold. Only `predict` changes.

    The threshold is chosen on out-of-fold scores. It is a probability if the estimator has
    probabilities, and otherwise a decision value.

    Parameters
    ----------
    estimator : classifier
    rule : {"f1", "balanced_accuracy", "accuracy", "proportions"}, callable or float, default="f1"
        The metric to maximise, which may be a function of (y_true, y_pred); or the threshold
        itself. "proportions" predicts the class whose probability most exceeds its share of the
        rows. It alone takes many classes, for which the estimator needs `probability=True`.
    min_precision : float, optional
        In place of `rule`: the most recall at this precision or more.
    min_recall : float, optional
        In place of `rule`: the fewest false alarms at this recall or more.
    cost : pair of floats, optional
        In place of `rule`: the least total cost, given those of a miss and of a false alarm.
    pos_label : optional
        The positive class; by default the second.
    cv : int or splitter, optional
        Five stratified folds by default.

    Attributes
    ----------
    estimator_ : classifier
        Fitted on all rows.
    threshold_ : float
        With two classes.
    shares_ : ndarray of shape (n_classes,)
        Each class's share of the rows.

    Examples
    --------
    >>> from widemargin import SVC, ThresholdClassifier
    >>> X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
    >>> ThresholdClassifier(SVC(kernel="linear"), rule=-1.0).fit(X, y).predict(X).tolist()
    [0, 1, 1, 1]
    """

    estimator: Any = field(kw_only=False)
    rule: str | float | Callable[[Any, Any], float] = field(default="f1", kw_only=False)
    min_precision: float | None = None
    min_recall: float | None = None
    cost: tuple[float, float] | None = None
    pos_label: Any = None
    cv: Any = None

    estimator_: Any = fitted()
    threshold_: float = fitted()
    shares_: Floats = fitted()

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Fit the estimator on all rows, and choose the threshold.

        `groups` goes to `cv` and other `params` to the estimator, unless metadata routing is on
        and says otherwise.
        """
        self._check_rule()
        X, y = indexable(X, y)
        fit_params, split_params = self._route(sample_weight, params)
        split = self.cv if isinstance(self.cv, Split) else None
        estimator = clone(self.estimator)
        estimator.fit(X, y, **fit_params, **calibration_folds(estimator, split))
        labels = column_or_1d(y)

        def out_of_fold() -> tuple[Indices, Answers]:
            if split is None:
                splitter = check_cv(self.cv, labels, classifier=True)
                folds = list(splitter.split(X, labels, **split_params))
            else:
                folds = split.folds(threshold_rows(estimator.classes_.searchsorted(labels)))
            return cross_answers(self.estimator, X, labels, folds, fit_params, split)

        return self.fit_around(estimator, labels, sample_weight, out_of_fold)

    def fit_around(
        self,
        estimator: Any,
        labels: NDArray[Any],
        sample_weight: ArrayLike | None,
        out_of_fold: Callable[[], tuple[Indices, Answers]],
    ) -> Self:
        """Choose the threshold of an estimator that is already fitted to these labels.

        `out_of_fold` returns some rows' numbers, and the answers of fits that had not seen them.
        """
        self._check_rule()
        classes = estimator.classes_
        codes, weights = classes.searchsorted(labels), check_weights(sample_weight, len(labels))
        shares, positive = np.bincount(codes, weights) / weights.sum(), self._positive(classes)
        calibrated = hasattr(estimator, "predict_proba")
        if len(classes) > 2 and not (self._proportional and calibrated):
            raise ValueError(
                f"Only binary classification is supported, but y has {len(classes)} classes. "
                "With more, use rule='proportions' and an estimator with probability=True."
            )
        if self._proportional and calibrated:
            threshold = shares[positive]
        elif isinstance(self.rule, Real) and not self._demands:
            threshold = self.rule
        else:
            rows, answers = out_of_fold()
            own, scores = codes[rows] == positive, _scores(answers, positive)
            threshold = self._choose(own, scores, weights[rows], classes[[1 - positive, positive]])
        self.estimator_, self.shares_, self.threshold_ = estimator, shares, float(threshold)
        return self

    @lazy
    def predict(self, X: Any) -> NDArray[Any]:
        """Return the classes, by the moved boundary."""
        answers = self._answers(X)
        return answers.classes[answers.winners]

    def get_metadata_routing(self) -> MetadataRouter:
        """Say that `fit` hands its metadata on to the estimator and to the splitter."""
        return (
            MetadataRouter(owner=self)
            .add(
                estimator=self.estimator,
                method_mapping=MethodMapping().add(caller="fit", callee="fit"),
            )
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        )

    def __sklearn_tags__(self) -> Tags:
        tags = Wrapper.__sklearn_tags__(self)
        tags.classifier_tags.multi_class = self._proportional and hasattr(self, "predict_proba")
        return tags

    @property
    def _fitted(self) -> Any:
        check_is_fitted(self, "estimator_")
        return self.estimator_

    @property
    def _proportional(self) -> bool:
        return bool(self.rule == "proportions" and not self._demands)

    @property
    def _demands(self) -> list[str]:
        """Those of the parameters that take the place of `rule` which are set."""
        return [n for n in ("min_precision", "min_recall", "cost") if getattr(self, n) is not None]

    def _route(self, weights: Any, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the parameters of the estimator's `fit`, and those of the splitter."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", sample_weight=weights, **params)
            return dict(routed.estimator.fit), dict(routed.splitter.split)
        split_params = {"groups": params.pop("groups", None)}
        if weights is not None:
            params[f"{prefix(self.estimator)}sample_weight"] = weights
        return params, split_params

    def _positive(self, classes: NDArray[Any]) -> int:
        return 1 if self.pos_label is None else place_of(self.pos_label, classes)

    def _answers(self, X: Any) -> Answers:
        answers = Answers.of(self._fitted, X)
        if len(answers.classes) > 2 and answers.probabilities is not None:
            lifts = answers.probabilities / np.where(self.shares_ > 0, self.shares_, np.inf)
            return replace(answers, winners=lifts.argmax(axis=1))
        positive = self._positive(answers.classes)
        winners = np.where(_scores(answers, positive) > self.threshold_, positive, 1 - positive)
        return replace(answers, winners=winners, positive=positive)

    def _check_rule(self) -> None:
        rule = self.rule
        if isinstance(rule, Real):
            if not np.isfinite(float(rule)) or (
                hasattr(self, "predict_proba") and not 0 <= float(rule) <= 1
            ):
                raise ValueError(
                    f"The threshold must be finite and, for a model with probabilities, between "
                    f"0 and 1. Got {rule!r} instead."
                )
        elif not (callable(rule) or rule in (names := [*_GOALS, "proportions"])):
            raise ValueError(f"rule must be one of {names}, a function or a number, not {rule!r}.")
        if len(self._demands) > 1:
            raise ValueError(f"Give only one of {' and '.join(self._demands)}.")
        for name in ("min_precision", "min_recall"):
            least = getattr(self, name)
            if least is not None and not (isinstance(least, Real) and 0 < float(least) <= 1):
                raise ValueError(f"{name} must be above 0 and at most 1, not {least!r}.")
        if self.cost is not None and not (
            np.shape(self.cost) == (2,) and all(0 < each < np.inf for each in self.cost)
        ):
            raise ValueError(f"cost must be two finite numbers above 0, not {self.cost!r}.")

    def _choose(self, own: Flags, scores: Floats, weights: Floats, pair: NDArray[Any]) -> float:
        """Choose the threshold on held-out rows. `pair` is the negative and the positive class."""
        own, scores, weights = own[weights > 0], scores[weights > 0], weights[weights > 0]
        if own.all() or not own.any():
            raise ValueError("The folds must hold out rows of both classes.")
        if self._proportional:
            slope, offset = fit_line(scores, own, weights / weights.mean())
            return float((logit(np.average(own, weights=weights)) - offset) / slope)
        levels, ranks = np.unique(-scores, return_inverse=True)
        cuts = -np.append((levels[:-1] + levels[1:]) / 2, np.nextafter(levels[-1], np.inf))
        tp, fp = (np.bincount(ranks, weights * side).cumsum() for side in (own, ~own))
        if self.min_precision is not None:
            precision = tp / (tp + fp)
            if precision.max() < self.min_precision:
                raise ValueError(
                    f"No threshold reaches a precision of {self.min_precision:g} out of fold; "
                    f"the best is {precision.max():.3f}."
                )
            return float(cuts[np.where(precision >= self.min_precision, tp, -1).argmax()])
        if self.min_recall is not None:
            return float(cuts[(tp >= (self.min_recall - 1e-12) * tp[-1]).argmax()])
        if self.cost is not None:  # calling no row positive may be cheapest
            miss, false_alarm = self.cost
            savings = np.append(0, miss * tp - false_alarm * fp)
            cuts, values = np.append(scores.max(), cuts), savings / (miss * tp[-1])
        elif callable(self.rule):
            # Half are spaced by recall, which is where the choices lie if the class is rare.
            steps = np.linspace(0, 1, TRIED_THRESHOLDS // 2)
            cuts = cuts[np.union1d(*(each.searchsorted(steps * each[-1]) for each in (tp, fp)))]
            options = {"sample_weight": weights} if np.ptp(weights) else {}
            truth = pair[own * 1]
            values = np.array([self.rule(truth, pair[(scores > t) * 1], **options) for t in cuts])
        else:
            values = _GOALS[str(self.rule)](tp, fp, tp[-1], fp[-1])
        best = cuts[values >= np.nanmax(values) - 1e-12]
        return float(best[len(best) // 2])


def threshold_rows(codes: Indices) -> float:
    """Return the number of out-of-fold rows that fix a threshold, given each row's class."""
    return float(ENOUGH_POSITIVES / np.bincount(codes).min() * len(codes))


def _scores(answers: Answers, positive: int) -> Floats:
    chances = answers.probabilities
    return answers.scores(positive) if chances is None else chances[:, positive]
