"""Take one delivery: verify it, store it once, and tell the processor."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.aws.queue import Queue
from sursa_inbox.aws.secrets import CachedSecret
from sursa_inbox.errors import InboxError
from sursa_inbox.model.endpoint.signatures import read_secrets
from sursa_inbox.model.endpoint.verification import NO_MATCH, NO_SIGNATURE, Refusal, verify
from sursa_inbox.model.events.envelope import read_body
from sursa_inbox.model.events.stored_event import Source, State, StoredEvent, stored_event_of
from sursa_inbox.model.keys import object_name
from sursa_inbox.storage.events import Events
from sursa_inbox.telemetry import Measure, cause, explain, logger


class ReceiveResult(Enum):
    KEPT = auto()
    REFUSED = auto()
    UNAVAILABLE = auto()


@dataclass(frozen=True)
class Receiver:
    events: Events
    queue: Queue
    signing_secret: CachedSecret
    measure: Measure

    def receive(self, headers: Mapping[str, str], body: bytes) -> ReceiveResult:
        try:
            if refusal := self._verify(headers, body):
                logger.warning("delivery_refused", reason=refusal.reason)
                if refusal != NO_SIGNATURE:  # a passing scanner is no cause for an alarm
                    self.measure(Accepted=0, Refused=1)
                return ReceiveResult.REFUSED
            # Only the body's id can be trusted, since X-KB-Signature covers no header but its own time.
            event = stored_event_of(read_body(body, clock.now()), body, Source.DELIVERY, clock.now())
            first, needs_notice = self._store(event)
        except (InboxError, *AWS_ERRORS) as error:
            logger.error("receiver_unavailable", reason=explain(error))
            self.measure(Unavailable=1)
            return ReceiveResult.UNAVAILABLE

        about = {"event_id": event.id, "type": event.type, "object": object_name(event.partition)}
        if event.state is State.UNREADABLE:
            logger.error("event_unreadable", extra=about, reason=event.reason)
            self.measure(Accepted=1, Unreadable=1)
        else:
            if not first or event.state is State.TEST:
                logger.info("test_stored" if first else "event_duplicate", extra=about)
            else:  # the row is the record of this, and the processor logs what becomes of it
                logger.debug("event_stored", extra=about)
            self.measure(Accepted=1)
        if needs_notice:
            try:
                self.queue.notify(event.partition)
            except AWS_ERRORS as error:
                # The row has a due time, so the sweeper makes up for this.
                logger.warning("notice_not_sent", extra=about, reason=cause(error))
        return ReceiveResult.KEPT

    def _verify(self, headers: Mapping[str, str], body: bytes) -> Refusal | None:
        try:
            refusal = verify(headers, body, read_secrets(self.signing_secret.read()), clock.now())
        except InboxError:
            refusal = NO_MATCH
        if refusal == NO_MATCH:  # the secret may just have been set or rotated
            return verify(headers, body, read_secrets(self.signing_secret.read(refresh=True)), clock.now())
        return refusal

    def _store(self, delivery: StoredEvent) -> tuple[bool, bool]:
        """Whether the inbox had no body for this event before, and whether the processor needs a notice."""
        while found := self.events.add(delivery):
            if row := self.events.change(found, lambda stored: stored.with_delivery(delivery)):
                # A new row may be this very put, repeated by botocore, for which no notice has gone out.
                return found.state is State.WITHHELD and not row.erased, row.state is State.NEW
        return True, delivery.state is State.NEW
