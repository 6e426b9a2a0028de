"""An example: one JSON line in CloudWatch Logs for every change to a card. Edit it, or delete it."""

import json

from sursa_inbox import Consumer, Context, Event

# Every change counts here, so one that comes after a newer one is still delivered, flagged as late.
audit = Consumer("audit-log", late="deliver")


@audit.on("card.*")
def record(event: Event, context: Context) -> None:
    line = {
        "audit": event.type,
        "card": event.object and event.object.id,
        "at": event.created_at.isoformat(),
        "order": context.order,
    }
    print(json.dumps(line))
