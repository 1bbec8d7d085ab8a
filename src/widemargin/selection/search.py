"""Cross-validated search over parameters."""

import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import field
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, ParameterSampler, check_cv
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted

from widemargin.compute.arrays import Indices
from widemargin.compute.threads import thread_count
from widemargin.estimators.base import fitted, warn, with_parameters
from widemargin.estimators.parameters import RULES, check_parameters
from widemargin.estimators.progress import progress_bar
from widemargin.selection.answers import Answers
from widemargin.selection.pipelines import early_steps, final_step, prefix, preprocess
from widemargin.selection.ranges import default_grid
from widemargin.selection.trials import Outcome, Trials, run_trials
from widemargin.selection.wrapper import Wrapper, delegated


@with_parameters
class SearchCV(Wrapper):
    """A grid or random search that gives the scores of separate fits in a fraction of the time.

    Fits share their kernel and start from each other's solutions. In a Pipeline, preprocessing
    is fitted inside each fold, once for all the candidates that agree on it.

    Parameters
    ----------
    estimator : estimator or Pipeline
        Only ours share work, but any will do.
    params : dict or list of dicts, optional
        The values to try, as for `GridSearchCV`; with `n_iter`, also distributions. By default,
        ranges for C (or nu) and gamma that suit the data.
    n_iter : int, optional
        Try this many random candidates in place of the whole grid.
    scoring, cv, refit, error_score, return_train_score
        As in `GridSearchCV`.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : bool, default=False
        Show a progress bar on standard error.
    random_state : int or RandomState, optional
        Draws the random candidates.
    max_time : float, optional
        Seconds after which no more candidates are tried. Their scores are NaN.

    Attributes
    ----------
    best_params_, best_score_, best_index_, best_estimator_, cv_results_, n_splits_, refit_time_
        As in `GridSearchCV`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from widemargin import SVC, SearchCV
    >>> search = SearchCV(SVC(), {"C": [0.01, 10], "gamma": [0.1]}).fit(*load_iris(return_X_y=True))
    >>> search.best_params_, round(search.best_score_, 2)
    ({'C': 10, 'gamma': 0.1}, 0.98)
    """

    estimator: Any = field(kw_only=False)
    params: Any = field(default=None, kw_only=False)
    n_iter: int | None = field(default=None, kw_only=False)
    scoring: Any = None
    cv: Any = None
    refit: bool | str | Callable[[dict[str, Any]], int] = True
    error_score: float | str = np.nan
    return_train_score: bool = False
    n_jobs: int | None = None
    verbose: bool | int = False
    random_state: int | np.random.RandomState | None = None
    max_time: float | None = None

    cv_results_: dict[str, Any] = fitted()
    n_splits_: int = fitted()
    multimetric_: bool = fitted()
    best_index_: int = fitted()
    best_score_: float = fitted()
    best_params_: dict[str, Any] = fitted()
    best_estimator_: Any = fitted()
    refit_time_: float = fitted()

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Try the candidates, then fit the best on all rows.

        As in `GridSearchCV`, `groups` goes to the splitter and other `params` to the estimator,
        unless metadata routing is on and says otherwise.
        """
        check_parameters(self, RULES)
        deadline = time.monotonic() + (self.max_time or np.inf)
        X, y = indexable(X, y)
        scorers, (fit_params, split_params, score_params) = self._scorers(), self._route(params)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        folds = [(np.asarray(a), np.asarray(b)) for a, b in splitter.split(X, y, **split_params)]
        candidates = self._candidates(X, y)
        if not (folds and candidates):
            raise ValueError("There is nothing to try: `cv` or `params` is empty.")
        with progress_bar(f"Trying {len(candidates)} candidates", self.verbose) as report:
            trials = Trials(
                X,
                y,
                folds,
                {k: partial(_score, each, score_params[k]) for k, each in scorers.items()},
                fit_params=fit_params,
                threads=thread_count(self.n_jobs),
                deadline=deadline,
                report=report,
                score_training=self.return_train_score,
                own_scorers=not all(map(_is_standard, scorers.values())),
                raise_errors=self.error_score == "raise",
            )
            outcomes = run_trials(trials, self.estimator, candidates)
        warn(warning for row in outcomes for outcome in row for warning in outcome.warnings)
        for name in [name for name in vars(self) if name.startswith("best_")]:
            delattr(self, name)  # those of an earlier search
        self.cv_results_ = results = self._tabulate(candidates, outcomes)
        self.n_splits_, self.multimetric_ = len(folds), list(scorers) != ["score"]
        metric = self.refit if isinstance(self.refit, str) and self.multimetric_ else "score"
        if callable(self.refit):
            self.best_index_ = int(self.refit(results))
        elif f"rank_test_{metric}" in results:
            self.best_index_ = int(results[f"rank_test_{metric}"].argmin())
            self.best_score_ = float(results[f"mean_test_{metric}"][self.best_index_])
        else:
            return self
        self.best_params_ = candidates[self.best_index_]
        if self.refit:
            started, best = time.perf_counter(), clone(self.best_params_, safe=False)
            self.best_estimator_ = clone(self.estimator).set_params(**best).fit(X, y, **fit_params)
            self.refit_time_ = time.perf_counter() - started
        return self

    @delegated
    def predict(self, X: Any) -> Any:
        """Predict with the best estimator."""
        return self._fitted.predict(X)

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """Return the best estimator's score, by the metric that chose it."""
        scorer = self._scorers()[self.refit if self._fitted and self.multimetric_ else "score"]
        return float(scorer(self._fitted, X, y, **params))

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routes from `fit` to the estimator, the splitter and the scorers."""

        def to(callee: str) -> MethodMapping:
            return MethodMapping().add(caller="fit", callee=callee)

        router = MetadataRouter(owner=self).add(estimator=self.estimator, method_mapping=to("fit"))
        router.add(splitter=self.cv, method_mapping=to("split"))
        for name, scorer in self._scorers().items():
            mapping = to("score").add(caller="score", callee="score")
            router.add(**{f"scorer_{name}": scorer}, method_mapping=mapping)
        return router

    def _route(self, params: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        """Return the `params` for the estimator, for the splitter, and for each scorer by name."""
        given, scorers = {k: v for k, v in params.items() if v is not None}, self._scorers()
        if get_config()["enable_metadata_routing"] and given:
            routed = process_routing(self, "fit", **given)
            by_scorer = {name: routed[f"scorer_{name}"].score for name in scorers}
            return dict(routed.estimator.fit), routed.splitter.split, by_scorer
        groups = {"groups": given.pop("groups", None)}
        weights = {name: given[name] for name in given.keys() & {"sample_weight"}}
        return given, groups, {k: weights if _takes_weights(s) else {} for k, s in scorers.items()}

    def _answers(self, X: Any) -> Answers:
        return Answers.of(self._fitted, X)

    @property
    def scorer_(self) -> Any:
        """The scorer or, for several metrics, a dict of them."""
        scorers = self._scorers()
        return scorers if self.multimetric_ else scorers["score"]

    @property
    def _fitted(self) -> Any:
        check_is_fitted(self, "cv_results_")
        if not self.refit:
            raise AttributeError("With refit=False there is no best estimator; see best_params_.")
        return self.best_estimator_

    def _scorers(self) -> dict[Any, Any]:
        scoring = self.scoring
        if not isinstance(scoring, Mapping | list | tuple | set):
            return {"score": check_scoring(self.estimator, scoring)}
        named = scoring if isinstance(scoring, Mapping) else {name: name for name in scoring}
        if self.refit and not callable(self.refit) and self.refit not in named:
            raise ValueError(f"With several metrics, refit must be one of {list(named)}, or False.")
        return {name: check_scoring(self.estimator, each) for name, each in named.items()}

    def _candidates(self, X: Any, y: Any) -> list[dict[str, Any]]:
        params = self.params
        if params is None:
            if early_steps(self.estimator):  # only the size of the features is taken from all rows
                X = preprocess(self.estimator, X, y)[1]
            grid = default_grid(final_step(self.estimator), X, y)
            params = {prefix(self.estimator) + name: values for name, values in grid.items()}
        if self.n_iter is None:
            return list(ParameterGrid(params))
        return list(ParameterSampler(params, self.n_iter, random_state=self.random_state))

    def _tabulate(
        self, candidates: list[dict[str, Any]], outcomes: list[list[Outcome]]
    ) -> dict[str, Any]:
        flat = [outcome for row in outcomes for outcome in row]
        errors = [outcome.error for outcome in flat if outcome.error is not None]
        columns = next((outcome.figures for outcome in flat if outcome.figures), None)
        if columns is None:
            raise errors[0]
        if errors:
            message = f"{len(errors)} of {len(flat)} fits failed, and score {self.error_score}."
            warnings.warn(f"{message} The first error: {errors[0]}", FitFailedWarning, stacklevel=3)
        results: dict[str, Any] = {"params": candidates}
        for name in dict.fromkeys(name for params in candidates for name in params):
            results[f"param_{name}"] = _parameter_column(candidates, name)
        for column in columns:
            failed = np.nan if column.endswith("_time") else self.error_score
            table = np.array(
                [
                    [each.figures.get(column, failed if each.error else np.nan) for each in row]
                    for row in outcomes
                ],
                float,
            )
            if not column.endswith("_time"):
                results |= {f"split{fold}_{column}": values for fold, values in enumerate(table.T)}
            means = results[f"mean_{column}"] = table.mean(axis=1)
            results[f"std_{column}"] = table.std(axis=1)
            if column.startswith("test_"):
                order = np.nan_to_num(-means, nan=np.inf)
                results[f"rank_{column}"] = rankdata(order, method="min").astype(np.int32)
        return results


def _is_standard(scorer: Any) -> bool:
    """Say whether a scorer is scikit-learn's, which only asks for predictions."""
    return hasattr(scorer, "get_metadata_routing")


def _takes_weights(scorer: Any) -> bool:
    """Say whether `GridSearchCV` would weigh this scorer's rows, where nothing is routed."""
    return _is_standard(scorer) and bool(scorer._accept_sample_weight())


def _score(
    scorer: Any, params: Mapping[str, Any], model: Any, X: Any, y: Any, rows: Indices
) -> Any:
    own = {k: _safe_indexing(v, rows) if np.ndim(v) else v for k, v in params.items()}
    return scorer(model, X, y, **own)


def _parameter_column(candidates: list[dict[str, Any]], name: str) -> Any:
    """Return a parameter's values, masked where a candidate does not set it."""
    values = {k: params[name] for k, params in enumerate(candidates) if name in params}
    numeric = all(isinstance(value, int | float | np.number) for value in values.values())
    column = np.ma.array(
        np.zeros(len(candidates), np.array([*values.values()]).dtype if numeric else object),
        mask=True,
    )
    for k, value in values.items():
        column[k] = value
    return column
