"""The process: how it ends, and what it prints on a poor terminal."""

import io
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import widemargin
from widemargin.cli.main import main


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot catch SIGTERM")
def test_a_command_that_is_told_to_end_leaves_no_partial_file(run):
    widemargin.save(widemargin.LinearSVC().fit([[0], [1]], [0, 1]), "model")
    Path("out.csv").write_text("old")
    command = [sys.executable, "-m", "widemargin", "predict", "model", "-", "-o", "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        while process.poll() is None and len(list(Path().iterdir())) == 2:
            time.sleep(0.05)
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert sorted(path.name for path in Path().iterdir()) == ["model", "out.csv"]
    assert Path("out.csv").read_text() == "old"


def test_labels_that_the_terminal_cannot_show_are_escaped(run, monkeypatch):
    rows = "".join(f"{k % 2 + k / 100},{'猫犬'[k % 2]}\n" for k in range(30))
    Path("pets.csv").write_text("size,kind\n" + rows, "utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(shown := io.BytesIO(), "cp1252"))
    assert main(shlex.split("train pets.csv --target kind -o model --kernel linear -C 1")) == 0
    assert b"\\u732b" in shown.getvalue()


def test_predict_takes_wildcards_and_leaves_out_totals(run):
    widemargin.save(widemargin.LinearSVC().fit([[0, 0], [9, 9]], ["low", "high"]), "model")
    Path("a1.csv").write_text("x,z\n0,0\n9,9\nTotal,9\n")
    Path("a2.csv").write_text("x,z\n8,8\n")
    outcome = run("predict model 'a*.csv'")
    assert outcome.table.prediction.tolist() == ["low", "high", "high"]
    assert "totals" in outcome.err
