"""Independent fits on the workers of a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from widemargin.compute.extras import require
from widemargin.compute.threads import usable_cores

# Dask has glibc hand memory back at once, so each chunk's arrays would be paged in anew.
_KEEP_PAGES = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**28,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
}
_CLIENT: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def cluster(scheduler: Any = "local") -> Iterator[Any]:
    """Within this block, `SearchCV` and the one-vs-one pairs of a kernel fit run on a cluster.

    `scheduler` is a `distributed.Client`, a running scheduler's address, or "local" for a new
    cluster on loopback with a process for each core. The block gets the client.
    """
    distributed = require("distributed", "dask")
    with ExitStack() as stack:
        if isinstance(scheduler, str) and scheduler == "local":
            stack.enter_context(require("dask", "dask").config.set(_KEEP_PAGES))
            options: dict[str, Any] = {
                "host": "127.0.0.1",
                "dashboard_address": None,
                "threads_per_worker": 1,
            }
            options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
            scheduler = stack.enter_context(
                distributed.LocalCluster(n_workers=usable_cores(), **options)
            )
        if not isinstance(scheduler, distributed.Client):
            scheduler = stack.enter_context(distributed.Client(scheduler))
        stack.callback(_CLIENT.reset, _CLIENT.set(scheduler))
        yield scheduler


def cluster_threads() -> int:
    """Of the cluster that is in use; 0 if there is none."""
    return 0 if (client := _CLIENT.get()) is None else max(sum(client.nthreads().values()), 1)


def spread(function: Callable[[Any, Any], Any], data: Any, parts: Sequence[Any]) -> list[Any]:
    """`function(data, part)` for each part. The data goes to each worker once."""
    client = _CLIENT.get()
    (shared,) = client.scatter([data], broadcast=True, hash=False)
    futures = [client.submit(function, shared, part, pure=False) for part in parts]
    try:
        return list(client.gather(futures))
    finally:
        client.cancel([shared, *futures])
