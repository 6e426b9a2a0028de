"""An example: count the questions that found no answer. Edit it, or delete it.

It prints what it would do until the variable COUNTER_URL is set.
"""

import os

from sursa_inbox import Consumer, Context, Event, http

# Every event counts, so one that comes after a newer one is still delivered.
unanswered = Consumer("unanswered", late="deliver")


@unanswered.on("question.unanswered")
def count(event: Event, context: Context) -> None:
    day = event.created_at.date().isoformat()
    if not (url := os.environ.get("COUNTER_URL")):
        print(f"counter: would add 1 to {day}")
        return
    # After a crash or a replay this runs again with the same key, which lets the counter add only once.
    headers = {"Idempotency-Key": context.idempotency_key}
    reply = http.request("POST", url, json={"day": day, "add": 1}, headers=headers, timeout=10)
    if reply.status >= 300:
        raise ConnectionError(f"The counter answered {reply.status}.")
