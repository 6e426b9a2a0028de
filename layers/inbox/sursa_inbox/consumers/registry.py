"""The consumers in this process, and calling them."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sursa_inbox.causes import cause
from sursa_inbox.consumers.batch import Batch
from sursa_inbox.consumers.calls import (
    Ask,
    BatchCall,
    BatchItem,
    Call,
    Done,
    Failed,
    FailureReport,
    GaveUp,
    Later,
    ReadRequest,
    Reply,
)
from sursa_inbox.consumers.consumer import Consumer
from sursa_inbox.consumers.context import Context
from sursa_inbox.consumers.event_loop import finish
from sursa_inbox.consumers.failures import handler_reply
from sursa_inbox.consumers.mirror import Mirror
from sursa_inbox.consumers.steps import Steps
from sursa_inbox.errors import GiveUp, RetryLater, SursaError
from sursa_inbox.model.events.event import Event

TOO_LATE_TO_READ = Failed(
    "", "`context.current()` and `context.step()` work only until their handler returns."
)


@dataclass(frozen=True)
class Attempt:
    """A call whose outcome is settled, and the failures that `on_failure` has yet to hear of."""

    reply: Reply
    consumer: Consumer | None = None
    unreported: tuple[tuple[BaseException, Event, Context], ...] = ()

    def report(self) -> None:
        for error, event, context in self.unreported:
            assert self.consumer and self.consumer.failure_hook
            try:
                try:
                    raise error  # so that `logger.exception` and a bare `capture_exception()` find it
                except BaseException:
                    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                    finish(self.consumer.failure_hook(error, event, context))
            except BaseException as own:  # its message may quote the event
                with suppress(Exception):  # the user's code may have closed the stream
                    print(f'on_failure of "{self.consumer.name}" raised {cause(own)}', file=sys.stderr)


class Registry:
    def __init__(self, consumers: Iterable[Consumer]) -> None:
        self._consumers = {consumer.stored_name: consumer for consumer in consumers}

    def attempt(self, call: Call | BatchCall, ask: Ask) -> Attempt:
        batch, reply = Batch(()), None
        consumer = self._consumers.get(call.consumer)
        try:
            if consumer is None:
                raise LookupError(call.consumer)
            batch = _events(call, consumer, ask)
            if isinstance(call, BatchCall):
                consumer.handle_batch(batch)
            else:
                consumer.handle(*batch[0], timer=call.timer)
            errors = dict(sorted(batch.failures.items()))
        except BaseException as error:  # sys.exit() in a handler is a failure like any other
            # A larger batch is split, so no event has failed yet.
            reply, errors = handler_reply(error), {0: error} if len(batch) == 1 else {}
        replies = {place: handler_reply(error) for place, error in errors.items()}
        unreported = tuple(
            (error, *batch[place])
            for place, error in errors.items()
            if consumer and consumer.failure_hook and not isinstance(replies[place], Later)
        )
        return Attempt(reply or Done(replies), consumer, unreported)

    def lost_attempt(self, report: FailureReport) -> Attempt:
        """An attempt that another process made, and did not live to report."""
        consumer, failure = self._consumers.get(report.call.consumer), report.failure
        if consumer is None or consumer.failure_hook is None:
            return Attempt(failure)
        error = (TimeoutError if failure.timed_out else ChildProcessError)(failure.message)
        events = _events(report.call, consumer, lambda _: TOO_LATE_TO_READ)
        return Attempt(failure, consumer, tuple((error, *each) for each in events))


def _events(call: Call | BatchCall, consumer: Consumer, ask: Ask) -> Batch:
    if isinstance(call, Call):
        context = replace(call.context, _steps=Steps(ask))
        return Batch([_open(BatchItem(call.body, call.sequence, context), 0, ask, False)])
    was_read = isinstance(consumer, Mirror)
    return Batch(_open(item, place, ask, was_read) for place, item in enumerate(call.items))


def _open(item: BatchItem, place: int, ask: Ask, was_read: bool) -> tuple[Event, Context]:
    event = Event.from_body(item.body, item.sequence)
    read = (lambda: item.current) if was_read else partial(_current, event, place, ask)
    return event, replace(item.context, body=item.body, _read=read)


def _current(event: Event, place: int, ask: Ask) -> dict[str, Any] | None:
    if event.object is None or event.object.type is None:
        raise GiveUp("The event has no object, so `context.current()` has nothing to read.")
    match answer := ask(ReadRequest(event.object.type, event.object.id, place)):
        case Later(seconds, whole_consumer):
            raise RetryLater(seconds, whole_consumer=whole_consumer)
        case GaveUp(reason):
            raise GiveUp(reason)
        case Failed(_, message):
            raise SursaError(message)
        case _:
            assert not isinstance(answer, str)
            return answer
