"""Run the real service on loopback, and talk to it."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import pandas as pd
from prometheus_client.parser import text_string_to_metric_families

from tests.samples import customers

ROWS = json.loads(customers().to_json(orient="records", date_format="iso"))
ROW = ROWS[5]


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


def ask(client, rows, **more):
    response = client.post("/predict", json={"rows": rows, **more})
    assert response.status_code == 200, response.text
    return response.json()


def predict(client, rows, **more):
    return pd.json_normalize(ask(client, rows, **more)["predictions"])


def traffic(client, rows, truths, size=1):
    """Predict the rows in requests of this size, and then send their truths."""
    parts = [ask(client, rows[first : first + size]) for first in range(0, len(rows), size)]
    ids = [each["id"] for part in parts for each in part["predictions"]]
    feedback = [{"id": name, "label": truth} for name, truth in zip(ids, truths, strict=True)]
    client.post("/feedback", json={"feedback": feedback}).raise_for_status()
    return parts


def figures(client, **query):
    return client.get("/experiment.json", params=query).raise_for_status().json()


def counted(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return sum(s.value for family in families for s in family.samples if s.name == name)


def eventually(condition):
    """Wait for what the service does in its own time."""
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found
