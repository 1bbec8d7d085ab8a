"""The routes of the Open Inference Protocol (KServe V2)."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from widemargin.serving import openapi, routes, tensors
from widemargin.serving.gate import GuardedRoute, gate_of
from widemargin.serving.messages import json_response
from widemargin.serving.models import ServedModel
from widemargin.serving.service import Query, Reply
from widemargin.serving.tensors import InferRequest

guarded = APIRouter(prefix="/v2", route_class=GuardedRoute, responses=openapi.ERRORS)
unguarded = APIRouter(prefix="/v2")


@guarded.post("/models/{name}/versions/{version}/infer", include_in_schema=False)
@guarded.post(
    "/models/{name}/infer",
    response_model=tensors.InferResponse,
    openapi_extra=openapi.request_body(InferRequest),
)
async def infer(request: Request) -> Response:
    """Predict the rows of some tensors."""
    known = list(tensors.output_arrays(_named_model(request).example_outputs, []))

    def read() -> tuple[Query, Callable[[Reply], Response]]:
        body = request.state.body
        length = int(request.headers.get("inference-header-content-length", len(body)))
        message = InferRequest.parse(body[:length])
        if any(output.name not in known for output in message.outputs or ()):
            raise ValueError(f'"outputs" may only name {known}.')
        query = Query(message.rows(memoryview(body)[length:]), message.parameters.unit)
        return query, partial(_infer_response, request, message)

    return await routes.answer(request, read)


@guarded.get("/models/{name}/versions/{version}", include_in_schema=False)
@guarded.get("/models/{name}")
async def model(request: Request) -> dict[str, Any]:
    """List the model's version, inputs and outputs."""
    served = _named_model(request)
    return {
        "name": request.path_params["name"],
        "versions": [served.version],
        "platform": "widemargin",
        "inputs": tensors.input_metadata(served),
        "outputs": tensors.output_metadata(served),
    }


@guarded.get("")
async def server(request: Request) -> dict[str, Any]:
    """Name the server and the protocol's extensions that it has."""
    return {"name": "widemargin", "version": request.app.version, "extensions": []}


@unguarded.get("/health/live")
@unguarded.get("/health/ready")
@unguarded.get("/models/{name}/versions/{version}/ready", include_in_schema=False)
@unguarded.get("/models/{name}/ready")
async def ready(request: Request) -> Response:
    """Say whether the service can answer."""
    if request.path_params:
        _named_model(request)
    return json_response({"live": True, "ready": True, **request.path_params})


def _named_model(request: Request) -> ServedModel:
    service, asked = gate_of(request).service, request.path_params
    current = service.deployment.current
    if asked["name"] != service.name or asked.get("version", current.version) != current.version:
        raise HTTPException(404, "No model of that name and version is being served.")
    return current


def _infer_response(request: Request, message: InferRequest, reply: Reply) -> Response:
    arrays = tensors.output_arrays(reply.outputs, reply.ids)
    wanted = [output.name for output in message.outputs or ()] or arrays
    content = {
        "model_name": request.path_params["name"],
        "model_version": reply.model.version,
        "id": message.id or reply.ids[0],
        "parameters": {"arm": reply.arm},
        "outputs": [tensors.output_tensor(name, arrays[name]) for name in wanted if name in arrays],
    }
    return json_response(content)
