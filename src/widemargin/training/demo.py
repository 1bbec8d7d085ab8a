"""Data to try the product on."""

from pathlib import Path

from sklearn.datasets import load_digits


def write_digits(folder: Path) -> tuple[Path, Path]:
    """scikit-learn's 8 × 8 handwritten digits, as a training file and a few further rows."""
    table = load_digits(as_frame=True).frame.rename(columns={"target": "digit"}).astype(int)
    folder.mkdir(parents=True, exist_ok=True)
    known, new = folder / "digits.csv", folder / "new-digits.csv"
    table[10:].to_csv(known, index=False)
    table[:10].to_csv(new, index=False)
    return known, new
