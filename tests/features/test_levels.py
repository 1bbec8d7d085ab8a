import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import widemargin


def decisions(model, name, cells):
    return model.decision_function([{name: cell, "noise": 0} for cell in cells])


def trained(name, cells, labels):
    noise = np.random.default_rng(0).standard_normal(30 * len(cells))
    table = pd.DataFrame({name: cells * 30, "noise": noise, "y": labels * 30})
    return widemargin.train(table, "y", kernel="linear", C=1).model


def test_none_is_a_level_apart_from_an_empty_cell():
    model = trained("garage", ["None", "", "Attached"], [1, 0, 0])
    assert (decisions(model, "garage", ["NONE", None, "n/a"]) > 0).tolist() == [True, False, False]


def test_none_is_missing_where_training_had_no_such_level():
    model = trained("garage", ["Detached", "", "Attached"], [0, 1, 0])
    none, empty, unseen = decisions(model, "garage", ["None", "", "Carport"])
    assert none == empty != unseen


@pytest.mark.parametrize("answers", [["Yes", "No"], ["TRUE", "FALSE"], [True, False]])
def test_a_third_answer_is_an_unseen_level_and_other_spellings_are_not(answers):
    model = trained("smokes", answers, [1, 0])
    yes, no, maybe, declined = decisions(model, "smokes", ["yes", "no", "maybe", "declined"])
    assert no + 0.5 < maybe == declined < yes - 0.5
    for spelt in ([True, False], [1.0, 0.0], ["True", "0"]):
        assert_allclose(decisions(model, "smokes", spelt), [yes, no])
