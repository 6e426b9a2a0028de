"""The reconciler: look at the endpoint, recover from the feed if it is live, and then resume it if paused."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.aws.queue import Queue
from sursa_inbox.aws.secrets import Secret
from sursa_inbox.endpoint import health
from sursa_inbox.endpoint.access import NO_ADMIN_KEY, NOT_CONNECTED, Access
from sursa_inbox.errors import Busy, InboxError, SursaUnavailable
from sursa_inbox.mirroring.unsent import MirrorWatch
from sursa_inbox.model.endpoint.connection import Connection
from sursa_inbox.model.recovery.coverage import BlindSpan
from sursa_inbox.model.recovery.window import Progress
from sursa_inbox.recovery.changes import new_pause
from sursa_inbox.recovery.ledger import Ledger
from sursa_inbox.recovery.requests import Report, Request
from sursa_inbox.recovery.run import Run
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.leases import Lease
from sursa_inbox.storage.objects import Objects
from sursa_inbox.storage.setup import Setup
from sursa_inbox.sursa.api import Admin
from sursa_inbox.telemetry import Measure, explain, logger

__all__ = ["Reconciler", "Report", "Request"]

LEASE = timedelta(minutes=3)
# A paused endpoint waits this long for a feed that fails. Then new events matter more than their order.
LONGEST_WAIT_FOR_FEED = timedelta(hours=6)


@dataclass(frozen=True)
class Reconciler:
    setup: Setup
    events: Events
    due_index: DueIndex
    queue: Queue
    signing_secret: Secret
    access: Access
    measure: Measure
    objects: Objects
    mirrors: MirrorWatch
    ledger: Ledger
    note_view: Callable[[], object]

    def reconcile(
        self, until: datetime, request: Request | None = None, *, recheck_from: datetime | None = None
    ) -> Report:
        """Work until about `until`. Without a request, this is the schedule's run.

        With `recheck_from`, the schedule's window starts that early, though not before the first `connect`.
        When the report says "done", all from then on has been read, withheld events included.
        """
        connection, progress = self.setup.connection.read(), self.setup.progress.read()
        admin = self.access.admin()
        if not request:  # first, so that the alarm follows an acceptance even while runs fail
            self._count_losses(progress)
        if not (connection and connection.live and progress and admin):
            reason = NO_ADMIN_KEY if connection and connection.live and progress else NOT_CONNECTED
            logger.info("recovery_off", reason=reason)
            # Doing without is a choice, and no cause for an alarm. A key that has gone missing is one.
            key_is_missing = connection and connection.live and connection.admin_key_in_aws
            self.measure(Reconciled=not key_is_missing, EndpointTrouble=0)
            if not key_is_missing:
                self.measure(AuditTrouble=0)  # no pass will come to end that alarm
            return Report("off", reason=reason)
        if not request and progress.not_before and progress.not_before > clock.now():
            return Report("busy", reason="Sursa has asked for a wait.")

        look = health.look(admin, connection)
        if request and request.dry_run:
            if not look.live:
                return _stopped(look)
            progress = look.noted_in(progress, connection)
            return self._run(admin, look, until, request).preview(progress, request)
        if look.live and (pause := new_pause(connection, look.live, progress, clock.now())):
            self.setup.expected_events.put(pause)
        health.remember(self.setup, look.connection)
        self.note_view()
        report = None
        try:
            report = self._recover(
                admin,
                connection,
                look,
                progress,
                until,
                request,
                recheck_from and max(recheck_from, progress.began),
            )
        except Busy as busy:
            report = Report("busy", request.window if request else None, reason=str(busy))
        finally:
            if not request:
                self._tend_endpoint(admin, look.connection, report, progress)
        return report

    def _recover(
        self,
        admin: Admin,
        before: Connection,
        look: health.Look,
        progress: Progress,
        until: datetime,
        request: Request | None,
        recheck_from: datetime | None,
    ) -> Report:
        with Lease(self.setup.progress, LEASE, "Another run is reading the feed.", progress) as lease:
            try:
                lease.save(lambda found: look.noted_in(found, before))
                if not look.live:
                    report = _stopped(look)
                    lease.save(lambda found: replace(found, problem=report.reason))
                    return report
                report = self._run(admin, look, until, request).run(lease, recheck_from)
            except Busy:
                raise
            except Exception as error:
                _note_failure(lease, error)
                raise
        if report.status != "done":
            return report
        return replace(report, possible_losses=self._count_losses(lease.value))

    def _count_losses(self, progress: Progress | None) -> tuple[BlindSpan, ...]:
        spans = self.ledger.possible_losses(progress, tidy=True) if progress else []
        self.measure(PossibleLosses=len(spans))
        return tuple(spans)

    def _run(self, admin: Admin, look: health.Look, until: datetime, request: Request | None) -> Run:
        assert look.live
        reader = partial(self.access.reader, look.connection)
        stack = self.events, self.objects, self.mirrors, self.due_index, self.queue, self.measure
        records = self.ledger, self.setup.expected_events
        return Run(*stack, *records, admin, reader, look.live.id, look.connection.scopes, until, request)

    def _tend_endpoint(
        self, admin: Admin, connection: Connection, report: Report | None, before: Progress
    ) -> None:
        """The feed comes first, or deliveries that have waited would overtake events that Sursa gave up on."""
        if report is None:
            waited = clock.now() - (before.failing_since or clock.now())
            may_resume = waited >= LONGEST_WAIT_FOR_FEED
        elif report.status in ("more", "busy"):
            return
        else:
            may_resume = True
        if may_resume:
            connection = health.heal(self.setup, self.signing_secret, admin, connection)
        if connection.trouble:
            logger.error("endpoint_trouble", reason=connection.trouble)
        self.measure(EndpointTrouble=bool(connection.trouble))


def _stopped(look: health.Look) -> Report:
    if look.error:
        raise look.error
    logger.error("recovery_off", reason=look.connection.trouble)
    return Report("off", reason=look.connection.trouble)


def _note_failure(lease: Lease[Progress], error: Exception) -> None:
    logger.error("reconcile_failed", reason=explain(error))
    wait = error.retry_after if isinstance(error, SursaUnavailable) else None
    not_before = clock.now() + timedelta(seconds=wait) if wait else None
    with suppress(InboxError, *AWS_ERRORS):
        lease.save(lambda found: found.failed(explain(error), clock.now(), not_before))
