import time

import journal

from sursa_inbox import Batch, Consumer, Context, Event

paced = Consumer("paced", late="deliver", rate="2/s", concurrency=1)
batched = Consumer("batched", late="deliver")


@paced.on("limited.*")
async def record(event: Event, context: Context) -> None:
    journal.record("paced", event, context, at=time.time())


@batched.batch("limited.*", size=6, wait="1h")
def record_all(batch: Batch) -> None:
    for event, context in batch:
        journal.record("batched", event, context, size=len(batch))
