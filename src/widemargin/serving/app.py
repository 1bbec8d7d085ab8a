"""The routes."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from widemargin.experiments.experiment import Experiment
from widemargin.experiments.log import UnknownPrediction
from widemargin.serving import inference, messages, openapi
from widemargin.serving.gate import Gate, Handler, busy, refusal
from widemargin.serving.messages import json_response
from widemargin.serving.models import Model
from widemargin.serving.service import Service

WATCH_SECONDS = 0.25  # between looks at the model files
QUICK_SECONDS, QUICK_BYTES = 0.002, 20_000  # a request within both is answered on the event loop
_MODEL = ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")


def create_app(service: Service) -> FastAPI:
    """Its models are warm already, so it is ready as soon as it listens."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        stopping = threading.Event()

        def watch() -> None:
            while not stopping.wait(WATCH_SECONDS):
                service.refresh()

        watcher = asyncio.get_running_loop().run_in_executor(None, watch)
        yield
        stopping.set()
        await watcher
        if service.log:
            service.log.close()

    app, routes = (
        FastAPI(lifespan=lifespan, openapi_url=None, redirect_slashes=False),
        _Routes(service),
    )
    app.add_exception_handler(HTTPException, lambda _, error: refusal(error))
    table: list[tuple[str, Handler, list[str]]] = [
        ("POST", routes.predict, ["/predict"]),
        ("POST", routes.feedback, ["/feedback"]),
        ("POST", routes.infer, [f"{path}/infer" for path in _MODEL]),
        ("GET", routes.model, [*_MODEL]),
        ("GET", routes.server, ["/v2"]),
        ("GET", routes.experiment, ["/experiment", "/experiment.json"]),
        ("GET", routes.metrics, ["/metrics"]),
        ("GET", routes.document, ["/openapi.json"]),
        ("GET", routes.docs, ["/docs", "/"]),
    ]
    for method, handler, paths in table:
        for path in paths:
            app.add_route(path, routes.gate.guarded(handler.__name__, handler), [method])
    for path in (
        "/health",
        "/v2/health/live",
        "/v2/health/ready",
        *(f"{path}/ready" for path in _MODEL),
    ):
        app.add_route(path, routes.health, ["GET"])
    return app


class _Routes:
    def __init__(self, service: Service) -> None:
        self.service, self.gate = service, Gate(service.settings.token, service.metrics)
        self._readers, self._reading = 0, asyncio.Lock()

    async def predict(self, request: Request, body: bytes) -> Response:
        def read() -> tuple[dict[str, Any], list[Any]]:
            message = messages.json_object(body)
            return message, messages.batch_in(message, "rows")

        def answer(message: dict[str, Any], rows: list[Any]) -> Any:
            return messages.predictions(self.service.predict(rows, messages.unit_in(message)))

        return await self._respond(body, read, answer)

    async def infer(self, request: Request, body: bytes) -> Response:
        model, length = self._named(request), request.headers.get("inference-header-content-length")

        def answer(message: dict[str, Any], rows: list[Any]) -> Any:
            reply = self.service.predict(rows, messages.unit_in(message.get("parameters") or {}))
            return inference.response(self.service.name, message, reply)

        return await self._respond(
            body, lambda: inference.read_request(body, length, model), answer
        )

    async def feedback(self, request: Request, body: bytes) -> Response:
        log, metrics = self._log(), self.service.metrics

        def record() -> Response:
            try:
                results = log.add_outcomes(messages.outcomes_in(messages.json_object(body)))
            except UnknownPrediction as error:
                raise HTTPException(404, str(error)) from None
            for result in results:
                metrics.feedback.labels(result).inc()
            return json_response({"results": results})

        return await self.gate.run(record, quick=len(body) < 2000)

    async def experiment(self, request: Request, body: bytes) -> Response:
        self._log()
        number = request.query_params.get("test", str(self.service.lineup.test))

        def draw() -> Response:
            from widemargin.plots.experiment import experiment_report

            experiment = Experiment.read(self.service.settings.log, int(number))
            if request.url.path.endswith(".json"):
                return json_response(experiment.to_dict())
            return HTMLResponse(experiment_report(experiment).html(), headers={"Refresh": "30"})

        if self._readers >= 8:
            raise busy()
        self._readers += 1
        try:
            async with self._reading:  # one at a time: matplotlib's settings are global
                return await asyncio.to_thread(draw)
        finally:
            self._readers -= 1

    async def health(self, request: Request) -> Response:
        if request.path_params:
            self._named(request)
        return json_response({"live": True, "ready": True, **request.path_params})

    async def model(self, request: Request, body: bytes) -> Response:
        return json_response(inference.model_metadata(self.service.name, self._named(request)))

    async def server(self, request: Request, body: bytes) -> Response:
        return json_response(
            {"name": "widemargin", "version": version("widemargin"), "extensions": []}
        )

    async def metrics(self, request: Request, body: bytes) -> Response:
        return Response(self.service.metrics.exposition(), media_type="text/plain; version=0.0.4")

    async def document(self, request: Request, body: bytes) -> Response:
        service = self.service
        return json_response(
            openapi.document(service.name, service.lineup.models[0], bool(service.settings.token))
        )

    async def docs(self, request: Request, body: bytes) -> Response:
        return get_swagger_ui_html(
            openapi_url="openapi.json", title="widemargin", swagger_favicon_url="data:,"
        )

    async def _respond(
        self, body: bytes, read: Callable[[], Any], answer: Callable[..., Any]
    ) -> Response:
        if len(body) > QUICK_BYTES:
            return await self.gate.run(lambda: json_response(answer(*read())))
        (message, rows), models = read(), self.service.lineup.models
        seconds = sum(model.seconds for model in models) * (1 + len(rows) / 10)
        quick = seconds < QUICK_SECONDS and not any(model.slow for model in models)
        return await self.gate.run(lambda: json_response(answer(message, rows)), quick=quick)

    def _named(self, request: Request) -> Model:
        model, asked = self.service.lineup.models[0], request.path_params
        if (
            asked["name"] != self.service.name
            or asked.get("version", model.version) != model.version
        ):
            raise HTTPException(404, "No model of that name and version is being served.")
        return model

    def _log(self) -> Any:
        if self.service.log is None or self.service.lineup.test is None:
            raise HTTPException(
                404, "This service keeps no log: it has --no-log, or no classifier."
            )
        return self.service.log
