"""Admission control: the limits on load, the form of errors, and the count of requests."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from widemargin.experiments.log import LogBusy
from widemargin.experiments.schema import LogError, NotFound
from widemargin.serving import settings
from widemargin.serving.access import check_access
from widemargin.serving.messages import describe_invalid
from widemargin.serving.service import Service, logger

Result = TypeVar("Result")
Handler = Callable[[Request], Awaitable[Response]]

FIRST_PAUSE, LONGEST_PAUSE = 0.001, 0.05  # seconds between tries at a locked log


def overloaded() -> HTTPException:
    """Make the 503 for a request that would have to wait without end."""
    return HTTPException(503, "The service is overloaded. Try again shortly.", {"Retry-After": "1"})


async def error_response(request: Request, error: HTTPException) -> Response:
    """Write an error as JSON, or as a page if a browser asks."""
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    def draw() -> Response:
        from widemargin.serving.pages import error_page

        return error_page(request, error)

    return await asyncio.to_thread(draw)


class GuardedRoute(APIRoute):
    """A route whose requests pass through the application's `Gate`.

    POST routes are the hot path. They skip FastAPI's dependencies and validate their own body,
    which the gate leaves in `request.state.body`, so that a long one can be read on a thread.
    """

    def get_route_handler(self) -> Callable[[Request], Any]:
        """Wrap the endpoint in the gate."""

        def direct(request: Request) -> Any:
            return self.endpoint(request)

        handler = direct if self.methods == {"POST"} else super().get_route_handler()

        async def guarded(request: Request) -> Response:
            return await gate_of(request).handle(request, self.name, handler)

        return guarded


def gate_of(request: Request) -> "Gate":
    """Return the gate, and with it the service, of the application that got a request."""
    gate: Gate = request.app.state.gate
    return gate


class Gate:
    """Admits the requests of one worker. It lives on the event loop, so it needs no lock."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self._requests = self._jobs = self._readers = self._held_bytes = 0
        self._job_pool = ThreadPoolExecutor(2, "widemargin-job")
        self._page_pool = ThreadPoolExecutor(1, "widemargin-page")

    async def handle(self, request: Request, route: str, handler: Handler) -> Response:
        """Admit, answer and count a request. A ValueError is the caller's mistake."""
        started, pieces, admitted = time.perf_counter(), list[bytes](), False
        self._requests += 1
        try:
            check_access(request.method, request.headers, self.service.settings.token)
            admitted = True
            if self._requests > settings.MOST_REQUESTS:
                raise overloaded()
            await self._receive(request, pieces)
            request.state.body = b"".join(pieces)
            response = await handler(request)
        except Exception as cause:
            error = _as_http_error(cause, route)
            if admitted and request.method == "POST":
                self.service.record_failure(error.status_code, error.detail)
            response = await error_response(request, error)
        finally:
            self._requests -= 1
            self._held_bytes -= sum(map(len, pieces))
        seconds = time.perf_counter() - started
        self.service.metrics.count_request(route, response.status_code, seconds)
        return response

    async def run(self, job: Callable[[], Result], *, quick: bool = False) -> Result:
        """Run a job on a thread, unless it is so `quick` that the handover would cost more."""

        async def attempt() -> Result:
            return job() if quick else await self._on_thread(job)

        return await _retry_while_locked(attempt)

    async def _on_thread(self, job: Callable[[], Result]) -> Result:
        if self._jobs >= settings.MOST_JOBS:
            raise overloaded()
        self._jobs += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._job_pool, job)
        finally:
            self._jobs -= 1

    async def read_log(self, job: Callable[[], Result]) -> Result:
        """Run a job that reads the log or draws a page, apart from the predictions' threads."""
        if self._readers >= settings.MOST_READERS:
            raise overloaded()
        self._readers += 1
        try:
            loop = asyncio.get_running_loop()
            return await _retry_while_locked(lambda: loop.run_in_executor(self._page_pool, job))
        finally:
            self._readers -= 1

    async def _receive(self, request: Request, pieces: list[bytes]) -> None:
        size, declared = 0, request.headers.get("content-length", "0")
        if int(declared) > settings.MOST_BYTES:
            raise too_large()
        try:
            async with asyncio.timeout(settings.BODY_SECONDS):
                async for piece in request.stream():
                    pieces.append(piece)
                    size += len(piece)
                    self._held_bytes += len(piece)
                    if size > settings.MOST_BYTES:
                        raise too_large()
                    if self._held_bytes > settings.MOST_HELD_BYTES:
                        raise overloaded()
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "The request's body did not arrive.") from None


async def _retry_while_locked(attempt: Callable[[], Awaitable[Result]]) -> Result:
    """Try again for as long as the log is locked, without holding other requests up."""
    pause, deadline = FIRST_PAUSE, None
    while True:
        try:
            return await attempt()
        except LogBusy:
            deadline = deadline or time.monotonic() + settings.LOCK_SECONDS
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE)


def too_large() -> HTTPException:
    """Make the 413 for a body beyond the limit."""
    limit = f"{settings.MOST_BYTES:,}"
    return HTTPException(413, f"A request's body may have {limit} bytes. Send fewer rows.")


def _as_http_error(error: Exception, route: str) -> HTTPException:
    match error:
        case HTTPException():
            return error
        case RequestValidationError():
            return HTTPException(422, describe_invalid(error.errors()))
        case NotFound():
            return HTTPException(404, str(error))
        case LogError():
            return HTTPException(503, str(error), {"Retry-After": "1"})
        case ValueError():
            return HTTPException(400 if route == "infer" else 422, str(error))
    logger.error("A request failed", exc_info=error)
    return HTTPException(500, "The service failed. Its standard error says why.")
