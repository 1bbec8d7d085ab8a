"""The routes of the Open Inference Protocol (KServe V2)."""

import zlib
from functools import partial
from typing import Any

from fastapi import APIRouter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from widemargin.serving import openapi, routes, tensors
from widemargin.serving.deployment import Reply
from widemargin.serving.gate import GuardedRoute, gate_of, too_large
from widemargin.serving.messages import json_response, to_json
from widemargin.serving.models import Query, ServedModel
from widemargin.serving.settings import MOST_BYTES
from widemargin.serving.tensors import InferRequest

_ZLIB_FORMATS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}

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
    _named_model(request)
    coding = request.headers.get("content-encoding", "identity").lower()

    def read() -> tuple[Query, routes.Writer]:
        body = _decompressed(request.state.body, coding)
        length = int(request.headers.get("inference-header-content-length", len(body)))
        message = InferRequest.parse(body[:length])
        query = message.parameters.query(
            rows=message.rows(memoryview(body)[length:]),
            version=request.path_params.get("version"),
            outputs=[output.name for output in message.outputs or () if output.name != "id"],
        )
        return query, partial(_infer_response, request, message)

    small = coding == "identity" and len(request.state.body) <= routes.QUICK_BYTES
    return await routes.answer(request, read, small=small)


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
    extensions = ["binary_tensor_data"]
    return {"name": "widemargin", "version": request.app.version, "extensions": extensions}


@unguarded.get("/health/live")
async def live(request: Request) -> Response:
    """Say that the service is running."""
    return await routes.health(request)


@unguarded.get("/health/ready")
@unguarded.get("/models/{name}/versions/{version}/ready", include_in_schema=False)
@unguarded.get("/models/{name}/ready")
async def ready(request: Request) -> Response:
    """Say whether the service can answer predictions: 200 if so, and otherwise 503."""
    if request.path_params:
        _named_model(request)
    is_ready = gate_of(request).service.fault is None
    content = {"live": True, "ready": is_ready, **request.path_params}
    return json_response(content, 200 if is_ready else 503)


def _named_model(request: Request) -> ServedModel:
    service, asked = gate_of(request).service, request.path_params
    current = service.deployment.current
    if asked["name"] != service.name or asked.get("version", current.version) != current.version:
        raise HTTPException(404, "No model of that name and version is being served.")
    return current


def _decompressed(body: bytes, coding: str) -> bytes:
    if coding == "identity":
        return body
    if coding not in _ZLIB_FORMATS:
        raise HTTPException(415, f"The Content-Encoding may be {' or '.join(_ZLIB_FORMATS)}.")
    stream = zlib.decompressobj(_ZLIB_FORMATS[coding])
    try:
        body = stream.decompress(body, MOST_BYTES + 1)
    except zlib.error as error:
        raise ValueError(f"The body is not valid {coding}: {error}.") from None
    if len(body) > MOST_BYTES:
        raise too_large()
    if not stream.eof or stream.unused_data:
        raise ValueError(f"The body is not one whole {coding} stream.")
    return body


def _infer_response(request: Request, message: InferRequest, reply: Reply) -> Response:
    outputs, binary = message.write_outputs(tensors.output_arrays(reply.outputs, reply.ids))
    content = {
        "model_name": request.path_params["name"],
        "model_version": reply.model.version,
        "id": message.id or reply.ids[0],
        "parameters": {"arm": reply.arm},
        "outputs": outputs,
    }
    body, headers, media_type = to_json(content), {}, "application/json"
    if binary:
        headers["Inference-Header-Content-Length"] = str(len(body))
        body, media_type = body + binary, "application/octet-stream"
    # Most clients list what they would accept. One that names a single coding asks for it.
    if (coding := request.headers.get("accept-encoding")) in _ZLIB_FORMATS:
        headers["Content-Encoding"] = coding
        body = zlib.compress(body, level=1, wbits=_ZLIB_FORMATS[coding])
    return Response(body, headers=headers, media_type=media_type)
