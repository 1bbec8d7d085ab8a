"""The service's own routes. A route's docstring is its description in OpenAPI."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter
from fastapi.openapi.docs import get_swagger_ui_html
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from widemargin.experiments.experiment import Experiment
from widemargin.experiments.log import UnknownPrediction
from widemargin.serving import messages, openapi
from widemargin.serving.gate import QUICK_BYTES, QUICK_SECONDS, GuardedRoute, gate_of
from widemargin.serving.messages import FeedbackRequest, Outcome, PredictRequest, json_response
from widemargin.serving.service import Query, Reply, Service

guarded = APIRouter(route_class=GuardedRoute, responses=openapi.ERRORS)
unguarded = APIRouter()


@guarded.post(
    "/predict",
    response_model=messages.PredictResponse,
    openapi_extra=openapi.request_body(PredictRequest),
)
async def predict(request: Request) -> Response:
    """Predict rows."""

    def read() -> tuple[Query, Callable[[Reply], Response]]:
        message = PredictRequest.parse(request.state.body)
        return Query(message.rows, message.unit), messages.predict_response

    return await answer(request, read)


async def answer(
    request: Request, read: Callable[[], tuple[Query, Callable[[Reply], Response]]]
) -> Response:
    """Answer a request in either protocol. `read` gives its query, and how to write the reply."""
    gate, small = gate_of(request), len(request.state.body) <= QUICK_BYTES
    query, write = await gate.run(read, quick=small)
    quick = small and gate.service.deployment.seconds(query) < QUICK_SECONDS
    return await gate.run(lambda: write(gate.service.predict(query)), quick=quick)


@guarded.post(
    "/feedback",
    response_model=messages.FeedbackResponse,
    openapi_extra=openapi.request_body(Outcome, FeedbackRequest),
)
async def feedback(request: Request) -> Response:
    """Give predictions their true labels."""
    gate, body = gate_of(request), request.state.body
    _require_log(gate.service)

    def record() -> list[str]:
        outcomes = [(each.id, each.label) for each in FeedbackRequest.parse(body).feedback]
        return gate.service.record_outcomes(outcomes)

    try:
        return json_response({"results": await gate.run(record, quick=len(body) < 2000)})
    except UnknownPrediction as error:
        raise HTTPException(404, str(error)) from None


@guarded.get("/experiment", name="experiment", response_class=HTMLResponse)
async def experiment_page(request: Request, test: int | None = None) -> Response:
    """Show how the served models are doing, or how they did in an earlier test."""

    def draw(experiment: Experiment) -> Response:
        from widemargin.plots.experiment import experiment_report

        return HTMLResponse(experiment_report(experiment).html(), headers={"Refresh": "30"})

    return await _with_experiment(request, test, draw)


@guarded.get("/experiment.json", name="experiment", operation_id="experiment_figures")
async def experiment_figures(request: Request, test: int | None = None) -> Response:
    """Give the figures of the experiment's page."""
    return await _with_experiment(request, test, lambda found: json_response(found.to_dict()))


@guarded.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Give figures for Prometheus, summed over the workers."""
    exposition = gate_of(request).service.metrics.exposition()
    return Response(exposition, media_type="text/plain; version=0.0.4")


@guarded.get("/openapi.json", include_in_schema=False)
async def document(request: Request) -> Response:
    """Describe the API, with the model's own columns."""
    return json_response(openapi.document(request.app, gate_of(request).service))


@guarded.get("/", include_in_schema=False)
@guarded.get("/docs", include_in_schema=False)
async def docs() -> Response:
    """Show the API."""
    return get_swagger_ui_html(openapi_url="openapi.json", title="widemargin")


@unguarded.get("/health")
async def health() -> dict[str, Any]:
    """Say whether the service is running, and whether it can answer."""
    return {"live": True, "ready": True}


async def _with_experiment(
    request: Request, test: int | None, show: Callable[[Experiment], Response]
) -> Response:
    gate = gate_of(request)
    _require_log(gate.service)
    number = gate.service.deployment.test if test is None else test
    return await gate.read_log(lambda: show(Experiment.read(gate.service.settings.log, number)))


def _require_log(service: Service) -> None:
    if service.deployment.test is None:
        raise HTTPException(404, "This service keeps no log: it has --no-log, or no classifier.")
