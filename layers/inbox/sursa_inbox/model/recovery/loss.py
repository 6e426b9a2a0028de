"""An event that may have been lost, and an operator's acceptance of losses."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from sursa_inbox.model.events.stored_event import event_sort
from sursa_inbox.model.recovery.comparison import Span
from sursa_inbox.model.recovery.coverage import BlindReason


@dataclass(frozen=True)
class Loss:
    """It outlasts the feed, the event's own row and the evidence. The id and type are in their stored form."""

    id: str
    type: str
    created_at: datetime
    partition: str
    reason: BlindReason

    @property
    def event_key(self) -> tuple[str, str]:
        return self.partition, event_sort(self.id)


@dataclass(frozen=True)
class Acceptance:
    """Of the events named, or of all that was lost in a span, its receipts included."""

    id: str
    at: datetime
    who: str
    reason: str
    span: Span  # with `events`, from the first of them to the last
    events: tuple[str, ...] = ()

    def covers(self, event_id: str, created_at: datetime) -> bool:
        return event_id in self.events if self.events else self.span.holds(created_at)


def not_accepted(span: Span, acceptances: Iterable[Acceptance]) -> list[Span]:
    """The parts of the span that no acceptance of a whole span covers."""
    parts = [span]
    for cut in (each.span for each in acceptances if not each.events):
        sides = (
            (Span(part.start, min(part.end, cut.start)), Span(max(part.start, cut.end), part.end))
            for part in parts
        )
        parts = [side for pair in sides for side in pair if side.start < side.end]
    return parts
