"""These settings tell the readers what cannot be inferred from a file."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

DateOrder: TypeAlias = Literal["dmy", "mdy"]
DecimalMark: TypeAlias = Literal[".", ","]


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """A dialect says how a data file is written. What it leaves out is inferred.

    Parameters
    ----------
    format
        By default the file's ending decides, and anything else is delimited text, LIBSVM or ARFF.
    separator
        The character between cells, or "tab".
    decimal
        The decimal mark.
    dates
        Whether 01/02/2030 has the day or the month first.
    header
        Whether a row of column names comes before the data.
    encoding
        The text encoding, such as cp1252 or utf-16.
    sheet
        The worksheet, if several hold data.
    """

    format: Literal["text", "excel", "parquet", "jsonl", "npz", "idx"] | None = None
    separator: str | None = None
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    sheet: str | None = None


@dataclass(frozen=True)
class Expected:
    """A caller says here what it expects of a file, which settles doubts about the layout."""

    names: tuple[str, ...] = ()  # that a header is likely to have
    lone_text: bool = False  # one text is all that a row needs, so a line may be a row
    documents: bool = False  # a .txt file is one row
    chunked: bool = False  # memory must not grow with the file
