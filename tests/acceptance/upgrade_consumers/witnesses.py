"""Consumers as a user of 0.1.0 wrote them. They must run unchanged in every later version."""

from hashlib import sha256
from pathlib import Path

import journal

import sursa_inbox
from sursa_inbox import Consumer, Context, Event, GiveUp

OUTAGE = journal.JOURNAL.with_name("outage")
MODULES = sorted(Path(sursa_inbox.__file__).parent.rglob("*.py"))
INBOX = sha256(b"".join(module.read_bytes() for module in MODULES)).hexdigest()

steady = Consumer("steady", late="deliver")
fragile = Consumer("fragile", late="skip")
paused = Consumer("paused", late="deliver")


def record(consumer: str, event: Event, context: Context, *, failed: bool = False) -> None:
    text = event.data["card"].get("text", "")
    journal.record(
        consumer,
        event,
        context,
        failed=failed,
        replayed=context.replay is not None,
        key=context.idempotency_key,
        text=sha256(text.encode()).hexdigest(),
        inbox=INBOX,
    )


@steady.on("card.*")
def succeed(event: Event, context: Context) -> None:
    record("steady", event, context)


@paused.on("card.*")
def succeed_when_resumed(event: Event, context: Context) -> None:
    record("paused", event, context)


@fragile.on("card.*")
def fail_during_the_outage(event: Event, context: Context) -> None:
    errors = {"retrying": ConnectionError("the index is down"), "parked": GiveUp("the index refuses it")}
    error = errors.get(event.object.id) if OUTAGE.exists() else None
    record("fragile", event, context, failed=error is not None)
    if error:
        raise error
