"""How far the feed has been read, and which span of it comes next."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from functools import reduce
from typing import Self

from sursa_inbox.model.endpoint.connection import Connection, Endpoint
from sursa_inbox.model.lease import Leasable
from sursa_inbox.model.recovery.comparison import DAY, Span, midnight
from sursa_inbox.model.recovery.coverage import BlindReason, BlindSpan, Coverage
from sursa_inbox.model.recovery.paging import Bookmark, Trail
from sursa_inbox.model.recovery.ties import MOST_REDELIVERIES, Instant

LEFT_TO_DELIVERIES = timedelta(minutes=15)  # a delivery brings a sequence, and the feed does not
OVERLAP = timedelta(minutes=15)  # for an event that shows up in the feed late
FEED_KEEPS = timedelta(days=30)
MOST_SPANS = 20


@dataclass(frozen=True)
class Window:
    number: int
    start: datetime
    end: datetime
    cursor: str | None = None
    whole: bool = False
    counts: dict[str, int] = field(default_factory=dict)
    listed: int = 0
    last_listed: datetime | None = None
    newest_first: bool = False
    rechecks: bool = False  # it starts early, to look again at what earlier windows have read
    failed_types: frozenset[str] = frozenset()  # a read of such an object has failed an earlier run
    reads_failed: bool = False  # and so an event that the operator trusts was withheld
    by_operator: bool = False
    trusted_from: datetime | None = None  # `--trust-scope`
    trusted_until: datetime | None = None
    trail: Trail = field(default_factory=Trail)
    instant: Instant = field(default_factory=Instant)
    second_reading: bool = False

    def trusts(self, moment: datetime) -> bool:
        start = self.trusted_from
        return start is not None and start.replace(microsecond=0) <= moment <= (
            self.trusted_until or self.end
        )

    def holds(self, moment: datetime) -> bool:
        return self.start <= moment <= self.end

    def with_direction(self, times: list[datetime]) -> Self:
        """Learn the feed's direction from a page's times."""
        if not times:
            return self
        first, last = self.last_listed or times[0], times[-1]
        return replace(
            self, last_listed=last, newest_first=self.newest_first if first == last else first > last
        )

    def rank(self, index: int) -> int:
        """Sorts the page's items oldest first, as far as the listing's order can."""
        return (self.listed + index) * (-1 if self.newest_first else 1)

    def from_the_start(self) -> Self:
        counts = self.counts if self.second_reading else {}
        return replace(
            self, cursor=None, counts=counts, listed=0, last_listed=None, trail=Trail(), instant=Instant()
        )

    def again_from(self, start: datetime) -> Self:
        """Its events must be judged again, and so must earlier ones from `start` on."""
        return replace(self, start=min(self.start, start), second_reading=False).from_the_start()

    def after_page(self, size: int, counts: Counter[str], cursor: str | None) -> Self:
        total = self.counts if self.second_reading else dict(Counter(self.counts) + counts)
        window = replace(self, listed=self.listed + size, counts=total, cursor=cursor)
        if cursor is not None:
            return window
        if window._needs_second_reading():
            return replace(window, second_reading=True).from_the_start()
        return replace(window, whole=True, instant=Instant())

    @property
    def has_unsent(self) -> bool:
        return "withheld" in self.counts or "out_of_scope" in self.counts

    def _needs_second_reading(self) -> bool:
        """Mirrors hear of an unsent event only if its object is stored, which a later page may have done."""
        backwards = self.newest_first and self.trail.pages > 1
        return backwards and self.has_unsent and "recovered" in self.counts and not self.second_reading


@dataclass(frozen=True)
class Gap:
    """A span that had left the feed before it was read."""

    start: datetime
    end: datetime

    @property
    def as_loss(self) -> BlindSpan:
        return BlindSpan(self.start, self.end, BlindReason.UNREAD, withheld=True)


@dataclass(frozen=True)
class Progress(Leasable):
    began: datetime
    checkpoint: datetime
    window: Window | None = None  # being read
    finished: Window | None = None
    gap: Gap | None = None
    problem: str | None = None  # why the last run did not succeed
    not_before: datetime | None = None  # from Sursa's Retry-After
    coverage: Coverage = field(default_factory=Coverage)
    unchecked: tuple[BlindSpan, ...] = ()  # their events have not been judged one by one
    bookmarks: tuple[Bookmark, ...] = ()
    redeliveries: tuple[str, ...] = ()  # ids of deliveries to ask for, since their events are tied
    failing_since: datetime | None = None
    watched_from: datetime | None = None  # later than `began` if 0.1.0 read the feed up to then
    unattended: tuple[Span, ...] = ()  # the daily pass could not run: no admin key in AWS, or no endpoint
    attended_until: datetime | None = None  # when the present unattended span began

    @property
    def watch_began(self) -> datetime:
        """No event from before then is a possible loss."""
        return self.watched_from or self.began

    @property
    def last_look(self) -> datetime:
        return self.coverage.periods[-1].end if self.coverage.periods else self.checkpoint

    @property
    def blind_spans(self) -> list[BlindSpan]:
        return self.coverage.blind_spans(self.watch_began if self.coverage.periods else self.checkpoint)

    @property
    def unnamed_losses(self) -> list[BlindSpan]:
        spans = [each for each in self.unchecked if each.withheld]
        return [*spans, self.gap.as_loss] if self.gap else spans

    def blind_spans_at(self, moment: datetime) -> list[BlindSpan]:
        if moment < self.watch_began.replace(microsecond=0):
            return []
        spans = [each for each in (*self.unchecked, *self.blind_spans) if each.holds(moment)]
        if spans or moment <= self.last_look:
            return spans
        return [BlindSpan(self.last_look, None, BlindReason.UNSEEN)]

    def blind_span_at(self, moment: datetime) -> BlindSpan | None:
        return next(iter(self.blind_spans_at(moment)), None)

    def watching(self, connection: Connection) -> Self:
        """Until there is a look, the stored connection stands for one at the checkpoint."""
        if self.coverage.periods:
            return self
        coverage = self.coverage.seen_live(connection.endpoint_id, connection.current_scope, self.checkpoint)
        return replace(self, coverage=coverage, watched_from=self.checkpoint)

    def seen_live(self, before: Connection, endpoint: Endpoint, now: datetime) -> Self:
        """`before` is the connection as it was stored until this look."""
        watching = self.watching(before).after_move(before)
        return replace(watching, coverage=watching.coverage.seen_live(endpoint.id, endpoint.scope, now))

    def after_move(self, connection: Connection) -> Self:
        """A move's new endpoint is stored only after a look at which both were live."""
        if connection.move is None or connection.move.old_endpoint_id == connection.endpoint_id:
            return self
        return replace(self, coverage=self.coverage.taken_over_by(connection.endpoint_id))

    def seen_off(self, before: Connection, reason: BlindReason) -> Self:
        watching = self.watching(before)
        return replace(watching, coverage=watching.coverage.seen_off(reason))

    def with_changes(self, changes: Iterable[datetime]) -> Self:
        """The times of events about the endpoint that the inbox did not cause."""
        return replace(self, coverage=reduce(Coverage.changed_at, changes, self.coverage))

    def unseen_changes(self, changes: Iterable[datetime]) -> tuple[datetime, ...]:
        return tuple(each for each in changes if self.coverage.changed_at(each) != self.coverage)

    def attended(self, before: Connection, after: Connection, now: datetime) -> Self:
        """Note whether the daily pass can run from now on, as the connection changes from `before` to `after`."""
        if before.recovers_by_itself == after.recovers_by_itself:
            return self
        if before.recovers_by_itself:
            return replace(self, attended_until=now)
        spans = (*self.unattended, Span(self.attended_until or self.watch_began, now))
        return replace(self, unattended=spans[-MOST_SPANS:], attended_until=None)

    def owes_receipt(self, day: date, connection: Connection, now: datetime) -> bool:
        """A day's receipt is written in the course of the next."""
        days = Span(midnight(day), midnight(day) + 2 * DAY)
        unattended = list(self.unattended)
        if not connection.recovers_by_itself:
            unattended.append(Span(self.attended_until or self.watch_began, now))
        is_due = self.watch_began < days.start + DAY and days.end <= now
        return is_due and not any(days.meets(each) for each in unattended)

    def with_redeliveries(self, delivery_ids: Iterable[str]) -> Self:
        wanted = tuple(dict.fromkeys((*self.redeliveries, *delivery_ids)))
        return replace(self, redeliveries=wanted[:MOST_REDELIVERIES])

    def without_redeliveries(self, asked: Collection[str]) -> Self:
        return replace(self, redeliveries=tuple(each for each in self.redeliveries if each not in asked))

    def failed(self, problem: str, now: datetime, not_before: datetime | None) -> Self:
        return replace(self, problem=problem, not_before=not_before, failing_since=self.failing_since or now)

    def next_window(self, since: datetime | None, now: datetime) -> Window:
        """It covers any unfinished window, whose held events it will release."""
        starts = [
            max(self.began, self.checkpoint - OVERLAP),
            since,
            self.window.start if self.window else None,
            *(each.start for each in self.unchecked if (each.end or now) > now - FEED_KEEPS),
        ]
        start = max(min(filter(None, starts)), now - FEED_KEEPS).replace(microsecond=0)
        last = self.window or self.finished
        end = max(now - LEFT_TO_DELIVERIES, self.window.end if self.window else start - timedelta(seconds=1))
        window = Window(
            last.number + 1 if last else 1, start, end, newest_first=bool(last and last.newest_first)
        )
        unfinished = self.window or window
        return replace(
            window, rechecks=since is not None or unfinished.rechecks, failed_types=unfinished.failed_types
        )

    def missed(self, now: datetime) -> Gap | None:
        return Gap(self.checkpoint, now - FEED_KEEPS) if self.checkpoint < now - FEED_KEEPS else None

    def with_gap(self, gap: Gap | None) -> Self:
        if gap and self.gap and gap.start <= self.gap.end:
            gap = replace(gap, start=self.gap.start)
        elif gap and self.gap:
            first, *rest = (*self.unchecked, self.gap.as_loss)
            if len(rest) >= MOST_SPANS:  # none is forgotten
                ends = [each.end or gap.start for each in (first, rest[0])]
                first = Gap(min(first.start, rest.pop(0).start), max(ends)).as_loss
            return replace(self, gap=gap, unchecked=(first, *rest))
        return replace(self, gap=gap or self.gap)

    def finish(self, window: Window) -> Self:
        unchecked = tuple(
            replace(each, end=min(each.end or window.start, window.start))
            for each in self.unchecked
            if each.start < window.start
        )
        return replace(
            self,
            window=None,
            finished=window,
            checkpoint=max(self.checkpoint, window.end),
            problem=None,
            not_before=None,
            failing_since=None,
            unchecked=unchecked,
        )
