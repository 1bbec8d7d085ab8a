"""Admission control: the token, the limits on load, and the count of requests."""

import asyncio
import base64
import secrets
import sqlite3
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import urlsplit

from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from widemargin.serving import settings
from widemargin.serving.messages import describe_invalid
from widemargin.serving.service import Service

Result = TypeVar("Result")
Handler = Callable[[Request], Awaitable[Response]]

QUICK_SECONDS, QUICK_BYTES = 0.002, 20_000  # a request within both is answered on the event loop


def overloaded() -> HTTPException:
    """Make the 503 for a request that would have to wait without end."""
    return HTTPException(503, "The service is overloaded. Try again shortly.", {"Retry-After": "1"})


def error_response(request: Request, error: HTTPException) -> Response:
    """Give an error the form that all of the service's errors have."""
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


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
        # One thread draws all pages, because matplotlib's settings are global.
        self._page_pool = ThreadPoolExecutor(1, "widemargin-page")

    async def handle(self, request: Request, route: str, handler: Handler) -> Response:
        """Admit, answer and count a request. A ValueError is the caller's mistake."""
        started, pieces = time.perf_counter(), list[bytes]()
        self._requests += 1
        try:
            if self._requests > settings.MOST_REQUESTS:
                raise overloaded()
            _check_access(request.headers, self.service.settings.token)
            await self._receive(request, pieces)
            request.state.body = b"".join(pieces)
            response = await handler(request)
        except (HTTPException, RequestValidationError, ValueError, sqlite3.Error) as error:
            response = error_response(request, _as_http_error(error, route))
        finally:
            self._requests -= 1
            self._held_bytes -= sum(map(len, pieces))
        seconds = time.perf_counter() - started
        self.service.metrics.count_request(route, response.status_code, seconds)
        return response

    async def run(self, job: Callable[[], Result], *, quick: bool = False) -> Result:
        """Run a job on a thread, unless it is so `quick` that the handover would cost more."""
        if quick:
            return job()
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
            return await asyncio.get_running_loop().run_in_executor(self._page_pool, job)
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
        case sqlite3.Error():
            return HTTPException(503, f"The log cannot be used: {error}.")
    return HTTPException(400 if route == "infer" else 422, str(error))


def _check_access(headers: Headers, token: str | None) -> None:
    if token:
        if not secrets.compare_digest(_offered_token(headers), token.encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="widemargin"'}
            raise HTTPException(401, "Send the token as `Authorization: Bearer TOKEN`.", challenge)
        return
    # Otherwise any web page that the user opens could reach the service.
    host = headers.get("host", "localhost")
    origin = urlsplit(headers.get("origin", f"//{host}")).netloc
    if not settings.is_local_name(host) or origin != host:
        raise HTTPException(403, "Without a token, the service only answers as localhost.")


def _offered_token(headers: Headers) -> bytes:
    """Return the bearer token, or the password that a browser sends."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return credentials.strip().encode("latin-1")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
