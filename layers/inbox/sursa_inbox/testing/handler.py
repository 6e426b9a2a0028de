"""Calling a consumer in this process, with the test's own events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sursa_inbox.consumers.batch import Batch
from sursa_inbox.consumers.calls import Done, Later, Reply
from sursa_inbox.consumers.consumer import Consumer
from sursa_inbox.consumers.context import Context
from sursa_inbox.consumers.failures import handler_reply
from sursa_inbox.consumers.registry import Attempt
from sursa_inbox.errors import InboxError
from sursa_inbox.model.events.event import Event
from sursa_inbox.model.events.stored_event import Source
from sursa_inbox.model.lanes.decision import idempotency_key
from sursa_inbox.model.mirrors.copy import with_fields
from sursa_inbox.testing.table import Item


@dataclass(frozen=True)
class Handler:
    consumer: Consumer
    source: Source
    replay: str | None
    objects: Mapping[str, dict[str, Any]] | None
    raises: bool

    def call(self, items: Sequence[Item]) -> tuple[Reply, Mapping[int, BaseException]]:
        """The reply, and the error at each place of the call that has one."""
        batch = Batch((each.entry.event, self._context(each)) for each in items)
        try:
            if self.consumer.spec.batch_size:
                self.consumer.handle_batch(batch)
            else:
                self.consumer.handle(*batch[0])
        except (Exception, SystemExit) as error:
            if len(batch) == 1:
                self._report(batch, {0: error})
            if self.raises:
                raise
            return handler_reply(error), dict.fromkeys(range(len(batch)), error)
        self._report(batch, batch.failures)
        return Done({place: handler_reply(error) for place, error in batch.failures.items()}), batch.failures

    def _report(self, batch: Batch, errors: Mapping[int, BaseException]) -> None:
        for place, error in sorted(errors.items()):
            if self.consumer.failure_hook and not isinstance(reply := handler_reply(error), Later):
                Attempt(reply, self.consumer, ((error, *batch[place]),)).report()

    def _context(self, item: Item) -> Context:
        row, spec = item.entry.row, self.consumer.spec
        keyed = replace(row, reruns={spec.name: self.replay} | row.reruns) if self.replay else row
        return Context(
            order=item.order,
            source=self.source,
            attempt=item.attempts.total + 1,
            replay=self.replay,
            idempotency_key=idempotency_key(keyed, spec),
            body=row.body or b"",
            _read=partial(_current, self.objects, item.entry.event, spec.fields),
        )


def _current(
    objects: Mapping[str, dict[str, Any]] | None, event: Event, fields: tuple[str, ...] | None
) -> dict[str, Any] | None:
    if objects is None or event.object is None:
        raise InboxError(
            'To read current state, give the event an object and `run` the states: objects={"c1": {...}}.'
        )
    state = objects.get(event.object.id)
    return state if state is None or fields is None else with_fields({"id": event.object.id} | state, fields)
