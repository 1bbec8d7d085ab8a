"""The learned metric as a scikit-learn transformer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.threads import Team, single_threaded_blas, thread_count
from widemargin.estimators.base import fitted, seed_of, with_parameters
from widemargin.estimators.parameters import RULES, SIZE, Rule, check_parameters, one_of
from widemargin.estimators.weights import check_weights
from widemargin.features.fields import Fields
from widemargin.features.levels import level_key
from widemargin.features.metric.fitting import Problem, fit_maps
from widemargin.features.metric.learning import POWERS
from widemargin.features.metric.maps import LevelMap, NumberMaps

MOST_CLASSES = 20  # whole numbers with more distinct values are taken as numbers
_NUMBERS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


@with_parameters
class LearnedMetric(TransformerMixin, BaseEstimator):
    """Rescales a table so that distances between rows reflect their targets.

    Each number passes through a monotone, piecewise linear map, in which a long stretch acts as a
    step. Each common level of a category gets a length, as do a level's mean target and a missing
    number. Columns that do not help shrink, and are dropped. Follow it with an SVM of the same
    `kernel` and `gamma=1`. It sees the targets, so validate the whole pipeline, and not the SVM
    alone.

    X is an array of numbers or a data frame, whose columns of other types are categories. It may
    have missing values and needs no scaling.

    Parameters
    ----------
    kernel : {"laplacian", "rbf"}, default="laplacian"
        The kernel that the lengths are fitted for. "rbf" suits smooth targets.
    target : {"auto", "classes", "numbers"}, default="auto"
        "auto" takes y as numbers if it has fractions or more than 20 distinct numbers.
    block_size : int, default=320
        The rows that one step of the fit looks at together. The time grows nearly with its cube.
    random_state : int or RandomState, optional
        Draws the blocks of rows. None is the same as 0.
    n_jobs : int, optional
        Threads, of which it can use two. The result does not depend on them.

    Attributes
    ----------
    column_lengths_ : ndarray of shape (n_features_in_,)
        How much each column adds to distances: the sum of its features' standard deviations, or
        for "rbf" of their variances. It is 0 for a column that was dropped.
    sources_ : ndarray of shape (n_features_out,)
        The column of X that each feature is made from.
    C_, epsilon_ : float
        Values to start from in the SVM that follows. `epsilon_` is 0 for classes.
    numbers_ : NumberMaps
    categories_ : list of LevelMap
        The maps that give the features, in this order.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from widemargin import SVC, LearnedMetric
    >>> X = np.random.default_rng(0).lognormal(size=(900, 12))
    >>> y = (X[:, 3] > 1) ^ (X[:, 7] > 2)
    >>> model = make_pipeline(LearnedMetric(), SVC(kernel="laplacian", gamma=1, C=10))
    >>> model.fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.95
    True
    >>> sorted(model[0].column_lengths_.argsort()[-2:].tolist())
    [3, 7]
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **RULES,
        "block_size": SIZE,
        "kernel": one_of(*POWERS),
        "target": one_of("auto", "classes", "numbers"),
    }

    kernel: str = "laplacian"
    target: str = "auto"
    block_size: int = 320
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None

    numbers_: NumberMaps = fitted()
    categories_: list[LevelMap] = fitted()
    category_columns_: Indices = fitted()  # their places in X; the other columns are numbers
    column_lengths_: Floats = fitted()
    C_: float = fitted()
    epsilon_: float = fitted()
    n_features_in_: int = fitted()
    feature_names_in_: NDArray[Any] = fitted()

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: Any = None
    ) -> Self:
        """Learn the maps.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            Only their ratios count, and a row of weight 0 is left out.
        groups : array of shape (n_samples,), optional
            Marks rows that belong together, so that no column is favoured for telling groups apart.
        """
        self._fit(X, y, sample_weight, groups)
        return self

    def fit_transform(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: Any = None
    ) -> Floats:
        """Fit, and return the features to train on.

        Unlike `transform`, it takes the mean target of a row's level from other rows alone.
        """
        return self._fit(X, y, sample_weight, groups)

    def transform(self, X: Any) -> Floats:
        """Return the features of new rows. A level that training did not see has no flag."""
        if "numbers_" not in vars(self):
            check_is_fitted(self)
        return self._features(self._fields(X, reset=False))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the features after the columns that they are made from."""
        check_is_fitted(self)
        own = getattr(self, "feature_names_in_", [f"x{k}" for k in range(self.n_features_in_)])
        names = own if input_features is None else input_features
        if len(names) != len(own):
            raise ValueError(f"input_features should have length equal to {len(own)}.")
        endings = ["" if values.any() else " is missing" for values in self.numbers_.values]
        endings += [name for each in self.categories_ for name in each.names]
        pairs = zip(self.sources_, endings or [""], strict=True)
        return np.array([f"{names[source]}{ending}" for source, ending in pairs], dtype=object)

    @property
    def sources_(self) -> Indices:
        """The column of X that each feature is made from."""
        numbers = np.delete(np.arange(self.n_features_in_), self.category_columns_)
        categories = self.category_columns_.repeat([len(each.names) for each in self.categories_])
        sources = np.concatenate([numbers[self.numbers_.columns], categories])
        return sources if len(sources) else np.zeros(1, np.intp)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = True
        return tags

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Floats:
        check_parameters(self, self._rules)
        if y is None:
            raise ValueError("LearnedMetric requires y to be passed, but the target y is None.")
        fields = self._fields(X, reset=True)
        y = column_or_1d(check_array(y, dtype=None, ensure_2d=False, input_name="y"), warn=True)
        check_consistent_length(fields.numbers, y, groups)
        weights, seed = check_weights(sample_weight, len(y)), seed_of(self.random_state)
        used = slice(None) if weights.all() else weights > 0
        units = None if groups is None else pd.factorize(np.asarray(groups)[used], sort=True)[0] + 1
        classes = _are_classes(y[used]) if self.target == "auto" else self.target == "classes"
        problem = Problem(fields[used], y[used], classes, weights[used], units)
        with single_threaded_blas(), Team(thread_count(self.n_jobs)) as team:
            found = fit_maps(problem, self.kernel, self.block_size, seed, team)
        self.numbers_, self.categories_ = found.numbers, found.categories
        self.C_, self.epsilon_ = found.C, found.epsilon
        self.column_lengths_ = np.zeros(self.n_features_in_)
        np.add.at(self.column_lengths_, self.sources_[: len(found.spreads)], found.spreads)
        if weights.all():
            return _joined(found.features)
        features = self._features(fields)
        features[used] = _joined(found.features)
        return features

    def _features(self, fields: Fields) -> Floats:
        columns = zip(self.categories_, fields.categories.T, strict=True)
        blocks = [own(cells) for own, cells in columns if own.names]
        return _joined([self.numbers_(fields.numbers), *blocks])

    def _fields(self, X: Any, *, reset: bool) -> Fields:
        """Divide X's columns into numbers and categories."""
        if isinstance(X, Fields):
            if X.texts.shape[1] or X.vectors.shape[1] or sp.issparse(X.numbers):
                raise ValueError("The learned metric is for dense numbers and categories alone.")
            first, count = X.numbers.shape[1], X.categories.shape[1]
            if reset:
                self.n_features_in_ = first + count
                self.category_columns_ = first + np.arange(count)
            return X
        frame = _as_pandas(X)
        if reset:
            self.category_columns_ = _category_columns(frame)
        if len(self.category_columns_) == 0:
            return Fields.of(validate_data(self, X, reset=reset, **_NUMBERS))
        frame = pd.DataFrame(X) if frame is None else frame
        validate_data(self, frame, reset=reset, skip_check_array=True)
        numbers = frame.iloc[:, np.delete(np.arange(frame.shape[1]), self.category_columns_)]
        numbers = numbers.to_numpy(np.float64, na_value=np.nan)
        levels = [_levels(frame.iloc[:, place]) for place in self.category_columns_]
        fields = Fields.of(check_array(numbers, ensure_min_features=0, **_NUMBERS))
        return replace(fields, categories=np.column_stack(levels))


def _as_pandas(X: Any) -> pd.DataFrame | None:
    if isinstance(X, pd.DataFrame):
        return X
    if not nw.dependencies.is_into_dataframe(X):
        return None
    return nw.from_native(X, eager_only=True).to_pandas()


def _category_columns(frame: pd.DataFrame | None) -> Indices:
    kinds = [] if frame is None else [dtype.kind for dtype in frame.dtypes]
    if {"m", "M"} & set(kinds):
        raise TypeError(
            "X has a column of dates or durations. Turn it into numbers, or use `train`."
        )
    return np.flatnonzero([kind not in "biuf" for kind in kinds])


def _levels(column: pd.Series) -> NDArray[np.object_]:
    codes, cells = pd.factorize(column)  # a missing value's code is −1
    keys = [*(level_key(str(cell)) for cell in cells), ""]
    levels: NDArray[np.object_] = np.array(keys, object)[codes]
    return levels


def _are_classes(y: NDArray[Any]) -> bool:
    if y.dtype.kind not in "iuf":
        return True
    return bool((y == np.round(y)).all() and len(np.unique(y)) <= MOST_CLASSES)


def _joined(blocks: list[Floats]) -> Floats:
    """Put features side by side. If nothing varied in training, there is one column of zeros."""
    features = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)
    return features if features.shape[1] else np.zeros((len(features), 1))
