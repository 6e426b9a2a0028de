"""How far a comparison of the feed with the inbox has come. It holds no event, so it can be passed on."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, Self

from sursa_inbox.model.recovery.paging import Trail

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

    def holds(self, moment: datetime) -> bool:
        return self.start <= moment < self.end

    def meets(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


@dataclass(frozen=True)
class Comparison:
    """The feed's events are looked up in the inbox, and then the inbox's deliveries in the feed.

    The stage "changes" may come first. It looks through the feed for events about the endpoint.
    """

    spans: tuple[Span, ...]  # of `created_at`, oldest first
    arrivals: tuple[Span, ...]  # of `received_at`: the deliveries that are still to be looked up
    stage: Literal["changes", "feed", "arrivals", "done"] = "feed"
    cursor: str | None = None
    trail: Trail = field(default_factory=Trail)
    changes: tuple[datetime, ...] = ()  # of the endpoint, which recovery has yet to see

    def holds(self, moment: datetime) -> bool:
        return any(span.holds(moment) for span in self.spans)
