"""Take one delivery: verify it, store it once, and tell the processor."""

from collections.abc import Mapping
from enum import Enum, auto

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.errors import InboxError
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.envelope import read_body
from sursa_inbox.model.keys import object_name
from sursa_inbox.model.signatures import NO_MATCH, NO_SIGNATURE, Refusal, read_secrets, verify
from sursa_inbox.model.stored_event import Source, State, StoredEvent, stored_event_of
from sursa_inbox.storage import event_rows
from sursa_inbox.storage.table import ConditionFailed
from sursa_inbox.telemetry import cause, explain, logger


class ReceiveResult(Enum):
    KEPT = auto()
    REFUSED = auto()
    UNAVAILABLE = auto()


def receive(inbox: Inbox, headers: Mapping[str, str], body: bytes) -> ReceiveResult:
    try:
        if refusal := _check(inbox, headers, body):
            logger.warning("delivery_refused", reason=refusal.reason)
            if refusal != NO_SIGNATURE:  # a passing scanner is no cause for an alarm
                inbox.measure(Accepted=0, Refused=1)
            return ReceiveResult.REFUSED
        # Only the body's id can be trusted, since X-KB-Signature covers no header but its own time.
        record = stored_event_of(read_body(body, clock.now()), body, Source.DELIVERY, clock.now())
        first, needs_notice = _store(inbox, record)
    except (InboxError, *AWS_ERRORS) as error:
        logger.error("receiver_unavailable", reason=explain(error))
        inbox.measure(Unavailable=1)
        return ReceiveResult.UNAVAILABLE

    about = {"event_id": record.id, "type": record.type, "object": object_name(record.partition)}
    if record.state is State.UNREADABLE:
        logger.error("event_unreadable", extra=about, reason=record.reason)
        inbox.measure(Accepted=1, Unreadable=1)
    else:
        if not first or record.state is State.TEST:
            logger.info("test_stored" if first else "event_duplicate", extra=about)
        else:  # the row is the record of this, and the processor logs what becomes of it
            logger.debug("event_stored", extra=about)
        inbox.measure(Accepted=1)
    if needs_notice:
        try:
            inbox.queue.notify(record.partition)
        except AWS_ERRORS as error:
            # The row has a due time, so the sweeper makes up for this.
            logger.warning("notice_not_sent", extra=about, reason=cause(error))
    return ReceiveResult.KEPT


def _check(inbox: Inbox, headers: Mapping[str, str], body: bytes) -> Refusal | None:
    cached = inbox.cached_signing_secret
    try:
        refusal = verify(headers, body, read_secrets(cached.read()), clock.now())
    except InboxError:
        refusal = NO_MATCH
    if refusal == NO_MATCH:  # the secret may just have been set or rotated
        return verify(headers, body, read_secrets(cached.read(refresh=True)), clock.now())
    return refusal


def _store(inbox: Inbox, record: StoredEvent) -> tuple[bool, bool]:
    """Whether this is the first that the inbox has of the event, and whether the processor should look."""
    found = inbox.events.add(record)
    while found:
        withheld = found.state is State.WITHHELD
        if found.delivered or record.state is not State.NEW or (withheld and found.erased):
            # A new row may be this very put, repeated by botocore, for which no notice has gone out.
            return False, found.state is State.NEW
        try:
            if withheld:
                inbox.events.complete(found.version, record)
            else:
                inbox.events.add_sequence(record)
            return withheld, True
        except ConditionFailed as failure:
            found = event_rows.from_item(failure.found) if failure.found else inbox.events.add(record)
    return True, record.state is State.NEW
