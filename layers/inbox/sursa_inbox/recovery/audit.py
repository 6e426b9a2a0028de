"""An operator's questions, which need the admin key: a slice of an audit, and what became of one event."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any

from sursa_inbox import clock
from sursa_inbox.endpoint import health
from sursa_inbox.endpoint.access import NO_ADMIN_KEY, NOT_CONNECTED, Access
from sursa_inbox.errors import InboxError
from sursa_inbox.model.events.envelope import Envelope
from sursa_inbox.model.keys import key
from sursa_inbox.model.recovery.comparison import Comparison
from sursa_inbox.model.recovery.findings import Finding, Outcome
from sursa_inbox.model.recovery.verdict import Standing
from sursa_inbox.model.recovery.window import FEED_KEEPS
from sursa_inbox.recovery.changes import EndpointChanges, new_pause
from sursa_inbox.recovery.compare import Comparer
from sursa_inbox.recovery.deliveries import Deliveries
from sursa_inbox.recovery.ledger import Ledger
from sursa_inbox.recovery.witness import Witness
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.history import History
from sursa_inbox.storage.setup import Setup
from sursa_inbox.sursa.api import Admin

MOST_FINDINGS = 5000  # in a slice, since Lambda's reply holds 6 MB
EVER = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class AuditRequest:
    comparison: Comparison
    seconds: float = 5


@dataclass(frozen=True)
class AuditReport:
    comparison: Comparison
    counts: dict[Outcome, int]
    findings: list[Finding]


class Answer(StrEnum):
    UNKNOWN = "unknown"
    OUT_OF_SCOPE = "out_of_scope"
    NOT_SENT = "not_sent"
    NO_RECORD = "no_record"  # the list of deliveries cannot speak for its time
    ON_ITS_WAY = "on_its_way"
    MISSED = "missed"  # and the schedule's next run will not bring it
    ACCEPTED = "accepted"


ANSWERS = {
    Standing.OUT_OF_SCOPE: Answer.OUT_OF_SCOPE,
    Standing.NOT_SENT: Answer.NOT_SENT,
    Standing.POSSIBLE_LOSS: Answer.NO_RECORD,
    Standing.ON_ITS_WAY: Answer.ON_ITS_WAY,
    Standing.MISSED: Answer.MISSED,
    Standing.ACCEPTED: Answer.ACCEPTED,
}


@dataclass(frozen=True)
class Trace:
    """What Sursa knows of an event. Nothing of its content, which the endpoint may have no right to."""

    answer: Answer
    delivery: str | None = None  # Sursa's status for it
    type: str | None = None
    created_at: datetime | None = None
    standing: Standing | None = None


@dataclass(frozen=True)
class Auditor:
    setup: Setup
    events: Events
    history: History
    access: Access
    ledger: Ledger

    def admin(self) -> Admin:
        if not (admin := self.access.admin()):
            raise InboxError(NO_ADMIN_KEY)
        return admin

    @contextmanager
    def comparer(self, since: datetime) -> Iterator[Comparer]:
        """For events from that time on."""
        connection, progress = self.setup.connection.read(), self.setup.progress.read()
        if not (connection and progress):
            raise InboxError(NOT_CONNECTED)
        admin = self.admin()
        look = health.look(admin, connection)
        if look.error:
            raise look.error
        endpoint_id = look.endpoint.id if look.endpoint else ""
        pause = new_pause(connection, look.live, progress, clock.now()) if look.live else None
        progress = look.noted_in(progress, connection)  # taken into account here, and not stored
        changes = EndpointChanges(
            self.setup.expected_events,
            self.events,
            progress.coverage.endpoint_ids,
            remember=False,
            pause=pause,
        )
        with (
            Deliveries(admin, endpoint_id, since, progress.bookmarks) as recent,
            Deliveries(admin, endpoint_id, EVER) as ever,
        ):
            witness = Witness(recent if endpoint_id else None, look.connection.scopes, progress, self.ledger)
            yield Comparer(admin, witness, self.events, self.history, changes, ever if endpoint_id else None)

    def audit(self, request: AuditRequest) -> AuditReport:
        comparison, until = request.comparison, clock.now() + timedelta(seconds=request.seconds)
        counts: Counter[Outcome] = Counter()
        findings: list[Finding] = []
        with self.comparer(comparison.spans[0].start) as comparer:
            for checked, reached in comparer.steps(comparison, until):
                comparison = reached
                counts.update(each.outcome for each in checked)
                findings += (each.finding for each in checked if each.finding)
                if len(findings) >= MOST_FINDINGS:
                    break
        return AuditReport(comparison, dict(counts), findings)

    def trace(self, event_id: str) -> Trace:
        with self.comparer(clock.now() - FEED_KEEPS) as comparer:
            if listed := comparer.look_up(event_id):
                return self._trace(comparer, listed[0][0], comparer.standings(listed)[0])
            status = comparer.witness.delivery_status(event_id)
        return Trace(Answer.ON_ITS_WAY if status else Answer.UNKNOWN, status)  # the feed may show it late

    def traces(self, listed: Sequence[tuple[Envelope, dict[str, Any]]]) -> list[Trace]:
        """Of events of the feed that have no row, oldest first."""
        with self.comparer(listed[0][0].created_at) as comparer:
            standings = comparer.standings(listed)
            return [
                self._trace(comparer, each, standing)
                for (each, _), standing in zip(listed, standings, strict=True)
            ]

    def _trace(self, comparer: Comparer, envelope: Envelope, standing: Standing) -> Trace:
        answer, status = ANSWERS[standing], comparer.witness.delivery_status(envelope.id)
        if answer is Answer.MISSED and self._is_read_next(envelope.created_at, comparer.witness):
            answer = Answer.ON_ITS_WAY
        return Trace(answer, status, key(envelope.type), envelope.created_at, standing)

    def _is_read_next(self, moment: datetime, witness: Witness) -> bool:
        connection, progress = self.setup.connection.read(), witness.progress
        runs = connection is not None and connection.recovers_by_itself and not progress.coverage.ended
        return runs and moment >= progress.next_window(None, clock.now()).start
