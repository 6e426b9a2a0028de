"""Reads an object for a mirror or for `context.current()`, and gathers the evidence if it looks gone."""

import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.consumers.calls import Failed, GaveUp, Later, ReadRequest, ReadResult
from sursa_inbox.endpoint.access import NO_READER_KEY
from sursa_inbox.errors import InboxError, SecretError, SursaError, SursaRefused, SursaUnavailable
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.endpoint.connection import Connection
from sursa_inbox.model.endpoint.rotation import fingerprint
from sursa_inbox.model.endpoint.scope import Location, Scope
from sursa_inbox.model.events.masks import is_removal
from sursa_inbox.model.events.order import OrderKey
from sursa_inbox.model.events.stored_event import Source, State, StoredEvent, event_sort
from sursa_inbox.model.lanes.attempts import Absence, Attempts
from sursa_inbox.model.lanes.decision import CLOCK_SKEW, needs_call
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.replay import is_event
from sursa_inbox.model.mirrors import absence
from sursa_inbox.model.mirrors.absence import Belief, Evidence, Placed
from sursa_inbox.model.mirrors.copy import Reading, Sighting, fingerprint_of, with_fields
from sursa_inbox.model.mirrors.reader_view import ReaderView
from sursa_inbox.storage.flags import ConsumerFlags
from sursa_inbox.storage.mirrors import has_worked
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import Reader
from sursa_inbox.sursa.client import read_key
from sursa_inbox.telemetry import explain

THROTTLED_SECONDS = 30  # for a 429 without Retry-After
NO_LIMITS = Scope(("*",), ())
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
class ObjectReader:
    """The reads of one attempt at one event."""

    inbox: Inbox
    spec: Spec
    flags: ConsumerFlags
    lane: Lane
    attempts: Attempts
    event: StoredEvent
    body: bytes = field(repr=False)
    reading: Reading | None = None  # if the last read has an answer to hand over
    belief: Belief | None = None  # if the object looked gone
    absence: Absence | None = None
    is_throttled: bool = False  # by Sursa, so the consumer is held

    def answer(self, request: ReadRequest) -> ReadResult:
        self.reading = self.belief = self.absence = None
        try:
            return self._answer(request, clock.now())
        except SursaUnavailable as error:
            if error.status != 429:
                return Failed("", str(error))
            seconds = max(error.retry_after or THROTTLED_SECONDS, 1)
            self.inbox.consumer_states.hold(self.lane.consumer, clock.now() + timedelta(seconds=seconds))
            self.is_throttled = True
            return Later(seconds)
        except (InboxError, *AWS_ERRORS) as error:
            return Failed("", explain(error))

    def _answer(self, request: ReadRequest, began: datetime) -> ReadResult:
        connection = self.inbox.setup.connection.read()
        scope = connection.current_scope if connection else NO_LIMITS
        # A sync request has no event to show that the endpoint may see the object, so its key matters.
        view = self.inbox.mirrors.view.read() if self.event.source is Source.SYNC else None
        key = self._key(view)
        state = self._read(request, connection, key)
        location, whole = replies.location(state), None if state is None else fingerprint_of(state)
        if state is not None and not scope.excludes(request.object_type, location):
            if view and view.outdated_key == fingerprint(key):
                return GaveUp(OLD_KEY)
            given = with_fields(state, self.spec.fields)
            given_print = whole if whole and self.spec.fields is None else fingerprint_of(given)
            self.reading = Reading(began, given_print, whole, self._sighting(began, location))
            return given
        if self._has_nothing_to_delete():
            self.reading = Reading(began, whole=whole)  # no call follows, so it needs no evidence
            return None
        self.absence = self._absence(request.object_type, scope, None if state is None else location)
        evidence = self._evidence(
            request.object_type, connection, scope, self.absence, outside=whole is not None
        )
        self.belief = absence.judge(evidence)
        if self.belief is Belief.GONE:
            self.reading = Reading(
                began,
                whole=whole,
                left_by_scope=absence.left_by_scope(evidence),
                gone_as_of=absence.gone_as_of(evidence),
            )
            return None
        return (
            GaveUp(DOUBT)
            if self.belief is Belief.DOUBT
            else Later(absence.next_check(evidence).total_seconds())
        )

    def _key(self, view: ReaderView | None) -> str:
        """Neither a comparison's read nor an accepted absence may come from a key that was just replaced."""
        key = read_key(self.inbox.cached_reader_key.read(), "reader")
        if self.attempts.absence_accepted or (view and view.key != fingerprint(key)):
            self.inbox.cached_reader_key.forget()
            key = read_key(self.inbox.cached_reader_key.read(), "reader")
        if not key:
            raise SecretError(NO_READER_KEY)
        return key

    def _read(self, request: ReadRequest, connection: Connection | None, key: str) -> dict[str, Any] | None:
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

    def _has_nothing_to_delete(self) -> bool:
        copy = self.lane.copy
        if self.event.source is not Source.SYNC or copy.is_held:
            return False
        return copy.was_never_given or not needs_call(self.event, self.spec)

    def _sighting(self, read_at: datetime, location: Location) -> Sighting:
        earlier = self.lane.copy.sighting.event_at if self.lane.copy.sighting else None
        own = None if self.event.source is Source.SYNC else (self.event.origin or self.event).created_at
        return Sighting(read_at, max(filter(None, (earlier, own)), default=None), location)

    def _absence(self, object_type: str, scope: Scope, found_in: Location | None) -> Absence:
        """It goes on from the first read, unless the scope has since gained the place where that found it."""
        first = self.attempts.absence
        if first and (first.found_in is None or scope.excludes(object_type, first.found_in)):
            return first
        return Absence(clock.now(), found_in)

    def _evidence(
        self, object_type: str, connection: Connection | None, scope: Scope, first: Absence, *, outside: bool
    ) -> Evidence:
        inbox, copy, event = self.inbox, self.lane.copy, self.event.origin or self.event
        has_feed = connection is not None and connection.live and connection.admin_key_in_aws
        # First, or the checkpoint could vouch for an event that was stored after the others were read.
        progress = inbox.setup.progress.read() if has_feed else None
        removed_at, sent_at, sent_last = self._newest_events()
        facts, view = inbox.objects.facts(event.partition), inbox.mirrors.view.read()
        said = replies.event_location(json.loads(self.body), object_type)
        # Without a feed the scope is never read, so a newer event from outside it may show a widening.
        is_usable = scope.collections and (progress or sent_at == event.created_at)
        placed = self._placed(object_type, said, None if outside else first, sent_last if is_usable else [])
        unsent = Placed(facts.unsent_at, Location(facts.unsent_from)) if facts.unsent_at else None
        places, placed_at = absence.last_places(placed, unsent)

        def is_outside(of: Scope) -> bool:
            """A key has collections and no tags, so only the collection can be why it answers 404."""
            return all(of.excludes(object_type, Location(each.collection)) for each in places)

        recent_scopes = progress.coverage.scopes_since(progress.checkpoint) if progress else []
        # A mirror's call covers events that are newer than its own, and these do not move the position.
        told_at = (
            self.lane.position.at if self.lane.position else None,
            copy.gone_as_of or (copy.synced_at and copy.synced_at - CLOCK_SKEW),
        )
        return Evidence(
            now=clock.now(),
            since=first.since,
            outside=outside,
            accepted=self.attempts.absence_accepted,
            found_at=copy.sighting.read_at if copy.sighting else None,
            found_after=copy.sighting.event_at if copy.sighting else None,
            sent_at=sent_at,
            sent_from_inside=said != Location() and not scope.excludes(object_type, said),
            removed_at=removed_at,
            hidden_at=facts.hidden_at,
            hidden_noted_at=facts.hidden_noted_at,
            hidden_by_move=facts.hidden_by_move,
            told_gone_at=max(filter(None, told_at), default=None) if copy.gone else None,
            placed_outside_at=max(placed_at, event.created_at) if is_outside(scope) else None,
            may_have_moved=not all(map(is_outside, recent_scopes)),
            narrowed_at=view.key_narrowed_at if view else None,
            checkpoint=progress.checkpoint if progress else None,
            looked_at=connection.seen_at if connection else None,
        )

    def _placed(
        self, object_type: str, said: Location, first: Absence | None, sent_last: list[OrderKey]
    ) -> list[Placed]:
        """Where this event, the newest events and the reads before a 404 have put the object."""
        event, seen = self.event.origin or self.event, self.lane.copy.sighting
        reads = [Placed(seen.read_at, seen.location)] if seen else []
        reads += [Placed(first.since, first.found_in)] if first and first.found_in else []
        # A read tells more than an event that had arrived by then, and a sync request tells nothing.
        is_outdated = any(event.source is Source.SYNC or event.received_at <= read.at for read in reads)
        others = (each for each in sent_last if each.id != event.id)
        return [
            *reads,
            *([] if is_outdated else [Placed(event.created_at, said)]),
            *(Placed(each.created_at, self._place_in(each.id, object_type)) for each in others),
        ]

    def _place_in(self, event_id: str, object_type: str) -> Location:
        row = self.inbox.events.get((self.event.partition, event_sort(event_id)))
        body = row and self.inbox.events.body(row)
        return replies.event_location(json.loads(body), object_type) if body else Location()

    def _newest_events(self) -> tuple[datetime | None, datetime | None, list[OrderKey]]:
        """Of the object's open events from this one on: the time of the newest removal, and of any other.

        With them come the others of that time, since any event of a tie may be the newest.
        For a timer or a debounced event the closed ones count too, since they have passed it while it waited.
        """
        inbox, event = self.inbox, self.event.origin or self.event
        if self.event.origin or (self.spec.debounce_of(event.type) and not self.spec.mirrors):
            rows = (row for row in inbox.history.of_object(event.partition) if is_event(row))
            found = [(row.type, row.order_key) for row in rows if row.created_at >= event.created_at]
        else:
            found = [
                (entry.type, entry.order_key)
                for state in (State.NEW, State.WAIT)
                for entry in inbox.events.open(event.partition, state, event.created_at)
                if not entry.is_sync_request
            ]
        removals, others = (
            [key for kind, key in found if is_removal(kind) == wanted] for wanted in (True, False)
        )
        removed_at, sent_at = (
            max((key.created_at for key in keys), default=None) for keys in (removals, others)
        )
        return removed_at, sent_at, [key for key in others if key.created_at == sent_at]
