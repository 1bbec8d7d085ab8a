"""Run the command line as a user does."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

WIDEMARGIN = (sys.executable, "-m", "widemargin")
# A child's peak memory starts at its parent's, so a small process stands between.
_STOPWATCH = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def figures(command: str) -> dict:
    """What a command prints with --json."""
    words = [*WIDEMARGIN, *command.split(), "--json"]
    return json.loads(subprocess.check_output(words, stderr=subprocess.DEVNULL))


def cost(*words) -> tuple[float, float]:
    """A whole process's seconds and peak megabytes."""
    seconds, kilobytes = subprocess.check_output(
        [sys.executable, "-S", "-c", _STOPWATCH, *map(str, words)]
    ).split()
    return float(seconds), int(kilobytes) / 1024


def as_csv(X: np.ndarray, y: np.ndarray, path: Path) -> Path:
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(path, index=False)
    return path
