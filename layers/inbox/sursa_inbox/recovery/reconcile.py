"""Read the feed for what deliveries missed: collect a whole window, release it, move the checkpoint."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.aws.queue import Queue
from sursa_inbox.aws.secrets import Secret
from sursa_inbox.endpoint import health
from sursa_inbox.endpoint.access import NO_ADMIN_KEY, NOT_CONNECTED, Access
from sursa_inbox.errors import Busy, InboxError, SursaRefused, SursaUnavailable
from sursa_inbox.model.connection import Connection
from sursa_inbox.model.window import Gap, Progress, Window
from sursa_inbox.recovery.intake import Intake
from sursa_inbox.recovery.release import release
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.leases import Lease
from sursa_inbox.storage.setup import Setup
from sursa_inbox.sursa.api import Admin
from sursa_inbox.telemetry import Measure, explain, logger

LEASE = timedelta(minutes=3)


@dataclass(frozen=True)
class Request:
    """An operator's run, which comes in slices so that it can show its progress."""

    since: datetime | None = None
    dry_run: bool = False
    window: Window | None = None  # from the last slice's report
    seconds: float = 5


@dataclass(frozen=True)
class Report:
    status: Literal["done", "more", "busy", "off"]
    window: Window | None = None
    gap: Gap | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Reconciler:
    setup: Setup
    events: Events
    due_index: DueIndex
    queue: Queue
    signing_secret: Secret
    access: Access
    measure: Measure

    def reconcile(self, until: datetime, request: Request | None = None) -> Report:
        """Work until about `until`. Without a request, this is the schedule's run."""
        connection, progress, admin = (
            self.setup.connection.read(),
            self.setup.progress.read(),
            self.access.admin(),
        )
        if not (connection and connection.live and progress and admin):
            reason = NO_ADMIN_KEY if connection and connection.live and progress else NOT_CONNECTED
            logger.info("recovery_off", reason=reason)
            # Doing without is a choice, and no cause for an alarm. A key that has gone missing is one.
            key_is_missing = connection and connection.live and connection.admin_key_in_aws
            self.measure(Reconciled=not key_is_missing, EndpointTrouble=0)
            return Report("off", reason=reason)
        if not request and progress.not_before and progress.not_before > clock.now():
            return Report("busy", reason="Sursa has asked for a wait.")

        connection = health.refresh(admin, connection)
        if request and request.dry_run:
            return _preview(admin, replace(self._intake(connection), dry_run=True), progress, request, until)
        health.remember(self.setup, connection)
        report = None
        try:
            with Lease(self.setup.progress, LEASE, "Another run is reading the feed.", progress) as lease:
                intake = replace(self._intake(connection), keep_lease=lease.keep)
                report = _Run(self, admin, intake, lease, until).run(request)
        except Busy as busy:
            report = Report("busy", request.window if request else None, reason=str(busy))
        finally:
            # After the feed, or the deliveries that have waited would overtake older events that Sursa gave up on.
            if not request and (report is None or report.status == "done"):
                self.measure(EndpointTrouble=health.heal(self.setup, self.signing_secret, admin, connection))
        return report

    def _intake(self, connection: Connection) -> Intake:
        return Intake(self.events, self.measure, connection.scopes, self.access.reader(connection))


def _preview(admin: Admin, intake: Intake, progress: Progress, request: Request, until: datetime) -> Report:
    window = request.window or progress.next_window(request.since, clock.now())
    while True:
        window = intake.take(admin.feed(window.start, window.cursor), window)
        if window.whole or clock.now() >= until:
            return Report("done" if window.whole else "more", window, progress.missed(clock.now()))


@dataclass(frozen=True)
class _Run:
    reconciler: Reconciler
    admin: Admin
    intake: Intake
    lease: Lease[Progress]
    until: datetime

    def run(self, request: Request | None) -> Report:
        now, progress = clock.now(), self.lease.value
        try:
            finished = progress.finished
            if request and request.window and finished and finished.number >= request.window.number:
                return Report("done", finished)  # the schedule has finished it between two slices
            resumes = request is None or request.window is not None
            since = request.since if request else None
            window = progress.window if resumes and progress.window else progress.next_window(since, now)
            if gap := progress.missed(now):
                logger.error("feed_gap", start=gap.start.isoformat(), end=gap.end.isoformat())
            self.lease.save(lambda found: replace(found.with_gap(gap), window=window))
            report = self._work(window)
            if report.status == "done" and not request and window is progress.window:
                # It may be days old, and the endpoint is resumed only once the feed is read up to now.
                self._save_window(window := progress.finish(window).next_window(None, clock.now()))
                report = self._work(window)
            return replace(report, gap=gap)
        except Busy:
            raise
        except Exception as error:
            self._note_failure(error)
            raise

    def _work(self, window: Window) -> Report:
        while not window.whole:
            try:
                page = self.admin.feed(window.start, window.cursor)
            except SursaRefused as refusal:
                if window.cursor and refusal.status not in (401, 403):  # the cursor may have expired
                    self._save_window(window.from_the_start())
                raise
            try:
                window = self.intake.take(page, window)
            finally:
                window = replace(window, failed_types=window.failed_types | self.intake.failed_types)
                self._save_window(window)
            if not window.whole and clock.now() >= self.until:
                return Report("more", window)
        reconciler = self.reconciler
        for _ in release(reconciler.due_index, reconciler.events, reconciler.queue, window.number):
            self.lease.keep()
            if clock.now() >= self.until:
                return Report("more", window)
        self.lease.save(lambda found: found.finish(window))
        logger.info("reconciled", extra=window.counts, checkpoint=window.end.isoformat())
        counts = window.counts
        reconciler.measure(
            Reconciled=1, Recovered=counts.get("recovered", 0), Withheld=counts.get("withheld", 0)
        )
        return Report("done", window)

    def _note_failure(self, error: Exception) -> None:
        logger.error("reconcile_failed", reason=explain(error))
        wait = error.retry_after if isinstance(error, SursaUnavailable) else None
        not_before = clock.now() + timedelta(seconds=wait) if wait else None
        with suppress(InboxError, *AWS_ERRORS):
            self.lease.save(lambda found: replace(found, problem=explain(error), not_before=not_before))

    def _save_window(self, window: Window) -> None:
        self.lease.save(lambda found: replace(found, window=window))
