"""How far a comparison of the feed with the inbox has come. It holds no event, so it can be passed on."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, Self

from sursa_inbox.model.paging import Trail

DAY = timedelta(days=1)


def day_of(moment: datetime) -> date:
    return moment.astimezone(UTC).date()


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def days_between(first: date, last: date) -> list[date]:
    return [first + DAY * number for number in range((last - first).days + 1)]


@dataclass(frozen=True)
class Span:
    """From `start`, and before `end`."""

    start: datetime
    end: datetime

    @classmethod
    def of_day(cls, day: date) -> Self:
        return cls(midnight(day), midnight(day) + DAY)


@dataclass(frozen=True)
class Comparison:
    """First the feed's events are looked up in the inbox, and then the inbox's deliveries in the feed."""

    spans: tuple[Span, ...]  # of `created_at`, oldest first
    arrivals: tuple[Span, ...]  # of `received_at`: the deliveries that are still to be looked up
    stage: Literal["feed", "arrivals", "done"] = "feed"
    cursor: str | None = None
    trail: Trail = field(default_factory=Trail)

    def holds(self, moment: datetime) -> bool:
        return any(span.start <= moment < span.end for span in self.spans)
