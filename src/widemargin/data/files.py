"""Open a data file, whichever its format."""

import io
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from widemargin.data.dialect import Dialect
from widemargin.data.libsvm import SparseTable, is_libsvm, read_libsvm
from widemargin.data.table import Table, read_table

Records: TypeAlias = Table | SparseTable


def read_records(path: Path, dialect: Dialect, known: Collection[str] = ()) -> Records:
    """Delimited text or LIBSVM, compressed or not; "-" is standard input.

    `known` are names that a header is likely to have.
    """
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
        codec = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(path.suffix.lower())
        try:
            stream = pa.input_stream(file, codec) if codec else file
            with io.TextIOWrapper(stream, dialect.encoding) as decoder:
                text = decoder.read().removeprefix("\ufeff")
        except (UnicodeError, LookupError) as error:
            raise ValueError(
                f"It is not {dialect.encoding} text ({error}). "
                "Name its encoding with --encoding, such as cp1252 or utf-16."
            ) from None
        except OSError as error:
            raise ValueError(f"It cannot be read: {error}") from None
    if "\0" in text:
        raise ValueError("It holds NUL characters. If it is UTF-16 text, give --encoding.")
    if dialect.separator is None and is_libsvm(text):
        return read_libsvm(text)
    return read_table(text, dialect, known)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before any complaint about its content."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{'standard input' if str(path) == '-' else path}: {error}") from None
