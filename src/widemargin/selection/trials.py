"""Fit and score many candidates on many folds, doing shared work once.

A held-out row is a row of weight 0. So all folds are fits on one X, and can share its
kernel, unless preprocessing gives each fold features of its own.
"""

import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
import sklearn
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.cluster import cluster_threads, spread
from widemargin.compute.matrices import count_rows
from widemargin.compute.threads import Team, single_threaded_blas
from widemargin.estimators.base import SupportVectorMachine
from widemargin.estimators.kernel_fit import cache_bytes
from widemargin.models.kernel import KernelModel
from widemargin.selection.crossing import fit_on_rows, rows_for
from widemargin.selection.pipelines import (
    early_steps,
    final_step,
    prefix,
    preprocess,
    resamples,
    transform,
)
from widemargin.solvers.reuse import RegularisationPath, SharedKernel, WarmStart

# It takes a fitted model, some rows, their targets and their numbers, and may return anything.
Scorer: TypeAlias = Callable[[Any, Any, Any, Indices], Any]

THREADED_ROWS = 400  # with fewer, our fits are mostly Python, and threads only wait for each other


@dataclass(frozen=True)
class Trials:
    """What all fits of a search have in common."""

    X: Any
    y: Any
    folds: Sequence[tuple[Indices, Indices]]
    scorers: Mapping[str, Scorer]
    fit_params: Mapping[str, Any] = field(default_factory=dict)
    threads: int = 1
    deadline: float = np.inf  # on `time.monotonic`'s clock
    report: Callable[[float], None] | None = None  # takes the share that is done
    score_training: bool = False
    own_scorers: bool = False  # scorers get raw rows and a whole pipeline, not its last step
    raise_errors: bool = False
    # scikit-learn's configuration belongs to a thread, so workers are handed the caller's.
    config: Mapping[str, Any] = field(default_factory=sklearn.get_config)


@dataclass
class Outcome:
    """One candidate's result on one fold. It has no figures if it failed, or if time ran out."""

    figures: dict[str, Any] = field(default_factory=dict)  # fit_time, test_score, ...
    warnings: list[Warning] = field(default_factory=list)  # of our estimators, not yet issued
    error: Exception | None = None


def run_trials(
    trials: Trials, base: Any, candidates: Sequence[Mapping[str, Any]]
) -> list[list[Outcome]]:
    """Return an outcome for each candidate and fold."""
    if workers := cluster_threads():
        return _run_on_cluster(trials, base, candidates, workers)
    models = [clone(base).set_params(**clone(params, safe=False)) for params in candidates]
    outcomes = [[Outcome() for _ in trials.folds] for _ in models]
    paths = dict(enumerate(_plan(trials, models, candidates)))
    tiny = count_rows(trials.X) < THREADED_ROWS and all(each.features for each in paths.values())
    team, done = Team(1 if tiny else min(trials.threads, len(paths))), list[bool]()

    def follow(number: int) -> None:
        path, memory = paths.pop(number), RegularisationPath()  # its kernel is freed with it
        for k in path.candidates:
            team.checkpoint()
            if time.monotonic() >= trials.deadline and any(done):
                return
            start = WarmStart(path.shared, memory, team, quoted=trials.own_scorers)
            try:
                with sklearn.config_context(**trials.config):
                    outcome = path.attempt(trials, models[k], start)
            except Exception as error:
                if trials.raise_errors:
                    raise
                team.checkpoint()
                outcome = Outcome(error=error)
            outcomes[k][path.fold] = outcome
            done.append(all(each.figures for each in outcomes[k]))
            if trials.report is not None:
                trials.report(len(done) / len(models) / len(trials.folds))

    with team, single_threaded_blas():
        team.map(follow, range(len(paths)))
    return outcomes


def _run_on_cluster(
    trials: Trials, base: Any, candidates: Sequence[Mapping[str, Any]], workers: int
) -> list[list[Outcome]]:
    """Give a worker candidates that differ in C alone, with all folds if there is work enough."""
    paths: dict[str, list[int]] = {}
    for k, params in enumerate(candidates):
        rest = {name: value for name, value in params.items() if name != f"{prefix(base)}C"}
        paths.setdefault(repr(rest), []).append(k)
    folds = list(range(len(trials.folds)))
    shares = [folds] if len(paths) >= 2 * workers else [[fold] for fold in folds]
    jobs = [(path, share) for path in paths.values() for share in shares]
    portable = replace(
        trials, threads=1, report=None, deadline=trials.deadline - time.monotonic() + time.time()
    )
    parts = [(base, [candidates[k] for k in path], share) for path, share in jobs]
    outcomes = [[Outcome() for _ in folds] for _ in candidates]
    for (path, share), found in zip(jobs, spread(_run_part, portable, parts), strict=True):
        for k, row in zip(path, found, strict=True):
            outcomes[k][share[0] : share[-1] + 1] = row
    return outcomes


def _run_part(trials: Trials, part: Any) -> list[list[Outcome]]:
    base, candidates, folds = part
    deadline = trials.deadline - time.time() + time.monotonic()
    return run_trials(
        replace(trials, folds=[trials.folds[k] for k in folds], deadline=deadline), base, candidates
    )


@dataclass(frozen=True)
class _Features:
    """One fold as the final step sees it."""

    steps: list[tuple[str, Any]]  # fitted preprocessing
    X: Any
    y: Any
    weights: Floats  # 0 where a row is held out
    parts: dict[str, tuple[Indices, Any]]  # "test" and maybe "train": rows of X, and X[rows]


@dataclass(frozen=True)
class _Path:
    """Candidates that differ in C alone, in rising order, on one fold."""

    candidates: list[int]
    fold: int
    features: Callable[[], _Features] | None = None  # None for an estimator that is not ours
    shared: SharedKernel = field(default_factory=SharedKernel)

    def attempt(self, trials: Trials, model: Any, warm_start: WarmStart) -> Outcome:
        if self.features is None:
            return _plain_attempt(trials, model, self.fold)
        started, data, svm = time.perf_counter(), self.features(), clone(final_step(model))
        svm.n_jobs, svm.verbose = max(1, trials.threads // warm_start.team.size), False
        if hasattr(svm, "cache_size"):
            svm.cache_size = cache_bytes(svm.cache_size) / warm_start.team.size / 2**20
        if trials.deadline < np.inf:
            svm.max_time = min(svm.max_time or np.inf, max(trials.deadline - time.monotonic(), 1.0))
        warnings = svm.fit_from(warm_start, data.X, data.y, data.weights)
        figures, started = {"fit_time": time.perf_counter() - started}, time.perf_counter()
        for part, (rows, X) in data.parts.items():
            scored, original = svm, trials.folds[self.fold][part == "test"]
            _remember_scores(svm, X, rows, self.shared)
            if isinstance(model, Pipeline) and trials.own_scorers:
                scored = type(model)([*data.steps, (model.steps[-1][0], svm)])
                X = _safe_indexing(trials.X, original)
            figures |= _score(trials, part, scored, X, original)
            figures.setdefault("score_time", time.perf_counter() - started)
        return Outcome(figures, warnings)


def _remember_scores(svm: Any, X: Any, rows: Indices, shared: SharedKernel) -> None:
    """Score these training rows once, from the fit's own kernel, for all scorers to reuse."""
    scores = None
    if shared.matrix is not None and isinstance(svm.model_, KernelModel):
        scores = svm.model_.training_scores(shared.matrix, rows, svm.tol, threads=1)
    known = SupportVectorMachine.problem_scores(svm, X) if scores is None else scores
    owner: Any = weakref.proxy(svm)  # a cycle would keep each candidate's model until a collection

    def problem_scores(given: Any, then: Any = None) -> Any:
        if given is not X:
            return SupportVectorMachine.problem_scores(owner, given, then)
        return known.copy() if then is None else then(known.copy())

    svm.problem_scores = problem_scores


def _score(trials: Trials, part: str, model: Any, X: Any, rows: Indices) -> dict[str, Any]:
    y = None if trials.y is None else _safe_indexing(trials.y, rows)
    return {f"{part}_{name}": scorer(model, X, y, rows) for name, scorer in trials.scorers.items()}


def _plan(
    trials: Trials, models: Sequence[Any], candidates: Sequence[Mapping[str, Any]]
) -> Iterator[_Path]:
    """Yield the paths. Those that share something follow each other, so it is soon freed."""
    families: dict[Any, dict[Any, list[int]]] = {}  # by preprocessing, then by all but C
    for k, (model, params) in enumerate(zip(models, candidates, strict=True)):
        if not _is_ours(model, trials):
            yield from (_Path([k], fold) for fold in range(len(trials.folds)))
            continue
        early, late = list[Any](), list[Any]()
        for name, value in sorted(params.items()):
            own = name.removeprefix(prefix(model))
            if own != "C":
                final = (
                    own != name or not isinstance(model, Pipeline) or f"{name}__" == prefix(model)
                )
                (late if final else early).append(
                    (name, value if np.isscalar(value) else id(value))
                )
        families.setdefault(tuple(early), {}).setdefault(tuple(late), []).append(k)
    folds = range(len(trials.folds))
    for family in families.values():
        paths = [sorted(ks, key=lambda k: _cost(models[k])) for ks in family.values()]
        first = models[paths[0][0]]
        features = [_once(partial(_prepare, trials, first, fold)) for fold in folds]
        if early_steps(first):
            for fold in folds:
                yield from (
                    _Path(path, fold, features[fold], SharedKernel(len(path))) for path in paths
                )
            continue
        for path in paths:
            common = SharedKernel(len(path) * len(folds), trials.threads)
            # gamma="scale" differs by fold
            fixed = getattr(final_step(models[path[0]]), "gamma", 0) != "scale"
            for fold in folds:
                yield _Path(
                    path, fold, features[fold], common if fixed else SharedKernel(len(path))
                )


def _prepare(trials: Trials, model: Any, fold: int) -> _Features:
    train, test = trials.folds[fold]
    X, y, n = trials.X, trials.y, count_rows(trials.X)
    given = np.asarray(trials.fit_params.get(f"{prefix(model)}sample_weight", 1.0), np.float64)
    weights, steps = np.broadcast_to(given, n), list[tuple[str, Any]]()
    if early_steps(model):
        labels = None if y is None else np.asarray(_safe_indexing(y, train))
        steps, X, y = preprocess(model, _safe_indexing(X, train), labels)
        held = transform(steps, _safe_indexing(trials.X, test))
        weights = weights[train] if trials.fit_params else np.ones(count_rows(X))
        size, extra = count_rows(X), count_rows(held)
        X = _stacked(X, held)
        # The held-out rows' labels are not needed, so they are not even there.
        y = None if y is None else np.concatenate([y, y[:1].repeat(extra)])
        weights, train, test = (
            np.append(weights, np.zeros(extra)),
            np.arange(size),
            size + np.arange(extra),
        )
    else:
        weights = weights * np.bincount(train, minlength=n)
    parts = {"test": test, "train": train} if trials.score_training else {"test": test}
    return _Features(
        steps,
        X,
        y,
        weights,
        {part: (rows, _safe_indexing(X, rows)) for part, rows in parts.items()},
    )


def _stacked(first: Any, second: Any) -> Any:
    if nw.dependencies.is_into_dataframe(first):
        return nw.concat([nw.from_native(first), nw.from_native(second)]).to_native()
    if sp.issparse(first):
        return sp.vstack([first, second], format="csr")
    return np.concatenate([first, second])


def _plain_attempt(trials: Trials, model: Any, fold: int) -> Outcome:
    # scikit-learn's `cross_validate` swaps the process's warning filters, which threads must not.
    (train, test), started = trials.folds[fold], time.perf_counter()
    fit = fit_on_rows(model, trials.X, trials.y, train, trials.fit_params)
    figures, started = {"fit_time": time.perf_counter() - started}, time.perf_counter()
    parts = {"test": test, "train": train} if trials.score_training else {"test": test}
    for part, rows in parts.items():
        figures |= _score(trials, part, fit, rows_for(model, trials.X, rows, train), rows)
        figures.setdefault("score_time", time.perf_counter() - started)
    return Outcome(figures)


def _is_ours(model: Any, trials: Trials) -> bool:
    """Say whether a row of weight 0 is a held-out row, and nothing else is asked of the fit."""
    svm = final_step(model)
    kernel = getattr(svm, "kernel", "linear")
    if not isinstance(svm, SupportVectorMachine) or callable(kernel) or kernel == "precomputed":
        return False
    if (
        trials.config["enable_metadata_routing"]
        and isinstance(model, Pipeline)
        and trials.fit_params
    ):
        return False  # the pipeline's own routing says which steps take them
    if any(resamples(step) for _, step in early_steps(model)):
        return not (trials.fit_params or trials.score_training)
    return set(trials.fit_params) <= {f"{prefix(model)}sample_weight"}


def _cost(model: Any) -> float:
    C = getattr(final_step(model), "C", 0.0)
    return float(C) if isinstance(C, int | float | np.number) else 0.0  # the fit names a bad one


def _once(make: Callable[[], _Features]) -> Callable[[], _Features]:
    lock, remembered = threading.Lock(), cache(make)

    def get() -> _Features:
        with lock:
            return remembered()

    return get
