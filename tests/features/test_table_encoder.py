import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import widemargin
from tests.samples import customers
from widemargin import SVC, TableEncoder

X = customers().drop(columns="Left")
Y = customers().Left


def test_it_gives_the_features_that_train_gives():
    model = widemargin.train(customers(), "Left", kernel="linear", C=1, split="random").model
    encoder = TableEncoder().fit(X)
    assert_allclose(encoder.transform(X).toarray(), model[:-1].transform(X).toarray())
    assert encoder.columns_["identifier"] == ["Customer ID"]


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(TableEncoder(), LogisticRegression()),
        make_pipeline(TableEncoder(drop=["Remark"]), HistGradientBoostingClassifier(max_iter=5)),
    ],
    ids=["logistic", "trees"],
)
def test_it_goes_before_any_estimator(model):
    assert cross_val_score(model, X, Y, cv=2, error_score="raise").mean() > 0.7


def test_any_form_of_table_is_matched_by_name():
    encoder = TableEncoder(sparse_output=False)
    wanted = encoder.fit_transform(pl.from_pandas(X))
    for rows in (X.iloc[:, ::-1], X.to_dict("records"), X.to_numpy()):
        assert_allclose(encoder.transform(rows), wanted)
    assert_allclose(encoder.fit_transform(X.to_dict("records")), wanted)


def test_frames_come_out_named_and_indexed():
    frame = TableEncoder().set_output(transform="pandas").fit_transform(X[5:])
    assert frame.index.equals(X.index[5:])
    assert {"Spend", "Plan = gold", "Joined (time)", "Remark: slow"} <= set(frame)


def test_rows_of_weight_zero_teach_it_nothing():
    weights = np.arange(len(X)) < 100
    weighted, cut = TableEncoder().fit(X, sample_weight=weights), TableEncoder().fit(X[:100])
    assert_allclose(weighted.transform(X).toarray(), cut.transform(X).toarray(), atol=1e-9)


def test_a_saved_pipeline_reads_files(run):
    model = make_pipeline(TableEncoder(), SVC()).fit(X, Y)
    widemargin.save(model, "model")
    X.to_csv("rows.csv", index=False)
    assert_allclose(run("predict model rows.csv").table.decision, model.decision_function(X))


@pytest.mark.parametrize("bad", [sp.eye_array(3), pd.DataFrame({"a": []})])
def test_what_is_no_table_is_refused(bad):
    with pytest.raises(ValueError, match=r"TableEncoder .* a table"):
        TableEncoder().fit(bad)
