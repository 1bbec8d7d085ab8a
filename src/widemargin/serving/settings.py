"""What a user can ask of the service, and its fixed limits."""

import ipaddress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from cyclopts import Parameter

MOST_BYTES = 2**25  # of a request's body
MOST_ROWS = 10_000  # in a request
MOST_EXPLAINED_ROWS = 1000  # in a request that asks for reasons
MOST_HELD_BYTES = 2**27  # of the bodies of all requests in a worker
MOST_REQUESTS = 512  # being answered by a worker
MOST_JOBS = 64  # long ones, of those
MOST_READERS = 8  # of pages, waiting for a worker
BODY_SECONDS = 60.0  # for a request's body to arrive
LOCK_SECONDS = 5.0  # that a request waits for a locked log


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to serve.

    Parameters
    ----------
    host
        The address to listen on: 127.0.0.1 by default. Any but loopback needs a token.
    port
        8000 by default.
    token
        Required of every request but those for health, as `Authorization: Bearer TOKEN`.
    workers
        Processes; 1 by default.
    name
        The model's name in the Open Inference routes; by default, its file's without the ending.
    challenger
        A second model file to test against the first. Move it over the first to promote it.
    share
        The share of units that the challenger answers; 0.1 by default.
    shadow
        Score every request with both models, and answer with the first.
    salt
        Another begins a new test, with another split of the units.
    log
        The SQLite file of predictions and feedback: experiment.sqlite by default.
    no_log
        Keep no log, and take no feedback.
    log_rows
        The latest predictions to keep, and as many outcomes: 5,000,000 by default.
    store_features
        Also log each row's values.
    """

    host: str = "127.0.0.1"
    port: int = 8000
    token: Annotated[str | None, Parameter(env_var="WIDEMARGIN_TOKEN")] = None
    workers: int = 1
    name: str | None = None
    challenger: Path | None = None
    share: float | None = None
    shadow: Annotated[bool, Parameter(negative=())] = False
    salt: str = ""
    log: Path = Path("experiment.sqlite")
    no_log: Annotated[bool, Parameter(negative=())] = False
    log_rows: int = 5_000_000
    store_features: Annotated[bool, Parameter(negative=())] = False

    def __post_init__(self) -> None:
        """Refuse bad values before any work."""
        split = self.share is not None
        for holds, message in (
            (
                self.token or is_loopback(self.host),
                f"Others can reach {self.host!r}, so give a --token or set WIDEMARGIN_TOKEN",
            ),
            (0 <= self.port < 2**16, "--port must be from 0 to 65535"),
            (self.workers > 0, "--workers must be 1 or more"),
            (self.log_rows >= MOST_ROWS, f"--log-rows must be {MOST_ROWS:,} or more"),
            (self.share is None or 0 < self.share < 1, "--share must lie between 0 and 1"),
            (
                self.challenger or not (split or self.shadow),
                "--share and --shadow need a --challenger",
            ),
            (
                not (split and self.shadow),
                "With --shadow both models see all units, so it has no --share",
            ),
            (not (self.no_log and self.challenger), "A --challenger needs the log"),
        ):
            if not holds:
                raise ValueError(f"{message}.")


def is_loopback(host: str) -> bool:
    """Say whether only this machine can reach an address."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(64)
def is_local_name(host: str) -> bool:
    """Say whether a Host header, which may have a port, names this machine."""
    return is_loopback(urlsplit(f"//{host}").hostname or "")
