"""Open a data file or folder, whichever its format."""

import bz2
import gzip
import io
import itertools
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import pyarrow as pa

from widemargin.readers import folders, structured
from widemargin.readers.arff import is_arff, read_arff
from widemargin.readers.delimited import read_delimited
from widemargin.readers.dialect import Dialect, Expected
from widemargin.readers.excel import read_excel
from widemargin.readers.layout import LONGEST_ROW
from widemargin.readers.libsvm import SparseTable, is_libsvm, read_libsvm
from widemargin.readers.pictures import Pictures
from widemargin.readers.table import Table, as_column
from widemargin.readers.tidying import without_totals

Records: TypeAlias = Table | SparseTable | Pictures

BLOCK = 2**22  # characters of text that are parsed at once
_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    ".npz": "npz",
}
_BINARY_READERS: dict[str, Callable[[BinaryIO, Dialect, Expected], Iterator[Records]]] = {
    "excel": read_excel,
    "parquet": structured.read_parquet,
    "npz": structured.read_npz,
}


def _only_member(file: BinaryIO) -> Any:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.match(r"__MACOSX|.*/$", name)]
    if len(names) != 1:
        raise ValueError(f"It holds {len(names)} files, not one. Unpack it.")
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # a password, or an unknown method
        raise ValueError(f"Unpack it first: {error}") from None


_UNPACKERS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.input_stream(file, "zstd"),
    ".zip": _only_member,
}


def read_chunks(path: Path, dialect: Dialect, expected: Expected) -> Iterator[Records]:
    """Read a file's rows in order, some at a time; "-" is standard input."""
    count, told = 0, set[str]()
    try:
        for records in without_totals(filter(len, _chunks(path, dialect, expected))):
            count += len(records)
            if len(records):
                yield replace(records, notes=[note for note in records.notes if note not in told])
                told.update(records.notes)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if getattr(error, "filename", None):
            raise
        raise ValueError(f"It is damaged, or not what its ending says ({error}).") from None
    if count == 0:
        raise ValueError("It has no rows of data.")


def read_records(path: Path, dialect: Dialect, expected: Expected) -> Records:
    """Read all of a file."""
    return joined(list(read_chunks(path, dialect, expected)))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before any complaint about its content."""
    try:
        yield
    except ValueError as error:
        name = "standard input" if str(path) == "-" else str(path)
        prefix = "" if str(error).startswith(f"{name} ") else f"{name}: "
        raise ValueError(f"{prefix}{error}") from None


def _chunks(path: Path, dialect: Dialect, expected: Expected) -> Iterator[Records]:
    name = path.stem if path.suffix.lower() in _UNPACKERS else path.name
    idx = "idx" if "idx3" in name and name.endswith("ubyte") else "text"
    kind = dialect.format or _FORMATS.get(Path(name).suffix.lower(), idx)
    if path.is_dir() and (parts := folders.parts_of(path)):
        yield from _part_chunks(path, parts, dialect, expected)
    elif path.is_dir():
        yield from folders.read_folder(path, dialect, expected)
    elif folders.is_picture(path) or (expected.documents and path.suffix.lower() == ".txt"):
        path.stat()
        yield folders.read_files([path], [""], dialect, [])
    else:
        with _opened(path) as file:
            yield from _file_chunks(file, path, kind, dialect, expected)


def _part_chunks(
    folder: Path, parts: list[Path], dialect: Dialect, expected: Expected
) -> Iterator[Records]:
    first, count = None, 0
    for part in parts:
        with naming(part.relative_to(folder)):
            for table in _chunks(part, dialect, expected):
                if isinstance(table, Table):
                    table = folders.with_partition(table, part.relative_to(folder))
                    first = first or table.between(0, 1)
                    yield replace(aligned(first, table), first_row=count)
                    count += len(table)


def _file_chunks(
    file: Any, path: Path, kind: str, dialect: Dialect, expected: Expected
) -> Iterator[Records]:
    if kind == "idx":
        images, labels = structured.read_idx(file, 3), None
        beside = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
        if beside != path and beside.exists():
            with naming(beside), _opened(beside) as other:
                labels = as_column(structured.read_idx(other, 1))
            if len(labels) != len(images):
                raise ValueError(
                    f"It has {len(images):,} pictures, but {beside} has {len(labels):,} labels."
                )
        yield Pictures(images, None, labels)
    elif kind in _BINARY_READERS:
        if not path.is_file() or path.suffix.lower() in _UNPACKERS:
            file = io.BytesIO(file.read())  # these formats need to seek
        try:
            yield from _BINARY_READERS[kind](file, dialect, expected)
        except Exception as error:  # each format's library has its own errors for damage
            if type(error) in (ValueError, MemoryError):
                raise
            raise ValueError(
                f"It is damaged, too large, or its format is not {kind} ({error})."
            ) from None
    else:
        blocks = _blocks(file, dialect.encoding)
        start = next(blocks, "")
        blocks = itertools.chain([start], blocks)
        if kind == "jsonl" or (dialect.format is None and start.startswith('{"')):
            yield from structured.read_json_lines(blocks, dialect, expected)
        elif is_arff(start):
            yield from read_arff(blocks, dialect)
        elif dialect.separator is None and not expected.lone_text and is_libsvm(start):
            yield from read_libsvm(blocks)
        else:
            yield from read_delimited(blocks, dialect, expected)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with ExitStack() as stack:
        file = stack.enter_context(sys.stdin.buffer if str(path) == "-" else path.open("rb"))
        unpack = _UNPACKERS.get(path.suffix.lower())
        yield stack.enter_context(unpack(file)) if unpack else file


def _blocks(file: Any, encoding: str) -> Iterator[str]:
    """Decode a file into blocks of whole lines."""
    try:
        with io.TextIOWrapper(file, encoding) as text:
            while block := text.read(BLOCK):
                block += (rest := text.readline(LONGEST_ROW))
                if len(rest) == LONGEST_ROW:
                    raise ValueError(f"It has a line of over {LONGEST_ROW:,} characters.")
                if "\0" in block:
                    raise ValueError("It holds NUL characters. If it is UTF-16, give --encoding.")
                yield block.removeprefix("\ufeff").replace("\n\ufeff", "\n")  # also of joined files
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"It is not {encoding} text ({error}). Name its encoding with --encoding, such as "
            "cp1252 or utf-16, or its --format."
        ) from None


def joined(parts: Sequence[Any]) -> Records:
    """Concatenate chunks. In JSON Lines, a later one may have further columns, or other types."""
    if len(parts) == 1:
        return parts[0]  # type: ignore[no-any-return]
    if isinstance(parts[0], SparseTable):
        return SparseTable.joined(parts)
    labels = None
    if parts[0].labels is not None:
        labels = pa.chunked_array([each for part in parts for each in part.labels.chunks])
    last: Table = parts[-1]
    columns = [_joined_column(parts, place) for place in range(len(last.columns))]
    decimal = next(filter(None, (part.decimal for part in parts)), None)
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    return replace(last, columns=columns, labels=labels, decimal=decimal, first_row=0, notes=notes)


def aligned(first: Records, other: Records) -> Any:
    """Return another file's rows with the first file's columns, which are matched by name."""
    if isinstance(first, SparseTable) and isinstance(other, SparseTable):
        return other
    if not (isinstance(first, Table) and isinstance(other, Table)):
        raise ValueError("Only tables, or LIBSVM files, can be read together or in passes.")
    if first.header and other.header and first.header != other.header:
        columns = [other.columns[other.place(name)] for name in first.header]
        return replace(other, header=first.header, columns=columns)
    if len(first.columns) != len(other.columns):
        raise ValueError(
            f"One file has {len(first.columns)} columns, and another {len(other.columns)}."
        )
    return replace(other, header=first.header or other.header)


def _joined_column(parts: Sequence[Table], place: int) -> pa.ChunkedArray:
    having = [part for part in parts if place < len(part.columns)]
    pieces = [part.columns[place] for part in having]
    if len({piece.type for piece in pieces}) > 1:
        pieces = [part.text(place) for part in having]
    before = [pa.nulls(len(part), pieces[0].type) for part in parts[: -len(having)]]
    return pa.chunked_array([*before, *(chunk for piece in pieces for chunk in piece.chunks)])
