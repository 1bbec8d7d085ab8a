"""FastAPI's OpenAPI document, completed with the columns of the model that is being served."""

import html
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel

from widemargin.features.kinds import DATE, NUMBER
from widemargin.serving.examples import Column
from widemargin.serving.messages import Error
from widemargin.serving.models import ServedModel
from widemargin.serving.service import Service

_ERROR = {"application/json": {"schema": Error.model_json_schema()}}
ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"content": _ERROR, "description": "A fault in the request, which the message names"},
    503: {"content": _ERROR, "description": "The service is overloaded, or cannot write its log"},
}
MOST_LEVELS = 20  # that are given as a column's examples
_NUMBERS = {"type": "array", "items": {"type": "number"}}


def request_body(*forms: type[BaseModel]) -> dict[str, Any]:
    """Describe the body of a route that validates its own, as its `openapi_extra`."""
    schemas = [
        form.model_json_schema(ref_template="#/components/schemas/{model}") for form in forms
    ]
    schema = schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def document(app: FastAPI, service: Service) -> dict[str, Any]:
    """Build the document for the models that are being served now."""
    title, model = f"widemargin: {html.escape(service.name)}", service.deployment.current
    content = get_openapi(title=title, version=app.version, routes=app.routes)
    components = content["components"]
    for path in content["paths"].values():
        if "post" in path:
            body = body_of(path)["schema"]
            for form in body.get("anyOf", [body]):
                components["schemas"] |= form.pop("$defs", {})
    predict = body_of(content["paths"]["/predict"])
    predict["schema"]["properties"]["rows"]["items"] = _row_schema(model)
    predict["example"] = {"rows": [model.example]}
    for path, operations in content["paths"].items():
        if "{name}" in path:
            name = {"name": "name", "in": "path", "required": True}
            operations["parameters"] = [name | {"schema": {"enum": [service.name]}}]
    if service.settings.token:
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        content["security"] = [{"token": []}]
    return content


def body_of(path: dict[str, Any]) -> Any:
    """Return the part of a document's path that describes the body of its POST."""
    return path["post"]["requestBody"]["content"]["application/json"]


def _row_schema(model: ServedModel) -> dict[str, Any]:
    """Describe the forms that a row may take. The hot path checks them with a `RowReader`."""
    if model.takes_pictures:
        picture = {"type": "string", "description": "A PNG or JPEG file in base64"}
        return {"anyOf": [picture, {"type": "array", "items": _NUMBERS}, _NUMBERS]}
    if model.reader.indexed:
        by_index = {
            "type": "object",
            "additionalProperties": {"type": "number"},
            "propertyNames": {"pattern": "^[0-9]{1,9}$"},
        }
        return {"anyOf": [by_index, _NUMBERS]}
    columns = {column.name: _column_schema(column) for column in model.columns}
    cells, size = list(columns.values()), len(columns)
    forms = [
        {"type": "object", "properties": columns, "required": list(columns)},
        {"type": "array", "prefixItems": cells, "minItems": size, "maxItems": size},
    ]
    return {"anyOf": forms + cells if size == 1 else forms}


def _column_schema(column: Column) -> dict[str, Any]:
    schema = {
        "type": ["number" if column.kind == NUMBER else "string", "null"],
        "description": column.kind,
        "examples": column.levels[:MOST_LEVELS] or [column.example],
    }
    return schema | {"format": "date"} if column.kind == DATE else schema
