"""A model's columns with their levels and typical values, for examples that work as they stand."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from widemargin.compute.matrices import dense
from widemargin.features.dates import PARTS
from widemargin.features.encoder import Encoder
from widemargin.features.kinds import CATEGORY, DATE, NUMBER, TEXT
from widemargin.features.levels import MOST_WRITTEN
from widemargin.features.rows import RowReader
from widemargin.features.text import Bag
from widemargin.training.predict import Predictor

EXAMPLE_WORDS = 6


@dataclass(frozen=True)
class Column:
    """One column that a model reads."""

    name: str
    kind: str
    example: float | str | None
    levels: tuple[str, ...] = ()


def describe_columns(predictor: Predictor, reader: RowReader) -> list[Column]:
    """Describe the named columns, from the model's profile or else from what its steps learnt."""
    if not reader.names:
        return []
    encoder = next((step for _, step in predictor.steps if isinstance(step, Encoder)), None)
    all_levels: Sequence[Iterable[str]] = []
    if (profile := predictor.schema.profile) is not None:
        quantiles = np.sort(dense(profile.typical.numbers), axis=0)  # the missing come last
        middles = np.isfinite(quantiles).sum(axis=0) // 2
        typical = np.nan_to_num(quantiles[middles, np.arange(len(middles))]).tolist()
        all_levels = profile.written_levels or profile.levels
    elif encoder is not None:
        typical, all_levels = encoder.fills_.tolist(), encoder.levels_
    else:
        typical = _typical_numbers(predictor, len(reader.names))
    count = reader.kinds.count(NUMBER)
    numbers, days = iter(typical[:count]), iter(typical[count :: len(PARTS)])
    levels, bags, columns = iter(all_levels), iter(encoder.bags_ if encoder else ()), []
    for name, kind in zip(reader.names, reader.kinds, strict=True):
        if kind == CATEGORY:
            known = tuple(filter(None, next(levels)))[:MOST_WRITTEN]
            columns.append(Column(name, kind, known[0] if known else None, known))
        elif kind == DATE:
            columns.append(Column(name, kind, str(np.datetime64(int(next(days)), "D"))))
        elif kind == TEXT:
            columns.append(Column(name, kind, _common_words(next(bags, []))))
        else:
            columns.append(Column(name, kind, _rounded(next(numbers))))
    return columns


def example_row(predictor: Predictor, reader: RowReader, columns: list[Column]) -> Any:
    """Return a row that the model can answer, in the form that suits it."""
    if predictor.schema.handwriting:
        picture, file = Image.new("L", (28, 28), 255), io.BytesIO()
        ImageDraw.Draw(picture).ellipse((7, 3, 21, 25), outline=0, width=3)
        picture.save(file, "PNG")
        return base64.b64encode(file.getvalue()).decode()
    if reader.indexed:
        first = 0 if predictor.schema.first_index == 0 else 1
        return {str(place + first): 1 for place in predictor.schema.features[:3].tolist()}
    return {column.name: column.example for column in columns}


def _typical_numbers(predictor: Predictor, width: int) -> Any:
    """Return the centre of the training rows, as far as a model fitted in Python has kept it."""
    first = predictor.steps[0][1] if predictor.steps else predictor.estimator
    for name in ("statistics_", "center_", "mean_", "data_max_", "support_vectors_"):
        values = getattr(first, name, None)
        if isinstance(values, np.ndarray) and values.shape[-1:] == (width,) and values.size:
            return np.nan_to_num(np.median(np.atleast_2d(values).astype(float), axis=0))
    return np.zeros(width)


def _rounded(value: float) -> float:
    rounded = float(f"{value:.6g}")
    return int(rounded) if rounded.is_integer() and abs(rounded) < 1e15 else rounded


def _common_words(bags: list[Bag]) -> str:
    if not bags or bags[0].kind != "words":
        return "A sentence to try the model on."
    terms = bags[0].terms
    words = [term for term in terms if " " not in term]
    order = np.argsort(bags[0].idf[[terms[word] for word in words]], kind="stable")
    return " ".join(words[place] for place in order[:EXAMPLE_WORDS])
