"""The demo's consumers. Each writes down what it did, so that the demo can check it."""

import os
from pathlib import Path

from sursa_inbox import Consumer, Context, Event

search = Consumer("search", late="skip")
audit = Consumer("audit", late="deliver")


def note(consumer: Consumer, event: Event) -> None:
    with Path(os.environ["DEMO_JOURNAL"]).open("a") as journal:
        print(consumer.name, event.id, file=journal)


@search.on("card.*")
def index(event: Event, context: Context) -> None:
    if event.type == "card.verified" and context.attempt == 1:
        raise ConnectionError("the search service is restarting")
    note(search, event)


@audit.on("*")
def record(event: Event, context: Context) -> None:
    note(audit, event)
