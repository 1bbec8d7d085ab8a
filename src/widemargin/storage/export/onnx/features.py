"""A model's inputs and preprocessing in a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import Normalizer

from widemargin.features.encoder import Encoder
from widemargin.features.kinds import CATEGORY, DATE, NUMBER, TEXT
from widemargin.features.metric.transformer import LearnedMetric
from widemargin.features.schema import Schema
from widemargin.online.learners import COSINE_TERMS, FURTHEST
from widemargin.storage.export.online import OnlineFeatures
from widemargin.storage.export.onnx.graph import Graph, Tensor, piecewise_linear, side_by_side
from widemargin.storage.export.onnx.strings import (
    SparseBlock,
    bags_of_terms,
    date_parts,
    level_keys,
    level_table,
)
from widemargin.storage.export.scaling import affine_map


@dataclass(frozen=True)
class Features:
    """Dense features, followed by any bags of terms."""

    dense: Tensor  # [row, feature]; it may have no columns
    bags: Sequence[SparseBlock] = ()

    def times(self, matrix: Any) -> Tensor:
        """Multiply by a matrix that has a row for each feature."""
        first = len(matrix) - sum(bag.width for bag in self.bags)
        sums = self.dense @ matrix[:first] if first else self.dense.filled(matrix.shape[1])
        for bag in self.bags:
            own = sums.graph("Gather", matrix[first : (first := first + bag.width)], bag.columns)
            terms, rows = own * bag.values("Unsqueeze", [1]), bag.rows("Unsqueeze", [1])
            sums = sums("ScatterElements", rows("Expand", terms("Shape")), terms, reduction="add")
        return sums

    def as_matrix(self) -> Tensor:
        """Return all features as one dense matrix."""
        blocks = [self.dense]
        for bag in self.bags:
            places = side_by_side([each("Unsqueeze", [1]) for each in (bag.rows, bag.columns)])
            blocks.append(self.dense.filled(bag.width)("ScatterND", places, bag.values))
        return side_by_side(blocks)


@dataclass(frozen=True)
class _Fields:
    """The parsed columns, as `Schema` gives them."""

    numbers: Tensor
    keys: Tensor | None = None  # [row, category]
    aliases: Sequence[Mapping[str, str]] = ()
    texts: Sequence[Tensor] = ()

    def level_places(self, category: int, levels: Mapping[str, int], unseen: int) -> Tensor:
        assert self.keys is not None
        table = level_table(levels, self.aliases[category])
        return self.keys.columns([category]).look_up(table, unseen)


def add_features(graph: Graph, schema: Schema, steps: Sequence[Any], dtype: Any) -> Features:
    """Declare the inputs, whose numbers are of this type, and apply the fitted steps."""
    if schema.handwriting or schema.embedder:
        part = "pictures, which ONNX cannot decode" if schema.handwriting else "embeddings"
        raise ValueError(f"Cannot export a model that reads {part}.")
    fields = _inputs(graph, schema, dtype)
    features = Features(fields.numbers)
    for step in steps:
        if isinstance(step, Encoder):
            features = _encoded(step, fields)
        elif isinstance(step, LearnedMetric):
            features = Features(_mapped(step, fields))
        else:
            features = Features(_transformed(step, features.as_matrix()))
        fields = _Fields(features.as_matrix() if step is not steps[-1] else features.dense)
    return features


def _inputs(graph: Graph, schema: Schema, dtype: Any) -> _Fields:
    if schema.kinds is None:
        indexed = schema.first_index is not None
        X = graph.take("X", dtype, schema.width if indexed else len(schema.features)).cast()
        return _Fields(X.columns(schema.features) if indexed else X)
    columns: dict[str, list[Tensor]] = {NUMBER: [], DATE: [], CATEGORY: [], TEXT: []}
    for name, kind in zip(schema.column_names, schema.kinds, strict=True):
        columns[kind].append(cells := graph.take(name, dtype if kind == NUMBER else object, 1))
    numbers = [each.cast() for each in columns[NUMBER]] + list(map(date_parts, columns[DATE]))
    categories = columns[CATEGORY]
    return _Fields(
        side_by_side(numbers) if numbers else cells.filled(0),
        level_keys(side_by_side(categories)) if categories else None,
        schema.aliases or [],
        columns[TEXT],
    )


def _encoded(encoder: Encoder, fields: _Fields) -> Features:
    X = fields.numbers
    blocks = [X]
    if len(encoder.factors_):
        missing = X("IsNaN")
        X = missing("Where", encoder.fills_, X)
        X = X if encoder.limits_ is None else X.clip(*encoder.limits_)
        blocks = [(X - encoder.offsets_) * encoder.factors_]
        if len(encoder.gaps_):
            blocks.append(missing.cast().columns(encoder.gaps_))
    for category, levels in enumerate(encoder.levels_):
        if levels:
            places = fields.level_places(category, levels, -1)
            blocks.append(places("Equal", sorted(levels.values())).cast())
    by_text = zip(fields.texts, encoder.bags_, strict=True)
    return Features(side_by_side(blocks), [b for each in by_text for b in bags_of_terms(*each)])


def _mapped(metric: LearnedMetric, fields: _Fields) -> Tensor:
    if metric.categories_ and fields.keys is None:
        raise ValueError("Cannot export a LearnedMetric's categories unless `train` fitted it.")
    X, maps, blocks = fields.numbers, metric.numbers_, []
    if len(maps.columns):
        missing = X("IsNaN")
        curves = list(zip(maps.columns.tolist(), maps.knots, maps.values, strict=True))
        images = piecewise_linear(missing("Where", 0.0, X), curves)
        blocks.append(missing.columns(maps.columns)("Where", maps.missing, images))
    for category, table in enumerate(metric.categories_):
        if table.names:
            places = fields.level_places(category, table.levels, len(table.levels))
            blocks.append(X.graph("Gather", table.values, places("Reshape", [-1])))
    return side_by_side(blocks) if blocks else X.filled(1)


def _fourier_features(X: Tensor, frequencies: Any) -> Tensor:
    """Use the online learner's own polynomial for the cosine."""
    turns = (X @ frequencies[:, :-1].T + frequencies[:, -1]) / (2 * np.pi)
    x = 1.0 - (turns - turns("Round"))("Abs") * 4.0
    first, third, fifth = np.sqrt(2 / len(frequencies)) * np.array(COSINE_TERMS)
    features: Tensor = x * (x * x * (x * x * fifth + third) + first)
    return features


def _transformed(step: Any, X: Tensor) -> Tensor:
    if isinstance(step, SimpleImputer) and not step.add_indicator:
        absent = step.missing_values
        missing = X("IsNaN") if np.isnan(absent) else X("Equal", float(absent))
        fills = step.statistics_.astype(np.float64)
        return missing("Where", fills, X).columns(np.flatnonzero(~np.isnan(fills)))
    if isinstance(step, OnlineFeatures):
        X = ((X - step.means) * step.scales).clip(-FURTHEST, FURTHEST)
        return _fourier_features(X, step.frequencies) if len(step.frequencies) else X
    if isinstance(step, Normalizer):
        norms = {"l1": "ReduceL1", "l2": "ReduceL2", "max": "ReduceMax"}
        size = X("Abs")(norms[step.norm], [1])
        return X / (size + size("Equal", 0.0).cast())
    factors, shifts = affine_map(step)
    X = X * factors + shifts
    if getattr(step, "clip", False):
        return X.clip(*map(float, getattr(step, "feature_range", (-1, 1))))
    return X
