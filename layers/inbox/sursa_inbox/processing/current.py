"""Answers `context.current()`, and weighs the evidence when Sursa says that the object is gone."""

import json
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.consumers.calls import Failed, GaveUp, Later, ReadRequest, ReadResult
from sursa_inbox.endpoint.access import NO_READER_KEY
from sursa_inbox.errors import InboxError, SecretError, SursaError, SursaRefused, SursaUnavailable
from sursa_inbox.inbox import Inbox
from sursa_inbox.model import absence
from sursa_inbox.model.absence import Belief, Evidence, Sighting
from sursa_inbox.model.connection import Connection
from sursa_inbox.model.decision import CLOCK_SKEW
from sursa_inbox.model.lane import Attempts, Lane
from sursa_inbox.model.rotation import fingerprint
from sursa_inbox.model.scope import Location
from sursa_inbox.model.stored_event import Source, State, StoredEvent
from sursa_inbox.storage.flags import ConsumerFlags
from sursa_inbox.storage.mirrors import has_worked
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import Reader
from sursa_inbox.sursa.client import read_key
from sursa_inbox.telemetry import explain

THROTTLED_SECONDS = 30  # for a 429 without Retry-After

DOUBT = (
    "Sursa says that this object is gone, but no event explains that. If the reader key or the endpoint's scope "
    "has changed, run `connect` with the new one, then `retry --all`. If the object really is gone, `retry ID` "
    "accepts that."
)
OLD_KEY = (
    "The endpoint's role or data profile was narrowed, but the reader key is the same, so it may show what the "
    "endpoint no longer sees. Make a new one, set SURSA_READER_KEY to it, and run `sursa-inbox connect`."
)


@dataclass
class Lookup:
    """The reads of one attempt at one event."""

    inbox: Inbox
    flags: ConsumerFlags
    lane: Lane
    attempts: Attempts
    event: StoredEvent
    body: bytes = field(repr=False)
    belief: Belief | None = None  # if the object looked gone
    sighting: Sighting | None = None  # if it was found
    found_outside: str | None = None  # its mark, if it was found outside the scope
    _key_fingerprint: str = ""

    def answer(self, request: ReadRequest) -> ReadResult:
        started = clock.now()
        try:
            connection = self.inbox.setup.connection.read()
            state = self._read(request, connection)
            location = replies.location(state)
            outside = connection is not None and connection.current_scope.excludes(
                request.object_type, location
            )
            if state is not None and not outside:
                if self._key_may_see_too_much():
                    return GaveUp(OLD_KEY)
                self.belief, self.sighting = None, self._sighting(started, location)
                return state
            self.found_outside = None if state is None else absence.mark(location, replies.version(state))
            self.belief = self._judge_absence(request.object_type, connection)
        except SursaUnavailable as error:
            if error.status != 429:
                return Failed("", str(error))
            seconds = max(error.retry_after or THROTTLED_SECONDS, 1)
            self.inbox.consumer_states.hold(self.lane.consumer, clock.now() + timedelta(seconds=seconds))
            return Later(seconds)
        except (InboxError, *AWS_ERRORS) as error:
            return Failed("", explain(error))
        if self.belief is Belief.WAIT:
            # No delivery can settle an object that is outside, so there is no use in asking again soon.
            wait = (
                absence.LONGEST_WAIT
                if self.found_outside
                else absence.next_check(self.absent_since, clock.now())
            )
            return Later(wait.total_seconds())
        return GaveUp(DOUBT) if self.belief is Belief.DOUBT else None

    @property
    def absent_since(self) -> datetime:
        """Since when the reads have had this same answer."""
        unchanged = self.found_outside == self.attempts.found_outside
        return (unchanged and self.attempts.absent_since) or clock.now()

    def noted_on(self, lane: Lane) -> Lane:
        """The lane once the handler has acted on these reads."""
        if self.belief is Belief.GONE:
            return replace(lane, gone=True, found_outside=self.found_outside)
        return (
            replace(lane, gone=False, found_outside=None, sighting=self.sighting) if self.sighting else lane
        )

    def _read(self, request: ReadRequest, connection: Connection | None) -> dict[str, Any] | None:
        # An absence that is accepted must not come from a key that has just been replaced.
        secret = self.inbox.reader_key if self.attempts.absence_accepted else self.inbox.cached_reader_key
        if not (key := read_key(secret.read(), "reader")):
            raise SecretError(NO_READER_KEY)
        self._key_fingerprint = fingerprint(key)
        paths = connection.paths if connection else {}
        reader = Reader(self.inbox.resources.sursa_url, key, paths, short_timeouts=True)
        path = reader.path(request.object_type)
        try:
            state = reader.read(request.object_type, request.object_id)
        except SursaRefused as refusal:
            if not refusal.not_found:
                raise
            state = None
            if not (has_worked(self.flags, path) or reader.has_path(request.object_type)):
                raise SursaError(
                    f"{refusal} No read under {path} has worked yet, so that does not count as gone. "
                    "If the path is wrong, run `sursa-inbox connect --object-path TYPE=PATH`."
                ) from None
        if not has_worked(self.flags, path):
            self.flags = self.inbox.mirrors.note_working(path)
        return state

    def _key_may_see_too_much(self) -> bool:
        """A sync request has no event to show that the endpoint may see the object."""
        recheck = self.inbox.setup.recheck.read() if self.event.source is Source.SYNC else None
        return recheck is not None and recheck.outdated_key == self._key_fingerprint

    def _sighting(self, read_at: datetime, location: Location) -> Sighting:
        earlier = self.lane.sighting.event_at if self.lane.sighting else None
        own = None if self.event.source is Source.SYNC else self.event.created_at
        return Sighting(read_at, max(filter(None, (earlier, own)), default=None), location)

    def _judge_absence(self, object_type: str, connection: Connection | None) -> Belief:
        if self.attempts.absence_accepted:
            return Belief.GONE
        removals, others = self._open_events()
        has_feed = connection is not None and connection.live and connection.admin_key_in_aws
        is_there = self.found_outside is not None
        lost = [*removals, *self._earlier_losses(is_there=is_there)]
        said = replies.event_location(json.loads(self.body), object_type)
        scope_holds = connection is not None and (
            self._has_looked_since(connection, others)
            if has_feed
            # The scope is never read, so an event that a widening may have brought must show the object inside.
            else not others
            or (said != Location() and not connection.current_scope.excludes(object_type, said))
        )
        if is_there and scope_holds:
            return Belief.GONE
        if is_there and has_feed:  # whatever removed it once, only the scope can hide it now
            return Belief.WAIT
        if connection and scope_holds:
            lost += self._losses_of_scope(object_type, connection, said)
        last_found = self.lane.sighting.event_at if self.lane.sighting else None
        evidence = Evidence(seen=(last_found, *others), lost=tuple(lost))
        if has_feed and not scope_holds:
            return Belief.GONE if evidence.explains_absence else Belief.WAIT
        progress = self.inbox.setup.progress.read() if has_feed else None
        return absence.judge(
            evidence, self.absent_since, progress.checkpoint if progress else None, clock.now()
        )

    def _has_looked_since(self, connection: Connection, events: list[datetime]) -> bool:
        """Whether the scope was read after these events, and while the object was as it is now.

        The endpoint may have been widened since any earlier look, and Sursa sends no event about that.
        """
        if connection.seen_at is None or any(at >= connection.seen_at for at in events):
            return False
        confirmed_before = self.found_outside is not None and self.found_outside == self.lane.found_outside
        return confirmed_before or connection.seen_at > self.absent_since

    def _open_events(self) -> tuple[list[datetime], list[datetime]]:
        """The times of the object's open events from this one on: the removals, and the others."""
        removals, others = list[datetime](), list[datetime]()
        for state in (State.NEW, State.WAIT):
            for entry in self.inbox.events.open(self.event.partition, state, self.event.created_at):
                if not entry.is_sync_request:
                    (removals if replies.explains_absence(entry.type) else others).append(
                        entry.order_key.created_at
                    )
        return removals, others

    def _earlier_losses(self, *, is_there: bool) -> tuple[datetime | None, ...]:
        """When an unsent event hid the object, and when the consumer was last told that it is gone."""
        facts, lane = self.inbox.objects.facts(self.event.partition), self.lane
        hidden_at = facts.hidden_at if self._is_news(facts.hidden_noted_at) else None
        if is_there or not lane.gone:
            return (hidden_at,)
        # A mirror's call covers events that are newer than its own, and these do not move the position.
        position_at = lane.position.at if lane.position else None
        return hidden_at, position_at, lane.synced_at and lane.synced_at - CLOCK_SKEW

    def _losses_of_scope(
        self, object_type: str, connection: Connection, said: Location
    ) -> tuple[datetime | None, ...]:
        """When the object left the scope by its event's word, or the scope was narrowed."""
        excludes, sighting = connection.current_scope.excludes, self.lane.sighting
        moved_out = excludes(object_type, said)
        left_behind = said == Location() and sighting is not None and excludes(object_type, sighting.location)
        recheck = self.inbox.setup.recheck.read()
        narrowed_at = recheck.narrowed_at if recheck and self._is_news(recheck.narrowed_at) else None
        return self.event.created_at if moved_out or left_behind else None, narrowed_at

    def _is_news(self, noted_at: datetime | None) -> bool:
        """An explanation counts only if no read has found the object since it was noted."""
        return noted_at is not None and (self.lane.sighting is None or noted_at > self.lane.sighting.read_at)
