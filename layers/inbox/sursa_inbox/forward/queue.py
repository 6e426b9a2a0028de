"""Forwarding to an SQS queue."""

import re

from sursa_inbox.aws.destinations import Queue, Refused
from sursa_inbox.consumers.consumer import Handler
from sursa_inbox.consumers.context import Context
from sursa_inbox.errors import ConsumerError, GiveUp
from sursa_inbox.forward.text import body_text
from sursa_inbox.model.events.event import Event
from sursa_inbox.model.keys import digest, key

LARGEST_BYTES = 1024 * 1024
LONGEST_GROUP = 128

_URL = re.compile(r"https?://(?P<host>[\w.:-]+)/\d{12}/[\w-]+(?P<fifo>\.fifo)?", re.ASCII)
_REGION = re.compile(r"(?:^|\.)([a-z]+(?:-[a-z]+)+-\d+)\.")
# AWS has documented both refusing these characters and replacing them, so they are never sent.
_FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def sqs(url: str) -> Handler:
    """A handler that sends each event's body to the queue. A FIFO queue keeps each object's order."""
    if not isinstance(url, str) or not (parts := _URL.fullmatch(url.strip().rstrip("/"))):
        raise ConsumerError(
            "Give forward.sqs the queue's URL, not its name or ARN: "
            "https://sqs.REGION.amazonaws.com/ACCOUNT/NAME."
        )
    region = _REGION.search(parts["host"])
    queue, fifo = Queue(parts[0], region[1] if region else None), bool(parts["fifo"])

    def send(event: Event, context: Context) -> None:
        text = body_text(context.body, "SQS", LARGEST_BYTES)
        if forbidden := _FORBIDDEN.search(text):
            raise GiveUp(
                f"The event holds the character U+{ord(forbidden[0]):04X}, which SQS does not allow."
            )
        try:
            if fifo:
                # A replay may keep its idempotency key, and SQS drops a repeated id for 5 minutes.
                queue.send_in_order(
                    text, _group(event), digest(f"{context.idempotency_key} {context.replay}")
                )
            else:
                queue.send(text)
        except Refused as refusal:
            raise GiveUp(
                f"SQS refused the event's {len(context.body):,} bytes, which may be too large for the queue's "
                f"MaximumMessageSize. {refusal}"
            ) from None

    return send


def _group(event: Event) -> str:
    name = f"{key(event.object.type or '')}:{key(event.object.id)}" if event.object else key(event.id)
    return name if len(name) <= LONGEST_GROUP else digest(name)
