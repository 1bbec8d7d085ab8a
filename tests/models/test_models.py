"""The frozen models, against their formulas and without any estimator."""

import dataclasses
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.metrics.pairwise import rbf_kernel

from widemargin.kernels.functions import Kernel
from widemargin.models import base
from widemargin.models.calibrator import Calibrator, log_probabilities
from widemargin.models.coding import ClassCoding
from widemargin.models.kernel import CustomKernelModel, KernelModel
from widemargin.models.linear import LinearModel
from widemargin.models.support import Support

random = np.random.default_rng(0)
TRAINING, X = random.standard_normal((2, 30, 5))
INDICES = np.array([4, 9, 0, 2, 17, 3], np.int32)
# Classes of 2, 3 and 1 vectors. Each vector's column has its pairs with the other two classes.
PAIRED = Support(
    INDICES, TRAINING[INDICES], np.arange(1.0, 13).reshape(2, 6), np.int32([2, 3, 1]), (30, 5), True
)
BY_PAIR = np.array([[1, 2, 3, 4, 5, 0], [7, 8, 0, 0, 0, 6], [0, 0, 9, 10, 11, 12]])
INTERCEPTS = np.array([0.5, -1, 2])


def test_libsvms_layout_is_read_pair_by_pair():
    assert_array_equal(PAIRED.by_problem(), BY_PAIR)


def test_every_form_of_a_kernel_gives_its_expansion(monkeypatch):
    monkeypatch.setattr(base, "PIECE_VALUES", 70)
    parts = {"support": PAIRED, "intercepts": INTERCEPTS}
    expected = rbf_kernel(X, PAIRED.vectors, 0.2) @ BY_PAIR.T + INTERCEPTS
    assert_allclose(KernelModel(kernel=Kernel("rbf", 0.2), **parts).scores(X), expected)
    assert_allclose(CustomKernelModel(function=rbf_kernel, **parts).scores(X), expected)
    assert_allclose(CustomKernelModel(**parts).scores(rbf_kernel(X, TRAINING)), expected)


@pytest.mark.parametrize("rows", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("weights", [np.asarray, sp.csr_array])
def test_a_linear_model_is_a_product(rows, weights):
    model, few = LinearModel(weights=weights(TRAINING[:3]), intercepts=INTERCEPTS), X * (X > 2.2)
    for each in (X, few[:4], (X > 0).astype(np.int8)):
        assert_allclose(model.scores(rows(each)), each @ TRAINING[:3].T + INTERCEPTS)


def test_a_model_is_frozen_and_pickles_without_its_cache():
    model = KernelModel(kernel=Kernel("rbf"), support=PAIRED, intercepts=INTERCEPTS)
    before = pickle.dumps(model)
    assert_array_equal(model.scores(X), pickle.loads(before).scores(X))
    assert pickle.dumps(model) == before
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.intercepts = 0 * INTERCEPTS


def test_shapes_that_disagree_are_refused():
    model = KernelModel(kernel=Kernel("rbf"), support=PAIRED, intercepts=INTERCEPTS)
    for value, change in [
        (model, {"intercepts": INTERCEPTS[:2]}),
        (model, {"support": dataclasses.replace(PAIRED, vectors=TRAINING)}),
        (PAIRED, {"coefficients": BY_PAIR * 1.0}),
        (PAIRED, {"indices": INDICES * 1.0}),
    ]:
        with pytest.raises(ValueError, match="must be an array of shape"):
            dataclasses.replace(value, **change)
    with pytest.raises(ValueError, match="add up"):
        dataclasses.replace(PAIRED, counts=np.int32([2, 3, 9]))
    with pytest.raises(ValueError, match="4 features"):
        model.scores(X[:, :4])


def test_tied_votes_go_by_scores_or_to_the_first_class():
    circle = np.array([[1.0, -3.0, 1.0]])  # a beats b, c beats a clearly, and b beats c
    coding = ClassCoding(np.array(list("abc")), "ovo")
    assert coding.winners(circle) == [2]
    assert dataclasses.replace(coding, break_ties=False).winners(circle) == [0]
    assert_array_equal(coding.margins(circle.repeat(3, axis=0), np.arange(3)), [-3, -1, -1])


def test_consistent_pairs_couple_to_their_own_probabilities():
    coding, chances = ClassCoding(np.arange(5), "ovo"), softmax(X, axis=1)
    first, second = coding.sides.T
    calibrator = Calibrator(coding.sides, np.ones(5), np.ones(10), np.zeros(10), [])
    decisions = calibrator.decisions(np.log(chances[:, first] / chances[:, second]))
    assert_allclose(np.exp(log_probabilities(decisions)), chances, rtol=1e-5)
