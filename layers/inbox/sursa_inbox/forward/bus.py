"""Forwarding to an EventBridge bus."""

import re
from datetime import datetime, timedelta

from sursa_inbox import clock
from sursa_inbox.aws.destinations import Bus, Refused
from sursa_inbox.consumers.consumer import Handler
from sursa_inbox.consumers.context import Context
from sursa_inbox.errors import ConsumerError, ForwardError, GiveUp
from sursa_inbox.forward.text import body_text
from sursa_inbox.model.events.event import Event

SOURCE = "sursa"
# An entry must be under 1 MB. Its source and type count, and its time as 14 bytes.
ROOM_BYTES = 1024 * 1024 - 1 - len(SOURCE) - 14
CHECK_EVERY = timedelta(minutes=1)

_BUS = re.compile(r"(?:arn:aws[\w-]*:events:(?P<region>[\w-]+):\d{12}:event-bus/)?[\w.-]{1,256}", re.ASCII)


def eventbridge(bus: str) -> Handler:
    """A handler that puts each event on the bus, with the source `sursa` and its type as the detail type."""
    if not isinstance(bus, str) or not (parts := _BUS.fullmatch(bus.strip())):
        raise ConsumerError(
            'Give forward.eventbridge the name of a bus, such as "default", or its ARN: '
            "arn:aws:events:REGION:ACCOUNT:event-bus/NAME."
        )
    destination = Bus(parts[0], parts["region"])
    checked_at: datetime | None = None

    def put(event: Event, context: Context) -> None:
        nonlocal checked_at
        room = ROOM_BYTES - len(event.type.encode(errors="replace"))
        detail = body_text(context.body, "EventBridge", room)
        # EventBridge reports success for a bus that does not exist, and drops the event.
        if checked_at is None or clock.now() - checked_at >= CHECK_EVERY:
            destination.check_exists()
            checked_at = clock.now()
        try:
            failure = destination.put(SOURCE, event.type, detail, event.created_at)
        except Refused as refusal:
            raise GiveUp(f"EventBridge refused the event's {len(context.body):,} bytes. {refusal}") from None
        if failure:
            raise ForwardError(f"EventBridge did not take the event. {failure}")

    return put
