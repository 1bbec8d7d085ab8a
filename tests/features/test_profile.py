"""Changed columns are named, and fresh rows from the same source are not."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from widemargin.features.choices import Choices
from widemargin.features.examples import take_examples
from widemargin.features.schema import Schema
from widemargin.features.watch import InputWatch, RecentInput
from widemargin.readers.frames import table_of_frame


def patients(rows, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "weight": random.normal(75, 14, rows).round(1),
            "change": random.normal(0, 1, rows),
            "claims": random.exponential(900, rows) * (random.random(rows) < 0.12),
            "dose": random.choice([0.1, 0.2, 0.7, np.nan], rows),
            "ward": random.choice(["North", "South", "East", ""], rows, p=[0.5, 0.3, 0.15, 0.05]),
            "town": [f"town{k}" for k in random.zipf(1.5, rows)],
            "seen": pd.Timestamp(f"{2000 + seed % 50}-01-01")
            + pd.to_timedelta(random.integers(300, size=rows), "D"),
            "remark": [f"slept for {k} minutes in all" for k in random.integers(10**6, size=rows)],
            "ill": random.integers(2, size=rows),
        }
    )


@pytest.fixture(scope="module")
def schema():
    return take_examples(
        table_of_frame(patients(1500, 0)), Choices(target="ill", split="random")
    ).schema


@pytest.mark.parametrize(
    ("column", "change", "kind", "words"),
    [
        ("weight", lambda x: 2.2 * x, "values", "Has the unit changed?"),
        ("change", lambda x: x / 10, "values", "against -1."),
        ("claims", lambda x: 100 * x, "values", "outside all that training saw"),
        ("weight", lambda x: 0 * x, "zeros", "is 0 in 100% of the rows, against 0%"),
        *(
            (name, lambda x: None, "missing", "empty in 100%")
            for name in ("dose", "ward", "seen", "remark")
        ),
        ("ward", lambda x: x.replace("East", "E"), "levels", "'e'"),
        ("town", lambda x: "t" + x, "levels", "100%"),
        ("remark", lambda x: 9 * x, "values", "lengths"),
    ],
)
def test_each_change_is_named_alone(schema, column, change, kind, words):
    new = patients(200, 1)
    (found,) = schema.profile.changes(schema.transform(new.assign(**{column: change(new[column])})))
    assert (found.column, found.kind) == (column, kind)
    assert words in found.message


def test_fresh_rows_raise_no_note_even_if_later_or_in_single_precision(schema):
    fresh = schema.transform(patients(30_000, 2).astype({"dose": np.float32}))
    sizes = [1, 3, 10, 50, 200, 336] * 50
    runs = [fresh[end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
    assert sum(bool(schema.profile.changes(run)) for run in [*runs, fresh]) <= 1


def test_a_column_of_nearly_all_zeros_shows_its_unit_in_a_few_values():
    rare = np.where(np.arange(1000) % 100, 0, np.arange(1000) % 7 + 1.0)[:, None]
    profile = Schema(np.arange(1), 1).summarise(rare)
    assert [len(profile.changes(factor * rare[:200])) for factor in (1, 1000)] == [0, 1]


@pytest.mark.parametrize("form", [sp.csr_array, np.asarray])
def test_wide_rows_go_by_their_norms(form):
    X = form(sp.random_array((300, 2500), density=0.02, rng=0).toarray())
    profile = Schema(np.arange(2500), 2500).summarise(X[:200])
    assert (profile.changes(X[200:]), len(profile.changes(3 * X[200:]))) == ([], 1)


def test_a_file_is_judged_whole_and_a_service_by_its_latest_rows(schema):
    fresh = schema.transform(patients(12_000, 3).sort_values("weight"))
    whole, recent = InputWatch(schema.profile), RecentInput(schema.profile)
    for first in range(0, 12_000, 700):
        for watch in (whole, recent):
            watch.see(fresh[first : first + 700])
    assert (whole.changes(), [change.column for change in recent.changes()]) == ([], ["weight"])
    assert recent.rows == 1500
