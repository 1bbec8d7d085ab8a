"""What every split promises of its held-out rows and folds."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from widemargin.estimators.folds import Split, TimeSplit

ROWS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 15)), min_size=1, max_size=60)


def divisions(split):
    held = split.held_out(0.25)
    return [(np.flatnonzero(~held), np.flatnonzero(held)), *split.folds()]


@given(ROWS, st.sampled_from([Split, TimeSplit]))
def test_units_stay_whole_and_every_class_is_trained_on(rows, kind):
    classes, units = np.array(rows).T
    for train, test in divisions(kind(classes, 0, units)):
        assert not set(units[train]) & set(units[test])
        assert set(classes[train]) == set(classes)


def test_each_class_gives_its_share_and_each_row_is_tested_once():
    classes = np.repeat([0, 1, 2], [100, 20, 1])
    assert np.bincount(classes[Split(classes).held_out(0.2)]).tolist() == [20, 4]
    tested = np.concatenate([test for _, test in Split(classes).folds()])
    assert_array_equal(np.sort(tested), np.arange(120))


def test_groups_of_mixed_classes_fill_the_folds():
    classes = np.array([0, 0, 1] * 5 + [0, 0, 0])
    assert len(Split(classes, 0, np.arange(18) // 3).folds()) == 5


def test_time_only_looks_forward():
    moments = np.random.default_rng(0).permutation(600) // 3
    split = TimeSplit(np.zeros(600, int), 0, moments)
    assert split.held_out(0.2).sum() == 120
    assert len(split.folds()) == 5
    for train, test in divisions(split):
        assert moments[train].max() + 1 == moments[test].min()


def test_copies_are_split_as_their_originals_are():
    classes, copies = np.arange(50) % 2, np.repeat(np.arange(50), 1 + np.arange(50) % 3)
    originals, copied = Split(classes, 7), Split(classes[copies], 7, copies)
    for (_, once), (_, repeated) in zip(divisions(originals), divisions(copied), strict=True):
        assert_array_equal(once, np.unique(copies[repeated]))
