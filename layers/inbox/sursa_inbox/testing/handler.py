"""Calling a consumer in this process, with the test's own events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sursa_inbox.consumers.batch import Batch
from sursa_inbox.consumers.calls import Answer, Done, FindStep, Later, Question, Reply, SaveStep
from sursa_inbox.consumers.consumer import Consumer
from sursa_inbox.consumers.context import Context
from sursa_inbox.consumers.failures import handler_reply
from sursa_inbox.consumers.registry import Attempt
from sursa_inbox.consumers.steps import Steps
from sursa_inbox.errors import InboxError
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.event import Event
from sursa_inbox.model.events.stored_event import Source, split_run_id
from sursa_inbox.model.lanes.decision import idempotency_key
from sursa_inbox.model.mirrors.copy import with_fields
from sursa_inbox.testing.entry import Entry, Item


@dataclass(frozen=True)
class Handler:
    consumer: Consumer
    spec: Spec
    source: Source
    replay: str | None
    objects: Mapping[str, dict[str, Any]] | None
    raises: bool
    waits: bool  # for a RetryLater, even if it raises

    def call(self, items: Sequence[Item]) -> tuple[Reply, Mapping[int, BaseException]]:
        """The reply, and the error at each place of the call that has one."""
        timer = split_run_id(items[0].entry.row.id)[1]
        is_batch = bool(self.spec.batch_size) and not timer
        batch = Batch((each.entry.event, self._context(each, is_batch=is_batch)) for each in items)
        try:
            if is_batch:
                self.consumer.handle_batch(batch)
            else:
                self.consumer.handle(*batch[0], timer=timer)
        except (Exception, SystemExit) as error:
            if len(batch) == 1:
                self._report(batch, {0: error})
            if self.raises and not (self.waits and isinstance(handler_reply(error), Later)):
                raise
            return handler_reply(error), dict.fromkeys(range(len(batch)), error)
        self._report(batch, batch.failures)
        return Done({place: handler_reply(error) for place, error in batch.failures.items()}), batch.failures

    def _report(self, batch: Batch, errors: Mapping[int, BaseException]) -> None:
        for place, error in sorted(errors.items()):
            if self.consumer.failure_hook and not isinstance(reply := handler_reply(error), Later):
                Attempt(reply, self.consumer, ((error, *batch[place]),)).report()

    def _context(self, item: Item, *, is_batch: bool) -> Context:
        row, spec = item.entry.row, self.spec
        replay = None if row.origin else self.replay
        keyed = replace(row, reruns={spec.name: replay} | row.reruns) if replay else row
        return Context(
            order=item.order,
            source=self.source,
            attempt=item.attempts.total + 1,
            replay=replay,
            idempotency_key=idempotency_key(keyed, spec),
            body=row.body or b"",
            _read=partial(_current, self.objects, item.entry.event, spec.fields),
            _steps=None if is_batch else Steps(partial(_step, item.entry)),
        )


def _step(entry: Entry, question: Question) -> Answer:
    if isinstance(question, SaveStep):
        entry.steps[question.name] = question.text
    return entry.steps.get(question.name) if isinstance(question, FindStep) else None


def _current(
    objects: Mapping[str, dict[str, Any]] | None, event: Event, fields: tuple[str, ...] | None
) -> dict[str, Any] | None:
    if objects is None or event.object is None:
        raise InboxError(
            'To read current state, give the event an object and `run` the states: objects={"c1": {...}}.'
        )
    state = objects.get(event.object.id)
    return state if state is None or fields is None else with_fields({"id": event.object.id} | state, fields)
