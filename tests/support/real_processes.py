"""For tests of consumers in real processes."""

from textwrap import dedent

from sursa_inbox.consumers.calls import Call, ReadRequest
from sursa_inbox.consumers.context import Context

BODY = (
    b'{"id": "e1", "type": "card.updated", "created_at": "2026-01-01", "object": {"type": "card", "id": 7}}'
)
CONTEXT = Context(order="next", source="delivery", attempt=1, replay=None, idempotency_key="k")
PID = "raise GiveUp(os.getpid())"
HANG = "threading.Event().wait()"


def module(name, body="pass", after=""):
    header = "import logging, os, signal, socket, sys, threading\n"
    header += "from sursa_inbox import Consumer, GiveUp, RetryLater\n"
    declaration = f'app = Consumer("{name}", late="skip")\n@app.on("*")\ndef handle(event, context):\n'
    return (
        header + declaration + "".join(f"    {line}\n" for line in dedent(body).splitlines()) + dedent(after)
    )


def started(pool, name, body=BODY, **options):
    runner = pool.reserve(name, 30, **options)
    runner.start(Call(name, body, None, CONTEXT))
    return runner


def call(pool, name, seconds=30, ask=None, **options):
    """The reply, or None if the handler had to be stopped."""
    pool.catalog(complete=True)
    runner = started(pool, name, **options)
    try:
        while isinstance(reply := runner.wait(seconds), ReadRequest):
            runner.answer(ask(reply))
        return reply
    finally:
        runner.release()
