"""What a user can say about a file when it cannot be inferred."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How a data file is written. What is left out is inferred.

    Parameters
    ----------
    separator
        The character between cells, or "tab".
    decimal
        The decimal mark.
    header
        Whether a row of column names comes before the data.
    encoding
        The text encoding, such as cp1252 or utf-16.
    """

    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    encoding: str = "utf-8"
