"""What the commands print."""

import sys
from collections.abc import Iterable
from pathlib import Path

from widemargin.data.examples import Examples
from widemargin.data.names import listing
from widemargin.workflow.train import Training


def show_notes(notes: Iterable[str]) -> None:
    """On standard error, which keeps them out of piped results."""
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)


def show_examples(examples: Examples) -> None:
    """What was read."""
    show_notes(examples.notes)
    rows, features = examples.X.shape
    classes = examples.schema.spellings or []
    _line(
        "Data", f"{rows:,} rows, {features:,} features, {len(classes)} classes: {listing(classes)}"
    )


def show_training(result: Training, path: Path) -> None:
    """The model, its proof and its quality."""
    svm = result.model[-1]
    _line("Model", f"{svm!r}, {len(svm.support_):,} support vectors")
    _line("Validation", f"accuracy {result.accuracy:.4f} on {result.held_out:,} held-out rows")
    state = "converged" if svm.converged_ else "NOT converged"
    _line(
        "Certificate", f"{state}, objective {svm.objective_:.7g}, duality gap {svm.dual_gap_:.2g}"
    )
    _line("Time", f"{result.seconds:.2f} s")
    _line("Saved", str(path))


def _line(title: str, text: str) -> None:
    print(f"{title:<12} {text}", flush=True)
