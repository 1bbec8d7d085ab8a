"""A model as its preprocessing and its final step, whether or not it is a Pipeline."""

from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline


def final_step(model: Any) -> Any:
    """The estimator itself."""
    return model.steps[-1][1] if isinstance(model, Pipeline) else model


def prefix(model: Any) -> str:
    """What comes before the names of the final step's parameters."""
    return f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""


def early_steps(model: Any) -> list[tuple[str, Any]]:
    """The named steps that do something before the final one."""
    steps = model.steps[:-1] if isinstance(model, Pipeline) else []
    return [(name, step) for name, step in steps if step not in (None, "passthrough")]


def unwrap(model: Any) -> tuple[list[tuple[str, Any]], Any]:
    """The early steps and the innermost estimator, through any pipelines and our wrappers."""
    inside = final_step(model) if isinstance(model, Pipeline) else getattr(model, "_inside", None)
    if inside is None:
        return [], model
    steps, estimator = unwrap(inside)
    return early_steps(model) + steps, estimator


def resamples(step: Any) -> bool:
    """Whether it is one of imbalanced-learn's samplers, which only act in training."""
    return hasattr(step, "fit_resample")


def preprocess(model: Any, X: Any, y: Any) -> tuple[list[tuple[str, Any]], Any, Any]:
    """Fit copies of the early steps. Returns them, and the X and y that they give."""
    steps = [(name, clone(step)) for name, step in early_steps(model)]
    for _, step in steps:
        X, y = step.fit_resample(X, y) if resamples(step) else (step.fit_transform(X, y), y)
    return steps, X, y


def transform(steps: list[tuple[str, Any]], X: Any) -> Any:
    """New rows through fitted steps."""
    for _, step in steps:
        X = X if resamples(step) else step.transform(X)
    return X
