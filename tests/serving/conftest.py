from contextlib import ExitStack

import pytest

import widemargin
from tests.samples import customers
from tests.serving.running import running


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder with the customers' table, a good model of it, and a poor one of fewer columns."""
    folder, table = tmp_path_factory.mktemp("served"), customers()
    table.to_csv(folder / "rows.csv", index=False)
    for name, drop in (("good", []), ("poor", ["Spend", "Joined", "Remark"])):
        result = widemargin.train(table, "Left", kernel="linear", C=1, probability=True, drop=drop)
        widemargin.save(result.model, folder / name)
    return folder


@pytest.fixture
def serve(tmp_path):
    """Starts the real command in the test's folder."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(running(tmp_path, *arguments))


@pytest.fixture(scope="session")
def client(models, tmp_path_factory):
    """Of one service of the good model, for the tests that change nothing."""
    with running(tmp_path_factory.mktemp("log"), models / "good") as client:
        yield client
