"""The service's own routes. A route's docstring is its description in OpenAPI."""

import asyncio
from collections.abc import Callable

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from widemargin.experiments.summary import as_json
from widemargin.serving import messages, openapi
from widemargin.serving.deployment import Reply
from widemargin.serving.gate import GuardedRoute, gate_of
from widemargin.serving.messages import FeedbackRequest, Outcome, PredictRequest, json_response
from widemargin.serving.models import Query

Writer = Callable[[Reply], Response]

QUICK_SECONDS, QUICK_BYTES = 0.002, 20_000  # a request within both is answered on the event loop

guarded = APIRouter(route_class=GuardedRoute, responses=openapi.ERRORS)
unguarded = APIRouter()


@guarded.post(
    "/predict",
    response_model=messages.PredictResponse,
    openapi_extra=openapi.request_body(PredictRequest),
)
async def predict(request: Request) -> Response:
    """Predict rows."""

    def read() -> tuple[Query, Writer]:
        message = PredictRequest.parse(request.state.body)
        return message.query(message.rows), messages.predict_response

    return await answer(request, read, small=len(request.state.body) <= QUICK_BYTES)


async def answer(
    request: Request, read: Callable[[], tuple[Query, Writer]], *, small: bool
) -> Response:
    """Answer a request in either protocol. `read` gives its query, and how to write the reply."""
    gate = gate_of(request)
    deployment, reply = gate.service.deployment, None
    parsed = read() if small else None

    def attempt() -> Response:
        nonlocal parsed, reply  # which are kept for another attempt, if the log is locked
        query, write = parsed = parsed or read()
        reply = reply or deployment.answer(query)
        return write(gate.service.record(reply))

    quick = parsed is not None and deployment.seconds(parsed[0]) < QUICK_SECONDS
    return await gate.run(attempt, quick=quick)


@guarded.post(
    "/feedback",
    response_model=messages.FeedbackResponse,
    openapi_extra=openapi.request_body(Outcome, FeedbackRequest),
)
async def feedback(request: Request) -> Response:
    """Give predictions their true labels."""
    gate, body = gate_of(request), request.state.body

    def record() -> list[str]:
        outcomes = [(each.id, each.label) for each in FeedbackRequest.parse(body).feedback]
        return gate.service.record_outcomes(outcomes)

    return json_response({"results": await gate.run(record, quick=len(body) <= QUICK_BYTES / 10)})


@guarded.get("/experiment", name="experiment", response_class=HTMLResponse)
async def experiment_page(request: Request, test: int | None = None) -> Response:
    """Show how the served models are doing, or how they did in an earlier test."""
    gate = gate_of(request)

    def draw() -> Response:
        from widemargin.serving import pages

        return pages.experiment_page(gate.service, test)

    return await gate.read_log(draw)


@guarded.get("/experiment.json", name="experiment", operation_id="experiment_figures")
async def experiment_figures(request: Request, test: int | None = None) -> Response:
    """Give the figures of the experiment's page."""
    gate = gate_of(request)
    return json_response(await gate.read_log(lambda: as_json(gate.service.read_experiment(test))))


@guarded.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Give figures for Prometheus, summed over the workers."""
    service = gate_of(request).service
    await asyncio.to_thread(service.input_changes)
    return Response(service.metrics.exposition(), media_type="text/plain; version=0.0.4")


@guarded.get("/openapi.json", include_in_schema=False)
async def document(request: Request) -> Response:
    """Describe the API, with the model's own columns."""
    return json_response(openapi.document(request.app, gate_of(request).service))


@guarded.get("/", include_in_schema=False)
@guarded.get("/docs", include_in_schema=False)
async def docs(request: Request) -> Response:
    """Show the model, a form to try it, the experiment and the API."""
    gate = gate_of(request)

    def draw() -> Response:
        from widemargin.serving import pages

        return pages.home_page(request, gate.service)

    return await gate.read_log(draw)


@unguarded.get("/health")
async def health(request: Request) -> Response:
    """Say that the service is running, and whether it can answer predictions."""
    return json_response({"live": True, "ready": gate_of(request).service.fault is None})
