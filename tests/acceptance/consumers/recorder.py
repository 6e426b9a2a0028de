import journal

from sursa_inbox import Consumer, Context, Event

recorder = Consumer("recorder", late="deliver")


@recorder.on("*")
def record(event: Event, context: Context) -> None:
    journal.record("recorder", event, context, text_length=len((event.data or {}).get("text", "")))
