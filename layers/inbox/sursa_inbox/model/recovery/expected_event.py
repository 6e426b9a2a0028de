"""Events about the endpoint that have a known cause: a call by the inbox, or a pause that it saw."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

CLOCK_SKEW = timedelta(seconds=5)  # with more, the event counts as a change, which errs on the safe side


@dataclass(frozen=True)
class ExpectedEvent:
    """It explains one event at most, so that a disabling cannot hide beside it."""

    name: str
    start: datetime
    end: datetime
    event_id: str | None = None  # the one that it has explained


def explanation(
    expected: Iterable[ExpectedEvent], event_id: str, created_at: datetime
) -> ExpectedEvent | None:
    fitting = (
        each
        for each in expected
        if each.event_id in (None, event_id)
        and each.start - CLOCK_SKEW <= created_at <= each.end + CLOCK_SKEW
    )
    return min(
        fitting, key=lambda each: (each.event_id is None, each.end - each.start, each.end), default=None
    )
