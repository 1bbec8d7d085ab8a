"""The models that serve together, and which of them answers a request."""

import hashlib
import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

from widemargin.experiments.design import Arm, Design
from widemargin.experiments.log import Entry
from widemargin.experiments.schema import NotFound
from widemargin.readers.labels import respell
from widemargin.readers.names import NameIndex, listing
from widemargin.serving.models import Outputs, Query, ServedModel


@dataclass
class Reply:
    """What a request gets, and what the log gets of it."""

    outputs: Outputs
    model: ServedModel  # that answered
    arm: str  # that model's
    design: Design
    unit: int  # as a hash
    assigned: Arm
    entries: Sequence[Entry]
    challenger_error: Exception | None
    ids: list[str] = field(default_factory=list)  # given when it is logged


@dataclass(frozen=True)
class Deployment:
    """The current model and any challenger. A request keeps the deployment that it began with."""

    current: ServedModel
    challenger: ServedModel | None
    design: Design
    salt: str
    store_features: bool
    challenger_classes: dict[str, str]  # each as the current model spells it

    def seconds(self, query: Query) -> float:
        """Estimate how long the models take over a query."""
        seconds = self.current.seconds(query)
        return seconds + self.challenger.seconds(query) if self.challenger else seconds

    def answer(self, query: Query) -> Reply:
        """Answer with the model of the unit's arm. The current one stands in for a failure."""
        unit = self._hash(query.unit) if query.unit else secrets.randbits(63)
        assigned = self._assign(unit, query.version)
        theirs = error = None
        if self.challenger and (assigned == Arm.CHALLENGER or self.design.shadow):
            try:
                theirs = self.challenger.answer(Query(query.rows) if self.design.shadow else query)
            except Exception as failure:  # whatever it is, it is not the caller's trouble
                error = failure
        their_labels = repeat(None) if theirs is None else self._logged(theirs, challenger=True)
        if self.challenger and theirs and assigned == Arm.CHALLENGER:
            model, outputs, arm = self.challenger, theirs, "challenger"
        else:
            model, outputs, arm = self.current, self.current.answer(query), "current"
        if assigned == Arm.CHALLENGER:
            labels, shadow_labels = their_labels, repeat(None)
        else:
            labels, shadow_labels = self._logged(outputs, challenger=False), their_labels
        entries = list(zip(labels, shadow_labels, self._features(model, query.rows), strict=False))
        return Reply(
            outputs=query.shown(outputs),
            model=model,
            arm=arm,
            design=self.design,
            unit=unit,
            assigned=assigned,
            entries=entries,
            challenger_error=error,
        )

    def _assign(self, unit: int, version: str | None) -> Arm:
        if version is None:
            return Arm.CHALLENGER if unit < self.design.share * 2**63 else Arm.CURRENT
        if version != self.current.version:
            raise NotFound("That version of the model is not being served.")
        return Arm.PINNED if self.design.share else Arm.CURRENT

    def _hash(self, unit: str) -> int:
        """Hash a unit with the models' versions, so that each test splits the units anew."""
        text = f"{self.salt}\0{self.design.current}\0{self.design.challenger}\0{unit}"
        return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:8]) >> 1

    def _logged(self, outputs: Outputs, *, challenger: bool) -> Any:
        """Spell a model's labels as the log does."""
        labels = outputs["label"].tolist()
        if not self.design.classes:
            return map(repr, labels)
        return map(self.challenger_classes.get, labels) if challenger else labels

    def _features(self, model: ServedModel, rows: Sequence[Any]) -> list[str | None]:
        if not self.store_features:
            return [None] * len(rows)
        return [json.dumps(model.reader.as_record(row)) for row in rows]


def shared_spellings(current: ServedModel, challenger: ServedModel) -> dict[str, str]:
    """Spell a challenger's classes as the current model does, or refuse to compare the two."""
    spelt = respell(challenger.classes, current.classes)
    if (current.classes or spelt) and not set(current.classes) & set(spelt):
        raise ValueError("An A/B test needs two regressors, or two models with classes in common.")
    return dict(zip(challenger.classes, spelt, strict=True))


def further_columns(current: ServedModel, challenger: ServedModel) -> str | None:
    """Warn of columns that the challenger needs, and that callers may not be sending."""
    known = NameIndex(current.reader.names)
    if further := [name for name in challenger.reader.names if known.find(name) is None]:
        return (
            f"The challenger needs the column {listing(further)}, which the current model does "
            "not. It fails on each request without it."
        )
    return None
