"""Every kernel's values and rounding bounds, against its definition in float64."""

import numpy as np
import pytest
import scipy.sparse as sp

from widemargin.compute.target import has_vnni
from widemargin.compute.threads import Team
from widemargin.compute.working_copy import Layout
from widemargin.kernels import pixels
from widemargin.kernels.expansion import Expansion, Terms, kernel_values
from widemargin.kernels.functions import FAMILIES, Kernel
from widemargin.kernels.matrix import KernelMatrix
from widemargin.kernels.pairings import BYTES


def by_definition(kernel, X, Z):
    rows = []
    for x in X:
        products, both = Z @ x, np.where(x + Z > 0, x + Z, 1)
        union = x @ x + (Z * Z).sum(axis=1) - products
        match kernel.name:
            case "rbf":
                rows.append(np.exp(-kernel.gamma * np.square(x - Z).sum(axis=1)))
            case "laplacian":
                rows.append(np.exp(-kernel.gamma * np.abs(x - Z).sum(axis=1)))
            case "chi2":
                rows.append(np.exp(-kernel.gamma * (np.square(x - Z) / both).sum(axis=1)))
            case "tanimoto":
                rows.append(np.divide(products, union, np.ones(len(Z)), where=union > 0))
            case "poly":
                rows.append((kernel.gamma * products + kernel.coef0) ** kernel.degree)
            case "sigmoid":
                rows.append(np.tanh(kernel.gamma * products + kernel.coef0))
    return np.array(rows)


def sample(name, n_features, density, n_rows=150):
    """Rows with near copies and rows of zeros, and the kernel at its natural width."""
    rng, family = np.random.default_rng(0), FAMILIES[name]
    X = rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < density)
    X[:20] = X[20:40] * (1 + 1e-3 * rng.normal(size=(20, n_features)))
    X[-2:] = 0
    X = np.abs(X) if family.non_negative else X
    gamma = 1 / family.spread(X, np.ones(n_rows)) if family.spread else 0.0
    return X, Kernel(name, gamma, 0.5, 3)


SHAPES = pytest.mark.parametrize(
    ("n_features", "density"), [(3, 1.0), (300, 1.0), (80, 0.1), (2500, 0.01)]
)
NAMES = pytest.mark.parametrize("name", FAMILIES)


@NAMES
@SHAPES
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_errors_stay_near_the_stated_rounding(name, n_features, density, dtype):
    X, kernel = sample(name, n_features, density)
    layout = kernel.layout(X)
    assert layout.sparse == (density < 1)
    matrix, ids = KernelMatrix.in_layout(X, kernel, layout, dtype), np.arange(len(X))
    errors = np.abs(matrix.square(ids, Team(1)) - by_definition(kernel, X, X))
    assert (errors.max(axis=1) <= 8 * matrix.rounding).all()
    assert (np.sqrt(np.square(errors).mean(axis=1)) <= 2 * matrix.rounding).all()
    assert np.median(matrix.rounding) < 500 * np.finfo(dtype).eps


@NAMES
@SHAPES
@pytest.mark.parametrize("n_rows", [1, 37])
def test_new_rows_in_either_form(name, n_features, density, n_rows):
    X, kernel = sample(name, n_features, density)
    new, vectors = X[:n_rows], X[20:]
    wanted, beta = by_definition(kernel, new, vectors), np.linspace(-1, 1, len(vectors))
    terms = Terms.in_groups(np.arange(130), beta[None], np.array([130]), np.array([[0]]))
    for form in (np.asarray, sp.csr_array):
        np.testing.assert_allclose(kernel_values(kernel, form(new), vectors), wanted, atol=1e-11)
        scores = Expansion(form(vectors), kernel, terms).scores(new, 1)
        np.testing.assert_allclose(scores[:, 0], wanted @ beta, atol=1e-10)


@pytest.mark.parametrize("name", ["rbf", "laplacian", "chi2", "tanimoto"])
@pytest.mark.parametrize("size", [1e-50, 1e-21, 1e4, 1e30])
def test_values_that_strain_float32_are_covered_by_the_rounding(name, size):
    X, _ = sample(name, 6, 1.0)
    X[:75] += 1e3  # two clusters, so that no shift brings both near the origin
    kernel, X = Kernel(name, size ** -(2.0 if name == "rbf" else 1.0)), X * size
    matrix, ids = KernelMatrix.of_rows(X, kernel), np.arange(len(X))
    errors = np.abs(matrix.square(ids, Team(1)) - by_definition(kernel, X, X))
    assert (errors.max(axis=1) <= 8 * matrix.rounding).all()
    assert np.isfinite(matrix.rounding).all()


def test_a_stored_matrix_multiplies_like_a_computed_one():
    X, kernel = sample("laplacian", 20, 1.0)
    rng, computed = np.random.default_rng(1), KernelMatrix.of_rows(X, kernel)
    queries, factors, targets = rng.permutation(150)[:33], rng.normal(size=33), np.arange(5, 99)
    wanted = by_definition(kernel, X[targets], X[queries]) @ factors
    for matrix in (computed, computed.stored(rng.permutation(150), Team(1))):
        found = matrix.multiply(queries, factors, targets, Team(1))
        np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
def test_long_runs_of_one_sign_add_little_rounding(name):
    X, kernel = sample(name, 20, 1.0, n_rows=600)[0], Kernel(name, 3e-5)
    matrix, ids, beta = KernelMatrix.of_rows(X, kernel), np.arange(600), np.repeat([8.0, -8], 300)
    errors = matrix.multiply(ids, beta, ids, Team(1)) - by_definition(kernel, X, X) @ beta
    assert errors.std() < np.linalg.norm(beta * matrix.rounding)


@SHAPES
@pytest.mark.parametrize("n_queries", [1, 17, 200])
def test_helpers_change_no_digit_of_a_product(n_features, density, n_queries):
    X, kernel = sample("rbf", n_features, density, n_rows=1500)
    rng, matrix = np.random.default_rng(1), KernelMatrix.of_rows(X, kernel)
    queries, targets = rng.permutation(1500)[:n_queries], rng.permutation(1500)[:1403]
    factors = rng.normal(size=n_queries)
    alone = matrix.multiply(queries, factors, targets, Team(1))
    wanted = factors @ by_definition(kernel, X[queries], X[targets])
    np.testing.assert_allclose(alone, wanted, atol=1e-4)
    with Team(3) as team:
        for _ in range(30):
            assert np.array_equal(matrix.multiply(queries, factors, targets, team), alone)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("width", "low", "unit"), [(70, 0, 1 / 255), (1101, 0, 1), (66, -4, 0.5)])
def test_pixels_are_multiplied_as_bytes_within_the_stated_rounding(
    width, low, unit, dtype, monkeypatch
):
    monkeypatch.setattr(pixels, "FEWEST_VALUES", 2**12)
    rng, ids = np.random.default_rng(0), np.arange(150)
    X = (low + unit * rng.integers(256, size=(150, width))).astype(dtype)
    X[:20] = X[20:40]
    for on_grid in (True, False):
        kernel = Kernel("rbf", 1 / width / float(X.var()))
        matrix = KernelMatrix.of_rows(X, kernel)
        assert (matrix.source.curve.pairing == BYTES) == (on_grid and has_vnni())
        errors = np.abs(matrix.square(ids, Team(1)) - by_definition(kernel, *[X.astype(float)] * 2))
        assert (errors.max(axis=1) <= 8 * matrix.rounding).all()
        X[-1, -1] += unit / 100  # in a row that the sample leaves out


def test_the_laplacian_survives_a_shift_of_sparse_rows():
    X, kernel = sample("laplacian", 80, 0.1)
    layout = Layout(np.where(np.arange(80) < 3, 0.7, 0.0), sparse=True)
    matrix = KernelMatrix.in_layout(sp.csr_array(X), kernel, layout, np.float64)
    np.testing.assert_allclose(matrix.square(np.arange(150), Team(1)), by_definition(kernel, X, X))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_chi2_refuses_negative_values(form):
    with pytest.raises(ValueError, match=r"chi2 kernel needs counts or shares, but X has -2"):
        KernelMatrix.of_rows(form(np.array([[1.0, -2.0], [0.0, 1.0]])), Kernel("chi2"))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_spreads_count_a_weight_as_copies(form):
    X = sample("chi2", 9, 0.5)[0]
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    copies = X.repeat(weights, axis=0)
    wanted = {
        "rbf": 9 * copies.var(),
        "laplacian": np.abs(copies - copies.mean(axis=0)).sum(axis=1).mean(),
        "chi2": copies.sum(axis=1).mean(),
    }
    for name, spread in wanted.items():
        assert FAMILIES[name].spread(form(X), weights * 1.0) == pytest.approx(spread)
    assert FAMILIES["laplacian"].spread(form(np.full((7, 3), 0.1)), np.ones(7)) == 0
