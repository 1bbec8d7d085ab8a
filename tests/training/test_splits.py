"""Which split tables of each kind get, and what follows from it."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import widemargin
from widemargin.estimators.svc import SVC
from widemargin.features.choices import Choices
from widemargin.features.examples import take_examples
from widemargin.readers.frames import table_of_frame
from widemargin.training.clocks import _has_trend
from widemargin.training.recipe import Recipe
from widemargin.training.trainer import Trainer

FIXED = {"kernel": "rbf", "C": 10, "gamma": 1.0}


def table_of(X, score):
    return pd.DataFrame(X).add_prefix("x").assign(label=np.where(score > 0, "yes", "no"))


def independent(rows=600, seed=0):
    X = np.random.default_rng(seed).standard_normal((rows, 5))
    return table_of(X[:, :4], 2 * X[:, 0] + X[:, 4])


def customers(count=250, seed=0):
    """The label is a whim of each customer's, which no model can know of a new one."""
    random = np.random.default_rng(seed)
    own = random.permutation(np.arange(count).repeat(4))
    X = random.standard_normal((count, 5))[own]
    X[:, :4] += 0.05 * random.standard_normal((len(own), 4))
    return table_of(X[:, :4], X[:, 4]).assign(customer_id=own)


def readings(rows=900, seed=0):
    shocks = np.random.default_rng(seed).standard_normal((rows, 4))
    X = lfilter([0.2], [1, -0.98], shocks, axis=0)
    table = table_of(np.column_stack([shocks[::-1, 0], X[:, 1:3]]), shocks[::-1, 0] + X[:, 3])
    return table.assign(day=pd.date_range("2030-01-01", periods=rows, freq="h"))


def turning():
    """Each column, and the label, is independent of time. Their relation is not."""
    table = independent(900).assign(day=readings().day)
    return table.assign(label=(table.x0 * np.linspace(1, -1, 900) + 0.3 * table.x1 > 0))


def few_categories():
    cells = np.random.default_rng(0).integers(6, size=(900, 3))
    return table_of(cells, cells.sum(axis=1) - 7)


def split_of(table, **options):
    choices = Choices(target="label", **options)
    return Trainer(take_examples(table_of_frame(table), choices), choices, Recipe(), print).split


CASES = {
    "independent": (independent, "random"),
    "sorted by label": (lambda: independent().sort_values("label"), "random"),
    "sorted by a feature": (
        lambda: independent().eval("x1 = x0 + x1 / 9").sort_values("x0"),
        "random",
    ),
    "sorted by quantity": (
        lambda: independent().eval("label = x0 + x1").sort_values("label"),
        "random",
    ),
    "a date that says nothing": (lambda: independent(900).assign(day=readings().day), "random"),
    "sorted by label within days": (
        lambda: independent().assign(day=readings().day.dt.date).sort_values(["day", "label"]),
        "random",
    ),
    "a few categories": (few_categories, "random"),
    "a few stores": (lambda: independent().assign(store_id=np.arange(600) % 5), "random"),
    "a large category": (
        lambda: independent().assign(town=[f"t{k % 90}" for k in range(600)]),
        "random",
    ),
    "customers": (customers, "group"),
    "numbered patients": (lambda: customers().rename(columns={"customer_id": "Patient"}), "group"),
    "an unnamed identifier": (
        lambda: customers().assign(who=lambda t: "k" + t.pop("customer_id").astype(str)),
        "group",
    ),
    "copies": (lambda: independent(300).sample(900, replace=True, random_state=0), "copies"),
    "copies side by side": (lambda: independent(300).iloc[np.arange(300).repeat(8)], "copies"),
    "readings": (readings, "time"),
    "shuffled readings": (lambda: readings().sample(frac=1, random_state=0), "time"),
    "readings without a date": (lambda: readings().drop(columns="day"), "time"),
    "a relation that turns": (turning, "time"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_default_split_fits_the_rows(case):
    make, kind = CASES[case]
    assert split_of(make()).kind == kind


def test_options_overrule_it():
    assert split_of(customers(), split="random").units is None
    assert split_of(independent().assign(lot=np.arange(600) % 9), group="lot").n_units == 9
    table = independent()
    assert table.x1[split_of(table, time="x1").held_out(0.2)].min() > table.x1.quantile(0.79)
    assert split_of(table, split="time").held_out(0.2).argmax() == 480
    with pytest.raises(ValueError, match="only one of"):
        split_of(table, time="x1", group="x2")


def test_the_figure_for_customers_is_that_of_new_ones():
    fresh = customers(1000, seed=1)
    honest, leaky = (
        widemargin.train(customers(), "label", split=split, **FIXED) for split in ("auto", "random")
    )
    _, low, high = honest.evaluation.metrics["accuracy"]
    assert low < honest.model.score(fresh, fresh.label) < high
    assert leaky.evaluation.metrics["accuracy"].low > high
    assert honest.columns["group"] == ["customer_id"]
    assert honest.to_dict()["held_out"]["groups"] == 50


@pytest.mark.parametrize("options", [{}, {"metric": "f1"}], ids=str)
def test_calibration_and_thresholds_keep_groups_apart(options, monkeypatch):
    fit, leaks = SVC.fit, []

    def watched(svm, X, y, sample_weight=None, *, folds=None):
        groups = X[:, 0].round(6)
        leaks.append(folds is None or any(set(groups[a]) & set(groups[b]) for a, b in folds))
        return fit(svm, X, y, sample_weight, folds=folds)

    monkeypatch.setattr(SVC, "fit", watched)
    table = customers(100).eval("x0 = customer_id")
    model = widemargin.train(table, "label", probability=True, hold_out=0, **FIXED, **options).model
    assert len(leaks) == (6 if options else 1)
    assert not any(leaks)
    assert model.predict_proba(table).std(axis=0).max() < 0.3


def test_time_is_a_feature_only_for_a_steady_trend():
    def uses_time(table):
        model = widemargin.train(table, "label", hold_out=0, **FIXED).model
        earlier = table.assign(day=table.day - pd.Timedelta(weeks=1))
        return (model.decision_function(table) != model.decision_function(earlier)).any()

    assert uses_time(turning())
    assert not uses_time(readings())


def test_a_season_that_has_levelled_off_is_no_trend():
    time, noise = np.linspace(0, 1, 1200)[:, None], np.random.default_rng(0).normal(size=(1200, 1))
    assert _has_trend(2 * time + noise)
    assert not _has_trend(3 * (0.8 - time) ** 2 + noise)


def test_later_rows_stay_within_the_kernels_reach():
    table = turning().assign(clock=np.arange(900) * 3600.0 + 1e9)
    model = widemargin.train(table, "label", **FIXED).model
    later = [
        table.assign(day=table.day + pd.Timedelta(weeks=weeks), clock=table.clock + weeks * 1e6)
        for weeks in (52, 520)
    ]
    features = [model[:-1].transform(each) for each in (table, *later)]
    assert all((each.max(axis=0) <= features[0].max(axis=0)).all() for each in features)


def test_a_small_table_is_judged_on_every_row():
    result = widemargin.train(independent(80), "label", kernel="linear")
    assert (result.validation, result.held.rows.tolist()) == ("cross-validation", [*range(80)])
    assert widemargin.train(independent(80), "label", hold_out=0.25, **FIXED).held.rows.size == 20


def test_the_command_says_which_split_and_why(run):
    readings().to_csv("readings.csv", index=False)
    command = "train readings.csv --target label -o model --kernel linear -C 1"
    text = run(command).out
    assert "by time" in text
    assert "close in 'day'" in text
    assert "6 blocks of time" in text
    assert json.loads(run(f"{command} --json --split random").out)["split"]["kind"] == "random"


def test_a_test_file_is_judged_and_not_learnt(run):
    independent().to_csv("known.csv", index=False)
    independent(200, seed=1).to_csv("new.csv", index=False)
    command = "train known.csv --target label -o model --kernel rbf -C 1 --gamma 0.2 --test"
    held_out = json.loads(run(f"{command} new.csv --json").out)["held_out"]
    assert held_out["metrics"] == json.loads(run("evaluate model new.csv --json").out)["metrics"]
    assert (held_out["rows"], widemargin.load("model")[-1].shape_fit_[0]) == (200, 600)
    independent().drop(columns="x1").to_csv("short.csv", index=False)
    assert "short.csv: The model needs the column 'x1'" in run(f"{command} short.csv").err
