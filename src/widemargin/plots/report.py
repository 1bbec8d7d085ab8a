"""One self-contained HTML page on a training run, an evaluation or a comparison."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure

from widemargin import plots
from widemargin.features.examples import Examples
from widemargin.features.fields import Fields
from widemargin.features.handwriting import SIDE
from widemargin.plots.parameters import strongest_features
from widemargin.selection.evaluation import ClassifierEvaluation, Evaluation
from widemargin.selection.pipelines import unwrap
from widemargin.storage.atomic import replacing
from widemargin.training import summary
from widemargin.training.summary import MOST_LISTED, Listing
from widemargin.training.trainer import Training


@dataclass(frozen=True)
class Picture:
    """A drawing, and what to see in it."""

    caption: str
    draw: Callable[..., Any]  # takes `ax`
    wide: bool = False

    @property
    def source(self) -> str:
        """As a data URI. Its text stays text, so that the browser draws any script."""
        figure, svg = (
            Figure((9, 5) if self.wide else (4.9, 4.1), layout="constrained"),
            io.BytesIO(),
        )
        with (
            mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            self.draw(ax=figure.subplots())
            figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
        return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


@dataclass
class Report:
    """What a page holds."""

    title: str
    facts: Mapping[str, str]
    notes: Sequence[str]
    verdict: str = ""
    listings: list[Listing] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)

    def add_evaluation(self, evaluation: Evaluation, names: Sequence[str], metric: str) -> None:
        """Its verdict, tables and curves."""
        self.verdict = summary.verdict(evaluation, names, metric)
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

    def html(self) -> bytes:
        """Every value in it is escaped."""
        source = files("widemargin.plots").joinpath("page.html").read_text("utf-8")
        template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
        return str(template.render(report=self)).encode(errors="replace")

    def write(self, path: Path) -> None:
        """Atomically."""
        with replacing(path) as file:
            file.write(self.html())


def training_report(name: str, examples: Examples, training: Training) -> Report:
    """`name` is that of the data."""
    facts = summary.describe_data(examples) | summary.describe_training(training)
    report = Report(f"A model of {name}", facts, examples.notes)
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
