"""The benchmark's data sets, read from a folder and prepared the same way for every library."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import StandardScaler

TALL = (
    "letter",
    "shuttle",
    "covtype_15k",
    "covtype_2v4",
    "spambase",
    "magic",
    "cod_rna",
    "ijcnn1",
    "adult",
    "mammography",
    "electricity",
)
DENSE = (*TALL, "usps", "mnist")
TEXT = ("20news", "imdb")
SPARSE = ("a9a", "w8a", *TEXT)
BUNDLED = ("iris", "wine", "breast_cancer", "digits")  # with scikit-learn
SMALL_FILES = ("heart_scale", "svmguide1")

HELD_OUT_SHARE = 0.1
HELD_OUT_LIMIT = 5000  # enough to compare accuracies; more only slows the peers' prediction


@dataclass(frozen=True)
class Split:
    X: object
    y: np.ndarray
    X_test: object
    y_test: np.ndarray


def load(folder: Path, name: str, rows: int | None = None, scaled: bool = True) -> Split:
    """Shuffle, keep the first `rows`, and hold some out where the set has no test part."""
    X, y, X_test, y_test = _read(folder, name, scaled)
    order = np.random.default_rng(0).permutation(len(y))
    if X_test is None:
        held_out = min(int(HELD_OUT_SHARE * len(y)), HELD_OUT_LIMIT)
        X_test, y_test = X[order[:held_out]], y[order[:held_out]]
        order = order[held_out:]
    X, y = X[order[:rows]], y[order[:rows]]
    X_test, y_test = X_test[:HELD_OUT_LIMIT], y_test[:HELD_OUT_LIMIT]
    if name in DENSE:
        X, X_test = X.astype(np.float64), X_test.astype(np.float64)
    if scaled and name == "mnist":
        X, X_test = X / 255, X_test / 255
    elif scaled and not sp.issparse(X) and name != "usps":  # usps comes as scaled pixels
        scaler = StandardScaler().fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    return Split(X, y, X_test, y_test)


def _read(folder: Path, name: str, scaled: bool) -> tuple:
    if name in DENSE:
        with np.load(folder / f"{name}.npz") as arrays:
            return arrays["X"], arrays["y"], arrays.get("X_test"), arrays.get("y_test")
    if name in TEXT:
        table = pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False)
        vectoriser = TfidfVectorizer() if scaled else CountVectorizer(dtype=np.float64)
        X = vectoriser.fit_transform(table["text"]).sorted_indices()
        return X, pd.factorize(table["label"], sort=True)[0], None, None
    if name == "embeddings":  # generated, so that nearly every row is a support vector
        shape = {"n_informative": 16, "n_redundant": 4, "n_clusters_per_class": 8, "flip_y": 0.05}
        X, y = datasets.make_classification(32_000, 384, **shape, random_state=0)
        return X[:30_000], y[:30_000], X[30_000:], y[30_000:]
    if name in BUNDLED:
        return *getattr(datasets, f"load_{name}")(return_X_y=True), None, None
    if name in SMALL_FILES:
        X, y = datasets.load_svmlight_file(folder / "files" / name)
        return X.toarray(), (y > 0).astype(int), None, None
    X, y = datasets.load_svmlight_file(folder / f"{name}.svm.gz")
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, (y > 0).astype(int), None, None
