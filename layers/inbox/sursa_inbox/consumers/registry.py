"""The consumers in this process, and calling them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sursa_inbox.consumers.calls import (
    Call,
    Done,
    Failed,
    GaveUp,
    Later,
    ReadObject,
    ReadRequest,
    Reply,
)
from sursa_inbox.consumers.consumer import Consumer
from sursa_inbox.consumers.failures import handler_reply
from sursa_inbox.errors import GiveUp, RetryLater, SursaError
from sursa_inbox.model.event import Event


class Registry:
    def __init__(self, consumers: Iterable[Consumer]) -> None:
        self._consumers = {consumer.name: consumer for consumer in consumers}

    def call(self, call: Call, ask: ReadObject) -> Reply:
        try:
            event = Event.from_body(call.body, call.sequence)
            context = replace(call.context, _read=lambda: _current(event, ask))
            self._consumers[call.consumer].handle(event, context)
        except BaseException as error:  # sys.exit() in a handler is a failure like any other
            return handler_reply(error)
        return Done()


def _current(event: Event, ask: ReadObject) -> dict[str, Any] | None:
    if event.object is None or event.object.type is None:
        raise GiveUp("The event has no object, so `context.current()` has nothing to read.")
    match answer := ask(ReadRequest(event.object.type, event.object.id)):
        case Later(seconds):
            raise RetryLater(seconds)
        case GaveUp(reason):
            raise GiveUp(reason)
        case Failed(_, message):
            raise SursaError(message)
        case _:
            return answer
