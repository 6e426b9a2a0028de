"""What a comparison of the feed with the inbox finds."""

import json
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from sursa_inbox.model.keys import digest
from sursa_inbox.model.recovery.verdict import Standing

DELIVERY_FIELDS = ("sequence", "payload", "test")


class Outcome(StrEnum):
    FINISHED = "finished"  # stored, and no consumer waits for it
    ERASED = "erased"
    TEST = "test"
    OUT_OF_SCOPE = "out_of_scope"
    ON_ITS_WAY = "on_its_way"  # too young to be missed
    WITHHELD = "withheld"
    UNFINISHED = "unfinished"
    MISSING = "missing"
    NOT_IN_FEED = "not_in_feed"
    DIFFERS = "differs"
    ACCEPTED = "accepted"  # missing or withheld, and an operator has accepted the loss


FINDINGS = (
    Outcome.WITHHELD,
    Outcome.UNFINISHED,
    Outcome.MISSING,
    Outcome.NOT_IN_FEED,
    Outcome.DIFFERS,
    Outcome.ACCEPTED,
)
OUTCOMES = {
    Standing.HANDED_OVER: Outcome.FINISHED,
    Standing.ON_ITS_WAY: Outcome.ON_ITS_WAY,
    Standing.MISSED: Outcome.MISSING,
    Standing.POSSIBLE_LOSS: Outcome.WITHHELD,
    Standing.ACCEPTED: Outcome.ACCEPTED,
    Standing.NOT_SENT: Outcome.WITHHELD,
    Standing.OUT_OF_SCOPE: Outcome.OUT_OF_SCOPE,
}
FAILING = (Standing.MISSED, Standing.POSSIBLE_LOSS)
# Unfinished work and blind spans have alarms of their own.
ALARMING = (Outcome.MISSING, Outcome.NOT_IN_FEED, Outcome.DIFFERS)


@dataclass(frozen=True)
class Finding:
    """The id and the type are in their stored form, which is short and plain."""

    kind: Outcome
    id: str
    type: str
    created_at: datetime
    fails: bool = True  # False for an event that Sursa chose not to send, or whose loss is accepted
    consumers: tuple[str, ...] = ()  # those that an unfinished event waits for
    noted: bool = False  # the list of possible losses has it, and says how it stands now


@dataclass(frozen=True)
class Fingerprint:
    """An event's content as JSON, so that spacing, escapes and the order of keys do not count."""

    full: str
    thin: str  # without `data`

    @classmethod
    def of(cls, event: dict[str, Any]) -> "Fingerprint":
        return cls(_hashed(event, *DELIVERY_FIELDS), _hashed(event, "data", *DELIVERY_FIELDS))

    def matches(self, body: bytes, *, from_feed: bool, may_be_thin: bool) -> bool:
        """A forger can write `payload` too, so it counts only if the endpoint may have been thin."""
        stored = json.loads(body)
        thin = "data" not in stored and (from_feed or (may_be_thin and stored.get("payload") == "thin"))
        return _hashed(stored, *DELIVERY_FIELDS) == (self.thin if thin else self.full)


def _hashed(event: dict[str, Any], *left_out: str) -> str:
    text = json.dumps({name: value for name, value in event.items() if name not in left_out})
    return digest(json.dumps(json.loads(text, parse_float=_number), sort_keys=True))[:32]


def _number(text: str) -> float:
    """To JSON, 1.0 and 1 are one number."""
    value = float(text)
    return int(value) if value.is_integer() else value
