"""Read ARFF, the format of Weka and OpenML."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import arff

from widemargin.readers.dialect import DateOrder, Dialect
from widemargin.readers.table import CHUNK_VALUES, Table, as_column, check_width

_WORD = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s{},]+"""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_WORD})\s*(\{{|\w+)\s*({_WORD})?", re.I)
_START = re.compile(r"(?:\s*+%.*+)*+\s*@relation\s", re.I)
_TYPES = {"{": "category", "date": "date"} | dict.fromkeys(("numeric", "real", "integer", "string"))


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str | None  # None where it is best inferred: numbers and strings may be identifiers
    default: str  # the value that a sparse row leaves out
    dates: DateOrder | None


def is_arff(text: str) -> bool:
    """Say whether a text begins, after any comments, by declaring a relation."""
    return _START.match(text) is not None


def read_arff(blocks: Iterable[str], dialect: Dialect) -> Iterator[Table]:
    """Read dense or sparse rows. Nominal and date attributes keep their declared kinds."""
    lines = (line.strip() for block in blocks for line in block.split("\n"))
    lines = (line for line in lines if line and not line.startswith("%"))
    header = itertools.takewhile(lambda line: not line.lower().startswith("@data"), lines)
    attributes = [_attribute(line) for line in header if line.lower().startswith("@attribute")]
    check_width(len(attributes))
    names = [each.name for each in attributes]
    kinds = {each.name: each.kind for each in attributes if each.kind}
    dates = dialect.dates or next((each.dates for each in attributes if each.dates), None)
    first = 0
    while some := list(itertools.islice(lines, 1 + CHUNK_VALUES // (len(names) or 1))):
        columns = [as_column(cells) for cells in zip(*_rows(some, attributes, first), strict=True)]
        yield Table(names, columns, ".", dates, first_row=first, kinds=kinds)
        first += len(some)


def _attribute(line: str) -> _Attribute:
    match = _ATTRIBUTE.match(line)
    if match is None or (declared := match[2].lower()) not in _TYPES:
        raise ValueError(f"{line[:80]!r} declares no numeric, nominal, string or date attribute.")
    name, detail = (
        re.sub(r"\\(.)", r"\1", (word or "").strip("'\"")) for word in match.group(1, 3)
    )
    if declared != "date":
        return _Attribute(name, _TYPES[declared], detail if declared == "{" else "0", None)
    if detail and not set("yMd") <= set(detail):  # a year or a time of day alone
        return _Attribute(name, None, "", None)
    order: DateOrder = "dmy" if detail.find("d") < detail.find("M") else "mdy"
    return _Attribute(name, "date", "", None if detail[:1] in ("", "y") else order)


def _rows(lines: list[str], attributes: list[_Attribute], first: int) -> list[list[Any]]:
    """Split lines into cells of text.

    The library is told that every attribute is a string, because it knows no dates and refuses
    many headers that Weka takes.
    """
    declared = (f"@attribute a{place} string" for place in range(len(attributes)))
    # Weka also takes spaces between values.
    lines = [line if re.search("[,{'\"]", line) else ",".join(line.split()) for line in lines]
    sparse, rows = lines[0].startswith("{"), []
    try:
        text = ["@relation r", *declared, "@data", *lines]
        for row in arff.load(text, return_type=arff.LOD_GEN if sparse else arff.DENSE_GEN)["data"]:
            rows.append(
                [row.get(k, each.default) for k, each in enumerate(attributes)] if sparse else row
            )
    except (arff.ArffException, ValueError):
        raise ValueError(
            f"Data row {first + len(rows) + 1:,} is not one value for each of its "
            f"{len(attributes):,} attributes: {lines[len(rows)][:80]!r}."
        ) from None
    return rows
