"""Write a service's predictions and their outcomes to a SQLite file.

Every write is committed before it is acknowledged, so no crash of the process loses one.
"""

import json
import math
import os
import secrets
import sqlite3
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from widemargin.experiments import schema
from widemargin.experiments.design import Arm, Design
from widemargin.experiments.reading import LogReader
from widemargin.experiments.schema import LogError, NotFound
from widemargin.readers.labels import respell

PRUNE_EVERY = 256  # rows
OPENING_SECONDS = 10.0  # to wait for a lock when the log is first opened
USUAL_LOCK_SECONDS = 1.0  # a lock that is held for longer is a fault, not another worker's write
LARGEST_NUMBER = 1e100  # of a true value, so that squared errors stay finite

# The label, the shadow model's label and the features as JSON. Any may be None.
Entry = tuple[str | None, str | None, str | None]

_ADD_TEST = """INSERT INTO tests (current, challenger, share, shadow, target, classes, started)
    VALUES (:current, :challenger, :share, :shadow, :target, :classes, :now)"""
_RESUME_TEST = """UPDATE tests SET service = :service, salt = :salt, positive = :positive,
    current_file = :current_file, challenger_file = :challenger_file, resumed = :now
    WHERE id = :id"""
_FIND_PREDICTION = """SELECT classes, truth FROM tests JOIN (
        SELECT test, truth FROM outcomes WHERE prediction = :id AND token = :token
        UNION ALL SELECT test, NULL FROM predictions WHERE id = :id AND token = :token
    ) ON tests.id = test ORDER BY truth IS NULL"""
_ADD_OUTCOME = """INSERT INTO outcomes
    SELECT NULL, id, token, test, :now, unit, arm, label, shadow_label, features, :truth
    FROM predictions WHERE id = :id"""


class LogBusy(LogError):
    """Another writer holds the log's lock, so the same call may succeed shortly."""


class LogWriter:
    """One connection to a log, for any number of threads. Other processes may have theirs.

    No call waits for a lock: it raises `LogBusy`, and the caller chooses how to wait. When the
    file is moved or deleted, what was written stays with it, and a new log begins at the path.
    """

    def __init__(self, path: Path, design: Design, kept_rows: int = sys.maxsize) -> None:
        """Open or create the log and begin a test. The latest `kept_rows` of each table stay."""
        self._path, self._kept_rows, self._lock = path, kept_rows, threading.Lock()
        real = os.path.realpath(path)
        self._files = (real, f"{real}-wal", f"{real}-shm")
        self._db: sqlite3.Connection | None = None
        self._inodes: list[int | None] = []  # of `_files`, when they were opened
        self._test: tuple[Design, int] | None = None  # the latest that was written to
        self._warnings: Sequence[str] | None = None  # those that the log has for that test
        self._failure: tuple[float, str] | None = None  # from when it counts, and its message
        self._timeout = OPENING_SECONDS
        try:
            self.check_in(design)
        except BaseException:
            self.close()
            raise
        self._timeout = 0.0
        self._connection().execute("PRAGMA busy_timeout = 0")

    @property
    def fault(self) -> str | None:
        """Why writes are failing, if they are."""
        since, message = self._failure or (math.inf, None)
        return message if time.monotonic() >= since else None

    def close(self) -> None:
        """Release the file."""
        with self._lock:
            if self._db is not None:
                self._db.close()

    def check_in(
        self,
        design: Design,
        warnings: Sequence[str] = (),
        failed_requests: Mapping[int, int] | None = None,
    ) -> int:
        """Record a service's state, which also tries whether the log works. Return the test.

        `warnings` replace the test's earlier ones, and `failed_requests` add to its counts by
        HTTP status.
        """
        with self._transaction() as db:
            test = self._test_number(db, design)
            if warnings != self._warnings:
                text = json.dumps(list(warnings))
                db.execute("UPDATE tests SET warnings = ? WHERE id = ?", (text, test))
                self._warnings = warnings
            for status, count in (failed_requests or {}).items():
                db.execute(
                    "INSERT OR IGNORE INTO failed_requests VALUES (?, ?, 0, 0)", (test, status)
                )
                db.execute(
                    """UPDATE failed_requests SET count = count + ?, time = ?
                    WHERE test = ? AND status = ?""",
                    (count, time.time(), test, status),
                )
        return test

    def add_predictions(
        self, design: Design, unit: int, arm: Arm, entries: Iterable[Entry]
    ) -> list[str]:
        """Record the rows of one request, and return their ids."""
        token = secrets.randbits(63)  # so that an id cannot be guessed, or fit another log
        with self._transaction() as db:
            request = (token, self._test_number(db, design), time.time(), unit, int(arm))
            added = db.executemany(
                "INSERT INTO predictions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                [request + entry for entry in entries],
            ).rowcount
            last = self._prune(db, "predictions", added)
        suffix = f"-{token:x}"
        return [f"{number}{suffix}" for number in range(last - added + 1, last + 1)]

    def add_outcomes(self, outcomes: Sequence[tuple[str, str]]) -> list[str]:
        """Record predictions' ids with their true labels, all or none. Say what became of each."""
        with self._transaction() as db:
            return [self._add_outcome(db, name, label) for name, label in outcomes]

    def _add_outcome(self, db: sqlite3.Connection, name: str, label: str) -> str:
        number, _, token = name.partition("-")
        try:
            key = {"id": int(number), "token": int(token, 16)}
            (classes, earlier), *_ = db.execute(_FIND_PREDICTION, key).fetchall()
        except (ValueError, OverflowError):
            raise NotFound(f"No prediction in the log has the id {name[:60]!r}.") from None
        truth = _as_truth(label, json.loads(classes))
        if earlier is not None:
            db.execute("UPDATE outcomes SET truth = ? WHERE prediction = ?", (truth, key["id"]))
            return "repeated" if earlier == truth else "corrected"
        db.execute(_ADD_OUTCOME, {"id": key["id"], "now": time.time(), "truth": truth})
        self._prune(db, "outcomes", 1)
        return "recorded"

    def _test_number(self, db: sqlite3.Connection, design: Design) -> int:
        """Find or begin a design's test, and mark it as the one that was served last."""
        if self._test is None or self._test[0] is not design:
            row = asdict(design) | {"classes": json.dumps(design.classes), "now": time.time()}
            number = LogReader(db, self._path).number_of(design)
            number = number or db.execute(_ADD_TEST, row).lastrowid or 0
            db.execute(_RESUME_TEST, row | {"id": number})
            self._test, self._warnings = (design, number), None
        return self._test[1]

    def _prune(self, db: sqlite3.Connection, table: str, added: int) -> int:
        """Drop a table's oldest rows now and then, and return the newest one's id."""
        (last,) = db.execute("SELECT last_insert_rowid()").fetchone()
        if last % PRUNE_EVERY < added:
            db.execute(f"DELETE FROM {table} WHERE id <= ?", (last - self._kept_rows,))
        return int(last)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        if not self._lock.acquire(timeout=0.002):
            raise LogBusy(f"Cannot write to the log {self._path}: it is busy.")
        try:
            with self._connection() as db:
                db.execute("BEGIN IMMEDIATE")
                yield db
            self._failure = None
        except (sqlite3.Error, OSError, LogError) as error:
            raise self._failed(error) from None
        finally:
            self._lock.release()

    def _failed(self, error: Exception) -> LogError:
        code = getattr(error, "sqlite_errorname", "")
        busy = isinstance(error, LogBusy) or code.startswith("SQLITE_BUSY")
        if not busy:
            self._test = None  # it may be rolled back; and so the next check really writes
        message = f"Cannot write to the log {self._path}: {error}."
        message = str(error) if isinstance(error, LogError) else message
        since = time.monotonic() + (USUAL_LOCK_SECONDS if busy else 0)
        self._failure = (min(since, self._failure[0]) if self._failure else since, message)
        return LogBusy(message) if busy else LogError(message)

    def _connection(self) -> sqlite3.Connection:
        """Return a connection to the file that is at the path now."""
        if self._db is not None and list(map(_inode, self._files)) != self._inodes:
            self._let_go(self._db)
            self._db = self._test = None
        if self._db is None:
            db = sqlite3.connect(
                self._files[0], timeout=self._timeout, isolation_level=None, check_same_thread=False
            )
            inode = _inode(self._files[0])  # now, since it may be moved while it is set up
            try:
                schema.bring_up_to_date(db, self._path)
                db.execute("PRAGMA journal_mode = WAL").fetchall()
                db.execute("PRAGMA synchronous = NORMAL")
                schema.version_of(db, self._path)  # a first read makes the write-ahead files
            except BaseException:
                db.close()
                raise
            self._db, self._inodes = db, [inode, *map(_inode, self._files[1:])]
        return self._db

    def _let_go(self, db: sqlite3.Connection) -> None:
        """Close a log that has left its path.

        Its write-ahead files have stayed behind. Their commits go into the log, wherever it is
        now, and then they are removed, or the next log at this path would take them for its own.
        """
        if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
            raise LogBusy(f"The log {self._path} was moved, and is still being read.")
        with db:
            db.execute("BEGIN IMMEDIATE")  # other workers do the same, one at a time
            for name, inode in zip(self._files[1:], self._inodes[1:], strict=True):
                if inode is not None and _inode(name) == inode:
                    Path(name).unlink(missing_ok=True)
        db.close()


def _as_truth(label: str, classes: list[str]) -> str:
    """Spell a true label as the log does: as its class, or as a number."""
    if classes:
        return respell([label], classes)[0]
    try:
        if abs(float(label)) <= LARGEST_NUMBER:
            return repr(float(label))
    except ValueError:
        pass
    raise ValueError(f"The model predicts a number, so the label cannot be {label[:60]!r}.")


def _inode(name: str) -> int | None:
    try:
        return os.stat(name).st_ino  # noqa: PTH116 - at each write, where a Path would be slow
    except OSError:
        return None
