"""The objects with new events. Each event is read, offered to its consumers, and filed with what came of that."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sursa_inbox.model.messages import Notice
from sursa_inbox.scheduler import tuning
from sursa_inbox.scheduler.instructions import FileEvent, ReadObjects, Send
from sursa_inbox.scheduler.moment import Moment
from sursa_inbox.scheduler.news import EventRead, ObjectDone

READ_TOGETHER = 10


@dataclass(slots=True)
class _Event:
    handle: Any
    read_at: datetime
    has_more: bool
    awaited: set[str]  # the consumers that have taken an offer, and whose calls have not ended
    others_wait_since: datetime | None  # when the first consumer was done with it
    ended: list[str] = field(default_factory=list)
    file_by: datetime | None = None


@dataclass(slots=True)
class _Object:
    since: datetime
    must_read: bool = True
    in_io: bool = False  # it is being read or filed
    event: _Event | None = None
    release_before: datetime | None = None
    receipts: list[str] = field(default_factory=list)
    held_back: timedelta = timedelta()  # how long some consumers have waited for others


class Objects:
    def __init__(self, hops: int) -> None:
        self._hops = hops
        self._objects: dict[str, _Object] = {}
        self.dealt_with: list[str] = []  # the receipts of notices that may be deleted

    @property
    def busy_since(self) -> datetime | None:
        return next((each.since for each in self._objects.values()), None)

    @property
    def in_io(self) -> int:
        return sum(each.event is None for each in self._objects.values())

    def notice(
        self,
        partition: str,
        now: datetime,
        receipt: str | None = None,
        release_before: datetime | None = None,
    ) -> None:
        known = self._objects.setdefault(partition, _Object(now))
        known.must_read, known.release_before = True, release_before or known.release_before
        known.receipts += [receipt] if receipt else []

    def offered(self, news: EventRead, takers: set[str], consumers: int, now: datetime) -> None:
        known = self._objects[news.partition]
        others_wait_since = now if len(takers) < consumers else None
        known.in_io = False
        known.event = _Event(news.handle, now, news.has_more, takers, others_wait_since, file_by=news.file_by)

    def answered(self, partition: str, consumer: str, now: datetime, *, called: bool) -> None:
        """A consumer's call on the event has ended, or it has given the offer back."""
        event = self._objects[partition].event
        assert event is not None
        event.awaited.remove(consumer)
        event.ended += [consumer] if called else []
        event.others_wait_since = event.others_wait_since or now

    def file_by(self, partition: str, consumer: str, due: datetime) -> None:
        """An offer's call has left work, such as a retry, which cannot run until the event is filed."""
        event = known.event if (known := self._objects.get(partition)) else None
        if event and consumer in event.awaited:
            event.file_by = min(due, event.file_by or due)

    def done(self, news: ObjectDone) -> None:
        known = self._objects[news.partition]
        known.in_io, known.must_read = False, known.must_read or news.again
        if not known.must_read:
            self.dealt_with += self._objects.pop(news.partition).receipts

    def plan(self, moment: Moment, *, has_time: bool) -> list[tuple[str, str]]:
        """Returns the partition and the consumer of each offer that is no longer waited for."""
        abandoned, to_read = [], []
        for partition, known in list(self._objects.items()):
            if (event := known.event) and self._is_time_to_file(known, event, moment):
                known.held_back += moment.now - (event.others_wait_since or moment.now)
                known.event, known.in_io = None, True
                abandoned += [(partition, consumer) for consumer in sorted(event.awaited)]
                moment.do(FileEvent(partition, event.handle, tuple(event.ended), has_time))
            elif event or known.in_io:
                continue
            elif has_time:
                to_read.append((partition, known.release_before))
                known.must_read, known.in_io, known.release_before = False, True, None
            else:
                self.dealt_with += self._objects.pop(partition).receipts
                moment.do(Send(Notice(partition, self._hops + 1)))
        for start in range(0, len(to_read), READ_TOGETHER):
            moment.do(ReadObjects(tuple(to_read[start : start + READ_TOGETHER])))
        return abandoned

    def _is_time_to_file(self, known: _Object, event: _Event, moment: Moment) -> bool:
        """A slow call is waited for unless it keeps a later event or a retry waiting."""
        if not event.awaited or (event.file_by and moment.has_come(event.file_by)):
            return True
        if not (event.has_more or known.must_read):
            if known.receipts and moment.has_come(event.read_at + tuning.OVERDUE):
                self.dealt_with += known.receipts  # which frees its FIFO group for the object's next notice
                known.receipts = []
            return False
        if moment.has_come(event.read_at + tuning.LONGEST_OFFER):
            return True
        patience = tuning.HELD_BACK_AT_MOST - known.held_back
        return event.others_wait_since is not None and moment.has_come(event.others_wait_since + patience)
