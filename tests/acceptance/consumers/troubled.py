import time

import journal

from sursa_inbox import Consumer, Context, Event

hanging = Consumer("hanging", late="deliver", timeout=15)
slow = Consumer("slow", late="deliver")
beside = Consumer("beside", late="deliver")


@hanging.on("troubled.stuck")
def hang_at_first(event: Event, context: Context) -> None:
    journal.record("hanging", event, context, at=time.time())
    if context.attempt == 1:
        time.sleep(3600)


@hanging.on_failure
def hear(error: BaseException, event: Event, context: Context) -> None:
    journal.record("heard", event, context, error=type(error).__name__, at=time.time())


@slow.on("troubled.*")
def take_two_seconds(event: Event, context: Context) -> None:
    time.sleep(2)
    journal.record("slow", event, context)


@beside.on("troubled.*")
def be_quick(event: Event, context: Context) -> None:
    journal.record("beside", event, context, at=time.time())
