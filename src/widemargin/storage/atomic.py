"""Replace a file so that a reader, or a crash, meets either the old one or the whole new one."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error."""
    if path.exists() and not path.is_file():  # a pipe or a device has nothing to replace
        with path.open("wb") as stream:
            yield stream
        return
    check_outputs([path])
    path = path.resolve()
    temporary = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with temporary.open("xb") as file:
            if path.exists():
                shutil.copymode(path, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any long work, a path that cannot be written or that has another use."""
    taken = [path.resolve() for path in inputs]
    for path in outputs:
        if path is None or (path.exists() and not (path.is_file() or path.is_dir())):
            continue
        folder = path.resolve().parent
        if path.is_dir():
            raise ValueError(f"Cannot write {path}: it is a folder.")
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise ValueError(f"Cannot write {path}: there is no writable folder {folder}.")
        if path.resolve() in taken:
            raise ValueError(f"Cannot write {path}: this command also uses it for something else.")
        taken.append(path.resolve())
