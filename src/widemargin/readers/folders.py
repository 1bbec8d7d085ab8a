"""Read a folder: of pictures or documents, labelled by their subfolders, or of a table's parts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from widemargin.readers.dialect import Dialect, Expected
from widemargin.readers.names import listing
from widemargin.readers.pictures import Pictures
from widemargin.readers.table import Table, as_column

PICTURE_ENDINGS = (".png", ".jpg", ".jpeg")
CHUNK_FILES = 2000
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")
_PART = re.compile(r"\.(parquet|pq)$|^part[-.]\d+.*\.(csv|json)(\.\w+)?$", re.I)
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def is_picture(path: Path) -> bool:
    """Say whether a file's ending is that of a picture."""
    return path.suffix.lower() in PICTURE_ENDINGS


def parts_of(folder: Path) -> list[Path]:
    """List a folder's files if they are the parts of one table, as Spark or Arrow writes it."""
    paths = [path for path in sorted(_files_in(folder)) if not _is_bookkeeping(path, folder)]
    if not all(_PART.search(path.name) for path in paths):
        return []
    return [path for path in paths if path.stat().st_size]


def with_partition(table: Table, part: Path) -> Table:
    """Add the columns that a part has in its subfolders' names, such as `year=2030/`."""
    pairs = [map(unquote, name.split("=", 1)) for name in part.parent.parts if "=" in name]
    names, columns = list(table.names), list(table.columns)
    for name, value in pairs:
        if name not in names:
            names.append(name)
            columns.append(
                as_column(pa.repeat("" if value == _NO_PARTITION else value, len(table)))
            )
    return replace(table, header=table.header and names, columns=columns)


def read_folder(folder: Path, dialect: Dialect, expected: Expected) -> Iterator[Table | Pictures]:
    """Read a folder's files as pictures if most of them are, and otherwise as documents."""
    found = {path: path.relative_to(folder).parts for path in sorted(_files_in(folder))}
    pictures = [path for path in found if is_picture(path)]
    paths = pictures if 2 * len(pictures) > len(found) else [p for p in found if not is_picture(p)]
    others = [str(path) for path in sorted(found.keys() - set(paths))]
    notes = [f"Left out as unlike the other files: {listing(others, 3)}."] if others else []
    step = CHUNK_FILES if expected.chunked else len(paths) + 1
    for first in range(0, len(paths), step):
        some = paths[first : first + step]
        labels = [found[path][0] if len(found[path]) > 1 else "" for path in some]
        yield read_files(some, labels, dialect, notes if first == 0 else [])


def read_files(
    paths: Sequence[Path], labels: list[str], dialect: Dialect, notes: list[str]
) -> Table | Pictures:
    """Read each picture or document as one row."""
    names, cells = as_column([str(path) for path in paths]), as_column(labels)
    if is_picture(paths[0]):
        return Pictures(paths, names, cells, notes=notes)
    texts = []
    for path in paths:
        try:
            texts.append(path.read_text(dialect.encoding).removeprefix("\ufeff"))
        except (UnicodeError, LookupError):
            raise ValueError(
                f"{path} is not {dialect.encoding} text. Name the encoding with --encoding."
            ) from None
    return Table(["file", "text"], [names, as_column(texts)], labels=cells, notes=notes)


def _is_bookkeeping(path: Path, folder: Path) -> bool:
    return any(name.startswith("_") and "=" not in name for name in path.relative_to(folder).parts)


def _files_in(folder: Path, depth: int = 0) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name.lower() in _CLUTTER:
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not (depth and path.is_symlink()):  # deeper links could loop
            yield from _files_in(path, depth + 1)
