"""Answers `context.current()`. "Gone" makes the user's code delete things, so it is not said lightly."""

import json
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.consumers.calls import Failed, GaveUp, Later, ReadRequest, ReadResult
from sursa_inbox.endpoint.access import NO_READER_KEY
from sursa_inbox.errors import InboxError, SecretError, SursaError, SursaRefused, SursaUnavailable
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.stored_event import State, StoredEvent
from sursa_inbox.storage.absences import has_worked, last_absence
from sursa_inbox.storage.flags import ConsumerFlags
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import Reader
from sursa_inbox.sursa.client import read_key
from sursa_inbox.telemetry import explain

SUSPICIOUS_RUN = 10
CALM = timedelta(hours=1)  # an object that is there ends a run only after this long without an absence
THROTTLED_SECONDS = 30  # for a 429 without Retry-After

DOUBT = (
    f"Sursa says that this object is gone, and has said so of {SUSPICIOUS_RUN} or more with no event to "
    "explain it. Check that the reader key still sees the endpoint's collections. A retry accepts what Sursa "
    "then says."
)


@dataclass
class Lookup:
    """The reads of one attempt."""

    inbox: Inbox
    flags: ConsumerFlags
    consumer: str
    event: StoredEvent
    body: bytes = field(repr=False)
    expected: bool  # the consumer knows that the object is gone, or an operator has accepted it
    gone: bool | None = None
    doubted: bool = False

    def answer(self, question: ReadRequest) -> ReadResult:
        try:
            state = self._read(question.object_type, question.object_id)
            self.doubted = state is None and self._suspicious()
        except SursaUnavailable as error:
            if error.status != 429:
                return Failed("", str(error))
            seconds = max(error.retry_after or THROTTLED_SECONDS, 1)
            self.inbox.breakers.open(self.consumer, clock.now() + timedelta(seconds=seconds))
            return Later(seconds)
        except (InboxError, *AWS_ERRORS) as error:
            return Failed("", explain(error))
        if self.doubted:
            return GaveUp(DOUBT)
        self.gone = state is None
        last = last_absence(self.flags, self.consumer)
        if state is not None and last and clock.now() - last > CALM:
            self.inbox.absences.forget(self.consumer)
        return state

    def _read(self, object_type: str, object_id: str) -> dict[str, Any] | None:
        connection = self.inbox.setup.connection.read()
        if not (key := read_key(self.inbox.cached_reader_key.read(), "reader")):
            raise SecretError(NO_READER_KEY)
        reader = Reader(
            self.inbox.resources.sursa_url, key, connection.paths if connection else {}, short_timeouts=True
        )
        path = reader.path(object_type)
        try:
            state = reader.read(object_type, object_id)
        except SursaRefused as refusal:
            if not refusal.not_found:
                raise
            if has_worked(self.flags, path):
                return None
            raise SursaError(
                f"{refusal} No read under {path} has worked yet, so that does not count as gone. "
                "If the path is wrong, run `sursa-inbox connect --object-path TYPE=PATH`."
            ) from None
        if not has_worked(self.flags, path):
            self.flags = self.inbox.absences.note_working(path)
        left = connection and connection.scope.excludes(object_type, replies.location(state))
        if connection and left:  # the event explains that only if it shows the move itself
            said = replies.event_location(json.loads(self.body), object_type)
            self.expected = self.expected or connection.scope.excludes(object_type, said)
        return None if left else state

    def _suspicious(self) -> bool:
        if self.expected or replies.explains_absence(self.event.type):
            return False
        for state in (State.NEW, State.WAIT):
            newer = self.inbox.events.open(self.event.partition, state, self.event.created_at)
            if any(replies.explains_absence(entry.type) for entry in newer):
                return False
        return self.inbox.absences.note(self.consumer, self.event.partition, SUSPICIOUS_RUN) >= SUSPICIOUS_RUN
