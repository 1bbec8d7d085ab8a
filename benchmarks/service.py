"""The HTTP service, on loopback: python -m benchmarks.service --data FOLDER [SUITE ...]"""

import asyncio
import itertools
import json
import random
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import uvicorn
from fastapi import FastAPI, Request, Response
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

import widemargin
from benchmarks.commands import WIDEMARGIN
from benchmarks.tables import run_suites
from widemargin.online.sequential import SHARES, MeanDifference, Scale

TRAINING_ROWS = {"linear": None, "rbf": 5000}
TRAFFIC = ((10**9, 0.5), (10**9, 0.1), (3000, 0.5))  # users, and the challenger's share


def _adult(folder: Path) -> pd.DataFrame:
    names = [f"column {k}" for k in range(14)]
    return pd.read_csv(
        folder / "files/adult.data.gz", names=[*names, "label"], skipinitialspace=True
    )


def peer(folder: Path, kernel: str) -> None:
    """The same model in scikit-learn, on the same FastAPI and uvicorn, with no log or metrics."""
    table, app = _adult(folder), FastAPI()
    y, numbers = table.pop("label"), list(table.select_dtypes("number"))
    scaling = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer(
        (scaling, numbers), remainder=OneHotEncoder(handle_unknown="ignore")
    )
    svm = LinearSVC() if kernel == "linear" else SVC()
    model = make_pipeline(columns, svm).fit(
        table[: TRAINING_ROWS[kernel]], y[: TRAINING_ROWS[kernel]]
    )

    async def predict(request: Request) -> Response:
        scores = model.decision_function(pd.DataFrame((await request.json())["rows"]))
        answers = [{"label": model.classes_[int(score > 0)], "decision": score} for score in scores]
        return Response(json.dumps({"predictions": answers}), media_type="application/json")

    app.add_route("/predict", predict, ["POST"])
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, access_log=False)).run([listener])


@contextmanager
def _running(*command):
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process, int(process.stdout.readline().split(b":")[-1])
        finally:
            process.kill()


@contextmanager
def _prepared(folder: Path, kernel: str = "linear", rows: int = 1):
    """A folder with two models, the command that serves the first, and requests for it."""
    table = _adult(folder)
    with tempfile.TemporaryDirectory() as work:
        for name, C in (("model", 1), ("other", 0.1)):
            options = {"gamma": "scale"} if kernel == "rbf" else {}
            known = table[: TRAINING_ROWS[kernel]]
            trained = widemargin.train(known, "label", kernel=kernel, C=C, hold_out=0, **options)
            widemargin.save(trained.model, Path(work, name))
        records = table.drop(columns="label")[: max(1000, rows)].to_dict("records")
        bodies = itertools.cycle(
            [{"rows": records[first : first + rows]} for first in range(0, len(records), rows)]
        )
        yield (
            Path(work),
            (*WIDEMARGIN, "serve", Path(work, "model"), "--port", 0, "--log", Path(work, "log")),
            bodies,
        )


def _drive(port: int, connections: int, talk) -> None:
    """Run `talk(post)` on each of some keep-alive connections."""

    async def connect() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)

        async def post(path: str, message: dict) -> tuple[int, dict]:
            body = json.dumps(message).encode()
            writer.write(
                b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s"
                % (path.encode(), len(body), body)
            )
            head = await reader.readuntil(b"\r\n\r\n")
            return int(head[9:12]), json.loads(
                await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            )

        with closing(writer):
            await talk(post)

    async def everyone() -> None:
        await asyncio.wait_for(asyncio.gather(*(connect() for _ in range(connections))), 300)

    asyncio.run(everyone())


def _load(port: int, bodies, count: int, connections: int, every=lambda _: None):
    """Requests a second, their latencies, and how many answers had each status and version."""
    tickets, latencies, answers, started = iter(range(count)), [], Counter(), time.perf_counter()

    async def talk(post) -> None:
        for ticket in tickets:
            every(ticket)
            start = time.perf_counter()
            status, answer = await post("/predict", next(bodies))
            latencies.append(time.perf_counter() - start)
            answers[status, answer.get("version")] += 1

    _drive(port, connections, talk)
    return count / (time.perf_counter() - started), np.array(latencies), answers


def throughput(folder: Path) -> Iterator[str]:
    """Rows of adult (6 numbers, 8 categories), on one worker."""
    yield "| Model | Rows a request | Connections | Requests a second, ours / peer | Ratio | Median, ms | p99, ms |\n|---|--:|--:|--:|--:|--:|--:|"
    for kernel, (rows, count) in itertools.product(
        TRAINING_ROWS, ((1, 2000), (100, 200), (10_000, 5))
    ):
        script = f"from benchmarks.service import *; peer(Path({str(folder)!r}), {kernel!r})"
        found: dict[int, list] = {1: [], 16: []} if rows == 1 else {1: []}
        with _prepared(folder, kernel, rows) as (_, ours, bodies):
            for command in (ours, (sys.executable, "-c", script)):
                with _running(*command) as (_, port):
                    _load(port, bodies, count // 10 + 1, 1)
                    for connections, figures in found.items():
                        rate, latencies, answers = _load(port, bodies, count, connections)
                        assert {status for status, _ in answers} == {200}
                        figures.append((rate, *1e3 * np.quantile(latencies, [0.5, 0.99])))
        for connections, figures in found.items():
            rates, *waits = np.transpose(figures)
            cells = " | ".join(f"{mine:,.2f} / {theirs:,.2f}" for mine, theirs in waits)
            yield f"| {kernel} | {rows:,} | {connections} | {rates[0]:,.1f} / {rates[1]:,.1f} | **{rates[0] / rates[1]:.1f}** | {cells} |"


def endurance(folder: Path) -> Iterator[str]:
    """A model swap under load, and kills."""
    with _prepared(folder) as (work, command, bodies):
        with _running(*command) as (process, port):
            sizes = []

            def every(ticket: int) -> None:
                if ticket % 20_000 == 19_999:
                    sizes.append(f"{psutil.Process(process.pid).memory_info().rss / 2**20:.0f}")
                if ticket == 50_000:
                    Path(work, "other").replace(work / "model")

            answers = _load(port, bodies, 100_000, 64, every)[2]
        failed = sum(count for (status, _), count in answers.items() if status != 200)
        yield f"- 100,000 requests from 64 connections, answered by {len(answers)} versions of the model: {failed} errors. Memory after each 20,000: {', '.join(sizes)} MB."
        acknowledged, lost = [], 0
        for _ in range(20):
            with _running(*command) as (process, port):
                last = len(acknowledged) + random.randrange(100, 1500)

                async def talk(post, process=process, last=last) -> None:
                    with suppress(OSError, EOFError):
                        while True:
                            name = (await post("/predict", next(bodies)))[1]["predictions"][0]["id"]
                            if (await post("/feedback", {"id": name, "label": ">50K"}))[0] == 200:
                                acknowledged.append(int(name.partition("-")[0]))
                            if len(acknowledged) >= last:
                                process.kill()

                _drive(port, 16, talk)
            with closing(sqlite3.connect(work / "log")) as log:
                assert log.execute("PRAGMA integrity_check").fetchone() == ("ok",)
                lost += len(
                    set(acknowledged)
                    - {number for (number,) in log.execute("SELECT prediction FROM outcomes")}
                )
        yield f"- 20 times `kill -9` under load: {lost} of {len(acknowledged):,} acknowledged outcomes lost, and the log passed SQLite's integrity check each time."


def verdicts(_: Path) -> Iterator[str]:
    """1,000 tests of up to 30,000 outcomes each, looked at after every 100. The current model is 80% right."""
    yield "| Users | Share | True gain | Tests that ever say better | Or worse | Outcomes until then: median, 90% |\n|---|--:|--:|--:|--:|--:|"
    for gain, (users, share) in itertools.product((0, 0.05), TRAFFIC):
        yield _row(users, share, gain, errors=False, tests=1000)


def errors(_: Path) -> Iterator[str]:
    """The same for regressors, in 100 tests. Absolute errors are log-normal, and a gain is a share of them."""
    yield "| Users | Share | True gain | Tests that ever say better | Or worse | Outcomes until then: median, 90% |\n|---|--:|--:|--:|--:|--:|"
    for gain, (users, share) in (*itertools.product([0], TRAFFIC), (0.2, TRAFFIC[0])):
        yield _row(users, share, gain, errors=True, tests=100)


def _row(users: int, share: float, gain: float, *, errors: bool, tests: int) -> str:
    results = [_simulate(seed, users, share, gain, errors) for seed in range(tests)]
    signs, counts = np.transpose(results)
    found = "{:,.0f}, {:,.0f}".format(*np.quantile(counts, [0.5, 0.9])) if gain else ""
    kind = "each once" if users > 10**6 else f"{users:,}, who return"
    return f"| {kind} | {share} | {gain} | {np.mean(signs > 0):.1%} | {np.mean(signs < 0):.1%} | {found} |"


def _simulate(seed: int, users: int, share: float, gain: float, errors: bool) -> tuple[int, int]:
    """Some users return far more often than others, and some are far harder to predict."""
    random, most = np.random.default_rng(seed), 30_000
    units = pd.factorize((users * random.random(most) ** 2).astype(int))[0]
    arms, ease = random.random(most)[units] < share, random.beta(2, 0.5, most)[units]
    if errors:
        scores = random.lognormal(-2 * ease) * (1 - gain * arms)
    else:
        scores = 1.0 * (random.random(most) < ease + arms * (1 - ease) * gain / 0.2)
    for count in range(100, most + 1, 100):
        scale = Scale.of_errors(scores[:count]) if errors else SHARES
        _, low, high = MeanDifference.of_arms(
            units[:count], arms[:count], scores[:count], scale
        ).estimate
        if low > 0 or high < 0:
            return (-1 if errors else 1) * np.sign(low), count
    return 0, most


if __name__ == "__main__":
    run_suites(
        __doc__, {suite.__name__: suite for suite in (throughput, endurance, verdicts, errors)}
    )
