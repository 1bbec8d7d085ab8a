"""The options of an update, which the command line reads without loading the library."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class UpdateOptions:
    """These options say how a model learns further rows.

    Parameters
    ----------
    target
        The column of labels, if it is not the one that the model was trained on.
    weight
        A column of weights, on the scale of those in training.
    batch
        Rows that an online model scores before it learns any of them; 50 by default.
    full_weight
        Count each new row as a training row, even if the rows are one-sided.
    strict
        Fail, and learn nothing, if a column is unlike the training data.
    """

    target: str | None = None
    weight: str | None = None
    batch: int = 50
    full_weight: bool = False
    strict: bool = False

    def __post_init__(self) -> None:
        if self.batch < 1:
            raise ValueError("--batch must be 1 or more.")
