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
from widemargin.serving.models import Model, Result, stamp
from widemargin.serving.settings import Settings

USUAL_SHARE = 0.1
logger = logging.getLogger("uvicorn.error")


@dataclass(frozen=True)
class Lineup:
    """The models that serve together. A request keeps the line-up that it began with."""

    models: list[Model]  # the current one, and any challenger
    trial: Trial
    test: int | None  # its number in the log, if it is logged
    logged_as: list[dict[str, str]]  # by model: each class in the spelling that they share


@dataclass(frozen=True)
class Reply:
    """What a request gets."""

    ids: list[str]
    result: Result
    model: Model
    arm: str


class Service:
    """One in each worker process."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.settings, self.name, self.metrics = settings, settings.name or path.stem, Metrics()
        self._paths, self._refused = [path, *filter(None, [settings.challenger])], dict[Path, Any]()
        models = [Model(each) for each in self._paths]
        self.log = None
        if not settings.no_log and models[0].classes:
            self.log = ExperimentLog(settings.log, writing=True, kept_rows=settings.log_rows)
        self.lineup = self._line_up(models)

    def predict(self, rows: Sequence[Any], unit: str | None) -> Reply:
        """A request without a unit is a unit of its own."""
        lineup = self.lineup
        key = secrets.randbits(63) if unit is None else self._key(lineup.trial, unit)
        arm = int(key < lineup.trial.share * 2**63)
        result = lineup.models[arm].answer(rows)
        if self.log is None or lineup.test is None:
            ids = [secrets.token_hex(8) for _ in rows]
        else:
            labels = map(lineup.logged_as[arm].get, result.labels)
            entries = zip(
                labels,
                self._shadow(lineup, rows),
                self._features(lineup.models[arm], rows),
                strict=True,
            )
            ids = self.log.add_predictions(lineup.test, key, arm, list(entries))
        self.metrics.count_rows(ARMS[arm], lineup.models[arm].version, len(rows))
        return Reply(ids, result, lineup.models[arm], ARMS[arm])

    def refresh(self) -> None:
        """Take up each file that has changed. One that cannot be used leaves its model serving."""
        for place, path in enumerate(self._paths):
            models, now = list(self.lineup.models), None
            with contextlib.suppress(OSError):
                now = stamp(path.stat())
            if now in (None, models[place].stamp, self._refused.get(path)):
                continue
            try:
                models[place] = Model(path)
                self.lineup = self._line_up(models)
            except Exception as error:  # whatever is wrong with it, the service goes on
                self._refused[path] = now
                self.metrics.reloads.labels("refused").inc()
                logger.error(
                    "Still serving version %s: %s", self.lineup.models[place].version, error
                )
            else:
                self.metrics.reloads.labels("loaded").inc()
                logger.info("Serving version %s of %s", models[place].version, path)

    def _line_up(self, models: list[Model]) -> Lineup:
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
        return Lineup(models, trial, test, spellings)

    def _key(self, trial: Trial, unit: str) -> int:
        """The models' versions are part of the salt, so that each test splits the units anew."""
        text = f"{self.settings.salt}\0{trial.current}\0{trial.challenger}\0{unit}"
        return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:8]) >> 1

    def _shadow(self, lineup: Lineup, rows: Sequence[Any]) -> list[str | None]:
        if lineup.trial.shadow:
            with contextlib.suppress(ValueError):  # its trouble is not the caller's
                return list(map(lineup.logged_as[1].get, lineup.models[1].answer(rows).labels))
        return [None] * len(rows)

    def _features(self, model: Model, rows: Sequence[Any]) -> list[str | None]:
        if not self.settings.store_features:
            return [None] * len(rows)
        return [json.dumps(model.reader.as_record(row)) for row in rows]
