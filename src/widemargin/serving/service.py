"""One worker's state: the model files that it follows, its log, and what has gone wrong."""

import hashlib
import logging
import os
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from widemargin.experiments.design import Design
from widemargin.experiments.experiment import Experiment
from widemargin.experiments.log import LogBusy, LogWriter
from widemargin.experiments.reading import LogReader, open_log
from widemargin.experiments.schema import LogError, NotFound
from widemargin.features.profile import Change
from widemargin.serving.deployment import Deployment, Reply, further_columns, shared_spellings
from widemargin.serving.metrics import Metrics
from widemargin.serving.models import ModelFile, ServedModel
from widemargin.serving.settings import Settings

USUAL_SHARE = 0.1
INPUT_SECONDS = 5.0  # between tests of the latest rows, each of which takes a few milliseconds
logger = logging.getLogger("uvicorn.error")


class Service:
    """Serves a model file and any challenger's, and follows both as they change.

    Attributes
    ----------
    deployment : Deployment
        The models that answer now. It is replaced whole, between requests.
    latest_errors : dict
        The message of the last failed request and of the challenger's last failure. They may
        quote a row, so they stay out of the log.
    """

    def __init__(self, path: Path, settings: Settings) -> None:
        self.settings, self.name, self.metrics = settings, settings.name or path.stem, Metrics()
        self.latest_errors: dict[str, str] = {}
        self._failed_requests, self._failed_lock = Counter[int](), threading.Lock()
        self._input_tested, self._input_lock = time.monotonic(), threading.Lock()
        self._identity = settings.name or self._logged_name(path)
        self._current = ModelFile(path, ServedModel(path))
        self._challenger = self._open_challenger(settings.challenger)
        self.deployment, self._pairing_warning = self._deploy()
        self.log = None
        if not settings.no_log:
            self.log = LogWriter(settings.log, self.deployment.design, settings.log_rows)

    @property
    def fault(self) -> str | None:
        """Why predictions cannot be answered now, if they cannot."""
        return self.log.fault if self.log else None

    @property
    def warnings(self) -> list[str]:
        """What is amiss with the model files now."""
        refusals = [file.refusal for file in (self._current, self._challenger) if file]
        return list(filter(None, [*refusals, self._pairing_warning]))

    @property
    def unlogged_failures(self) -> dict[int, int]:
        """The counts of failed requests, by HTTP status, that the log does not have."""
        with self._failed_lock:
            return dict(self._failed_requests)

    def input_changes(self) -> list[Change]:
        """Test this worker's latest rows against the current model's training data."""
        with self._input_lock:
            changes = self.deployment.current.watch.changes()
            self.metrics.set_changes(changes)
            self._input_tested = time.monotonic()
        return changes

    def record(self, reply: Reply) -> Reply:
        """Log and count an answer, and give its rows their ids."""
        rows = len(reply.entries)
        if self.log is None:
            reply.ids = [secrets.token_hex(8) for _ in range(rows)]
        else:
            reply.ids = self.log.add_predictions(
                reply.design, reply.unit, reply.assigned, reply.entries
            )
        self.metrics.count_rows(reply.arm, reply.model.version, rows)
        if reply.challenger_error is not None:
            if "challenger" not in self.latest_errors:
                logger.warning("The challenger failed: %r", reply.challenger_error)
            self.latest_errors["challenger"] = str(reply.challenger_error)
            self.metrics.challenger_failures.inc(rows)
        return reply

    def record_outcomes(self, outcomes: Sequence[tuple[str, str]]) -> list[str]:
        """Log predictions' ids with their true labels, and return what became of each."""
        results = self.require_log().add_outcomes(outcomes)
        for result, count in Counter(results).items():
            self.metrics.feedback.labels(result).inc(count)
        return results

    def record_failure(self, status: int, message: str) -> None:
        """Count a failed request for predictions or feedback. The next `refresh` logs it."""
        self.latest_errors["request"] = message
        with self._failed_lock:
            self._failed_requests[status] += 1

    def require_log(self) -> LogWriter:
        """Return the log, for something that cannot be done without it."""
        if self.log is None:
            raise NotFound("This service keeps no log, since it was started with --no-log.")
        return self.log

    def read_experiment(self, test: int | None = None) -> Experiment:
        """Read a test from the log; by default, the one that this service is running."""
        with self._reading(test) as (log, number):
            return log.experiment(number)

    def read_history(self, test: int | None = None) -> tuple[Experiment, list[Experiment]]:
        """Read a test as `read_experiment` does, and with it all of the log's tests."""
        with self._reading(test) as (log, number):
            experiments = log.experiments()
        return experiments[number], list(experiments.values())

    @contextmanager
    def _reading(self, test: int | None) -> Iterator[tuple[LogReader, int]]:
        self.require_log()
        design = self.deployment.design  # before the snapshot, which a later one would not be in
        self._check_in()
        with open_log(self.settings.log) as log:
            number = log.number_of(design) if test is None else test
            if number is None and self.fault:
                raise LogError(self.fault)
            if number is None:  # the check-in met another write
                raise LogBusy("The running test is not in the log yet.")
            if number not in log.designs:
                raise NotFound(f"The log has no test {number}.")
            yield log, number

    def refresh(self) -> None:
        """Take up each model file that has changed, and bring the log up to date."""
        # The challenger is looked at first: if it has been moved over the current model, which
        # promotes it, then the second look sees that too.
        files = filter(None, [self._challenger, self._current])
        if [file for file in files if self._refresh_file(file)]:
            try:
                self.deployment, self._pairing_warning = self._deploy()
            except ValueError as error:
                self.deployment = self._deployment(None)
                self._pairing_warning = f"The challenger is set aside. {error}"
                logger.error(self._pairing_warning)
        self._check_in()
        if self.settings.workers > 1 and time.monotonic() > self._input_tested + INPUT_SECONDS:
            self.input_changes()  # for whichever worker is asked for the metrics

    def close(self) -> None:
        """Release the log."""
        if self.log:
            self._check_in()
            self.log.close()

    def _refresh_file(self, file: ModelFile) -> bool:
        if (result := file.refresh()) in ("loaded", "refused"):
            self.metrics.reloads.labels(result).inc()
        if result == "refused":
            logger.error(file.refusal)
        elif result == "loaded":
            logger.info("Serving version %s of %s", file.model and file.model.version, file.path)
        if result in ("loaded", "removed"):
            self.latest_errors.pop("challenger", None)
        return result in ("loaded", "removed")

    def _check_in(self) -> None:
        if self.log is None:
            return
        with self._failed_lock:
            failures, self._failed_requests = self._failed_requests, Counter()
        try:
            self.log.check_in(self.deployment.design, self.warnings, failures)
        except LogError:  # which shows in `fault`, and is tried again at the next refresh
            with self._failed_lock:
                self._failed_requests += failures

    def _open_challenger(self, path: Path | None) -> ModelFile | None:
        """Load the challenger. Its file may be gone if the log shows that its test was ended."""
        if path is None:
            return None
        if not path.exists() and self.settings.log.exists():
            name, version = self._logged_name(path), self._current_model.version
            with open_log(self.settings.log) as log:
                designs = log.designs.values()
            if any(each.challenger_file == name or each.challenger == version for each in designs):
                return ModelFile(path, None, removable=True)
        return ModelFile(path, ServedModel(path), removable=True)

    @property
    def _current_model(self) -> ServedModel:
        assert self._current.model is not None  # its file is not removable
        return self._current.model

    def _deploy(self) -> tuple[Deployment, str | None]:
        """Pair the files' models, and give any warning. A model is not tested against itself."""
        current = self._current_model
        challenger = self._challenger.model if self._challenger else None
        if challenger is None or challenger.version == current.version:
            return self._deployment(None), None
        return self._deployment(challenger), further_columns(current, challenger)

    def _deployment(self, challenger: ServedModel | None) -> Deployment:
        settings, current = self.settings, self._current_model
        spellings = shared_spellings(current, challenger) if challenger else {}
        splits = challenger is not None and not settings.shadow
        design = Design(
            service=self._identity,
            current=current.version,
            challenger=challenger.version if challenger else "",
            share=(settings.share or USUAL_SHARE) if splits else 0.0,
            shadow=challenger is not None and settings.shadow,
            salt=hashlib.sha256(os.fsencode(settings.salt)).hexdigest()[:12],
            current_file=self._logged_name(current.path),
            challenger_file=self._logged_name(challenger.path) if challenger else None,
            target=current.target,
            classes=list(dict.fromkeys([*current.classes, *spellings.values()])),
            positive=current.positive,
        )
        return Deployment(
            current=current,
            challenger=challenger,
            design=design,
            salt=settings.salt,
            store_features=settings.store_features,
            challenger_classes=spellings,
        )

    def _logged_name(self, path: Path) -> str:
        """Name a file from the log's folder, so that the name outlasts a move of both."""
        try:
            return os.path.relpath(path, self.settings.log.parent)
        except ValueError:  # it is on another drive
            return str(path)
