"""Run the command line as a user does."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

WIDEMARGIN = (sys.executable, "-m", "widemargin")


def figures(command: str) -> dict:
    """What a command prints with --json."""
    words = [*WIDEMARGIN, *command.split(), "--json"]
    return json.loads(subprocess.check_output(words, stderr=subprocess.DEVNULL))


def cost(*words) -> tuple[float, float]:
    """A whole process's seconds and peak megabytes."""
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, words
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def as_csv(X: np.ndarray, y: np.ndarray, path: Path) -> Path:
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(path, index=False)
    return path
