"""The bodies of the service's own requests and responses, from which OpenAPI is also made."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import pydantic_core
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from widemargin.serving.deployment import Reply
from widemargin.serving.models import Query
from widemargin.serving.settings import MOST_EXPLAINED_ROWS, MOST_ROWS


def check_count(rows: int, most: int = MOST_ROWS) -> int:
    """Refuse a request of too many rows with a 413."""
    if rows > most:
        raise HTTPException(413, f"Such a request may have {most:,} rows, but this has {rows:,}.")
    return rows


def _counted(items: Any) -> Any:
    if isinstance(items, list):
        check_count(len(items))
    return items


def _text_or(others: Any) -> BeforeValidator:
    """Take values of these further types as their text, so that 7 and "7" are the same."""
    return BeforeValidator(
        lambda value: str(value) if isinstance(value, others) else value, str | others
    )


_BATCH = Field(min_length=1, max_length=MOST_ROWS)


class Message(BaseModel):
    """A JSON body, which is read whatever its Content-Type, since `curl -d` names another."""

    model_config = ConfigDict(use_attribute_docstrings=True, protected_namespaces=())

    @classmethod
    def parse(cls, body: bytes) -> Self:
        """Validate a request's body, or raise a ValueError that names the field at fault."""
        content = _decode(body)
        if not isinstance(content, dict):
            raise ValueError("The body must be a JSON object.")
        try:
            return cls.from_content(content)
        except ValidationError as error:
            raise ValueError(describe_invalid(error.errors(include_input=False))) from None

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        """Validate a decoded body."""
        return cls.model_validate(content)


class Options(Message):
    """What a request may ask for beside its rows, in either protocol."""

    unit: Annotated[str | None, _text_or(int)] = None
    """The user or session that the rows are about. In an A/B test it keeps its arm."""
    interval: Annotated[float | None, Field(gt=0, lt=1, strict=True)] = None
    """For a regressor, add low and high, which hold this share of new targets."""
    abstain: Annotated[float | None, Field(ge=0, le=1, strict=True)] = None
    """Give no label where a calibrated model's confidence is below this."""
    reasons: Annotated[int | None, Field(ge=0, le=100, strict=True)] = None
    """Add this many of the columns or words that moved each row's score most."""

    def query(
        self, rows: Sequence[Any], version: str | None = None, outputs: Sequence[str] = ()
    ) -> Query:
        """Join these options to a request's rows."""
        if self.reasons:
            check_count(len(rows), MOST_EXPLAINED_ROWS)
        return Query(
            rows,
            self.unit,
            version,
            outputs,
            interval=self.interval,
            abstain=self.abstain,
            reasons=self.reasons,
        )


class PredictRequest(Options):
    """Rows to predict."""

    rows: Annotated[list[Any], _BATCH, BeforeValidator(_counted)]
    """Each is a record by column name, an array, a text, or a picture in base64."""


class Reason(Message):
    """A column with its value, or a text column with one of its words, and its share."""

    column: str
    value: str
    share: float


class Prediction(Message):
    """The answer for one row."""

    id: str
    """Names this prediction in feedback."""
    label: str | float | None
    """The class as the training file wrote it, normal or novel, or the predicted number."""
    decision: float | dict[str, float] | None = None
    """The decision value or, with many classes, that of each class."""
    probabilities: dict[str, float] | None = None
    """Each class's probability, if the model is calibrated."""
    confidence: float | None = None
    """The probability of the predicted class, if the model is calibrated."""
    low: float | None = None
    """The lower end of the interval, if one was asked for."""
    high: float | None = None
    """Its upper end."""
    beyond_reach: Literal[0, 1] | None = None
    """1 if the row is so unlike the training rows that no support vector has a say in it."""
    reasons: list[Reason] | None = None
    """The largest shares of the score, if they were asked for."""
    score: float | None = None
    """What the reasons explain. All columns' shares add up to the score less the base."""
    base: float | None = None
    """The same score for typical training rows."""


class PredictResponse(Message):
    """The answers, in the order of the rows."""

    predictions: list[Prediction]
    arm: Literal["current", "challenger"]
    """Which of the models answered."""
    version: str
    """The start of the SHA-256 of that model's file."""


class Outcome(Message):
    """The truth about one prediction."""

    model_config = ConfigDict(str_strip_whitespace=True)

    id: str
    """The prediction's id."""
    label: Annotated[str, Field(min_length=1, max_length=1000), _text_or(int | float | bool)]
    """The true class or number."""


class FeedbackRequest(Message):
    """The truth about several predictions. All of them are recorded, or none."""

    feedback: Annotated[list[Outcome], _BATCH, BeforeValidator(_counted)]

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        """Validate a decoded body, which may also be one bare outcome."""
        if "feedback" in content:
            return cls.model_validate(content)
        return cls(feedback=[Outcome.model_validate(content)])


class FeedbackResponse(Message):
    """What became of each outcome."""

    results: list[Literal["recorded", "repeated", "corrected"]]


class Error(Message):
    """Why a request was refused."""

    error: str


def _decode(body: bytes) -> Any:
    # This parser is twice as quick, but refuses a byte order mark and half a surrogate pair.
    with contextlib.suppress(ValueError):
        return pydantic_core.from_json(body)
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON: {error}.") from None


def describe_invalid(errors: Sequence[Mapping[str, Any]]) -> str:
    """Put the first of pydantic's errors into a sentence that names the field."""
    field = ".".join(map(str, errors[0]["loc"]))
    return f'"{field}": {errors[0]["msg"]}.'


def to_json(content: Any) -> bytes:
    """Encode plain values without validating them. What is not finite becomes null."""
    return pydantic_core.to_json(content, inf_nan_mode="null")


def json_response(content: Any, status: int = 200) -> Response:
    """Respond with plain values."""
    return Response(to_json(content), status, media_type="application/json")


def predict_response(reply: Reply) -> Response:
    """Write a `PredictResponse`. An output with a column for each class becomes an object."""
    rows: list[dict[str, Any]] = [{"id": name} for name in reply.ids]
    for key, values in reply.outputs.items():
        cells = values.tolist()
        if values.ndim > 1:
            cells = [dict(zip(reply.model.classes, each, strict=True)) for each in cells]
        for row, cell in zip(rows, cells, strict=True):
            row[key] = cell
    return json_response({"predictions": rows, "arm": reply.arm, "version": reply.model.version})
