"""What is timed: an estimator with its parameters on a data set."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from benchmarks.datasets import DENSE, TALL, Split, load
from benchmarks.generated import Generated

FORMS = {
    "": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "Fortran order": np.asfortranarray,
    "DataFrame": lambda X: pd.DataFrame(X).add_prefix("x"),
}


@dataclass(frozen=True)
class Case:
    data: str | Generated
    estimator: str
    params: dict = field(default_factory=dict)
    rows: int | None = None
    form: str = ""  # in which the rows are handed over
    one_core: bool = False

    @property
    def linear(self) -> bool:
        return self.estimator.startswith("Linear")

    @property
    def label(self) -> str:
        call = f"{self.estimator}({', '.join(f'{k}={v}' for k, v in self.params.items())})"
        return ", ".join(filter(None, [call, self.form, "one core" * self.one_core]))

    def title(self, split: Split) -> str:
        """The first two cells of a table row."""
        rows, features = split.X.shape
        return f"| {self.data} {rows:,} × {features:,} | {self.label}"

    def load(self, folder: Path) -> Split:
        """A regressor estimates a dense set's first feature from the others, or a sparse one's label."""
        generated = isinstance(self.data, Generated)
        split = Split(*self.data.draw()) if generated else load(folder, self.data, self.rows)
        if not self.estimator.endswith("SVR") or sp.issparse(split.X):
            return split
        X, X_test = (np.ascontiguousarray(part[:, 1:]) for part in (split.X, split.X_test))
        return Split(X, split.X[:, 0].copy(), X_test, split.X_test[:, 0].copy())


_VARIED = ("spambase", "magic", "letter", "usps", "adult")
_MID_SIZE = (("svmguide1", None), ("covtype_15k", 4000), ("ijcnn1", 8000), ("mnist", 3000))
_MID_SHAPES = ((2500, 12, 3), (4500, 40, 5), (7000, 150, 2))
_OTHERS = ({"C": 10, "kernel": "poly"}, {"C": 10, "kernel": "sigmoid"}, {"C": 0.1}, {"C": 1000})
_LARGE = ("20news", "imdb", "a9a", "w8a", "mnist")
_QUANTITIES = ("magic", "covtype_15k", "cod_rna")

SUITES = {
    "rbf": [Case(name, "SVC", {"C": 10}) for name in DENSE],
    "mid-size": [
        *(Case(name, "SVC", {"C": 10}, rows) for name, rows in _MID_SIZE),
        *(Case(Generated(*shape, noise=0.05), "SVC", {"C": 10}) for shape in _MID_SHAPES),
    ],
    "embeddings": [Case("embeddings", "SVC", {"C": 10})],
    "kernels": [Case(name, "SVC", params, 16_000) for params in _OTHERS for name in _VARIED]
    + [Case(name, "SVC", {"C": 10}, 16_000) for name in ("a9a", "w8a", "20news")],
    "hinge": [Case(name, "LinearSVC", {"loss": "hinge"}) for name in TALL],
    "squared-hinge": [Case(name, "LinearSVC") for name in TALL],
    "wide-linear": [
        Case(name, "LinearSVC", params) for params in ({"loss": "hinge"}, {}) for name in _LARGE
    ],
    "family": [
        *(Case(name, "NuSVC", {"nu": 0.3}, 16_000) for name in ("magic", "letter", "usps")),
        *(Case(name, kind, {}, 16_000) for kind in ("SVR", "NuSVR") for name in _QUANTITIES),
        *(Case(name, "OneClassSVM", {"nu": 0.1}, 16_000) for name in ("magic", "usps", "adult")),
        *(Case(name, "LinearSVR") for name in _QUANTITIES),
        *(
            Case(name, "LinearSVC", params)
            for params in ({"penalty": "l1"}, {"multi_class": "crammer_singer"})
            for name in ("letter", "usps", "20news")
        ),
        *(Case(name, "LinearSVC", {"penalty": "l1"}) for name in ("cod_rna", "a9a", "imdb")),
    ],
}
