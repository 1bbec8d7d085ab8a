"""Replace a file so that a reader, or a crash, meets either the old one or the whole new one."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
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


class Turn:
    """One command's turn to change a file, during which nothing else should replace it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._version = self._current()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Guard a block that replaces the file. If something else has, it must not be undone."""
        if self._current() != self._version:
            raise ValueError(f"{self._path} was replaced meanwhile, so it is left as it is now.")
        yield
        self._version = self._current()

    def _current(self) -> tuple[int, ...]:
        if not self._path.is_file():
            return ()
        status = self._path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size


@contextmanager
def editing(path: Path, on_wait: Callable[[str], None]) -> Iterator[Turn]:
    """Wait until no other process is editing a file, so that neither's change is lost."""
    import filelock  # only updates need it, and its import is slow

    if path.exists() and not path.is_file():
        yield Turn(path)
        return
    name = path.resolve().with_name(f".{path.resolve().name}.lock")
    lock = filelock.FileLock(name)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        on_wait(f"Waiting for another update of {path} to end.")
        lock.acquire()
    try:
        yield Turn(path)
    finally:
        with suppress(OSError):  # Windows removes it on release
            name.unlink()
        lock.release()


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
