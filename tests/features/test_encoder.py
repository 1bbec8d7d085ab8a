import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.samples import customers
from widemargin.features.choices import Choices
from widemargin.features.encoder import Encoder
from widemargin.features.examples import take_examples
from widemargin.readers.frames import table_of_frame


@pytest.fixture
def fields():
    random, table = np.random.default_rng(0), customers(500)
    table["Town"] = [f"town{k}" for k in random.zipf(1.3, 500) % 150]
    table.loc[[1, 2], "Spend"] = 1e7
    return take_examples(table_of_frame(table), Choices(target="Left")).X


def test_a_weight_of_k_acts_as_k_copies(fields):
    weights = np.random.default_rng(0).integers(1, 5, 500)
    weighted = Encoder().fit(fields, sample_weight=weights * 1.0)
    copied = Encoder().fit(fields[np.arange(500).repeat(weights)])
    assert weighted.limits_ is not None
    assert_allclose(*(each.transform(fields).toarray() for each in (weighted, copied)), atol=1e-9)


def test_small_weights_lose_no_level_or_term(fields):
    light = Encoder().fit_transform(fields, sample_weight=np.full(500, 2.0**-9))
    assert_allclose(light.toarray(), Encoder().fit_transform(fields).toarray(), atol=1e-9)


def test_missing_numbers_get_the_median_and_a_flag():
    X = np.array([[1, np.nan], [2, np.nan], [np.nan, np.nan], [8, np.nan], [4, np.nan]])
    encoder = Encoder().fit(X)
    assert (encoder.fills_.tolist(), encoder.sources_.tolist()) == ([3, 0], [0, 1, 0, 1])


def test_clamped_numbers_stay_within_their_training_range():
    X = np.arange(20.0).reshape(10, 2)
    last, later = Encoder(clamped=[1]).fit(X).transform(np.array([X[-1], X[-1] + 50]))
    assert (later[0] > last[0], later[1] == last[1]) == (True, True)
