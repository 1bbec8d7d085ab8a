"""What an experiment log shows: each arm's quality, their difference, and a verdict."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from widemargin.compute.arrays import Indices
from widemargin.experiments.log import ExperimentLog, Trial
from widemargin.online import sequential
from widemargin.online.monitor import Monitor
from widemargin.readers.names import listing
from widemargin.selection.intervals import Estimate
from widemargin.training.summary import Listing, describe_stream

ARMS = ("current", "challenger")
_OUTCOME = np.dtype([(name, np.int64) for name in ("unit", "arm", "truth", "label", "shadow")])


@dataclass(frozen=True)
class Experiment:
    """One test of a log."""

    number: int
    tests: dict[int, Trial]  # all of the log's
    served: list[tuple[int, int]]  # by arm: predictions and units
    outcomes: np.ndarray  # in order of arrival; units count from 0, and labels are places
    labels: list[str]  # the models' classes, and then any other true labels

    @classmethod
    def read(cls, path: Path, number: int | None = None) -> Self:
        """By default, the test that was served last."""
        with closing(ExperimentLog(path)) as log:
            tests = log.tests()
            number = next(reversed(tests), 0) if number is None else number
            if number not in tests:
                raise ValueError(
                    f"{path} has no test {number}, only {listing(sorted(tests)) or 'none'}."
                )
            query = (
                "SELECT count(*), count(DISTINCT unit) FROM predictions WHERE test = ? AND arm = ?"
            )
            served = [log.read(query, number, arm).fetchone() for arm in range(2)]
            places: dict[Any, int] = {label: k for k, label in enumerate(tests[number].classes)}
            query = """SELECT unit, arm, truth, label, shadow_label FROM outcomes
                WHERE test = ? ORDER BY id"""
            rows = (
                (
                    unit,
                    arm,
                    places.setdefault(truth, len(places)),
                    places[label],
                    places.get(other, -1),
                )
                for unit, arm, truth, label, other in log.read(query, number)
            )
            outcomes = np.fromiter(rows, _OUTCOME)
        outcomes["unit"] = np.unique(outcomes["unit"], return_inverse=True)[1]
        return cls(number, tests, served, outcomes, list(places))

    @property
    def trial(self) -> Trial:
        """What was tested."""
        return self.tests[self.number]

    def difference(self, count: int | None = None) -> Estimate:
        """The challenger's accuracy less the current model's, after this many outcomes."""
        rows = self.outcomes[:count]
        if not self.trial.shadow:
            right = (rows["label"] == rows["truth"]) * 1.0
            return sequential.difference_of_arms(rows["unit"], rows["arm"] == 1, right)
        gains = (rows["shadow"] == rows["truth"]) * 1.0 - (rows["label"] == rows["truth"])
        return sequential.paired_difference(rows["unit"], gains)

    @property
    def split_holds(self) -> bool:
        """Whether the units fell into the arms as the share says."""
        (_, kept), (_, chosen) = self.served
        return sequential.split_holds(chosen, kept + chosen, self.trial.share)

    @property
    def verdict(self) -> str:
        """Of the challenger: "better", "worse" or "keep collecting"."""
        _, low, high = self.difference()
        return (
            "keep collecting"
            if low <= 0 <= high or not self.split_holds
            else "better"
            if low > 0
            else "worse"
        )

    @cached_property
    def monitor(self) -> Monitor:
        """Of the answers that were given."""
        monitor = Monitor()
        truth, label = (np.array(self.outcomes[name], np.intp) for name in ("truth", "label"))
        monitor.see(truth, label)
        return monitor

    def arms(self) -> dict[str, dict[str, Any]]:
        """Each one's counts, and its accuracy as a mean over units."""
        found = {}
        for arm, version in enumerate(filter(None, self.trial[:2])):
            rows = (
                self.outcomes if self.trial.shadow else self.outcomes[self.outcomes["arm"] == arm]
            )
            answers: Indices = rows["shadow" if arm and self.trial.shadow else "label"]
            means = sequential.unit_means(rows["unit"], (answers == rows["truth"]) * 1.0)
            predictions, units = self.served[0 if self.trial.shadow else arm]
            found[ARMS[arm]] = {
                "version": version,
                "predictions": predictions,
                "units": units,
                "outcomes": len(rows),
                "units_with_outcomes": len(means),
                "accuracy": float(means.mean()) if len(means) else None,
            }
        return found

    def to_dict(self) -> dict[str, Any]:
        """As JSON values."""
        figures = {"test": self.number, "arms": self.arms(), "notes": self.notes()}
        if not self.trial.challenger:
            return figures | {
                "latest": self.monitor.rolling(len(self.trial.classes)),
                "drifts": self.monitor.drifts,
            }
        return figures | {
            "share": self.trial.share,
            "shadow": self.trial.shadow,
            "split_holds": self.split_holds,
            "difference": self.difference()._asdict(),
            "verdict": self.verdict,
        }

    def notes(self) -> list[str]:
        """What could make the figures mislead."""
        strays, failed = (
            self.labels[len(self.trial.classes) :],
            np.count_nonzero(self.outcomes["shadow"] < 0),
        )
        notes = [f"No model has the class {listing(strays)}; those outcomes are mistakes."] * bool(
            strays
        )
        if self.trial.shadow and failed:
            notes.append(
                f"The challenger could not read {failed:,} rows, which count as its mistakes."
            )
        return notes

    def headline(self) -> str:
        """The verdict in a sentence."""
        if not self.trial.challenger:
            return ""
        if not self.split_holds:
            return (
                "Verdict: keep collecting. The split is not as it was set, so find the cause first."
            )
        lead = self.difference()
        return f"Verdict: {self.verdict}. The challenger's accuracy differs by {lead:+.4f}."

    def facts(self) -> dict[str, str]:
        """For a reader."""
        trial, facts = self.trial, {"Test": f"{self.number} of {len(self.tests)}"}
        if not trial.challenger:
            some = len(self.outcomes) > 0
            return facts | (
                describe_stream(self.monitor, len(trial.classes), 1)
                if some
                else {"Scored": "no feedback yet"}
            )
        if trial.shadow:
            return facts | {
                "Split": "none: both models score every request, and the current one answers"
            }
        (_, kept), (_, chosen) = self.served
        state = "as expected" if self.split_holds else "NOT as expected"
        got = f"{chosen / max(kept + chosen, 1):.1%} of {kept + chosen:,} units"
        return facts | {
            "Split": f"{got} got the challenger, for a share of {trial.share:g}: {state}"
        }

    def listings(self) -> list[Listing]:
        """The arms, and the log's other tests."""
        rows = [
            [
                name,
                version,
                *(f"{count:,}" for count in counts),
                "" if accuracy is None else f"{accuracy:.4f}",
            ]
            for name, (version, *counts, accuracy) in (
                (k, v.values()) for k, v in self.arms().items()
            )
        ]
        header = [
            "",
            "Version",
            "Predictions",
            "Units",
            "Outcomes",
            "Units with outcomes",
            "Accuracy",
        ]
        remark = "Accuracy is the mean over units."
        remark += " The 95% interval of the difference holds however often you look." * (
            len(rows) > 1
        )
        others = [
            [
                str(number),
                trial.current,
                trial.challenger,
                "shadow" if trial.shadow else f"{trial.share:g}",
            ]
            for number, trial in reversed(self.tests.items())
            if number != self.number
        ]
        earlier = Listing("Other tests", ["", "Current", "Challenger", "Share"], others[:20])
        return [Listing("Arms", header, rows, remark), *[earlier] * bool(others)]


def labelled_lines(path: Path) -> Iterator[bytes]:
    """As JSON Lines, each stored row that has an outcome, under the label's name in training."""
    with closing(ExperimentLog(path)) as log:
        query = """SELECT features, target, truth FROM outcomes JOIN tests ON tests.id = test
            WHERE features IS NOT NULL ORDER BY outcomes.id"""
        line = None
        for features, target, truth in log.read(query):
            yield (line := json.dumps(json.loads(features) | {target: truth}).encode() + b"\n")
    if line is None:
        raise ValueError(f"{path} holds no features with an outcome. Serve with --store-features.")
