"""What becomes of an event that is in the feed and not in the inbox."""

from collections.abc import Sequence
from enum import StrEnum

from sursa_inbox.model.scope import Location, Scope, Verdict

TEST_TYPE = "webhook.test"  # the feed has those of every endpoint, and does not mark them as tests


class Fate(StrEnum):
    """The values are the names of a window's counts."""

    KNOWN = "known"
    RECOVERED = "recovered"
    DROPPED = "out_of_scope"
    WITHHELD = "withheld"


def fate_of(
    event_type: str,
    object_type: str,
    said: Location,
    *,
    stored_as_test: bool,
    has_delivery: bool,
    scopes: Sequence[Scope],
    scopes_then: Sequence[Scope],
) -> Fate:
    """`scopes` are the endpoint's now, and `scopes_then` those that it may have had at the event's time."""
    if stored_as_test:
        return Fate.KNOWN
    if event_type == TEST_TYPE:
        return Fate.DROPPED
    if has_delivery:
        return Fate.RECOVERED
    if scopes_then and all(scope.unlimited and scope.takes(event_type) for scope in (*scopes, *scopes_then)):
        return Fate.RECOVERED
    if any(scope.judge(event_type, object_type, said) is Verdict.OUTSIDE for scope in scopes):
        return Fate.DROPPED
    return Fate.WITHHELD
