"""What a test compares, and on which traffic."""

from dataclasses import dataclass, field
from enum import IntEnum
from operator import attrgetter


class Arm(IntEnum):
    """The group that a request was assigned to."""

    CURRENT = 0
    CHALLENGER = 1
    PINNED = 2  # it asked for the current model's version, so it is outside the test


@dataclass(frozen=True, kw_only=True)
class Design:
    """The models of a test and the split between them. One model alone is a test too.

    A change in `service`, `current`, `challenger`, `share`, `shadow` or `salt` begins another
    test. A field is None if the log is from before it was recorded.
    """

    service: str | None  # tells apart the services that share a log
    current: str  # the model's version
    challenger: str = ""  # empty if there is none
    share: float = 0.0  # of the units that the challenger answers
    shadow: bool = False  # whether both models score every request
    salt: str | None = ""  # a digest of the user's
    current_file: str | None = None  # relative to the log
    challenger_file: str | None = None
    target: str = "label"
    classes: list[str] = field(default_factory=list)  # empty if the models predict a number
    positive: str | None = None  # of two classes, the one to find

    def same_test(self, other: "Design") -> bool:
        """Say whether another design continues this one's test.

        What an older log did not record is taken to be the same.
        """
        key = attrgetter("current", "challenger", "share", "shadow")
        salts_agree = None in (self.salt, other.salt) or self.salt == other.salt
        return key(self) == key(other) and salts_agree and self.same_service(other)

    def same_service(self, other: "Design") -> bool:
        """Say whether another test was run by the same service, as far as the log knows."""
        return None in (self.service, other.service) or self.service == other.service
