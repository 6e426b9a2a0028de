import journal

from sursa_inbox import Consumer, Context, Event

flaky = Consumer("flaky", late="deliver")


@flaky.on("flaky.*")
def fail_at_first(event: Event, context: Context) -> None:
    journal.record("flaky", event, context)
    if context.attempt == 1:
        raise ConnectionError("the first attempt always fails")
