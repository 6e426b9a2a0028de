"""Read the feed for what deliveries missed: collect a whole window, release it, move the checkpoint."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.endpoint import health
from sursa_inbox.endpoint.access import NO_ADMIN_KEY, NOT_CONNECTED, Access
from sursa_inbox.errors import Busy, InboxError, SursaRefused, SursaUnavailable
from sursa_inbox.model.connection import Connection
from sursa_inbox.model.window import LEASE, Gap, Progress, Window
from sursa_inbox.recovery.intake import Intake
from sursa_inbox.recovery.release import release
from sursa_inbox.sursa.api import Admin
from sursa_inbox.telemetry import explain, logger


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


def reconcile(access: Access, until: datetime, request: Request | None = None) -> Report:
    """Work until about `until`. Without a request, this is the schedule's run."""
    inbox = access.inbox
    connection, progress, admin = inbox.setup.connection.read(), inbox.setup.progress.read(), access.admin()
    if not (connection and connection.live and progress and admin):
        reason = NO_ADMIN_KEY if connection and connection.live and progress else NOT_CONNECTED
        logger.info("recovery_off", reason=reason)
        # Doing without is a choice, and no cause for an alarm. A key that has gone missing is one.
        inbox.measure(
            Reconciled=not (connection and connection.live and connection.admin_key_in_aws), EndpointTrouble=0
        )
        return Report("off", reason=reason)
    if not request and progress.not_before and progress.not_before > clock.now():
        return Report("busy", reason="Sursa has asked for a wait.")

    connection = health.look(admin, connection)
    if request and request.dry_run:
        return _Run(access, admin, connection, until).preview(progress, request)
    health.remember(inbox, connection)
    report = None
    try:
        report = _Run(access, admin, connection, until).lease_and_work(request)
    except Busy as busy:
        report = Report("busy", request.window if request else None, reason=str(busy))
    finally:
        # After the feed, or the deliveries that have waited would overtake older events that Sursa gave up on.
        if not request and (report is None or report.status == "done"):
            health.heal(inbox, admin, connection)
    return report


class _Run:
    def __init__(self, access: Access, admin: Admin, connection: Connection, until: datetime) -> None:
        self._inbox = access.inbox
        self._admin = admin
        self._until = until
        self._holder = uuid4().hex
        self._renewed = clock.now()
        self._intake = Intake(
            self._inbox, connection.scopes, access.reader(connection), False, self._keep_lease
        )

    def preview(self, progress: Progress, request: Request) -> Report:
        intake = replace(self._intake, dry_run=True, keep_lease=lambda: None)
        window = request.window or progress.next_window(request.since, clock.now())
        while True:
            window = intake.take(self._admin.feed(window.start, window.cursor), window)
            if window.whole or clock.now() >= self._until:
                return Report("done" if window.whole else "more", window, progress.missed(clock.now()))

    def lease_and_work(self, request: Request | None) -> Report:
        now = clock.now()
        progress = self._inbox.setup.progress.update(lambda found: found.leased(self._holder, now))
        assert progress is not None
        try:
            finished = progress.finished
            if request and request.window and finished and finished.number >= request.window.number:
                return Report("done", finished)  # the schedule has finished it between two slices
            resumes = request is None or request.window is not None
            since = request.since if request else None
            window = progress.window if resumes and progress.window else progress.next_window(since, now)
            if gap := progress.missed(now):
                logger.error("feed_gap", start=gap.start.isoformat(), end=gap.end.isoformat())
            self._save(lambda found: replace(found.with_gap(gap), window=window))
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
        finally:
            with suppress(Busy, *AWS_ERRORS):  # or it runs out by itself
                self._save(lambda found: replace(found, lease_owner=None, lease_ends=None))

    def _work(self, window: Window) -> Report:
        while not window.whole:
            try:
                page = self._admin.feed(window.start, window.cursor)
            except SursaRefused as refusal:
                if window.cursor and refusal.status not in (401, 403):  # the cursor may have expired
                    self._save_window(window.from_the_start())
                raise
            try:
                window = self._intake.take(page, window)
            finally:
                window = replace(window, failed_types=window.failed_types | self._intake.failed_types)
                self._save_window(window)
            if not window.whole and clock.now() >= self._until:
                return Report("more", window)
        for _ in release(self._inbox, window.number):
            self._keep_lease()
            if clock.now() >= self._until:
                return Report("more", window)
        self._save(lambda found: found.finish(window))
        logger.info("reconciled", extra=window.counts, checkpoint=window.end.isoformat())
        counts = window.counts
        self._inbox.measure(
            Reconciled=1, Recovered=counts.get("recovered", 0), Withheld=counts.get("withheld", 0)
        )
        return Report("done", window)

    def _note_failure(self, error: Exception) -> None:
        logger.error("reconcile_failed", reason=explain(error))
        wait = error.retry_after if isinstance(error, SursaUnavailable) else None
        not_before = clock.now() + timedelta(seconds=wait) if wait else None
        with suppress(InboxError, *AWS_ERRORS):
            self._save(lambda found: replace(found, problem=explain(error), not_before=not_before))

    def _save_window(self, window: Window) -> None:
        self._save(lambda found: replace(found, window=window))

    def _keep_lease(self) -> None:
        if clock.now() - self._renewed > LEASE / 3:
            self._save(lambda found: found)

    def _save(self, step: Callable[[Progress], Progress]) -> None:
        def as_holder(found: Progress) -> Progress:
            if found.lease_owner != self._holder:
                raise Busy("Another run has taken over.")
            return step(found.leased(self._holder, clock.now()))

        self._inbox.setup.progress.update(as_holder)
        self._renewed = clock.now()
