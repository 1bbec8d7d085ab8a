"""The SQLite file of a service's predictions and their outcomes.

Every write is committed before it is acknowledged, so no crash of the process loses one.
"""

import json
import secrets
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from widemargin.readers.labels import respell

APPLICATION, VERSION = 0x574D4C47, 1
PRUNE_EVERY = 256  # rows
_TABLES = (
    """CREATE TABLE tests (
        id INTEGER PRIMARY KEY, current TEXT, challenger TEXT, share REAL, shadow INTEGER,
        classes TEXT, target TEXT, started REAL, resumed REAL,
        UNIQUE (current, challenger, share, shadow))""",
    """CREATE TABLE predictions (
        id INTEGER PRIMARY KEY, token INTEGER, test INTEGER, time REAL,
        unit INTEGER, arm INTEGER, label TEXT, shadow_label TEXT, features TEXT)""",
    """CREATE TABLE outcomes (
        id INTEGER PRIMARY KEY, prediction INTEGER UNIQUE, token INTEGER, test INTEGER, time REAL,
        unit INTEGER, arm INTEGER, label TEXT, shadow_label TEXT, features TEXT, truth TEXT)""",
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
)


class Trial(NamedTuple):
    """What is being tested: a row of `tests`. A change in the first four begins another."""

    current: str  # the model's version
    challenger: str  # empty if there is none
    share: float
    shadow: bool
    classes: list[str]
    target: str


class UnknownPrediction(LookupError):
    """No prediction in the log has this id."""


class ExperimentLog:
    """One connection, for any number of threads. Other processes may have theirs."""

    def __init__(self, path: Path, *, writing: bool = False, kept_rows: int = sys.maxsize) -> None:
        """Only `writing` creates the file. The latest `kept_rows` predictions and outcomes stay."""
        self._kept_rows, self._lock = kept_rows, threading.Lock()
        if not writing:
            path.stat()
        try:
            self._db = sqlite3.connect(
                path, timeout=10, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare(path, writing)
            except BaseException:
                self._db.close()
                raise
        except sqlite3.Error as error:
            raise ValueError(f"Cannot use {path} as an experiment log: {error}.") from None

    def close(self) -> None:
        """Release the file."""
        with self._lock:
            self._db.close()

    def read(self, query: str, *values: Any) -> sqlite3.Cursor:
        """For a connection that no other thread writes with."""
        return self._db.execute(query, values)

    def begin(self, trial: Trial) -> int:
        """The test's number, which is an earlier one's if that had the same models and share."""
        with self._writing() as db:
            (number,) = db.execute(
                """INSERT INTO tests VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)
                ON CONFLICT DO UPDATE SET resumed = excluded.resumed RETURNING id""",
                (*trial[:4], json.dumps(trial.classes), trial.target, *[time.time()] * 2),
            ).fetchall()[0]
        return int(number)

    def tests(self) -> dict[int, Trial]:
        """By number; the last is the one that was served most recently."""
        query = """SELECT id, current, challenger, share, shadow, classes, target FROM tests
            ORDER BY resumed"""
        return {
            number: Trial(current, challenger, share, bool(shadow), json.loads(classes), target)
            for number, current, challenger, share, shadow, classes, target in self.read(query)
        }

    def add_predictions(
        self, test: int, unit: int, arm: int, rows: Sequence[Sequence[Any]]
    ) -> list[str]:
        """A row is a label, and the shadow's label and the features, or None. Returns their ids."""
        token, now = secrets.randbits(63), time.time()
        with self._writing() as db:
            db.executemany(
                "INSERT INTO predictions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                [(token, test, now, unit, arm, *row) for row in rows],
            )
            last = self._prune("predictions", len(rows))
        return [f"{number}-{token:x}" for number in range(last - len(rows) + 1, last + 1)]

    def add_outcomes(self, outcomes: Sequence[tuple[str, str]]) -> list[str]:
        """Predictions' ids and true labels, all or none. Returns what became of each."""
        with self._writing():
            return [self._add_outcome(*outcome) for outcome in outcomes]

    def _add_outcome(self, name: str, label: str) -> str:
        number, _, token = name.partition("-")
        try:
            key = int(number), int(token, 16)
            found = self._db.execute(
                """SELECT classes, truth FROM tests JOIN (
                    SELECT test, truth FROM outcomes WHERE prediction = :id AND token = :token
                    UNION ALL SELECT test, NULL FROM predictions WHERE id = :id AND token = :token
                ) ON tests.id = test ORDER BY truth IS NULL""",
                dict(zip(("id", "token"), key, strict=True)),
            ).fetchall()
        except (ValueError, OverflowError):
            found = []
        if not found:
            raise UnknownPrediction(f"No prediction in the log has the id {name[:60]!r}.")
        (truth,), earlier = respell([label], json.loads(found[0][0])), found[0][1]
        if earlier is not None:
            self._db.execute("UPDATE outcomes SET truth = ? WHERE prediction = ?", (truth, key[0]))
            return "repeated" if earlier == truth else "corrected"
        self._db.execute(
            """INSERT INTO outcomes SELECT NULL, id, token, test, ?, unit, arm, label, shadow_label,
            features, ? FROM predictions WHERE id = ?""",
            (time.time(), truth, key[0]),
        )
        self._prune("outcomes", 1)
        return "recorded"

    def _prune(self, table: str, added: int) -> int:
        """Now and then, drop the oldest rows. Returns the newest one's id."""
        (last,) = self._db.execute("SELECT last_insert_rowid()").fetchone()
        if last % PRUNE_EVERY < added:
            self._db.execute(f"DELETE FROM {table} WHERE id <= ?", (last - self._kept_rows,))
        return int(last)

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._db as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def _prepare(self, path: Path, writing: bool) -> None:
        if writing:
            with self._writing() as db:
                if not db.execute("SELECT 1 FROM sqlite_master").fetchall():
                    for statement in _TABLES:
                        db.execute(statement)
        application, version = (
            self.read(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        if application != APPLICATION:
            raise ValueError(f"{path} is not a widemargin experiment log.")
        if version > VERSION:
            raise ValueError(
                f"{path} has schema version {version}, and this release reads up to {VERSION}. "
                "Upgrade widemargin to open it."
            )
        if writing:
            self.read("PRAGMA journal_mode = WAL").fetchall()
            self.read("PRAGMA synchronous = NORMAL")
