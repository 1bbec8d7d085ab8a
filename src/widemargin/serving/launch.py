"""Start the service's processes."""

import dataclasses
import json
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from widemargin.compute.extras import require
from widemargin.compute.threads import usable_cores
from widemargin.serving.settings import MOST_REQUESTS, Settings

_HANDOVER = "WIDEMARGIN_SERVICE"  # the variable in which workers get their settings


def serve(path: Path, settings: Settings, announce: Callable[[str], None]) -> None:
    """Serve a model until told to stop. `announce` gets the address once it takes requests."""
    uvicorn = require("uvicorn", "serve")
    for module in ("fastapi", "prometheus_client"):
        require(module, "serve")
    from uvicorn.supervisors import Multiprocess

    from widemargin.serving.app import create_app
    from widemargin.serving.metrics import SHARED_FOLDER
    from widemargin.serving.service import Service

    service = Service(path, settings)  # which shows any fault now, and compiles for all workers
    options = {
        "access_log": False,
        "limit_concurrency": 8 * MOST_REQUESTS,
        "timeout_keep_alive": 75,  # beyond clients' and proxies' own, so that they close first
        "timeout_graceful_shutdown": 30,
    }
    with _listener(settings) as listener, tempfile.TemporaryDirectory() as folder:
        host, port = listener.getsockname()[:2]
        announce(f"http://{f'[{host}]' if ':' in host else host}:{port}")
        if settings.workers == 1:
            uvicorn.Server(uvicorn.Config(create_app(service), **options)).run([listener])
            return
        service.close()
        del service
        os.environ[_HANDOVER] = json.dumps([path, dataclasses.asdict(settings)], default=str)
        os.environ[SHARED_FOLDER] = folder
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, usable_cores() // settings.workers)))
        options |= {"factory": True, "workers": settings.workers, "timeout_worker_healthcheck": 60}
        config = uvicorn.Config(f"{__name__}:worker_app", **options)
        Multiprocess(config, sockets=[listener]).run()


def worker_app() -> Any:
    """Build a worker process's application from the settings that its parent handed over."""
    from widemargin.serving.app import create_app
    from widemargin.serving.service import Service

    threading.Thread(target=_stop_with_parent, daemon=True).start()
    path, given = json.loads(os.environ[_HANDOVER])
    paths = {name: Path(given[name]) for name in ("challenger", "log") if given[name]}
    return create_app(Service(Path(path), Settings(**given | paths)))


def _stop_with_parent() -> None:
    """Stop this worker once its parent is gone, even by a kill, so that the port is freed."""
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        signal.raise_signal(signal.SIGTERM)


def _listener(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise ValueError(
            f"Cannot listen on {settings.host} port {settings.port}: {error.strerror}."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # connections inherit this
    return listener
