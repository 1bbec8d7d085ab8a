"""Cross-validated search over parameters."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, ParameterSampler, check_cv
from sklearn.utils import indexable
from sklearn.utils.validation import check_is_fitted

from widemargin.compute.threads import thread_count
from widemargin.estimators.base import progress_bar
from widemargin.estimators.parameters import RULES, check_parameters
from widemargin.selection.answers import Answers
from widemargin.selection.pipelines import early_steps, final_step, prefix, preprocess
from widemargin.selection.ranges import default_grid
from widemargin.selection.trials import Outcome, Trials, run_trials
from widemargin.selection.wrapper import Wrapper, delegated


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

    def __init__(
        self,
        estimator: Any,
        params: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        n_iter: int | None = None,
        *,
        scoring: Any = None,
        cv: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        n_jobs: int | None = None,
        verbose: bool | int = False,
        random_state: int | np.random.RandomState | None = None,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None, *, groups: Any = None, **fit_params: Any) -> Self:
        """Try the candidates, then fit the best on all rows. `groups` goes to the splitter."""
        check_parameters(self, RULES)
        deadline = time.monotonic() + (self.max_time or np.inf)
        X, y, groups = indexable(X, y, groups)
        fit_params = {name: value for name, value in fit_params.items() if value is not None}
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        folds = [(np.asarray(a), np.asarray(b)) for a, b in splitter.split(X, y, groups)]
        scorers, candidates = self._scorers(), self._candidates(X, y)
        if not (folds and candidates):
            raise ValueError("There is nothing to try: `cv` or `params` is empty.")
        with progress_bar(f"Trying {len(candidates)} candidates", self.verbose) as report:
            trials = Trials(
                X,
                y,
                folds,
                fit_params,
                scorers,
                self.return_train_score,
                thread_count(self.n_jobs),
                deadline,
                self.error_score == "raise",
                report,
            )
            outcomes = run_trials(trials, self.estimator, candidates)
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
        """As the best estimator."""
        return self._fitted.predict(X)

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """The best estimator's score, by the metric that chose it."""
        scorer = self._scorers()[self.refit if self._fitted and self.multimetric_ else "score"]
        return float(scorer(self._fitted, X, y, **params))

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


def _parameter_column(candidates: list[dict[str, Any]], name: str) -> Any:
    """Masked where a candidate does not set it."""
    values = {k: params[name] for k, params in enumerate(candidates) if name in params}
    numeric = all(isinstance(value, int | float | np.number) for value in values.values())
    column = np.ma.array(
        np.zeros(len(candidates), np.array([*values.values()]).dtype if numeric else object),
        mask=True,
    )
    for k, value in values.items():
        column[k] = value
    return column
