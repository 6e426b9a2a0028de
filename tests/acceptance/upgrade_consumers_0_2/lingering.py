"""A consumer as a user of 0.2.0 wrote it. Its call lasts for as long as the test wants."""

import time

import journal

from sursa_inbox import Consumer, Context, Event

CALLS, LINGER = journal.JOURNAL.with_name("lingering"), journal.JOURNAL.with_name("linger")

lingering = Consumer("lingering", late="deliver", timeout=600)


def note(*words: object) -> None:
    with CALLS.open("a") as calls:
        print(*words, file=calls)


@lingering.on("question.*")
def linger(event: Event, context: Context) -> None:
    note("began", event.id, context.attempt)
    while LINGER.exists():
        time.sleep(0.1)
    note("ended", event.id, context.attempt)
