"""The service's figures for Prometheus, summed over its workers."""

import os
from collections.abc import Sequence
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from widemargin.features.profile import Change

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


class Metrics:
    """The counters of one worker. No label comes from a request, so their number is bounded."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, "widemargin", registry=self._registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(
                name,
                meaning,
                labels,
                "widemargin",
                registry=self._registry,
                multiprocess_mode="mostrecent",
            )

        self._changed = gauge("input_changed", "1 if unlike the training data", "column", "kind")
        self._changed_columns = gauge("input_changed_columns", "Columns unlike the training data")
        self._ever_changed: set[tuple[str, str]] = set()
        self.reloads = counter("reloads", "Changed model files", "result")
        self.feedback = counter("feedback", "True labels that were sent", "result")
        self.challenger_failures = counter("challenger_failures", "Rows that it could not answer")
        # Finding a series by its labels costs more than counting does.
        self._requests = cache(
            counter("requests", "Requests that were answered", "route", "status").labels
        )
        self._rows = cache(
            counter("predictions", "Rows that were predicted", "arm", "version").labels
        )
        seconds = Histogram(
            "request_seconds",
            "Time to answer",
            ["route"],
            "widemargin",
            registry=self._registry,
            buckets=_SECONDS,
        )
        self._seconds = cache(seconds.labels)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        """Count a request once it has been answered."""
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)

    def count_rows(self, arm: str, version: str, rows: int) -> None:
        """Count the rows of a request that succeeded."""
        self._rows(arm, version).inc(rows)

    def set_changes(self, changes: Sequence[Change]) -> None:
        """Show how the latest rows are unlike the training data."""
        now = {(change.column, change.kind) for change in changes}
        self._ever_changed |= now
        for labels in self._ever_changed:
            self._changed.labels(*labels).set(labels in now)
        self._changed_columns.set(len(now))

    def exposition(self) -> bytes:
        """Write all workers' figures in Prometheus's text format."""
        registry = self._registry
        if SHARED_FOLDER in os.environ:
            MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(registry)
