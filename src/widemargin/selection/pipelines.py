"""A model as its preprocessing and its final step, whether or not it is a Pipeline."""

from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline


def final_step(model: Any) -> Any:
    """Return the estimator at the end of a pipeline, or the model itself."""
    return model.steps[-1][1] if isinstance(model, Pipeline) else model


def prefix(model: Any) -> str:
    """Return what comes before the names of the final step's parameters."""
    return f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""


def early_steps(model: Any) -> list[tuple[str, Any]]:
    """Return the named steps that do something before the final one."""
    steps = model.steps[:-1] if isinstance(model, Pipeline) else []
    return [(name, step) for name, step in steps if step not in (None, "passthrough")]


def layers(model: Any) -> list[Any]:
    """Return the model and all that its pipelines and our wrappers hold, outermost first."""
    inside = final_step(model) if isinstance(model, Pipeline) else getattr(model, "_inside", None)
    return [model] if inside is None else [model, *layers(inside)]


def unwrap(model: Any) -> tuple[list[tuple[str, Any]], Any]:
    """Return the early steps and the innermost estimator, through all layers."""
    found = layers(model)
    return [step for layer in found for step in early_steps(layer)], found[-1]


def resamples(step: Any) -> bool:
    """Say whether a step is one of imbalanced-learn's samplers, which only act in training."""
    return hasattr(step, "fit_resample")


def preprocess(model: Any, X: Any, y: Any) -> tuple[list[tuple[str, Any]], Any, Any]:
    """Fit copies of the early steps. Returns them, and the X and y that they give."""
    steps = [(name, clone(step)) for name, step in early_steps(model)]
    for _, step in steps:
        X, y = step.fit_resample(X, y) if resamples(step) else (step.fit_transform(X, y), y)
    return steps, X, y


def transform(steps: list[tuple[str, Any]], X: Any) -> Any:
    """Pass new rows through fitted steps."""
    for _, step in steps:
        X = X if resamples(step) else step.transform(X)
    return X
