"""Read an experiment log, which a service may be writing meanwhile."""

import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from widemargin.experiments import schema
from widemargin.experiments.design import Arm, Design
from widemargin.experiments.experiment import OUTCOME, Experiment, FailedRequests, Traffic
from widemargin.experiments.schema import LogError
from widemargin.readers.names import listing

_WANTED = "WHERE ifnull(:only, test) = test"
_TRAFFIC = f"""SELECT test, arm, count(*), count(DISTINCT unit), count(label), count(shadow_label),
    max(time) FROM predictions {_WANTED} GROUP BY test, arm"""
_OUTCOMES = f"""SELECT test, unit, arm, time, truth, label, shadow_label FROM outcomes {_WANTED}
    ORDER BY id"""


@contextmanager
def open_log(path: Path) -> Iterator["LogReader"]:
    """Read one snapshot of a log. An older log is migrated in a temporary copy."""
    if not path.exists():  # or SQLite would create it
        raise LogError(f"{path}: No such file or directory")
    try:
        with ExitStack() as stack:
            db = stack.enter_context(closing(sqlite3.connect(path, isolation_level=None)))
            if schema.version_of(db, path) < schema.VERSION:
                copy = stack.enter_context(closing(sqlite3.connect("", isolation_level=None)))
                db.backup(copy)
                schema.bring_up_to_date(db := copy, path)
            db.execute("BEGIN")
            yield LogReader(db, path)
    except sqlite3.Error as error:
        raise LogError(f"Cannot read {path} as an experiment log: {error}.") from None


class LogReader:
    """The tests of a log. `open_log` makes one.

    Attributes
    ----------
    designs : dict
        Each test's design by its number, from the one served first to the one served last.
    """

    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self._db, self._path = db, path
        cursor = db.execute("SELECT * FROM tests ORDER BY resumed")
        columns = [column[0] for column in cursor.description]
        rows = [dict(zip(columns, row, strict=True)) for row in cursor]
        self._rows = {row["id"]: row for row in rows}
        self.designs = {row["id"]: _design(row) for row in rows}

    def find(self, number: int | None = None, service: str | None = None) -> int:
        """Check a test's number. Without one, find the test that was served last."""
        numbers = [k for k, design in self.designs.items() if service in (None, design.service)]
        if service is not None and not numbers:
            known = listing(
                sorted({each.service for each in self.designs.values() if each.service})
            )
            raise ValueError(f"{self._path} has no service {service!r}, only {known or 'one'}.")
        if not numbers or number not in (None, *numbers):
            known = listing(sorted(numbers)) or "none"
            raise ValueError(f"{self._path} has no test {number or 1}, only {known}.")
        return numbers[-1] if number is None else number

    def other_services(self, number: int) -> str:
        """Name the services in the log other than the one that ran this test, if there are any."""
        others = [
            each for each in self.designs.values() if not each.same_service(self.designs[number])
        ]
        return listing(list(dict.fromkeys(each.service for each in others)))

    def number_of(self, design: Design) -> int | None:
        """Find the test that a design continues, if there is one."""
        return next((k for k, each in self.designs.items() if each.same_test(design)), None)

    def experiment(self, number: int | None = None) -> Experiment:
        """Read one test; by default, the one that was served last."""
        return self.experiments(only=(number := self.find(number)))[number]

    def experiments(self, only: int | None = None) -> dict[int, Experiment]:
        """Read all tests in one pass, in the order of `designs`."""
        traffic: dict[int, dict[Arm, Traffic]] = defaultdict(lambda: dict.fromkeys(Arm, Traffic()))
        for test, arm, *counts in self._db.execute(_TRAFFIC, {"only": only}):
            traffic[test][Arm(arm)] = Traffic(*counts)
        failed: dict[int, dict[int, FailedRequests]] = defaultdict(dict)
        for test, status, count, time in self._db.execute("SELECT * FROM failed_requests"):
            failed[test][status] = FailedRequests(count, time)
        places = {number: _Places(design.classes) for number, design in self.designs.items()}
        outcomes, successors = self._outcomes(only, places), self._successors()
        return {
            number: Experiment(
                number=number,
                design=design,
                started=self._rows[number]["started"],
                successor=successors[number],
                warnings=json.loads(self._rows[number]["warnings"]),
                traffic=traffic[number],
                failed_requests=failed[number],
                outcomes=outcomes[number],
                labels=list(places[number]),
            )
            for number, design in self.designs.items()
            if only in (None, number)
        }

    def labelled_lines(self, number: int) -> Iterator[bytes]:
        """Give each stored row that has an outcome as a line of JSON, for `update` or `train`.

        They are those of all tests by the service that ran this one.
        """
        query = "SELECT test, features, truth FROM outcomes WHERE features IS NOT NULL ORDER BY id"
        found = False
        for test, features, truth in self._db.execute(query):
            if (design := self.designs[test]).same_service(self.designs[number]):
                label, found = truth if design.classes else float(truth), True
                yield json.dumps(json.loads(features) | {design.target: label}).encode() + b"\n"
        if not found:
            raise ValueError(
                f"{self._path} holds no features with an outcome. Serve with --store-features."
            )

    def _outcomes(self, only: int | None, places: dict[int, "_Places"]) -> dict[int, np.ndarray]:
        coders: dict[int, Callable[[str], float]] = {
            number: places[number].__getitem__ if design.classes else float
            for number, design in self.designs.items()
        }

        def coded() -> Iterator[tuple[Any, ...]]:
            for *request, truth, label, shadow in self._db.execute(_OUTCOMES, {"only": only}):
                code = coders[request[0]]
                first = math.nan if label is None else code(label)
                yield *request, code(truth), first, math.nan if shadow is None else code(shadow)

        rows = np.fromiter(coded(), OUTCOME)
        rows = rows[np.argsort(rows["test"], kind="stable")]
        numbers = sorted(self.designs)
        parts = np.split(rows, np.searchsorted(rows["test"], numbers[1:]))
        for part in parts:
            part["unit"] = np.unique(part["unit"], return_inverse=True)[1]
        return dict(zip(numbers, parts, strict=False))

    def _successors(self) -> dict[int, Design | None]:
        successors: dict[int, Design | None] = {}
        later: dict[str | None, Design] = {}  # by service; under None, of any service
        for number, design in reversed(self.designs.items()):
            successors[number] = later.get(design.service)
            later[design.service] = later[None] = design
        return successors


class _Places(dict[str, int]):
    """Numbers a test's classes, and then any other labels as they appear."""

    def __init__(self, classes: list[str]) -> None:
        super().__init__({label: place for place, label in enumerate(classes)})

    def __missing__(self, label: str) -> int:
        return self.setdefault(label, len(self))


def _design(row: dict[str, Any]) -> Design:
    values = {field.name: row[field.name] for field in fields(Design)}
    values.update(classes=json.loads(row["classes"]), shadow=bool(row["shadow"]))
    return Design(**values)
