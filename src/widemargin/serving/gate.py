"""What every request passes: the token, the limits, and the count."""

import asyncio
import base64
import contextlib
import secrets
import sqlite3
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from widemargin.serving import settings
from widemargin.serving.messages import json_response
from widemargin.serving.metrics import Metrics

Result = TypeVar("Result")
Handler = Callable[[Request, bytes], Awaitable[Response]]


def busy() -> HTTPException:
    """For a request that would have to wait without end."""
    return HTTPException(503, "The service is overloaded. Try again shortly.", {"Retry-After": "1"})


def refusal(error: HTTPException) -> Response:
    """Every error has this form."""
    return json_response({"error": error.detail}, error.status_code, error.headers)


class Gate:
    """It lives on the event loop, so its counts need no lock."""

    def __init__(self, token: str | None, metrics: Metrics) -> None:
        self._token, self._metrics = token, metrics
        self._requests = self._jobs = self._held_bytes = 0
        self._pool = ThreadPoolExecutor(2, "widemargin-job")

    def guarded(self, route: str, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        """An endpoint, whose handler also gets the body. A ValueError is the caller's mistake."""

        async def endpoint(request: Request) -> Response:
            started, pieces = time.perf_counter(), list[bytes]()
            self._requests += 1
            try:
                if self._requests > settings.MOST_REQUESTS:
                    raise busy()
                self._admit(request.headers)
                await self._receive(request, pieces)
                response = await handler(request, b"".join(pieces))
            except HTTPException as error:
                response = refusal(error)
            except ValueError as error:
                response = refusal(HTTPException(400 if route == "infer" else 422, str(error)))
            except sqlite3.OperationalError as error:
                response = refusal(HTTPException(503, f"The log cannot be used: {error}."))
            finally:
                self._requests -= 1
                self._held_bytes -= sum(map(len, pieces))
            self._metrics.count_request(route, response.status_code, time.perf_counter() - started)
            return response

        return endpoint

    async def run(self, job: Callable[[], Result], *, quick: bool = False) -> Result:
        """On a thread, unless it is so `quick` that the handover would cost more."""
        if quick:
            return job()
        if self._jobs >= settings.MOST_JOBS:
            raise busy()
        self._jobs += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, job)
        finally:
            self._jobs -= 1

    def _admit(self, headers: Headers) -> None:
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            offered: Any = given.strip().encode("latin-1")
            with contextlib.suppress(ValueError):  # a browser sends it as a password
                offered = (
                    base64.b64decode(offered).partition(b":")[2]
                    if scheme.lower() == "basic"
                    else offered
                )
            if not secrets.compare_digest(offered, self._token.encode()):
                challenge = {"WWW-Authenticate": 'Basic realm="widemargin"'}
                raise HTTPException(
                    401, "Send the token as `Authorization: Bearer TOKEN`.", challenge
                )
            return
        # Otherwise any web page that the user opens could reach the service.
        host = headers.get("host", "localhost")
        if (
            not settings.is_local_name(host)
            or urlsplit(headers.get("origin", f"//{host}")).netloc != host
        ):
            raise HTTPException(403, "Without a token, the service only answers as localhost.")

    async def _receive(self, request: Request, pieces: list[bytes]) -> None:
        size, declared = 0, request.headers.get("content-length", "0")
        too_large = f"A request's body may have {settings.MOST_BYTES:,} bytes. Send fewer rows."
        if int(declared) > settings.MOST_BYTES:
            raise HTTPException(413, too_large)
        try:
            async with asyncio.timeout(settings.BODY_SECONDS):
                async for piece in request.stream():
                    pieces.append(piece)
                    size, self._held_bytes = size + len(piece), self._held_bytes + len(piece)
                    if size > settings.MOST_BYTES:
                        raise HTTPException(413, too_large)
                    if self._held_bytes > settings.MOST_HELD_BYTES:
                        raise busy()
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "The request's body did not arrive.") from None
