"""Data of any shape. Nothing in the solvers was chosen for it."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

HIDDEN = 12  # dimensions in which the classes of dense data differ
TEST_ROWS = 2000


@dataclass(frozen=True)
class Generated:
    rows: int
    features: int
    classes: int = 2
    noise: float = 0.0  # the share of labels that are drawn at random
    stored: int = 0  # values in each row of sparse data; 0 is dense
    spread: float = 0.8  # of each dense cluster

    def __str__(self) -> str:
        details = [
            "sparse" if self.stored else "dense",
            f"{self.classes} classes" * (self.classes > 2),
            f"{self.noise:.0%} noise" * (self.noise > 0),
            "far apart" * (self.spread < 0.3),
        ]
        return ", ".join(filter(None, details))

    def draw(self) -> tuple:
        """Training rows and labels, then test rows and labels."""
        random, n = np.random.default_rng(self.rows + self.features), self.rows + TEST_ROWS
        y = random.permutation(n) % self.classes
        X = self._words(random, y) if self.stored else self._clusters(random, y)
        y = np.where(random.random(n) < self.noise, random.integers(self.classes, size=n), y)
        return X[: self.rows], y[: self.rows], X[self.rows :], y[self.rows :]

    def _clusters(self, random: np.random.Generator, y: np.ndarray) -> np.ndarray:
        """Three overlapping clusters for each class, mixed into correlated, standardised columns."""
        hidden = min(self.features, HIDDEN)
        centres = random.standard_normal((self.classes, 1, hidden))
        centres = 0.7 * centres + 0.7 * random.standard_normal((self.classes, 3, hidden))
        points = centres[y, random.integers(3, size=len(y))]
        points += self.spread * random.standard_normal(points.shape)
        X = points @ random.standard_normal((hidden, self.features))
        X += random.standard_normal(X.shape) * (self.features > hidden)
        X -= X.mean(axis=0)
        X /= X.std(axis=0)
        return X

    def _words(self, random: np.random.Generator, y: np.ndarray) -> sp.csr_array:
        """Zipf's law over the columns; a tenth of each row follows its class's own order."""
        shape = len(y), self.stored
        ranks = (self.features ** random.random(shape)).astype(np.int64) - 1
        ranks += (random.random(shape) < 0.1) * (y[:, None] + 1) * 37
        columns = random.permutation(self.features).astype(np.int32)[ranks % self.features]
        starts = np.arange(0, columns.size + 1, self.stored, dtype=np.int32)
        X = sp.csr_array((np.ones(columns.size), columns.ravel(), starts), (len(y), self.features))
        X.sum_duplicates()
        X.data = np.sqrt(X.data)
        return normalize(X)
