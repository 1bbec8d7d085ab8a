import subprocess
import sys
from contextlib import ExitStack, contextmanager

import httpx
import pytest

import widemargin
from tests.samples import customers


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder with a good model of the customers, a poor one, and their table."""
    folder, table = tmp_path_factory.mktemp("served"), customers()
    table.to_csv(folder / "rows.csv", index=False)
    for name, drop in (("good", []), ("poor", ["Spend", "Joined", "Remark"])):
        result = widemargin.train(table, "Left", kernel="linear", C=1, probability=True, drop=drop)
        widemargin.save(result.model, folder / name)
    return folder


@contextmanager
def running(folder, *arguments):
    """The real command on a free loopback port. Gives a client, with the `process` on it."""
    command = [sys.executable, "-m", "widemargin", "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().split()[-1]
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                client.process = process
                yield client
        finally:
            process.terminate()


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(running(tmp_path, *arguments))


@pytest.fixture(scope="module")
def client(models, tmp_path_factory):
    with running(tmp_path_factory.mktemp("log"), models / "good") as client:
        yield client
