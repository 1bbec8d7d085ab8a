"""The report of a training run, an evaluation or a comparison, as one page."""

import math
from collections.abc import Sequence
from functools import partial, singledispatch
from typing import Any

from widemargin import plots
from widemargin.estimators.classifier import Classifier
from widemargin.features.examples import Examples
from widemargin.features.handwriting import SIDE
from widemargin.features.photographs import thumbnails
from widemargin.features.schema import Schema
from widemargin.plots.errors import MOST_CONFUSED
from widemargin.plots.explaining import model_pictures
from widemargin.plots.page import Page, Picture
from widemargin.plots.parameters import strongest_features
from widemargin.readers.files import Records
from widemargin.selection.evaluation import (
    ClassifierEvaluation,
    Evaluation,
    NoveltyEvaluation,
    RegressorEvaluation,
)
from widemargin.selection.metrics import LOSSES
from widemargin.selection.pipelines import unwrap
from widemargin.training import findings, summary
from widemargin.training.judge import Judgement
from widemargin.training.predict import Predictor
from widemargin.training.summary import Listing
from widemargin.training.trainer import Training

FEW_CLASSES = 8  # whose confusion matrix needs no wide picture


def training_report(
    name: str, examples: Examples, training: Training, notes: Sequence[str] = ()
) -> Page:
    """Report on training. `name` is that of the data, and `notes` are those given meanwhile."""
    task, evaluation, svm = training.task, training.evaluation, unwrap(training.model)[1]
    page = Page(
        title=f"A model of {name}",
        lead=f"{findings.purpose(task)} No rows were held out to judge it.",
        warnings=[*examples.notes, *notes],
        facts=summary.describe_data(examples) | summary.describe_training(training),
    )
    if not getattr(svm, "converged_", True):
        page.warnings = [*page.warnings, "The final fit did not converge."]
    if evaluation is not None:
        rows = summary.VALIDATIONS[training.validation]
        quality = findings.quality(evaluation, task.names, task.metric, rows)
        page.lead = f"{findings.purpose(task)} {quality}"
        tables = findings.listings(evaluation, task.names)
        page.listings, page.appendix = tables[:1], tables[1:]
        if examples.schema.handwriting and training.held:
            page.pictures += _mistakes(evaluation, examples.schema, examples.X[training.held.rows])
        page.pictures += evaluation_pictures(evaluation, task.names)
    page.pictures += _searches(training)
    page.pictures += model_pictures(training.model, examples.X)
    page.appendix += _strongest_features(training.model)
    if hasattr(svm, "history_"):
        page.pictures.append(Picture("The final fit.", partial(plots.history, svm)))
    if isinstance(svm, Classifier):  # the examples have been through the model's first step
        names = examples.schema.column_names[:2]
        draw = partial(plots.boundary, training.model[1:], examples.X, examples.y, names=names)
        page.pictures.append(
            Picture("The final model on its training rows.", draw, wide=True, height=460)
        )
    return page


def judgement_report(
    name: str,
    models: Sequence[tuple[str, Any]],
    records: Records,
    judgement: Judgement,
    metric: str,
) -> Page:
    """Report on one model or two, each with its name, on the rows of the data called `name`."""
    names, evaluation = [name for name, _ in models], judgement.evaluation
    first, tables = Predictor.of(models[0][1]), findings.listings(evaluation, names, both=True)
    page = Page(
        title=f"{' against '.join(names)} on {name}",
        lead=f"{findings.purpose(first.task)} {findings.quality(evaluation, names, metric)}",
        warnings=[*records.notes, *judgement.notes],
        listings=tables[:1],
        appendix=tables[1:],
    )
    parsed = first.schema.transform(records)
    if first.schema.handwriting:
        page.pictures += _mistakes(evaluation, first.schema, parsed[judgement.rows])
    page.pictures += evaluation_pictures(evaluation, names)
    second = evaluation.baseline
    if second and "brier" in second.metrics and "brier" not in evaluation.metrics:
        page.pictures += _calibration(evaluation, names)
    if len(names) == 1:
        page.pictures += model_pictures(models[0][1], parsed)
        page.appendix += _strongest_features(models[0][1])
    return page


@singledispatch
def evaluation_pictures(evaluation: Evaluation, names: Sequence[str]) -> list[Picture]:
    """List the pictures that suit an evaluation's task."""
    raise NotImplementedError


@evaluation_pictures.register
def _(evaluation: ClassifierEvaluation, names: Sequence[str]) -> list[Picture]:
    count = len(evaluation.labels)
    confusion = Picture(
        f"Which classes {names[0]} takes for which.",
        partial(plots.confusion, evaluation),
        wide=count > FEW_CLASSES,
        height=420 if count > FEW_CLASSES else 360,
        wide_height=260 + 18 * min(count, MOST_CONFUSED),
    )
    return [confusion, *_curves(evaluation, names)]


@evaluation_pictures.register
def _(evaluation: NoveltyEvaluation, names: Sequence[str]) -> list[Picture]:
    caption = f"Rows to the right of the threshold are called novel by {names[0]}."
    return [
        Picture(caption, partial(plots.novelty_scores, evaluation)),
        *_curves(evaluation, names),
    ]


@evaluation_pictures.register
def _(evaluation: RegressorEvaluation, names: Sequence[str]) -> list[Picture]:
    return [
        Picture(
            f"The predictions of {names[0]}. Perfect ones lie on the diagonal.",
            partial(plots.predicted_against_true, evaluation),
        ),
        Picture(
            "A bend shows something that the model misses, and a funnel errors that grow.",
            partial(plots.residuals, evaluation),
        ),
    ]


def _curves(evaluation: ClassifierEvaluation, names: Sequence[str]) -> list[Picture]:
    label, pictures = evaluation.pos_label, []
    whose = "The mean over the classes." if label is None else f"For the class {label!r}."
    if "roc_auc" in evaluation.metrics:
        for draw, caption in (
            (plots.roc, f"What is found against false alarms, at any threshold. {whose}"),
            (plots.precision_recall, f"Precision as more is found. {whose}"),
        ):
            pictures.append(Picture(caption, partial(draw, evaluation, names=names), height=360))
    return pictures + _calibration(evaluation, names) if "brier" in evaluation.metrics else pictures


def _calibration(evaluation: Any, names: Sequence[str]) -> list[Picture]:
    label = evaluation.pos_label
    whose = "For the likeliest class." if label is None else f"For the class {label!r}."
    return [
        Picture(caption, partial(draw, evaluation, names=names), height=360)
        for draw, caption in (
            (
                plots.reliability,
                f"Trustworthy probabilities have bars that reach the diagonal. {whose}",
            ),
            (plots.coverage, "Each dot is one setting of predict --abstain."),
        )
    ]


def _mistakes(evaluation: Evaluation, schema: Schema, fields: Any) -> list[Picture]:
    if not isinstance(evaluation, ClassifierEvaluation) or not len(evaluation.outcomes.mistakes):
        return []
    vectors, count = fields.vectors, len(evaluation.outcomes.mistakes)
    pictures = thumbnails(vectors) if schema.photographs else vectors.reshape(-1, SIDE, SIDE)
    picture = Picture(
        "Misread pictures as the model sees them, the most confident first.",
        partial(plots.mistakes, evaluation, pictures),
        wide=True,
        height=42 + 86 * min(math.ceil(count / 4), 4),
        wide_height=42 + 86 * min(math.ceil(count / 10), 4),
    )
    return [picture]


def _searches(training: Training) -> list[Picture]:
    """Draw the chosen family's search, and the best of the others that had two parameters."""
    metric, chosen = training.task.search_metric, training.choice
    searched = [each for each in training.tunings.values() if len(each.candidates) > 1]
    own = [each for each in searched if each.family is chosen.family]
    others = [each for each in searched if each not in own and "gamma" in each.best_params_]
    pictures = []
    for tuning in own + sorted(others, key=lambda each: -each.best_score)[:1]:
        if not (varied := [n for n in ("C", "gamma", "epsilon") if n in tuning.best_params_]):
            continue
        fate = "The model is framed." if tuning in own else "It was not chosen."
        caption = f"The {summary.title_of(metric)} of {tuning.family.name} in the search. {fate}"
        up, across = [*varied, ""][:2]
        options: dict[str, Any] = {
            "up": up,
            "across": across,
            "framed": tuning in own,
            "loss": metric in LOSSES,
        }
        pictures.append(Picture(caption, partial(plots.heat_map, tuning, **options)))
    return pictures


def _strongest_features(model: Any) -> list[Listing]:
    """List what speaks for each class, if the model is linear in named features."""
    steps, svm = unwrap(model)
    if not hasattr(svm, "coef_") or any(getattr(step, "n_vectors_", 0) for _, step in steps):
        return []
    rows = [
        [str(label), ", ".join(name for name, _ in found)]
        for label, found in strongest_features(model).items()
    ]
    return [Listing("What speaks for each class, the strongest first", ["", ""], rows)]
