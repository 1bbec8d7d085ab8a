"""The approximate kernel classifier, for more rows than the exact one can take."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.chunks import Chunk, Chunks
from widemargin.compute.threads import Team
from widemargin.estimators.chunked import as_chunks, is_large, sample_rows
from widemargin.estimators.kernel_machine import KernelMachine
from widemargin.estimators.linear_classifier import LinearClassifier
from widemargin.estimators.parameters import RULES, SIZE, Rule, one_of
from widemargin.kernels.functions import Kernel
from widemargin.solvers.batch import Settings
from widemargin.solvers.problem import ScalingError, Solution
from widemargin.solvers.reuse import Memory, Workspace

WEAKEST = 1e-10  # of the largest eigenvalue: weaker directions are rounding


class NystroemSVC(LinearClassifier, KernelMachine):
    """An approximate kernel SVM, whose function is built on a fixed number of random rows.

    Its time grows in step with the rows, and it takes Dask collections and memory-mapped arrays
    as `LinearSVC` does. The certificate is that of the approximate problem, whose optimum is
    at least the exact `SVC`'s (Williams and Seeger, 2001).

    Parameters
    ----------
    n_components : int, default=1000
        The rows that it is built on. More come closer to the exact model.
    kernel : {"rbf", "poly"}, default="rbf"
    loss : {"hinge", "squared_hinge"}, default="hinge"
    tol : float, default=1e-4
        The relative duality gap to prove.
    multi_class : {"ovr", "ovo"}, default="ovr"

    The other parameters are those of `SVC`.

    Attributes
    ----------
    support_vectors_ : ndarray of shape (n_components, n_features)
    dual_coef_ : ndarray of shape (n_problems, n_components)
    objective_, dual_gap_, converged_, margin_, intercept_, gamma_, classes_
        As in `SVC`.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from widemargin import NystroemSVC
    >>> X, y = make_circles(5000, noise=0.05, factor=0.5, random_state=0)
    >>> NystroemSVC(n_components=20).fit(X, y).score(X, y)
    1.0
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **RULES,
        "n_components": SIZE,
        "kernel": one_of("rbf", "poly"),
        "loss": one_of("hinge", "squared_hinge"),
    }

    def __init__(
        self,
        *,
        n_components: int = 1000,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        loss: str = "hinge",
        tol: float = 1e-4,
        multi_class: str = "ovr",
        class_weight: Mapping[Any, float] | str | None = None,
        probability: bool = False,
        calibration: str = "sigmoid",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def _fit_margins(
        self, X: Matrix, y: Any, weights: Floats, settings: Settings
    ) -> list[Solution]:
        chunks = (
            X if isinstance(X, Chunks) else as_chunks(Chunks.of_arrays(X, y, weights), y, weights)
        )
        assert chunks is not None
        with Team(settings.threads) as team:
            vectors = sample_rows(chunks, self.n_components, settings.seed, team)
        count, self.n_features_in_ = vectors.shape
        self.gamma_ = self._resolve_gamma(
            *((vectors, np.ones(count)) if X is chunks else (X, weights))
        )
        values, directions = np.linalg.eigh(_kernel_values(self._kernel(), vectors, vectors))
        strong = values > WEAKEST * max(values.max(), 1e-290)
        whitening = (
            directions[:, strong] / np.sqrt(values[strong])
            if strong.any()
            else np.zeros((count, 1))
        )
        features = partial(_features, self._kernel(), vectors, whitening)
        if X is chunks or is_large(X.shape[0] * count):
            X = chunks.then(features, count * count / max(vectors.size, 1))
        else:
            step = 1 + 2**21 // count
            pieces = (
                Chunk(X[first : first + step], None, None) for first in range(0, len(y), step)
            )
            X = np.concatenate([features(piece).X for piece in pieces])
        fresh = replace(settings.inherited, workspace=Workspace(), memory=Memory())  # new features
        coef, solutions = self._fit_linear(X, y, weights, replace(settings, inherited=fresh))
        self._keep_support(vectors, np.arange(count), coef @ whitening.T)
        self.n_support_ = np.array([count], np.int32)
        return solutions


def _kernel_values(kernel: Kernel, X: Matrix, vectors: Matrix) -> Floats:
    if kernel.name == "rbf" and isinstance(X, np.ndarray) and isinstance(vectors, np.ndarray):
        X, vectors = X - vectors[0], vectors - vectors[0]  # which keeps the distances' digits
    options = {"gamma": kernel.gamma, "coef0": kernel.coef0, "degree": kernel.degree}
    with np.errstate(all="ignore"):
        values: Floats = pairwise_kernels(X, vectors, kernel.name, filter_params=True, **options)
    if not np.isfinite(values).all():
        raise ScalingError
    return values


def _features(kernel: Kernel, vectors: Matrix, whitening: Floats, chunk: Chunk) -> Chunk:
    return chunk._replace(X=_kernel_values(kernel, chunk.X, vectors) @ whitening)
