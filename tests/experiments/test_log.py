import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from widemargin.experiments.design import Arm, Design
from widemargin.experiments.log import LogWriter
from widemargin.experiments.reading import open_log
from widemargin.experiments.schema import NotFound

CLASSES = Design(service="model", current="a", classes=["no", "yes"])
ENTRY = ("no", None, None)


def test_feedback_counts_once_and_can_be_corrected(tmp_path):
    with closing(LogWriter(tmp_path / "log", CLASSES)) as log:
        (name,) = log.add_predictions(CLASSES, 1, Arm.CURRENT, [ENTRY])
        results = [log.add_outcomes([(name, label)]) for label in ("no", "No.", "yes")]
    assert results == [["recorded"], ["repeated"], ["corrected"]]


@pytest.mark.parametrize("label", ["many", "nan", "inf", "1e200"])
def test_a_regressors_truth_is_a_number(tmp_path, label):
    design = Design(service="model", current="a")
    with closing(LogWriter(tmp_path / "log", design)) as log:
        (name,) = log.add_predictions(design, 1, Arm.CURRENT, [("1.5", None, None)])
        with pytest.raises(ValueError, match="predicts a number"):
            log.add_outcomes([(name, label)])
        assert log.add_outcomes([(name, "2"), (name, "2.0")]) == ["recorded", "repeated"]


def test_the_log_is_pruned_and_feedback_is_all_or_none(tmp_path):
    with closing(LogWriter(tmp_path / "log", CLASSES, kept_rows=500)) as log:
        ids = [log.add_predictions(CLASSES, 1, Arm.CURRENT, [ENTRY] * 10)[0] for _ in range(300)]
        with pytest.raises(NotFound):
            log.add_outcomes([(ids[-1], "no"), (ids[0], "no")])
        assert log.add_outcomes([(ids[-1], "no")]) == ["recorded"]
    with open_log(tmp_path / "log") as log:
        assert 500 <= log.experiment().arms["current"].predictions < 800


def test_deleted_write_ahead_files_lose_nothing(tmp_path):
    with closing(LogWriter(tmp_path / "log", CLASSES)) as log:
        (name,) = log.add_predictions(CLASSES, 1, Arm.CURRENT, [ENTRY])
        for path in tmp_path.glob("log-*"):
            path.unlink()
        assert log.add_outcomes([(name, "no")]) == ["recorded"]
        with open_log(tmp_path / "log") as reader:
            assert len(reader.experiment().outcomes) == 1


def test_other_files_are_refused_and_left_alone(run):
    LogWriter(Path("log"), CLASSES).close()
    assert "no test 7, only 1" in run("experiment log --test 7").err
    assert "no service 'x', only 'model'" in run("experiment log --service x").err
    assert "--store-features" in run("experiment log --labelled new.jsonl").err
    with closing(sqlite3.connect("log")) as db:
        db.execute("PRAGMA user_version = 99")
    assert "Upgrade widemargin" in run("experiment log").err
    assert "No such file" in run("experiment none").err
    with closing(sqlite3.connect("other")) as other:
        other.execute("CREATE TABLE mine (a)")
    before = Path("other").read_bytes()
    with pytest.raises(ValueError, match="not a widemargin experiment log"):
        LogWriter(Path("other"), CLASSES)
    assert Path("other").read_bytes() == before
