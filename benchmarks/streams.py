"""SGD and online learning: python -m benchmarks.streams --data FOLDER [SUITE ...]"""

import itertools
import statistics
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from river import linear_model, optim
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import StandardScaler

from benchmarks.cases import Case
from benchmarks.datasets import load
from benchmarks.generated import Generated
from benchmarks.measure import timed
from benchmarks.objectives import primal_objective
from benchmarks.tables import run_suites
from widemargin import SGDSVC, LinearSVC, OnlineSVC

BINARY = (
    "covtype_2v4",
    "spambase",
    "magic",
    "cod_rna",
    "ijcnn1",
    "adult",
    "mammography",
    "electricity",
    "imdb",
)


def sgd(folder: Path) -> Iterator[str]:
    """At C=1. An epoch's time is that of 25 epochs less that of 5, over 20."""
    yield "| Data | Above the optimum | Seconds | `SGDClassifier` above it | Seconds | Ours to that objective, s | Ratio | Epoch ratio |"
    yield "|---|--:|--:|--:|--:|--:|--:|--:|"
    for name in BINARY:
        yield _descents(name, load(folder, name))


def _descents(name, split) -> str:
    X, y = split.X, split.y
    best = LinearSVC(loss="hinge", tol=1e-6).fit(X, y).objective_

    def run(model) -> tuple[float, float]:
        seconds = timed(model.fit, X, y, runs=5)[0]
        return seconds, primal_objective("LinearSVC", {"loss": "hinge"}, model, X, y) / best - 1

    peer = {"alpha": 1 / len(y), "random_state": 0}
    (mine, excess), (slow, theirs) = run(SGDSVC()), run(SGDClassifier(**peer))
    budgets = (run(SGDSVC(max_epochs=epochs)) for epochs in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48))
    soon = next((seconds for seconds, reached in budgets if reached <= theirs), mine)
    own = run(SGDSVC(max_epochs=25, patience=99))[0] - run(SGDSVC(max_epochs=5, patience=99))[0]
    other = np.subtract(
        *(run(SGDClassifier(**peer, max_iter=count, tol=None))[0] for count in (25, 5))
    )
    return f"| {name} | {excess:.2%} | {mine:.3g} | {theirs:.1%} | {slow:.3g} | {soon:.3g} | **{slow / soon:.1f}** | **{other / own:.1f}** |"


def sgd_small(folder: Path) -> Iterator[str]:
    """Each library at its defaults, and the other with the fewest epochs that do as well."""
    yield "| Data | Ours, ms | `SGDClassifier` to that objective, ms | Ratio | `SGDClassifier`, ms | Ours to that objective, ms | Ratio |"
    yield "|---|--:|--:|--:|--:|--:|--:|"
    for data in (Generated(100, 5), "iris", "breast_cancer", Generated(5000, 50_000, stored=60)):
        split = Case(data, "SGDSVC").load(folder)
        yield f"| {data} {split.X.shape[0]:,} × {split.X.shape[1]:,} | {_matched(split.X, split.y)} |"


def _matched(X, y) -> str:
    def objective(model) -> float:
        return primal_objective("LinearSVC", {"loss": "hinge"}, model.fit(X, y), X, y)

    peer, cells = partial(SGDClassifier, alpha=1 / len(y), random_state=0), []
    for leader, follower in (
        (SGDSVC(), lambda epochs: peer(max_iter=epochs, tol=None)),
        (peer(), lambda epochs: SGDSVC(max_epochs=epochs)),
    ):
        goal, budgets = 1.001 * objective(leader), [follower(2**k) for k in range(13)]
        match = next((model for model in budgets if objective(model) <= goal), None)
        first, second = (timed(each.fit, X, y, runs=9)[0] for each in (leader, match or budgets[-1]))  # fmt: skip
        ratio, more = second / first if isinstance(leader, SGDSVC) else first / second, "" if match else "> "  # fmt: skip
        cells.append(f"{1e3 * first:.3g} | {more}{1e3 * second:.3g} | **{more}{ratio:.1f}**")
    return " | ".join(cells)


def latency(folder: Path) -> Iterator[str]:
    """Microseconds for one row of ijcnn1, in each library's own form."""
    split = load(folder, "ijcnn1", 3000)
    rows, labels = split.X[:, None], split.y[:, None]
    yield "| Model | Learn, µs | Predict, µs |\n|---|--:|--:|"

    def each(function, *columns) -> float:
        def sweep() -> None:
            for arguments in zip(*columns, strict=True):
                function(*arguments)

        return 1e6 * timed(sweep, runs=5)[0] / len(rows)

    for model in (SGDSVC(), OnlineSVC(), SGDClassifier()):
        model.partial_fit(split.X, split.y, classes=np.unique(split.y))
        yield f"| `{type(model).__name__}` | {each(model.partial_fit, rows, labels):.1f} | {each(model.predict, rows):.1f} |"
    model, records = (
        linear_model.LogisticRegression(loss=optim.losses.Hinge()),
        [dict(enumerate(row)) for row in split.X.tolist()],
    )
    learn = each(model.learn_one, records, (split.y == split.y.max()).tolist())
    yield f"| river's linear model, hinge loss | {learn:.1f} | {each(model.predict_one, records):.1f} |"


def streams(folder: Path) -> Iterator[str]:
    """`OnlineSVC` at its defaults, 48 rows at a time."""
    yield "| Stream | Measure | `OnlineSVC` | Beside it |\n|---|---|--:|---|"
    with np.load(folder / "electricity.npz") as arrays:
        X, y = arrays["X"], arrays["y"]
    peer, scaler, right = SGDClassifier(random_state=0), StandardScaler(), 0
    for first in range(0, len(y), 48):
        rows, labels = X[first : first + 48], y[first : first + 48]
        right += (peer.predict(scaler.transform(rows)) == labels).sum() if first else 0
        peer.partial_fit(scaler.partial_fit(rows).transform(rows), labels, np.unique(y))
    yield f"| electricity | scored, then learnt | {_through(X, y).monitor_.accuracy:.4f} | {right / (len(y) - 48):.4f}, `SGDClassifier` |"
    for name in ("ijcnn1", "cod_rna", "adult"):
        split = load(folder, name)
        models = _through(split.X, split.y), LinearSVC(loss="hinge").fit(split.X, split.y)
        ours, exact = (model.score(split.X_test, split.y_test) for model in models)
        yield f"| {name}, shuffled | held out, at the end | {ours:.4f} | {exact:.4f}, the exact model |"


def _through(X, y) -> OnlineSVC:
    model = OnlineSVC()
    for first in range(0, len(y), 48):
        model.partial_fit(X[first : first + 48], y[first : first + 48])
    return model


def drift(_: Path) -> Iterator[str]:
    """100,000 steady rows on either side of a random plane, which then turns to another; 50 seeds."""
    yield "| Features | Labels flipped | False alarms in 5,000,000 rows | Rows to the alarm: median, most | Points lost 2,000 rows on: mean, most |"
    yield "|--:|--:|--:|--:|--:|"
    for features, noise in itertools.product((2, 10, 30), (0.02, 0.1, 0.25)):
        alarms, delays, losses = zip(
            *(_turn(seed, features, noise) for seed in range(50)), strict=True
        )
        yield f"| {features} | {noise:.0%} | {sum(alarms)} | {statistics.median(delays):.0f}, {max(delays)} | {statistics.mean(losses):.1f}, {max(losses):.1f} |"


def _turn(seed: int, features: int, noise: float) -> tuple[int, float, float]:
    random = np.random.default_rng(seed)
    before, after = np.linalg.qr(random.standard_normal((features, 2)))[0].T  # at right angles

    def draw(rows, plane):
        X = random.standard_normal((rows, features))
        return X, (X @ plane > 0) ^ (random.random(rows) < noise)

    model = OnlineSVC().partial_fit(*draw(10, before)).partial_fit(*draw(100_000, before))
    alarms, steady = len(model.drifts_), model.score(*draw(50_000, before))
    model.partial_fit(*draw(2000, after))
    delay = [*model.drifts_, np.inf][alarms] - 100_000
    return alarms, delay, 100 * (steady - model.score(*draw(50_000, after)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_suites(
        __doc__, {suite.__name__: suite for suite in (sgd, sgd_small, latency, streams, drift)}
    )
