"""The tables of an experiment log, and the migration of older logs.

Only statements that any SQLite with write-ahead logging understands are used.
"""

import sqlite3
from pathlib import Path

APPLICATION, VERSION = 0x574D4C47, 2

# A column that is NULL was not recorded by schema 1.
_TESTS = """CREATE TABLE tests (
    id INTEGER PRIMARY KEY, service TEXT, current TEXT, challenger TEXT, share REAL,
    shadow INTEGER, salt TEXT, current_file TEXT, challenger_file TEXT,
    target TEXT, classes TEXT, positive TEXT, started REAL, resumed REAL,
    warnings TEXT DEFAULT '[]')"""
# `label` is the answer of the model in `arm`, and NULL where the challenger failed.
_PREDICTIONS = """CREATE TABLE predictions (
    id INTEGER PRIMARY KEY, token INTEGER, test INTEGER, time REAL,
    unit INTEGER, arm INTEGER, label TEXT, shadow_label TEXT, features TEXT)"""
# An outcome repeats its prediction, so that the two tables can be pruned apart.
_OUTCOMES = """CREATE TABLE outcomes (
    id INTEGER PRIMARY KEY, prediction INTEGER UNIQUE, token INTEGER, test INTEGER, time REAL,
    unit INTEGER, arm INTEGER, label TEXT, shadow_label TEXT, features TEXT, truth TEXT)"""
_FAILED_REQUESTS = """CREATE TABLE failed_requests (
    test INTEGER, status INTEGER, count INTEGER, time REAL, PRIMARY KEY (test, status))"""

_NEW = (_TESTS, _PREDICTIONS, _OUTCOMES, _FAILED_REQUESTS, f"PRAGMA application_id = {APPLICATION}")
_COLUMNS_OF_1 = "id, current, challenger, share, shadow, classes, target, started, resumed"
_FROM_1 = (
    "ALTER TABLE tests RENAME TO tests_1",
    _TESTS,
    f"INSERT INTO tests ({_COLUMNS_OF_1}) SELECT {_COLUMNS_OF_1} FROM tests_1",
    "DROP TABLE tests_1",
    _FAILED_REQUESTS,
)


class LogError(ValueError):
    """A file cannot be used as an experiment log, now or at all."""


class NotFound(LookupError):
    """A prediction, a test or a model that was asked for does not exist."""


def version_of(db: sqlite3.Connection, path: Path) -> int:
    """Return a log's schema version, or refuse a file that this release cannot read."""
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION:
        raise LogError(f"{path} is not a widemargin experiment log.")
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise LogError(
            f"{path} has schema version {version}, and this release reads up to {VERSION}. "
            "Upgrade widemargin to open it."
        )
    return version


def bring_up_to_date(db: sqlite3.Connection, path: Path) -> None:
    """Create the tables in an empty file or migrate an older log, in one transaction."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        empty = not db.execute("SELECT 1 FROM sqlite_master").fetchall()
        if empty or version_of(db, path) < VERSION:
            for statement in _NEW if empty else _FROM_1:
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {VERSION}")
