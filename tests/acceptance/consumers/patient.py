import time

import journal

from sursa_inbox import Consumer, Context, Event, RetryLater

patient = Consumer("patient", late="deliver")


@patient.on("patient.*")
def wait_once(event: Event, context: Context) -> None:
    is_first = '"patient"' not in (journal.JOURNAL.read_text() if journal.JOURNAL.exists() else "")
    journal.record("patient", event, context, at=time.time())
    if is_first:
        raise RetryLater(2)
