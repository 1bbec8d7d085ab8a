"""The ASGI application of one worker."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from widemargin.serving import inference, routes
from widemargin.serving.gate import Gate, error_response
from widemargin.serving.service import Service, logger

WATCH_SECONDS = 0.25  # between looks at the model files and the log


class _Application(FastAPI):
    """Takes predictions straight to the gate, since FastAPI's layers add a tenth to their time."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") == "/predict" and scope.get("method") == "POST":
            request = Request({**scope, "app": self}, receive)
            response = await self.state.gate.handle(request, "predict", routes.predict)
            await response(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)


def create_app(service: Service) -> FastAPI:
    """Put a service behind HTTP. Its models are warm already, so it is ready once it listens."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        stopping = threading.Event()

        def watch() -> None:
            while not stopping.wait(WATCH_SECONDS):
                try:
                    service.refresh()
                except Exception:  # or no later model file would be taken up
                    logger.exception("Could not refresh the service")

        watcher = asyncio.get_running_loop().run_in_executor(None, watch)
        yield
        stopping.set()
        await watcher
        service.close()

    app = _Application(
        version=version("widemargin"),
        lifespan=lifespan,
        openapi_url=None,  # ours is behind the token, and follows the model
        redirect_slashes=False,
        exception_handlers={HTTPException: error_response},
    )
    app.state.gate = Gate(service)
    for router in (routes.guarded, routes.unguarded, inference.guarded, inference.unguarded):
        app.router.routes.extend(router.routes)
    return app
