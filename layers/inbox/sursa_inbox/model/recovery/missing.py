"""What becomes of an event that is in the feed and not in the inbox."""

from collections.abc import Sequence
from enum import StrEnum

from sursa_inbox.model.endpoint.scope import Location, Scope, Verdict

# The feed has every endpoint's tests, and does not mark them. Their type is a guess, and their object is not.
WEBHOOK, TEST_TYPE = "webhook", "webhook.test"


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
    has_delivery: bool,
    scopes: Sequence[Scope],
    scopes_then: Sequence[Scope],
) -> Fate:
    """`scopes` are the endpoint's now, and `scopes_then` those that it may have had at the event's time."""
    if event_type == TEST_TYPE or (object_type.lower() == WEBHOOK and not has_delivery):
        return Fate.DROPPED
    if has_delivery:
        return Fate.RECOVERED
    if scopes_then and all(scope.unlimited and scope.takes(event_type) for scope in (*scopes, *scopes_then)):
        return Fate.RECOVERED
    if any(scope.judge(event_type, object_type, said) is Verdict.OUTSIDE for scope in scopes):
        return Fate.DROPPED
    return Fate.WITHHELD


def may_be_meant(event_type: str, object_type: str, said: Location, scopes: Sequence[Scope]) -> bool:
    """Whether an event with no delivery is within any of these scopes."""
    return event_type != TEST_TYPE and any(
        scope.judge(event_type, object_type, said) is not Verdict.OUTSIDE for scope in scopes
    )
