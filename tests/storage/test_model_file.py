import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from tests.samples import CLASSIFIERS, OTHERS, blobs, each, fitted, sample_for, scores
from widemargin import SVC, SearchCV, load, save
from widemargin.storage.model_file import ModelFileError


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model"
    save(SVC().fit(*blobs(12)), path)
    return path


@each(CLASSIFIERS + OTHERS)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_model_comes_back_whole(model, form, tmp_path):
    X, y = sample_for(model)
    model = fitted(model, form(X), y)
    save(model, tmp_path / "first")
    loaded = load(tmp_path / "first")
    assert loaded.get_params() == model.get_params()
    assert {k: type(v) for k, v in vars(loaded).items()} == {
        k: type(v) for k, v in vars(model).items()
    }
    assert_array_equal(scores(loaded, X), scores(model, X))
    save(loaded, tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_a_pipeline_with_names_and_unusual_parameters(tmp_path):
    X, y = blobs(distance=30)
    table, labels = pd.DataFrame(X, columns=list("abcd")), pd.Series(["x", "ü", "z"])[y]
    svm = SVC(
        C=np.inf,
        gamma=np.float32(0.5),
        class_weight={"x": 2},
        random_state=np.random.RandomState(1),
    )
    model = make_pipeline(SimpleImputer(), StandardScaler(), svm).fit(table, labels)
    save(model, str(tmp_path / "model"))
    loaded = load(str(tmp_path / "model"))
    assert loaded.predict(table).tolist() == labels.tolist()
    assert (loaded[-1].C, loaded[-1].class_weight) == (np.inf, {"x": 2})
    assert loaded[-1].random_state.rand() == svm.random_state.rand()


@pytest.mark.parametrize(
    ("model", "cause"),
    [(SVC(kernel=rbf_kernel), "kernel: it is a callable"), (make_pipeline(PCA(), SVC()), "a PCA")],
)
def test_code_is_refused_and_the_old_file_stays(model, cause, stored):
    before = stored.read_bytes()
    with pytest.raises(ValueError, match=cause):
        save(model.fit(*blobs()), stored)
    with pytest.raises(NotFittedError):
        save(SVC(), stored)
    assert stored.read_bytes() == before


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError("No space left on device")

    (path := tmp_path / "model").write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(OSError, match="No space"):
        save(SVC().fit(*blobs()), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 99}, "format version 99.*Upgrade"),
        ({"model": {"object": {"class": "Popen"}}}, "Popen"),
        ({"model": 3}, "damaged"),
    ],
)
def test_a_newer_or_foreign_file_is_refused(stored, tmp_path, change, cause):
    with zipfile.ZipFile(stored) as source, zipfile.ZipFile(tmp_path / "new", "w") as target:
        target.writestr("model.json", json.dumps(json.loads(source.read("model.json")) | change))
    with pytest.raises(ModelFileError, match=cause):
        load(tmp_path / "new")


@settings(max_examples=300)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_damage_is_refused_or_harmless(stored, where, change):
    content, path, X = bytearray(stored.read_bytes()), stored.with_name("damaged"), blobs(12)[0]
    place = int(where * len(content))
    content[place] ^= change
    path.write_bytes(content if change else content[:place])
    try:
        model = load(path)
    except ModelFileError:
        return
    assert_array_equal(model.decision_function(X), load(stored).decision_function(X))


def rewritten(source, target, edit):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        document = json.loads(old.read("model.json"))
        edit(document["model"]["object"]["fields"])
        for name in old.namelist():
            new.writestr(name, json.dumps(document) if name == "model.json" else old.read(name))
    return target


def swap_arrays(fields):
    support = fields["model_"]["object"]["fields"]["support"]["object"]["fields"]
    support["vectors"], support["coefficients"] = support["coefficients"], support["vectors"]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda fields: fields.update(objective_="small"), "objective_ cannot be a str"),
        (lambda fields: fields.update(_private=1), "no field '_private'"),
        (lambda fields: fields.pop("model_"), "not fitted"),
        (swap_arrays, "coefficients must be an array of shape"),
    ],
)
def test_fields_are_checked_by_name_type_and_shape(stored, tmp_path, edit, cause):
    with pytest.raises(ModelFileError, match=cause):
        load(rewritten(stored, tmp_path / "edited", edit))


def test_a_refit_keeps_nothing_of_the_fit_before(tmp_path):
    X, y = blobs()
    refit = SVC(kernel=rbf_kernel).fit(*blobs(seed=1)).set_params(kernel="rbf").fit(X, y)
    save(refit, tmp_path / "refit")
    save(SVC().fit(X, y), tmp_path / "fresh")
    assert (tmp_path / "refit").read_bytes() == (tmp_path / "fresh").read_bytes()


@pytest.mark.parametrize(
    "cv", [KFold(3), RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)], ids=repr
)
def test_a_search_keeps_its_splitter_and_its_masks(cv, tmp_path):
    grids = [{"C": range(1, 3)}, {"gamma": [0.1], "kernel": ["poly"]}]
    search = SearchCV(SVC(), grids, cv=cv).fit(*blobs())
    save(search, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert (repr(loaded.cv), loaded.params) == (repr(cv), grids)
    for name in ("param_C", "param_gamma", "param_kernel"):
        assert loaded.cv_results_[name].tolist() == search.cv_results_[name].tolist()
    assert loaded.cv_results_["param_C"].tolist() == [1, 2, None]


@pytest.mark.parametrize("strategy", ["mean", "most_frequent", "constant"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_imputer_fills_as_before(strategy, dtype, tmp_path):
    X, y = blobs()
    X = np.where(X > 1, np.nan, X).astype(dtype)
    model = make_pipeline(SimpleImputer(strategy=strategy), SVC()).fit(X, y)
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model")[0].transform(X), model[0].transform(X), strict=True)


def test_a_search_over_tuples_opens(tmp_path):
    grid = {"minmaxscaler__feature_range": [(0, 1), (-1, 1)]}
    save(SearchCV(make_pipeline(MinMaxScaler(), SVC()), grid).fit(*blobs()), tmp_path / "model")
    column = load(tmp_path / "model").cv_results_["param_minmaxscaler__feature_range"]
    assert column.tolist() == [(0, 1), (-1, 1)]


def test_set_output_is_kept(tmp_path):
    X, y = blobs()
    table = pd.DataFrame(X, columns=list("abcd"))
    model = make_pipeline(StandardScaler(), SVC()).set_output(transform="pandas").fit(table, y)
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(table), model.predict(table))
    assert load(tmp_path / "model")[0].transform(table).columns.tolist() == list("abcd")
