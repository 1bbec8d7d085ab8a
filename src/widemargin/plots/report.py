"""One self-contained HTML page on a training run, an evaluation or a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from widemargin import plots
from widemargin.features.examples import Examples
from widemargin.features.fields import Fields
from widemargin.features.handwriting import SIDE
from widemargin.plots.page import Page, Picture
from widemargin.plots.parameters import strongest_features
from widemargin.selection.evaluation import ClassifierEvaluation, Evaluation
from widemargin.selection.pipelines import unwrap
from widemargin.training import summary
from widemargin.training.summary import MOST_LISTED, Listing
from widemargin.training.trainer import Training


@dataclass(kw_only=True)
class Report(Page):
    """A page about a model."""

    def add_evaluation(self, evaluation: Evaluation, names: Sequence[str], metric: str) -> None:
        """Its verdict, tables and curves."""
        self.lead = summary.verdict(evaluation, names, metric)
        self.listings += summary.listings(evaluation, names)
        if not isinstance(evaluation, ClassifierEvaluation):
            return
        own = partial(plots.confusion, evaluation)
        self.pictures.append(Picture(f"Which classes {names[0]} takes for which.", own))
        mean = " The mean over the classes." * (evaluation.pos_label is None)
        for needs, draw, caption in (
            ("roc_auc", plots.roc, f"What is found against false alarms, at any threshold.{mean}"),
            ("roc_auc", plots.precision_recall, f"Precision as more is found.{mean}"),
            ("brier", plots.reliability, "Trustworthy probabilities lie on the diagonal."),
        ):
            if needs in evaluation.metrics:
                self.pictures.append(Picture(caption, partial(draw, evaluation, names=names)))

    def add_mistakes(self, evaluation: Any, fields: Fields) -> None:
        """Of a model of handwriting, from the rows that were evaluated."""
        if "accuracy" in evaluation.metrics and evaluation.metrics["accuracy"].value < 1:
            draw = partial(plots.mistakes, evaluation, fields.vectors.reshape(-1, SIDE, SIDE))
            caption = "As the model sees them, the most confident first."
            self.pictures.insert(0, Picture(caption, draw, wide=True))

    def add_weights(self, model: Any) -> None:
        """Of a linear model."""
        steps, svm = unwrap(model)
        if not hasattr(svm, "coef_") or any(getattr(step, "n_vectors_", 0) for _, step in steps):
            return
        caption = "The largest weights, on the scaled features."
        self.pictures.append(Picture(caption, partial(plots.features, model)))
        by_class = list(strongest_features(model).items())[:MOST_LISTED]
        rows = [[str(label), ", ".join(name for name, _ in found)] for label, found in by_class]
        self.listings.append(Listing("What speaks for each class", ["", "Strongest first"], rows))


def training_report(name: str, examples: Examples, training: Training) -> Report:
    """`name` is that of the data."""
    facts = summary.describe_data(examples) | summary.describe_training(training)
    report = Report(title=f"A model of {name}", facts=facts, warnings=examples.notes)
    if training.evaluation is not None:
        report.add_evaluation(training.evaluation, training.task.names, training.task.metric)
        if examples.schema.handwriting and training.held:
            report.add_mistakes(training.evaluation, examples.X[training.held.rows])
    for kernel, tuning in training.tunings.items():
        if len(tuning.candidates) > 1 and (kernel != "linear" or len(training.tunings) == 1):
            caption = f"The {summary.title_of(training.task.search_metric)} of the {kernel} kernel."
            report.pictures.append(Picture(caption, partial(plots.heat_map, tuning)))
    report.add_weights(training.model)
    if hasattr(svm := unwrap(training.model)[1], "history_"):
        report.pictures.append(Picture("The final fit.", partial(plots.history, svm)))
    if hasattr(svm, "margin_"):  # the examples have been through the model's first step
        names = examples.schema.column_names[:2]
        draw = partial(plots.boundary, training.model[1:], examples.X, examples.y, names=names)
        report.pictures.append(Picture("The final model on its training rows.", draw, wide=True))
    return report
