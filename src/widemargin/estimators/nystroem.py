"""The approximate kernel classifier, for more rows than the exact one can take."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.chunks import Chunk, Chunks
from widemargin.estimators.attributes import SupportAttributes
from widemargin.estimators.base import Fit, TrainingSet, with_parameters
from widemargin.estimators.chunked import ChunkedRows, checked, is_large, sample_rows, take_census
from widemargin.estimators.kernel_fit import as_vectors, resolve_kernel
from widemargin.estimators.linear_fit import LinearClassifier, fit_linear
from widemargin.estimators.multiclass import BinaryProblems
from widemargin.estimators.parameters import RULES, SIZE, Rule, one_of
from widemargin.kernels.expansion import kernel_values
from widemargin.kernels.functions import FAMILIES, Kernel
from widemargin.models.kernel import KernelModel
from widemargin.models.linear import LinearModel
from widemargin.models.support import Support
from widemargin.solvers.batch import Settings
from widemargin.solvers.problem import ScalingError
from widemargin.solvers.reuse import WarmStart

WEAKEST = 1e-10  # of the largest eigenvalue: weaker directions are rounding
PIECE_VALUES = 2**21  # kernel values that are held at once beside the features


@with_parameters
class NystroemSVC(LinearClassifier, SupportAttributes):
    """An approximate kernel SVM, whose function is built on a fixed number of random rows.

    Its time grows in step with the rows, and it takes Dask collections and memory-mapped arrays
    as `LinearSVC` does. The certificate is that of the approximate problem, whose optimum is
    at least the exact `SVC`'s (Williams and Seeger, 2001).

    Parameters
    ----------
    n_components : int, default=1000
        The rows that it is built on. More come closer to the exact model.
    kernel : {"rbf", "laplacian", "chi2", "tanimoto", "poly"}, default="rbf"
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
        "kernel": one_of(*(name for name in FAMILIES if Kernel(name).definite)),
        "loss": one_of("hinge", "squared_hinge"),
    }

    n_components: int = 1000
    kernel: str = "rbf"
    degree: int = 3
    gamma: str | float = "scale"
    coef0: float = 0.0
    loss: str = "hinge"

    def _solve_problems(
        self, data: TrainingSet, problems: BinaryProblems, settings: Settings
    ) -> Fit:
        X, in_memory = data.X, not isinstance(data.X, ChunkedRows)
        if in_memory:
            chunks = Chunks.of_arrays(X, data.y, problems.sample_weights).then(checked)
        else:
            chunks = X.chunks
        with settings.team() as team:
            landmarks = sample_rows(chunks, self.n_components, settings.seed, team)
            count = landmarks.shape[0]
            sample = (X, data.weights) if in_memory else (landmarks, np.ones(count))
            kernel = resolve_kernel(self, *sample)
            whitening = _whitening(_kernel_values(kernel, landmarks, landmarks))
            mapped = partial(_features, kernel, landmarks, whitening)
            features: Any
            if in_memory and not is_large(X.shape[0] * count):
                step = 1 + PIECE_VALUES // count
                pieces = (Chunk(X[at : at + step], None, None) for at in range(0, X.shape[0], step))
                features = np.concatenate([mapped(piece).X for piece in pieces])
            else:
                census = take_census(chunks, team)[2] if in_memory else X.census
                width, growth = whitening.shape[1], count * count / max(landmarks.size, 1)
                census = replace(census, n_features=width, row_length=float(width))
                features = ChunkedRows(chunks.then(mapped, growth), census)
        fresh = replace(settings, warm_start=WarmStart(team=settings.warm_start.team))
        fit = fit_linear(self, features, problems, fresh)
        assert isinstance(fit.model, LinearModel)
        support = Support(
            indices=np.arange(count, dtype=np.int32),
            vectors=as_vectors(landmarks),
            coefficients=fit.model.weights @ whitening.T,
            counts=np.array([count], np.int32),
            training_shape=landmarks.shape,
        )
        model = KernelModel(kernel=kernel, support=support, intercepts=fit.model.intercepts)
        return fit._replace(model=model)


def landmark_features(model: KernelModel, X: Matrix) -> tuple[Floats, Floats]:
    """Return the rows' features, and the matrix that takes weights on those to coefficients."""
    landmarks = model.support.vectors
    whitening = _whitening(_kernel_values(model.kernel, landmarks, landmarks))
    return _kernel_values(model.kernel, X, landmarks) @ whitening, whitening


def _whitening(K: Floats) -> Floats:
    """Return the inverse square root of the landmarks' kernel matrix, less its null space."""
    values, directions = np.linalg.eigh(K)
    strong = values > WEAKEST * max(values.max(), 1e-290)
    if not strong.any():
        return np.zeros((len(K), 1))
    return np.asarray(directions[:, strong] / np.sqrt(values[strong]))


def _kernel_values(kernel: Kernel, X: Matrix, vectors: Matrix) -> Floats:
    values = kernel_values(kernel, X, vectors)
    if not np.isfinite(values).all():
        raise ScalingError
    return values


def _features(kernel: Kernel, vectors: Matrix, whitening: Floats, chunk: Chunk) -> Chunk:
    return chunk._replace(X=_kernel_values(kernel, chunk.X, vectors) @ whitening)
