import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.samples import customers
from widemargin.experiments.experiment import Experiment
from widemargin.experiments.log import ExperimentLog, Trial, UnknownPrediction
from widemargin.online import sequential
from widemargin.serving.service import Query, Service
from widemargin.serving.settings import Settings

ROWS = json.loads(customers(3000, seed=1).to_json(orient="records", date_format="iso"))


@pytest.fixture
def start(run, models):
    """A service without its HTTP, logging in the working folder."""
    logs = []

    def start(current, challenger=None, **settings):
        service = Service(
            models / current, Settings(challenger=challenger and models / challenger, **settings)
        )
        logs.append(service.log)
        return service

    yield start
    for log in logs:
        log.close()


def traffic(service, rows):
    for unit, row in enumerate(rows):
        service.log.add_outcomes(
            [(service.predict(Query([row], str(unit))).ids[0], row["Left"].upper())]
        )


@pytest.mark.parametrize(
    ("pair", "settings", "verdict"),
    [
        (("poor", "good"), {"share": 0.5}, "better"),
        (("good", "poor"), {"shadow": True}, "worse"),
        (("good", "good"), {"share": 0.3}, "keep collecting"),
    ],
)
def test_the_verdict(start, run, pair, settings, verdict):
    traffic(start(*pair, **settings), ROWS)
    figures = json.loads(run("experiment experiment.sqlite --json").out)
    assert (figures["verdict"], figures["split_holds"], figures["notes"]) == (verdict, True, [])
    assert figures["arms"]["challenger"]["units"] == pytest.approx(
        3000 * settings.get("share", 1), abs=90
    )
    assert f"Verdict: {verdict}" in run("experiment experiment.sqlite").out


def test_a_unit_keeps_its_arm_across_restarts_and_counts_once(start):
    first, second, salted = (start("poor", "good", share=0.5, salt=salt) for salt in ("", "", "x"))
    arms = [
        [each.predict(Query(ROWS[:1], str(unit))).arm for unit in range(40)]
        for each in (first, second, salted)
    ]
    assert arms[0] == arms[1] != arms[2]
    for unit in range(8):
        reply = first.predict(Query(ROWS, str(unit)))
        first.log.add_outcomes(
            [(name, row["Left"]) for name, row in zip(reply.ids, ROWS, strict=True)]
        )
    assert Experiment.read(Path("experiment.sqlite")).verdict == "keep collecting"


def test_a_swapped_model_starts_a_new_test_and_late_feedback_goes_to_the_old(
    start, models, tmp_path
):
    shutil.copy(models / "poor", tmp_path / "new")
    service = start("good", tmp_path / "new")
    (early,) = service.predict(Query(ROWS[:1], "u")).ids
    shutil.copy(models / "good", tmp_path / "new")
    service.refresh()
    results = [service.log.add_outcomes([(early, label)]) for label in ("no", "No.", "yes")]
    assert results == [["recorded"], ["repeated"], ["corrected"]]
    assert [len(Experiment.read(Path("experiment.sqlite"), k).outcomes) for k in (1, None)] == [
        1,
        0,
    ]


def test_features_are_only_stored_when_asked_and_close_the_loop(start, run, models):
    traffic(start("good"), ROWS[:50])
    assert "--store-features" in run("experiment experiment.sqlite --labelled new.jsonl").err
    assert b"service was" not in b"".join(path.read_bytes() for path in Path().iterdir())
    traffic(start("good", store_features=True), ROWS[:50])
    run("experiment experiment.sqlite --labelled new.jsonl")
    assert json.loads(run(f"update {models}/good new.jsonl -o next --json").out)["rows"] == 50


def test_the_log_is_pruned_and_other_files_are_refused(run):
    with closing(ExperimentLog(Path("log"), writing=True, kept_rows=500)) as log:
        test = log.begin(Trial("a", "", 0, False, ["x"], "label"))
        ids = [
            name
            for _ in range(300)
            for name in log.add_predictions(test, 1, 0, [("x", None, None)] * 10)
        ]
        assert 500 <= log.read("SELECT count(*) FROM predictions").fetchone()[0] < 800
        with pytest.raises(UnknownPrediction):
            log.add_outcomes([(ids[-1], "x"), (ids[0], "x")])
        assert log.add_outcomes([(ids[-1], "x")]) == ["recorded"]
        log.read("PRAGMA user_version = 99")
    assert "Upgrade widemargin" in run("experiment log").err
    with closing(sqlite3.connect("other")) as other:
        other.execute("CREATE TABLE mine (a)")
    with pytest.raises(ValueError, match="not a widemargin experiment log"):
        ExperimentLog(Path("other"), writing=True)


def test_acknowledged_feedback_outlives_a_kill(serve, models, tmp_path):
    client = serve(models / "good")
    answers = client.post("/predict", json={"rows": ROWS[:30]}).json()["predictions"]
    for answer in answers:
        assert client.post("/feedback", json={"id": answer["id"], "label": "no"}).status_code == 200
    assert client.post("/feedback", json={"id": "1-0", "label": "no"}).status_code == 404
    client.process.kill()
    client.process.wait()
    assert len(Experiment.read(tmp_path / "experiment.sqlite").outcomes) == 30


@pytest.mark.parametrize("challenger", [False, True])
def test_the_page(serve, models, browse, challenger):
    client = serve(models / "poor", *["--challenger", models / "good", "--shadow"] * challenger)
    truths = [row["Left"] for row in ROWS[:1500]] + ["<script>x</script>"] * 60
    for first in range(0, len(truths), 10):
        answers = client.post("/predict", json={"rows": ROWS[first : first + 10]}).json()[
            "predictions"
        ]
        outcomes = [
            {"id": a["id"], "label": t} for a, t in zip(answers, truths[first:], strict=False)
        ]
        client.post("/feedback", json={"feedback": outcomes}).raise_for_status()
    page, requests = browse(f"{client.base_url}/experiment")
    text = page.inner_text("body")
    assert ("Verdict: better" if challenger else "Mistakes became more frequent by row 15") in text
    assert "<script>x</script>" in text
    assert page.evaluate("[document.scripts.length, document.images[0].naturalWidth > 100]") == [
        0,
        True,
    ]
    assert len(requests) == 1


@pytest.mark.parametrize("users", [10**9, 150])
def test_equal_models_rarely_get_a_verdict_however_often_one_looks(users):
    random, verdicts = np.random.default_rng(0), 0
    for _ in range(200):
        units = np.unique(random.integers(users, size=3000), return_inverse=True)[1]
        arms, ease = random.random(3000)[units] < 0.3, random.beta(2, 0.6, 3000)[units]
        right = 1.0 * (random.random(3000) < ease)
        looks = (
            sequential.difference_of_arms(units[:n], arms[:n], right[:n])
            for n in range(100, 3001, 100)
        )
        verdicts += any(low > 0 or high < 0 for _, low, high in looks)
    assert verdicts <= 10


def test_a_wrong_split_is_noticed():
    assert sequential.split_holds(1030, 10_000, 0.1)
    assert not sequential.split_holds(1300, 10_000, 0.1)
