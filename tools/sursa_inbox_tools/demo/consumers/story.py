"""The demo's consumers. Each writes down what it did, so that the demo can check it."""

import os
import time
from pathlib import Path

from sursa_inbox import Batch, Consumer, Context, Event

search = Consumer("search", late="skip")
audit = Consumer("audit", late="deliver")
notify = Consumer("notify", late="deliver", rate="1/s")
export = Consumer("export", late="deliver")


def note(consumer: Consumer, event: Event, called_at: float | None = None) -> None:
    with Path(os.environ["DEMO_JOURNAL"]).open("a") as journal:
        print(consumer.name, event.id, called_at or time.time(), file=journal)


@search.on("card.*")
def index(event: Event, context: Context) -> None:
    if event.type == "card.verified" and context.attempt == 1:
        raise ConnectionError("the search service is restarting")
    note(search, event)


@audit.on("card.*")
def record(event: Event, context: Context) -> None:
    note(audit, event)


@notify.on("card.created")
def announce(event: Event, context: Context) -> None:
    note(notify, event)


@export.batch("card.created", size=4, wait="10s")
def upload(batch: Batch) -> None:
    called_at = time.time()
    for event, _ in batch:
        note(export, event, called_at)
