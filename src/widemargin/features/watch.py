"""Keep some of the rows that pass through a model, to test them against its profile."""

import threading
from collections import deque
from typing import Any

import numpy as np

from widemargin.features.fields import Fields
from widemargin.features.profile import CHECKED_ROWS, Change, Profile
from widemargin.readers.names import listing

MOST_NOTES = 8


class InputWatch:
    """Keeps an even sample of all the rows that it sees, as of a file that is read in chunks.

    A model without a profile has no changes to report.
    """

    def __init__(self, profile: Profile | None) -> None:
        self.profile = profile
        self.beyond_reach = 0  # rows that no support vector was near
        self._parts: deque[Fields] = deque()
        self._keys = np.empty(0)  # a random number for each row; those with the least are kept
        self._random = np.random.default_rng(0)

    def see(self, X: Any) -> None:
        """Take note of rows that the model's schema has parsed."""
        if self.profile is not None:
            self._keep(Fields.of(X))

    def changes(self) -> list[Change]:
        """Return how the rows that were kept are unlike the training data."""
        parts = self._kept()
        return self.profile.changes(Fields.joined(parts)) if self.profile and parts else []

    def notes(self, *, strict: bool = False) -> list[str]:
        """Describe the first few changes or, if `strict`, raise a ValueError that does."""
        changes = self.changes()
        notes = [change.message for change in changes[:MOST_NOTES]]
        if others := [change.column for change in changes[MOST_NOTES:]]:
            notes.append(f"Further columns have changed too: {listing(others)}.")
        if strict and notes:
            raise ValueError(f"The input is unlike the training data (--strict). {' '.join(notes)}")
        if self.beyond_reach:
            notes.append(
                f"Rows that no support vector is near: {self.beyond_reach:,}. Their answer is "
                "only the intercept's, and the column beyond_reach marks them."
            )
        return notes

    def _keep(self, fields: Fields) -> None:
        old = len(self._keys)
        keys = np.append(self._keys, self._random.random(fields.shape[0]))
        kept = np.arange(len(keys))
        if len(keys) > CHECKED_ROWS:
            kept = np.sort(keys.argpartition(CHECKED_ROWS)[:CHECKED_ROWS])
        parts = [part[kept[kept < old]] for part in self._parts] + [fields[kept[kept >= old] - old]]
        self._parts, self._keys = deque([Fields.joined(parts)]), keys[kept]

    def _kept(self) -> list[Fields]:
        return list(self._parts)


class RecentInput(InputWatch):
    """Keeps the latest rows that it sees, as of a service. Threads may share it."""

    def __init__(self, profile: Profile | None) -> None:
        super().__init__(profile)
        self.rows = 0  # that are kept, which is about `CHECKED_ROWS` at most
        self._lock = threading.Lock()

    def _keep(self, fields: Fields) -> None:
        if (n := fields.shape[0]) > CHECKED_ROWS:
            fields = fields[np.arange(n - CHECKED_ROWS, n)]  # a copy, which frees the rest
        with self._lock:
            self._parts.append(fields)
            self.rows += fields.shape[0]
            while self.rows - self._parts[0].shape[0] >= CHECKED_ROWS:
                self.rows -= self._parts.popleft().shape[0]

    def _kept(self) -> list[Fields]:
        with self._lock:
            return list(self._parts)
