"""How far the feed has been read, and which span of it comes next."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import reduce
from typing import Self

from sursa_inbox.model import coverage
from sursa_inbox.model.connection import Connection, Endpoint
from sursa_inbox.model.coverage import BlindReason, BlindSpan, LivePeriod
from sursa_inbox.model.lease import Leasable
from sursa_inbox.model.paging import Bookmark, Trail
from sursa_inbox.model.scope import Scope
from sursa_inbox.model.ties import MOST_REDELIVERIES, Instant

LEFT_TO_DELIVERIES = timedelta(minutes=15)  # a delivery brings a sequence, and the feed does not
OVERLAP = timedelta(minutes=15)  # for an event that shows up in the feed late
FEED_KEEPS = timedelta(days=30)
LONGEST_UNSEEN = timedelta(hours=2)  # of failed looks, after which the endpoint may have been disabled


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

    def after_page(self, size: int, counts: Counter[str], cursor: str | None) -> Self:
        total = self.counts if self.second_reading else dict(Counter(self.counts) + counts)
        window = replace(self, listed=self.listed + size, counts=total, cursor=cursor)
        if cursor is not None:
            return window
        if window._needs_second_reading():
            return replace(window, second_reading=True).from_the_start()
        return replace(window, whole=True, instant=Instant())

    def _needs_second_reading(self) -> bool:
        """Mirrors hear of an unsent event only if its object is stored, which a later page may have done."""
        unsent = "withheld" in self.counts or "out_of_scope" in self.counts
        backwards = self.newest_first and self.trail.pages > 1
        return backwards and unsent and "recovered" in self.counts and not self.second_reading


@dataclass(frozen=True)
class Gap:
    """A span that had left the feed before it was read."""

    start: datetime
    end: datetime


@dataclass(frozen=True)
class Progress(Leasable):
    began: datetime
    checkpoint: datetime
    window: Window | None = None  # being read
    finished: Window | None = None
    gap: Gap | None = None
    problem: str | None = None  # why the last run did not succeed
    not_before: datetime | None = None  # from Sursa's Retry-After
    blind_spans: tuple[BlindSpan, ...] = ()
    live_periods: tuple[LivePeriod, ...] = ()
    bookmarks: tuple[Bookmark, ...] = ()
    redeliveries: tuple[str, ...] = ()  # ids of deliveries to ask for, since their events are tied
    failing_since: datetime | None = None
    watched_from: datetime | None = None  # later than `began` if 0.1.0 read the feed up to then
    look_failed: bool = False  # since the endpoint was last seen live

    @property
    def watch_began(self) -> datetime:
        """No event from before then is a possible loss."""
        return self.watched_from or self.began

    @property
    def possible_losses(self) -> list[BlindSpan]:
        return [span for span in self.blind_spans if span.withheld]

    def blind_span_at(self, moment: datetime) -> BlindSpan | None:
        return next((span for span in self.blind_spans if span.holds(moment)), None)

    def with_blind_span(self, span: BlindSpan) -> Self:
        return replace(self, blind_spans=coverage.with_span(self.blind_spans, span))

    def open_blind_span(self, reason: BlindReason, start: datetime) -> Self:
        return self.with_blind_span(BlindSpan(max(start, self.began), None, reason))

    def close_blind_spans(self, now: datetime) -> Self:
        return replace(
            self, blind_spans=tuple(replace(each, end=each.end or now) for each in self.blind_spans)
        )

    def seen_live(self, scope: Scope, now: datetime) -> Self:
        """Sursa has just shown the endpoint as active or paused, with this scope."""
        periods = self.live_periods or (LivePeriod(self.began, self.began, scope),)
        closed, last_seen = self.close_blind_spans(now), periods[-1].end
        explained = any(span.end is None for span in self.blind_spans)
        if self.look_failed and now - last_seen > LONGEST_UNSEEN and not explained:
            closed = closed.with_blind_span(BlindSpan(last_seen, now, BlindReason.UNSEEN))
        periods = coverage.with_sighting(periods, closed.blind_spans, scope, now)
        return replace(closed, live_periods=periods, look_failed=False)

    def after_look(self, before: Connection, endpoint: Endpoint, now: datetime) -> Self:
        """`before` is the connection as it was stored, which tells the scope from the checkpoint on."""
        if self.live_periods:
            return self.seen_live(endpoint.scope, now)
        scope = before.seen.scope if before.seen else before.scope
        start = max(self.began, min(self.checkpoint, now))
        return replace(self, live_periods=(LivePeriod(start, start, scope),), watched_from=start).seen_live(
            endpoint.scope, now
        )

    def with_possible_losses(self, spans: Iterable[BlindSpan]) -> Self:
        return replace(self, blind_spans=reduce(coverage.with_span, spans, self.blind_spans))

    def with_redeliveries(self, delivery_ids: Iterable[str]) -> Self:
        wanted = tuple(dict.fromkeys((*self.redeliveries, *delivery_ids)))
        return replace(self, redeliveries=wanted[:MOST_REDELIVERIES])

    def without_redeliveries(self, asked: Collection[str]) -> Self:
        return replace(self, redeliveries=tuple(each for each in self.redeliveries if each not in asked))

    def failed(self, problem: str, now: datetime, not_before: datetime | None) -> Self:
        return replace(self, problem=problem, not_before=not_before, failing_since=self.failing_since or now)

    def stopped(self, problem: str | None, *, disabled: bool) -> Self:
        """The endpoint is gone or disabled."""
        return replace(self.seen_disabled() if disabled else self, problem=problem)

    def seen_disabled(self) -> Self:
        last_live = self.live_periods[-1].end if self.live_periods else self.checkpoint
        return self.open_blind_span(BlindReason.DISABLED, last_live)

    def next_window(self, since: datetime | None, now: datetime) -> Window:
        """It covers any unfinished window, whose held events it will release."""
        starts = [
            max(self.began, self.checkpoint - OVERLAP),
            since,
            self.window.start if self.window else None,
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
        return replace(self, gap=gap or self.gap)

    def finish(self, window: Window) -> Self:
        checkpoint = max(self.checkpoint, window.end)
        spans = self.blind_spans
        if window.trusted_from and not window.reads_failed:
            end = min(window.end, window.trusted_until or window.end)
            spans = coverage.without(spans, window.trusted_from, end, read_to=checkpoint)
        return replace(
            self,
            window=None,
            finished=window,
            checkpoint=checkpoint,
            problem=None,
            not_before=None,
            failing_since=None,
            blind_spans=spans,
        )
