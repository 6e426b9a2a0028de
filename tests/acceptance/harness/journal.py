"""Deployed beside the test consumers, which tell the tests through it what they were given."""

import json
from pathlib import Path

from sursa_inbox import Context, Event

JOURNAL = Path("JOURNAL_PATH")  # filled in by Project.add_consumers


def record(consumer: str, event: Event, context: Context, **more: object) -> None:
    entry = {
        "consumer": consumer,
        "id": event.id,
        "object": event.object.id if event.object else None,
        "order": context.order,
        "source": context.source,
        "attempt": context.attempt,
        **more,
    }
    with JOURNAL.open("a") as journal:
        journal.write(json.dumps(entry) + "\n")
