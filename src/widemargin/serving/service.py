"""The models of a running service: who answers a unit, what is logged, and when they change."""

import contextlib
import hashlib
import json
import logging
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from widemargin.experiments.experiment import ARMS
from widemargin.experiments.log import ExperimentLog, Trial
from widemargin.readers.labels import respell
from widemargin.serving.metrics import Metrics
from widemargin.serving.models import Outputs, ServedModel, file_stamp
from widemargin.serving.settings import Settings

USUAL_SHARE = 0.1
logger = logging.getLogger("uvicorn.error")


@dataclass(frozen=True)
class Query:
    """What a request asks for, in either protocol."""

    rows: Sequence[Any]
    unit: str | None = None


@dataclass(frozen=True)
class Deployment:
    """The models that serve together. A request keeps the deployment that it began with."""

    models: list[ServedModel]  # the current one, and any challenger
    trial: Trial
    test: int | None  # its number in the log, if it is logged
    logged_as: list[dict[str, str]]  # by model: each class in the spelling that they share

    @property
    def current(self) -> ServedModel:
        """The model that answers unless the challenger does."""
        return self.models[0]

    def seconds(self, query: Query) -> float:
        """Estimate how long the models take over a query."""
        return sum(model.row_seconds for model in self.models) * (1 + len(query.rows) / 10)


@dataclass(frozen=True)
class Reply:
    """What a request gets."""

    ids: list[str]
    outputs: Outputs
    model: ServedModel
    arm: str


class Service:
    """One in each worker process."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.settings, self.name, self.metrics = settings, settings.name or path.stem, Metrics()
        self._paths, self._refused = [path, *filter(None, [settings.challenger])], dict[Path, Any]()
        models = [ServedModel(each) for each in self._paths]
        self.log = None
        if not settings.no_log and models[0].classes:
            self.log = ExperimentLog(settings.log, writing=True, kept_rows=settings.log_rows)
        self.deployment = self._deploy(models)

    def predict(self, query: Query) -> Reply:
        """A request without a unit is a unit of its own."""
        deployment, rows, unit = self.deployment, query.rows, query.unit or None
        key = secrets.randbits(63) if unit is None else self._key(deployment.trial, unit)
        arm = int(key < deployment.trial.share * 2**63)
        result = deployment.models[arm].answer(rows)
        if self.log is None or deployment.test is None:
            ids = [secrets.token_hex(8) for _ in rows]
        else:
            labels = map(deployment.logged_as[arm].get, result["label"])
            entries = zip(
                labels,
                self._shadow(deployment, rows),
                self._features(deployment.models[arm], rows),
                strict=True,
            )
            ids = self.log.add_predictions(deployment.test, key, arm, list(entries))
        self.metrics.count_rows(ARMS[arm], deployment.models[arm].version, len(rows))
        return Reply(ids, result, deployment.models[arm], ARMS[arm])

    def record_outcomes(self, outcomes: Sequence[tuple[str, str]]) -> list[str]:
        """Log predictions' ids with their true labels, and return what became of each."""
        assert self.log is not None
        results = self.log.add_outcomes(outcomes)
        for result in results:
            self.metrics.feedback.labels(result).inc()
        return results

    def close(self) -> None:
        """Release the log."""
        if self.log:
            self.log.close()

    def refresh(self) -> None:
        """Take up each file that has changed. One that cannot be used leaves its model serving."""
        for place, path in enumerate(self._paths):
            models, now = list(self.deployment.models), None
            with contextlib.suppress(OSError):
                now = file_stamp(path.stat())
            if now in (None, models[place].stamp, self._refused.get(path)):
                continue
            try:
                models[place] = ServedModel(path)
                self.deployment = self._deploy(models)
            except Exception as error:  # whatever is wrong with it, the service goes on
                self._refused[path] = now
                self.metrics.reloads.labels("refused").inc()
                logger.error(
                    "Still serving version %s: %s", self.deployment.models[place].version, error
                )
            else:
                self.metrics.reloads.labels("loaded").inc()
                logger.info("Serving version %s of %s", models[place].version, path)

    def _deploy(self, models: list[ServedModel]) -> Deployment:
        settings, (current, *others) = self.settings, models
        spelt = [respell(model.classes, current.classes) for model in models]
        if others and not set(spelt[0]) & set(spelt[1]):
            raise ValueError("An A/B test needs two classifiers with classes in common.")
        share = (settings.share or USUAL_SHARE) if others and not settings.shadow else 0.0
        trial = Trial(
            current.version,
            others[0].version if others else "",
            share,
            settings.shadow,
            list(dict.fromkeys(spelt[0] + spelt[-1])),
            current.predictor.schema.target or "label",
        )
        test = self.log.begin(trial) if self.log and current.classes else None
        spellings = [
            dict(zip(m.classes, own, strict=True)) for m, own in zip(models, spelt, strict=True)
        ]
        return Deployment(models, trial, test, spellings)

    def _key(self, trial: Trial, unit: str) -> int:
        """The models' versions are part of the salt, so that each test splits the units anew."""
        text = f"{self.settings.salt}\0{trial.current}\0{trial.challenger}\0{unit}"
        return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:8]) >> 1

    def _shadow(self, deployment: Deployment, rows: Sequence[Any]) -> list[str | None]:
        if deployment.trial.shadow:
            with contextlib.suppress(ValueError):  # its trouble is not the caller's
                return list(
                    map(deployment.logged_as[1].get, deployment.models[1].answer(rows)["label"])
                )
        return [None] * len(rows)

    def _features(self, model: ServedModel, rows: Sequence[Any]) -> list[str | None]:
        if not self.settings.store_features:
            return [None] * len(rows)
        return [json.dumps(model.reader.as_record(row)) for row in rows]
