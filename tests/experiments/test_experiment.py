"""Verdicts and figures, from logs of made-up answers."""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from widemargin.experiments.design import Arm, Design
from widemargin.experiments.log import LogWriter


@pytest.fixture
def judged(run):
    """Logs each row as a unit of its own, and gives the command's figures."""

    def judged(truth, current, challenger=None, rows_a_unit=1, **options):
        tested = "" if challenger is None else "b"
        classes = ["0", "1"] if truth.dtype.kind == "i" else []
        design = Design(service="m", current="a", challenger=tested, classes=classes, **options)
        arms = np.random.default_rng(1).random(len(truth)) < design.share
        with closing(LogWriter(Path("log"), design)) as log:
            for row, value in enumerate(truth):
                unit = row // rows_a_unit
                theirs = None if not tested or np.isnan(challenger[row]) else str(challenger[row])
                label = theirs if arms[unit] else str(current[row])
                entry = (label, theirs if design.shadow else None, None)
                (name,) = log.add_predictions(design, unit, Arm(int(arms[unit])), [entry])
                log.add_outcomes([(name, str(value))])
        return json.loads(run("experiment log --json").out), arms

    return judged


def guesses(truth, mistakes, seed):
    random = np.random.default_rng(seed)
    if truth.dtype.kind == "i":
        return truth ^ (random.random(len(truth)) < mistakes)
    return truth + 5000 * mistakes * random.standard_normal(len(truth))


@pytest.mark.parametrize("dtype", [int, float])
@pytest.mark.parametrize(
    ("mistakes", "options", "verdict"),
    [
        (0.1, {"share": 0.5}, "better"),
        (0.35, {"shadow": True}, "worse"),
        (0.2, {"share": 0.3}, "keep collecting"),
    ],
)
def test_the_verdict_and_its_figures(judged, run, dtype, mistakes, options, verdict):
    truth = (np.arange(1500) % 2).astype(dtype)
    current, challenger = guesses(truth, 0.2, 2), guesses(truth, mistakes, 3)
    figures, arms = judged(truth, current, challenger, **options)
    assert (figures["verdict"], figures["split_holds"], figures["notes"]) == (verdict, True, [])
    own = [~arms, arms] if "share" in options else [slice(None)] * 2
    errors = [
        np.abs(x - truth)[rows].mean() for x, rows in zip((current, challenger), own, strict=True)
    ]
    expected = 1 - np.array(errors) if dtype is int else errors
    assert [arm[figures["metric"]] for arm in figures["arms"].values()] == pytest.approx(expected)
    assert figures["difference"]["value"] == pytest.approx(expected[1] - expected[0])
    assert f"Verdict: {verdict}" in run("experiment log").out


def test_a_unit_counts_once(judged):
    truth = np.arange(1000) % 2
    figures, _ = judged(truth, 1 - truth, truth, rows_a_unit=50, share=0.5)
    assert figures["verdict"] == "keep collecting"
    assert figures["difference"] == {"value": 1, "low": -1, "high": 1}


def test_a_regressors_failures_count_as_the_largest_error(judged):
    truth = np.zeros(200)
    challenger = np.where(np.arange(200) % 2, np.nan, 0.0)
    figures, _ = judged(truth, np.resize([1.0, 1.0, 1.0, 8.0], 200), challenger, shadow=True)
    assert (figures["challenger_failures"], figures["arms"]["challenger"]["mae"]) == (100, 4)


def test_growing_errors_are_a_drift(judged):
    truth = np.zeros(1200)
    figures, _ = judged(truth, guesses(truth, np.repeat([1, 3], [1000, 200]), 0))
    assert 1000 < figures["drifts"][0] < 1100
    assert "large errors became more frequent" in figures["notes"][0]
