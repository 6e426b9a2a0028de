"""Handlers that note when they were called, for tests of debounces and timers."""

import json
from datetime import timedelta

from sursa_inbox import Consumer


class Calls(list):
    """Each is the handler's name, the event's id, and the seconds since this was made."""

    def __init__(self, world):
        self.world, self.began, self.contexts, self.errors = world, world.time.now(), [], {}

    def handler(self, name):
        def handle(event, context):
            self.append((name, event.id, round((self.world.time.now() - self.began).total_seconds())))
            self.contexts.append(context)
            if error := self.errors.get(name):
                raise error

        handle.__name__ = name
        return handle

    @property
    def ids(self):
        return [event for _, event, _ in self]


def desk(world, calls, wait="4h", unless="question.answered", name="page", **options):
    consumer = world.consumers["desk"] = Consumer("desk", **{"late": "deliver"} | options)
    consumer.after("question.unanswered", wait=wait, unless=unless)(calls.handler(name))
    return consumer


def rag(world, calls, *, unless="card.archived", removes=True, **options):
    consumer = world.consumers["rag"] = Consumer("rag", late="skip", **options)
    consumer.on("card.published", "card.updated", debounce="2m", max_wait="10m", unless=unless)(
        calls.handler("embed")
    )
    if removes:
        consumer.on("card.archived", "card.verified")(calls.handler("other"))
    return consumer


def send(world, kind, name="c1", then=1, **fields):
    """Deliver an event now, and let everything run for `then` seconds."""
    event = world.event(kind, name, gap=0, **fields)
    assert world.post(event) == 204
    world.run_for(then)
    return event


def skip_to(world, then=120, **span):
    """Leap over an idle time, and let everything run for the last `then` seconds of it."""
    world.time.moment += timedelta(**span) - timedelta(seconds=then)
    world.run_for(then)


def lines(world, *arguments):
    return [json.loads(line) for line in world.run_command(*arguments, "--json").stdout.splitlines()]


def shown(world, event):
    [details] = lines(world, "show", event["id"])
    return details
