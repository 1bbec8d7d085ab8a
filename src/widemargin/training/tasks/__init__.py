"""A task holds all that differs between classification, regression and novelty detection."""

from typing import Any

from sklearn.base import is_outlier_detector, is_regressor

from widemargin.training.tasks.base import Task
from widemargin.training.tasks.classify import Classify
from widemargin.training.tasks.novelty import Novelty
from widemargin.training.tasks.regress import Regress

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classify, Regress, Novelty)}


def task_of(estimator: Any) -> type[Task]:
    """Return the task that a fitted estimator performs."""
    if is_regressor(estimator):
        return Regress
    return Novelty if is_outlier_detector(estimator) else Classify
