"""The bodies of our own routes."""

import json
from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from widemargin.serving.service import Reply
from widemargin.serving.settings import MOST_ROWS

LONGEST_LABEL = 1000


def json_response(
    value: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """In ASCII, which can spell any text that a request can."""
    return Response(json.dumps(value, separators=(",", ":")), status, headers, "application/json")


def json_object(body: bytes) -> dict[str, Any]:
    """A request's body."""
    try:
        message = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON: {error}.") from None
    if not isinstance(message, dict):
        raise ValueError("The body must be a JSON object.")
    return message


def batch_in(message: Mapping[str, Any], key: str) -> list[Any]:
    """A list within the limit."""
    items = message.get(key)
    if not (isinstance(items, list) and items):
        raise ValueError(f'The body needs "{key}": a list of one or more.')
    check_count(len(items))
    return items


def check_count(rows: int) -> None:
    """Refuse too many."""
    if rows > MOST_ROWS:
        raise HTTPException(413, f"A request may have {MOST_ROWS:,} rows, but this has {rows:,}.")


def unit_in(message: Mapping[str, Any]) -> str | None:
    """7 and "7" are one unit."""
    unit = message.get("unit")
    if not (unit is None or type(unit) in (str, int)):
        raise ValueError('"unit" must be a text or a whole number.')
    return None if unit in (None, "") else str(unit)


def predictions(reply: Reply) -> dict[str, Any]:
    """With many classes, decision values go by class, as probabilities always do."""
    result, classes = reply.result, reply.model.classes
    rows = [
        {"id": name, "label": label} for name, label in zip(reply.ids, result.labels, strict=True)
    ]
    for key, values in (("decision", result.decisions), ("probabilities", result.probabilities)):
        if values is not None:
            for row, own in zip(rows, values.tolist(), strict=True):
                row[key] = dict(zip(classes, own, strict=True)) if values.ndim > 1 else own
    return {"predictions": rows, "arm": reply.arm, "version": reply.model.version}


def outcomes_in(message: Mapping[str, Any]) -> list[tuple[str, str]]:
    """One prediction's id and true label, or a list of them as "feedback"."""
    found = []
    for number, item in enumerate(
        batch_in(message, "feedback") if "feedback" in message else [message], 1
    ):
        name, label = (item.get(key) if isinstance(item, dict) else None for key in ("id", "label"))
        text = (
            str(label).strip().encode(errors="replace").decode()
            if isinstance(label, str | int | float)
            else ""
        )
        if not (isinstance(name, str) and 0 < len(text) <= LONGEST_LABEL):
            raise ValueError(f'Feedback {number} needs a prediction\'s "id" and its true "label".')
        found.append((name, text))
    return found
