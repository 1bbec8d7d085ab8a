"""The OpenAPI document, with the columns of the model that is being served."""

import html
from importlib.metadata import version
from typing import Any

from widemargin.features.kinds import DATE, NUMBER
from widemargin.serving.models import Model
from widemargin.serving.settings import MOST_ROWS

_TEXT, _NUMBER = {"type": "string"}, {"type": "number"}
_BY_CLASS = {"type": "object", "additionalProperties": _NUMBER}


def _object(required: dict[str, Any], **optional: Any) -> dict[str, Any]:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _list(items: Any, **limits: int) -> dict[str, Any]:
    return {"type": "array", "items": items, **limits}


def _operation(
    summary: str, answer: Any = None, body: Any = None, media: str = "application/json"
) -> dict[str, Any]:
    error = {"application/json": {"schema": _object({"error": _TEXT})}}
    responses = {
        "200": {"description": "Success", "content": {media: {"schema": answer or {}}}},
        "4XX": {"description": "A fault in the request, which the message names", "content": error},
        "503": {"description": "Overloaded", "content": error},
    }
    operation = {"summary": summary, "responses": responses}
    if body is None:
        return {"get": operation}
    return {
        "post": operation
        | {"requestBody": {"required": True, "content": {"application/json": {"schema": body}}}}
    }


def _row(model: Model) -> dict[str, Any]:
    reader = model.reader
    if model.predictor.schema.handwriting:
        picture = _TEXT | {"description": "A PNG or JPEG file in base64"}
        return {"anyOf": [picture, _list(_list(_NUMBER)), _list(_NUMBER)]}
    if reader.indexed:
        return {
            "anyOf": [_BY_CLASS | {"propertyNames": {"pattern": "^[0-9]{1,9}$"}}, _list(_NUMBER)]
        }
    columns = {
        name: {"type": ["number" if kind == NUMBER else "string", "null"], "description": kind}
        | ({"format": "date"} if kind == DATE else {})
        for name, kind in zip(reader.names, reader.kinds, strict=True)
    }
    size = {"minItems": len(columns), "maxItems": len(columns)}
    forms = [_object(columns), {"type": "array", "prefixItems": list(columns.values()), **size}]
    return {"anyOf": forms + list(columns.values()) * (len(columns) == 1)}


def document(name: str, model: Model, guarded: bool) -> dict[str, Any]:
    """`guarded` says whether there is a token."""
    batch = {"minItems": 1, "maxItems": MOST_ROWS}
    rows = _object({"rows": _list(_row(model), **batch)}, unit={"type": ["string", "integer"]})
    prediction = _object(
        {"id": _TEXT, "label": _TEXT if model.classes else _NUMBER},
        decision={"anyOf": [_NUMBER, _BY_CLASS]},
        probabilities=_BY_CLASS,
    )
    outcome = _object({"id": _TEXT, "label": {"type": ["string", "number", "boolean"]}})
    tensor = _object(
        {"name": _TEXT, "shape": _list({"type": "integer"}), "datatype": _TEXT, "data": _list({})}
    )
    named = {
        "parameters": [{"name": "name", "in": "path", "required": True, "schema": {"enum": [name]}}]
    }
    paths = {
        "/predict": _operation(
            "Predict rows",
            _object({"predictions": _list(prediction), "arm": _TEXT, "version": _TEXT}),
            rows | {"examples": [{"rows": [model.reader.sample()]}]},
        ),
        "/feedback": _operation(
            "Give predictions their true labels",
            _object({"results": _list({"enum": ["recorded", "repeated", "corrected"]})}),
            {"anyOf": [outcome, _object({"feedback": _list(outcome, **batch)})]},
        ),
        "/experiment": _operation("The experiment's page", media="text/html"),
        "/experiment.json": _operation("The experiment's figures"),
        "/metrics": _operation("Figures for Prometheus", media="text/plain"),
        "/v2": _operation("Open Inference: the server"),
        "/v2/models/{name}": named | _operation("Open Inference: the model's tensors"),
        "/v2/models/{name}/ready": named | _operation("Open Inference: whether the model is ready"),
        "/v2/models/{name}/infer": named
        | _operation(
            "Open Inference: predict",
            _object({"model_name": _TEXT, "outputs": _list(tensor)}),
            _object(
                {"inputs": _list(tensor)},
                id=_TEXT,
                parameters={"type": "object"},
                outputs=_list(_object({"name": _TEXT})),
            ),
        ),
        **{
            path: _operation("Health")
            for path in ("/health", "/v2/health/live", "/v2/health/ready")
        },
    }
    about = {"title": f"widemargin: {html.escape(name)}", "version": version("widemargin")}
    security = {
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}],
    }
    return {"openapi": "3.1.0", "info": about, "paths": paths} | (security if guarded else {})
