"""The classifier for a stream that never ends."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.compute.arrays import Flags, Floats, Indices, Matrix
from widemargin.compute.matrices import count_rows, dense
from widemargin.compute.rows import Rows, mean_length
from widemargin.compute.threads import STEP_WORK
from widemargin.compute.working_copy import plain_rows
from widemargin.estimators.base import fitted, with_parameters
from widemargin.estimators.chunked import lazy
from widemargin.estimators.inputs import check_batch
from widemargin.estimators.multiclass import check_labels, encode, places_of
from widemargin.estimators.parameters import POSITIVE, RULES, SIZE, check_parameters, one_of
from widemargin.estimators.weights import check_weights
from widemargin.online.learners import Learners, OnlineSettings, learn_rows, score_rows
from widemargin.online.monitor import Monitor
from widemargin.selection.answers import Answers

FIRST_STEPS, MOST_PASSES = 20_000, 40  # `fit` passes over few rows until it reaches either
MOST_CLASSES = 2000
LARGEST_VALUE = 1e100
_RULES = {
    **RULES,
    "memory": SIZE,
    "kernel": one_of("linear", "rbf"),
    "gamma": one_of("scale") | POSITIVE,
    "n_components": SIZE,
}


@with_parameters
class OnlineSVC(ClassifierMixin, BaseEstimator):
    """An SVM that keeps learning, scores itself as it goes, and adapts when the data drifts.

    Dense features are standardised by running statistics; sparse ones are taken as they are.
    Classes may appear at any time. Its memory use does not grow with the stream.

    Parameters
    ----------
    memory : int, default=10000
        About how many rows it remembers. More is stabler, and less adapts sooner.
    C : float, default=1.0
        As in `LinearSVC`, for the rows that it remembers.
    kernel : {"linear", "rbf"}, default="linear"
        "rbf" learns on `n_components` random Fourier features of that kernel.
    gamma : "scale" or float, default="scale"
        On the standardised features, where "scale" is 1 / n_features.
    n_components : int, default=512
    class_weight : dict or "balanced", optional
        "balanced" follows the classes' shares of the latest rows.
    random_state : int or RandomState, optional
        Draws the random features, and the shuffles of `fit`. None is a fixed seed.

    Attributes
    ----------
    classes_ : ndarray
        Those seen so far, sorted.
    metrics_ : dict
        Accuracy, balanced accuracy, precision, recall and F1 of the latest 1,000 rows, each of
        which was scored before `partial_fit` learnt its batch.
    drifts_ : list of int
        For each of the latest drifts, how many rows `partial_fit` had scored by then.
    monitor_ : Monitor
        Holds those, the overall `accuracy` and the `history` of the rolling accuracy.

    Examples
    --------
    >>> from widemargin import OnlineSVC
    >>> model = OnlineSVC()
    >>> for _ in range(600):
    ...     model = model.partial_fit([[0.0], [5.0]], ["low", "high"])
    >>> model.predict([[4.0]]).tolist(), model.metrics_["accuracy"], model.drifts_
    (['high'], 1.0, [])
    """

    memory: int = 10_000
    C: float = 1.0
    kernel: str = "linear"
    gamma: str | float = "scale"
    n_components: int = 512
    class_weight: Mapping[Any, float] | str | None = None
    random_state: int | np.random.RandomState | None = None

    classes_: NDArray[Any] = fitted()
    n_features_in_: int = fitted()
    feature_names_in_: NDArray[Any] = fitted()
    monitor_: Monitor = fitted()
    learners_: Learners = fitted()

    def fit(self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh from these rows, in shuffled order. The stream begins after them."""
        fresh = type(self)(**self.get_params(deep=False))
        X, y = validate_data(fresh, X, y, accept_sparse="csr", dtype=np.float64)
        weights, random = check_weights(sample_weight, len(y)), fresh._begin(X)
        rows, codes = fresh._rows(X), fresh._admit(y)
        weights *= fresh._class_weights(codes, codes)
        passes = min(math.ceil(FIRST_STEPS / len(y)), MOST_PASSES)
        order = np.concatenate([random.permutation(len(y)) for _ in range(passes)])
        fresh._learn(rows, order, codes, weights, np.empty(0, np.bool_))
        self.__dict__ = vars(self) | vars(fresh)
        if "feature_names_in_" not in vars(fresh):
            self.__dict__.pop("feature_names_in_", None)
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Score the next rows, and then learn them in order. `classes` is optional."""
        first = "classes_" not in vars(self)
        X = check_batch(self, X, first)
        labels = check_labels(y, count_rows(X))
        weights = check_weights(sample_weight, len(labels))
        if first:
            self._begin(X)
        rows = self._rows(X)
        if not self.monitor_.latest.flags.writeable:  # as joblib maps them
            self.learners_, self.monitor_ = copy.deepcopy((self.learners_, self.monitor_))
        predicted = None if first else self.classes_[self._class_scores(rows).argmax(axis=1)]
        if classes is not None:
            self._admit(np.asarray(classes))
        codes, alarms = self._admit(labels), np.zeros(len(labels), np.bool_)
        if self.class_weight is not None:
            lately = self.monitor_.latest[: self.monitor_.rows, 0]
            weights *= self._class_weights(codes, np.append(lately, codes))
        self._learn(rows, np.arange(len(codes)), codes, weights, alarms)
        if predicted is not None:
            self.monitor_.see(codes, self.classes_.searchsorted(predicted), alarms)
        return self

    @lazy
    def decision_function(self, X: ArrayLike) -> Floats:
        """Return a score for each class or, with two, one that is positive for `classes_[1]`."""
        return self._answers(X).decisions

    @lazy
    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the class with the highest score for each row."""
        answers = self._answers(X)
        return answers.classes[answers.winners]

    @property
    def metrics_(self) -> dict[str, float]:
        """The metrics of the latest rows."""
        return self.monitor_.rolling(len(self.classes_))

    @property
    def drifts_(self) -> list[int]:
        """The number of rows that had been scored at each of the latest drifts."""
        return self.monitor_.drifts

    def __sklearn_is_fitted__(self) -> bool:
        return "classes_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _answers(self, X: Any) -> Answers:
        if "classes_" not in vars(self):
            check_is_fitted(self)
        scores = self._class_scores(self._rows(check_batch(self, X, False)))
        decisions = (scores[:, 1] - scores[:, 0]) / 2 if scores.shape[1] == 2 else scores
        return Answers(self.classes_, scores.argmax(axis=1), decisions, None)

    def _begin(self, X: Matrix) -> np.random.RandomState:
        check_parameters(self, _RULES)
        random, columns = check_random_state(self.random_state or 0), X.shape[1]
        frequencies = np.zeros((0, 0))
        if self.kernel == "rbf":
            if columns * self.n_components > 10**8:
                raise ValueError(
                    f"{columns:,} features are too many for kernel='rbf'; use 'linear'."
                )
            gamma = 1 / columns if self.gamma == "scale" else float(self.gamma)
            frequencies = math.sqrt(2 * gamma) * random.standard_normal(
                (self.n_components, columns + 1)
            )
            frequencies[:, -1] = random.uniform(0, 2 * math.pi, self.n_components)
        self.learners_ = Learners.start(
            columns, self.kernel == "rbf" or not sp.issparse(X), frequencies
        )
        self.monitor_ = Monitor()
        return random  # type: ignore[no-any-return]

    @property
    def _scaled(self) -> bool:
        return len(self.learners_.variances) > 0

    def _rows(self, X: Matrix) -> Rows:
        rows = plain_rows(dense(X) if self._scaled else X)
        if rows.values.size and max(rows.values.max(), -rows.values.min()) > LARGEST_VALUE:
            raise ValueError(f"X has a value beyond {LARGEST_VALUE:g}. Apply feature scaling.")
        return rows

    def _admit(self, labels: NDArray[Any]) -> Indices:
        """Return the labels' places in `classes_`, which grows if some are new."""
        old = vars(self).get("classes_", labels[:0])
        if (codes := places_of(labels, old)) is not None:
            return codes
        classes = encode(labels)[0]
        classes = unique_labels(old, classes) if len(old) else classes
        if len(classes) > MOST_CLASSES:
            raise ValueError(f"y has {len(classes):,} classes; the limit is {MOST_CLASSES:,}.")
        places = classes.searchsorted(old)
        self.learners_ = self.learners_.with_classes(places, len(classes))
        if len(old):
            self.monitor_.latest = places[self.monitor_.latest]
        self.classes_ = classes
        return np.asarray(classes.searchsorted(labels))

    def _class_weights(self, codes: Indices, sample: Indices) -> Floats:
        if isinstance(self.class_weight, str):
            sizes = np.bincount(sample)
            return np.asarray(len(sample) / np.count_nonzero(sizes) / sizes[codes])
        given = [(self.class_weight or {}).get(label, 1.0) for label in self.classes_.tolist()]
        return check_weights([*given, 1.0], len(given) + 1)[codes]

    def _class_scores(self, rows: Rows) -> Floats:
        state, scores = self._state(rows), np.empty((rows.n_rows, len(self.classes_)))
        score_rows(rows, state, self._settings(), state.workspace(), scores)
        return scores

    def _learn(
        self, rows: Rows, order: Indices, codes: Indices, weights: Floats, alarms: Flags
    ) -> None:
        state = self._state(rows)
        work = (len(state.frequencies) + 6 * len(state.ages)) * (mean_length(rows) + 20)
        step = 1 + int(STEP_WORK / (work + 6 * len(state.ages) * len(state.frequencies)))
        for first in range(0, len(order), step):
            some = order[first : first + step]
            learn_rows(
                rows, some, codes, weights, state, self._settings(), state.workspace(), alarms
            )

    def _state(self, rows: Rows) -> Learners:
        state = self.learners_
        if state.weights.shape[1:] != (
            len(self.classes_),
            len(state.frequencies) or rows.n_features,
        ):
            raise ValueError("The model's weights do not match its classes and features.")
        return state

    def _settings(self) -> OnlineSettings:
        return OnlineSettings(float(self.C), float(self.memory), self._scaled)
