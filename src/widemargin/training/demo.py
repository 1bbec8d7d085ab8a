"""Data to try the product on, and a way to show it in a terminal."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from widemargin.training.trainer import Training

NEW_DIGITS = 10  # the first rows, which show 0 to 9, are kept from training
ACROSS = 4  # digits that fit the width of a terminal
_SHADES = np.array(list(" .+#"))


def write_digits(folder: Path) -> tuple[Path, Path]:
    """Write scikit-learn's 8 × 8 handwritten digits as a training file and a few further rows."""
    table = load_digits(as_frame=True).frame.rename(columns={"target": "digit"}).astype(int)
    folder.mkdir(parents=True, exist_ok=True)
    known, new = folder / "digits.csv", folder / "new-digits.csv"
    table[NEW_DIGITS:].to_csv(known, index=False)
    table[:NEW_DIGITS].to_csv(new, index=False)
    return known, new


def draw_mistakes(training: Training) -> str:
    """Draw as text the held-out digits that were misread with the most confidence."""
    assert training.evaluation is not None
    assert training.held is not None
    outcomes = training.evaluation.outcomes
    wrong, labels = outcomes.mistakes, outcomes.labels
    shown = wrong[:ACROSS]
    captions = [
        f"{labels[outcomes.truth[k]]} read as {labels[outcomes.answers.winners[k]]}" for k in shown
    ]
    pictures = load_digits().images[NEW_DIGITS + training.held.rows[shown]]
    title = f"It misread {len(wrong)} of {len(outcomes.truth)} held-out digits."
    return "\n".join([title, "", *_side_by_side(pictures, captions)]).rstrip()


def _side_by_side(pictures: np.ndarray, captions: Sequence[str]) -> list[str]:
    cells = _SHADES[(pictures * len(_SHADES) / 17).astype(int)].repeat(2, axis=2)
    lines = [["".join(row) for row in rows] for rows in cells.transpose(1, 0, 2)]
    return ["  ".join(part.center(16) for part in line).rstrip() for line in [*lines, captions]]
