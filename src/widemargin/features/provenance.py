"""What a model file remembers of how the model was made."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from widemargin.compute.arrays import Indices


@dataclass(frozen=True, eq=False, repr=False)
class Provenance:
    """Facts about a training run. None depends on the time, so equal runs give equal files."""

    training: dict[str, Any]  # JSON values: the data, the split, the held-out figures and versions
    support: Indices  # the support vectors' places among the rows that were fitted, ascending
    support_rows: NDArray[Any]  # for each, its data row's number from 1, or its file's name
    updates: list[dict[str, Any]]  # for each later stream of rows, its "rows" and any figures

    def __post_init__(self) -> None:
        if self.support.shape != self.support_rows.shape:
            raise ValueError("The support vectors do not match their rows.")

    def rows_of(self, indices: NDArray[Any]) -> list[Any]:
        """Name the training rows at these places. Any that came after training is "update"."""
        known = dict(zip(self.support.tolist(), self.support_rows.tolist(), strict=True))
        names = [known.get(index) for index in indices.tolist()]
        return names if None not in names else [str(name or "update") for name in names]
