"""Find out which columns any fitted model reads."""

from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.features.schema import Schema
from widemargin.features.table_encoder import TableEncoder
from widemargin.selection.pipelines import early_steps, final_step, unwrap


def schema_of(model: Any) -> Schema:
    """Return the model's own schema or, if it was fitted in Python, one of its fitted columns."""
    steps, estimator = early_steps(model), final_step(model)
    if steps and isinstance(steps[0][1], Schema):
        return steps[0][1]
    spellings = [str(label) for label in getattr(estimator, "classes_", ())]
    if steps and isinstance(steps[0][1], TableEncoder):
        return replace(steps[0][1].schema_, spellings=spellings)
    if getattr(unwrap(model)[1], "kernel", None) == "precomputed":
        raise ValueError("A model with a precomputed kernel cannot read rows of features.")
    first = steps[0][1] if steps else estimator
    width, names = first.n_features_in_, getattr(first, "feature_names_in_", None)
    schema = Schema(np.arange(width), width, None if names is None else names.tolist())
    schema.spellings = spellings
    schema.sparse = width > 1000 and names is None and not unwrap(model)[0]
    return schema


def after_schema(steps: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Return the steps that take the rows which the model's schema has parsed."""
    if steps and isinstance(steps[0][1], TableEncoder):
        return [(steps[0][0], steps[0][1].encoder_), *steps[1:]]
    return steps[1:] if steps and isinstance(steps[0][1], Schema) else steps
