"""One run, after its look at the endpoint: collect a whole window, release it, move the checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sursa_inbox import clock
from sursa_inbox.aws.queue import Queue
from sursa_inbox.errors import SursaError, SursaRefused
from sursa_inbox.mirroring.unsent import MirrorWatch
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.recovery.paging import Bookmark
from sursa_inbox.model.recovery.window import Progress, Window
from sursa_inbox.recovery.changes import EndpointChanges
from sursa_inbox.recovery.collect import Collector, Save
from sursa_inbox.recovery.deliveries import Deliveries
from sursa_inbox.recovery.intake import Intake
from sursa_inbox.recovery.ledger import Ledger
from sursa_inbox.recovery.requests import Report, Request
from sursa_inbox.recovery.trust import Trust
from sursa_inbox.recovery.witness import Witness
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.expected_events import ExpectedEvents
from sursa_inbox.storage.leases import Lease
from sursa_inbox.storage.objects import Objects
from sursa_inbox.storage.release import release
from sursa_inbox.sursa.api import Admin, Reader
from sursa_inbox.telemetry import Measure, explain, logger

# Each of an operator's slices reads the deliveries anew, so it must last well beyond that.
SLICE_PER_LISTING = 4
LONGEST_SLICE_EXTENSION = timedelta(minutes=4)


@dataclass(frozen=True)
class Run:
    events: Events
    objects: Objects
    mirrors: MirrorWatch
    due_index: DueIndex
    queue: Queue
    measure: Measure
    ledger: Ledger
    expected: ExpectedEvents
    admin: Admin
    reader: Callable[[], Reader | None]
    endpoint_id: str
    scopes: list[Scope]
    until: datetime
    request: Request | None

    def preview(self, progress: Progress, request: Request) -> Report:
        window = request.window or request.first_window(progress, clock.now())
        window = self._collect(window, progress, None)
        return Report("done" if window.whole else "more", window, progress.missed(clock.now()))

    def run(self, lease: Lease[Progress], recheck_from: datetime | None) -> Report:
        now, progress, request = clock.now(), lease.value, self.request
        if request and progress.finished and request.is_served_by(progress.finished):
            return Report("done", progress.finished)  # the schedule has finished it between two slices
        window = progress.window
        if request and not (window and request.is_served_by(window)):
            window = request.first_window(progress, now)
        window = window or progress.next_window(recheck_from, now)
        if gap := progress.missed(now):
            logger.error("feed_gap", start=gap.start.isoformat(), end=gap.end.isoformat())
        report = self._work(window, lease)
        if report.status == "done" and not request and window is progress.window:
            # It may be days old, and the endpoint is resumed only once the feed is read up to now.
            rechecked = recheck_from and window.rechecks and window.start <= recheck_from
            report = self._work(
                lease.value.next_window(None if rechecked else recheck_from, clock.now()), lease
            )
        if report.status == "done":
            self._ask_for_redeliveries(lease)
        return replace(report, gap=gap)

    def _work(self, window: Window, lease: Lease[Progress]) -> Report:
        progress = lease.save(lambda found: replace(found.with_gap(found.missed(clock.now())), window=window))
        window = self._collect(window, progress, lease)
        if not window.whole:
            return Report("more", window)
        for _ in release(self.due_index, self.events, self.queue, window.number):
            lease.keep()
            if clock.now() >= self.until:
                return Report("more", window)
        lease.save(lambda found: found.finish(window))
        counts = window.counts
        logger.info("reconciled", extra=counts, checkpoint=window.end.isoformat())
        self.measure(Reconciled=1, Recovered=counts.get("recovered", 0), Withheld=counts.get("withheld", 0))
        return Report("done", window)

    def _collect(self, window: Window, progress: Progress, lease: Lease[Progress] | None) -> Window:
        """Without a lease, this is a dry run."""
        save: Save = lease.save if lease else lambda _: None

        def keep_bookmarks(bookmarks: tuple[Bookmark, ...]) -> None:
            if lease and bookmarks != lease.value.bookmarks:
                lease.save(lambda found: replace(found, bookmarks=bookmarks))
            keep_lease()

        def keep_lease() -> None:
            if lease:
                lease.keep()

        trust = Trust(self.scopes, self.reader() if window.trusted_from else None, window.failed_types)
        intake = Intake(
            self.events,
            self.objects,
            self.mirrors,
            self.ledger,
            self.measure,
            trust,
            keep_lease,
            dry_run=lease is None,
        )
        with Deliveries(
            self.admin, self.endpoint_id, window.start, progress.bookmarks, keep_bookmarks
        ) as listed:
            witness = Witness(listed, self.scopes, progress, self.ledger)
            endpoints = progress.coverage.endpoint_ids
            changes = EndpointChanges(self.expected, self.events, endpoints, remember=lease is not None)
            collector = Collector(self.admin, self.events, listed, witness, changes, intake, save)
            while not window.whole:
                window = collector.next_page(window)
                listed.reach_back_to(window.start)  # a change of the endpoint makes it start again, earlier
                if clock.now() >= self.until + self._extension(listed):
                    break
        return window

    def _extension(self, listed: Deliveries) -> timedelta:
        if self.request is None:
            return timedelta()
        return min(listed.reading_took * SLICE_PER_LISTING, LONGEST_SLICE_EXTENSION)

    def _ask_for_redeliveries(self, lease: Lease[Progress]) -> None:
        """Only after the release, or a redelivery could overtake older events. The next run asks for the rest."""
        asked = set()
        for delivery_id in lease.value.redeliveries:
            lease.keep()
            try:
                with self.expected.own_call():
                    self.admin.redeliver(self.endpoint_id, delivery_id)
            except SursaError as error:
                logger.warning("redelivery_failed", delivery_id=delivery_id, reason=explain(error))
                if not isinstance(error, SursaRefused):
                    break
            asked.add(delivery_id)
            if clock.now() >= self.until:
                break
        if asked:
            lease.save(lambda found: found.without_redeliveries(asked))
