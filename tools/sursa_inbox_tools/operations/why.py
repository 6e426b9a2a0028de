"""Where one object stands for each consumer, and what Sursa has on it that the inbox lacks. It shows no body."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from sursa_inbox import clock, wiring
from sursa_inbox.aws.clients import AWS_ERRORS, is_access_denied
from sursa_inbox.errors import InboxError, SursaRefused
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import oldest_first
from sursa_inbox.model.events.stored_event import UNLOADED, Outcome, Source, State, StoredEvent
from sursa_inbox.model.keys import object_key, object_name
from sursa_inbox.model.lanes.attempts import BlockReason
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.replay import is_event
from sursa_inbox.model.recovery.window import FEED_KEEPS
from sursa_inbox.recovery.audit import ANSWERS, Answer, Trace
from sursa_inbox.recovery.inquiry import MOST_JUDGED, Inquiry, Lacking, inquire
from sursa_inbox.sursa import replies
from sursa_inbox_tools.operations import causes, views
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.waiting import POSTPONED, Waits
from sursa_inbox_tools.overlap import begin, overlapped
from sursa_inbox_tools.payloads import from_payload, to_payload
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count, moment

UP_TO_DATE, NOT_FOUND, OUT_OF_SCOPE = "up to date", "not found", "out of scope"
SURSA, INBOX = "Sursa", "the inbox"
REASONS = {
    Answer.OUT_OF_SCOPE: ("is outside the endpoint's scope", "doctor"),
    Answer.NOT_SENT: ("was not sent to this endpoint, which may not see the object", None),
    Answer.NO_RECORD: ("has no delivery, and nothing vouches for that time, so it may be a loss", "status"),
    Answer.MISSED: ("was missed, and the next run of recovery will not bring it", "reconcile --since 30d"),
    Answer.ON_ITS_WAY: ("is on its way: a delivery or recovery will bring it", None),
    Answer.ACCEPTED: ("never ran, and its loss is accepted", None),
}


@dataclass(frozen=True)
class Line:
    about: str  # a consumer, the inbox or Sursa
    state: str
    text: str
    next: str | None = None  # a command
    event: str | None = None


def explain(stack: Stack, subject: tuple[str, str], since: datetime | None = None) -> list[Line]:
    """`since` has the feed searched that far back, however long it takes."""
    inbox, partition, waits = stack.inbox, object_key(*subject), Waits.of(stack)
    feed, lanes = (
        begin(partial(_ask, stack, Inquiry(partition, since))),
        begin(partial(inbox.lanes.of, partition)),
    )
    catalog = begin(lambda: waits.catalog)
    rows = oldest_first(replace(row, body=None) for row in inbox.history.of_object(partition))
    events = [row for row in rows if is_event(row)]
    read = begin(lambda: None if events else _read_at_sursa(stack, subject))
    specs = waits.deployment.specs | catalog().specs
    names = {*specs, *(name for name, lane in lanes().items() if lane.backlog or lane.timers)}
    about = _Object(stack, waits, partition, rows, events, read)
    consumers = overlapped(
        lambda name: about.consumer(specs.get(name), lanes().get(name) or Lane(partition, name)),
        sorted(names, key=Names(stack).label),
    )
    lines = [
        about.stored(),
        *consumers,
        *about.not_handed_over(),
        *about.feed(feed()),
        *filter(None, [read()]),
    ]
    return [replace(line, next=line.next and f"sursa-inbox {line.next}{stack.flags}") for line in lines]


@dataclass(frozen=True)
class _Object:
    stack: Stack
    waits: Waits
    partition: str
    rows: Sequence[StoredEvent]
    events: Sequence[StoredEvent]  # those of the rows that are handed to consumers
    at_sursa: Callable[[], Line | None]  # for an object without events

    @property
    def argument(self) -> str:
        return shlex.quote(object_name(self.partition))

    def stored(self) -> Line:
        if not (events := self.events):
            return Line(
                INBOX,
                "no events",
                "It has no event of this object. An id is matched exactly, letter case included.",
            )
        return Line(
            INBOX, count(len(events), "event"), f"The newest is {_named(events[-1])}.", event=events[-1].id
        )

    def consumer(self, spec: Spec | None, lane: Lane) -> Line:
        name = views.consumer_name(Names(self.stack).label(lane.consumer))
        is_busy = lane.backlog or lane.commands or lane.call(clock.now()) or lane.timers.stranded_since
        line = self._unfinished(name, lane) if is_busy or spec is None else self._finished(spec, lane)
        timers = (f" Its timer {each.name} is due at {moment(each.due)}." for each in lane.timers.listed[:3])
        return replace(line, text=line.text + "".join(timers))

    def _unfinished(self, name: str, lane: Lane) -> Line:
        view = views.of_lane(self.stack.inbox, self.waits, Names(self.stack), lane)
        state, event, consumer = view["state"], view["event"], self.waits.consumer_state(lane.consumer)
        text = f"{count(view['waiting'], 'event')} waiting, " if view["waiting"] else ""
        text += f"at {event}: {view['why']}." if event else f"{view['why']}."
        text += f" {causes.headline(view['error'])}" if view["error"] and state != POSTPONED else ""
        if lane.consumer == UNLOADED or consumer == "not loaded":
            command = "status"
        elif consumer in ("paused", "removed"):
            command = f"{'resume' if consumer == 'paused' else 'retire'} {name}"
        elif state == BlockReason.PARKED:
            command = f"retry {event} --consumer {name}"
        else:
            command = f"show {event}" if lane.block else "status"
        return Line(name, state, text[0].upper() + text[1:], command, event)

    def _finished(self, spec: Spec, lane: Lane) -> Line:
        name = spec.label
        wanted = [
            row for row in self.events if spec.takes(row.type, row.partition) or spec.timers_for(row.type)
        ]
        if coming := [
            row for row in wanted if row.state in (State.NEW, State.HELD) and row.awaits(spec.name)
        ]:
            why = (
                "recovery has read its window to the end"
                if coming[0].state is State.HELD
                else "the processor takes it up"
            )
            return Line(name, "waiting", f"{_named(coming[0])} runs once {why}.", "status", coming[0].id)
        if spec.mirrors and object_name(self.partition).startswith(f"{spec.mirrors}:"):
            return self._mirrored(spec, lane)
        if not wanted:
            types = sorted({row.type for row in self.events})
            takes = f"It takes {', '.join(spec.all_masks) if not spec.mirrors else spec.mirrors + ' objects'}"
            return Line(
                name, "nothing to do", f"{takes}, and not {', '.join(types)}." if types else f"{takes}."
            )
        newest, replay = wanted[-1], f"replay --consumer {name} --object {self.argument}"
        if spec.late == "deliver":  # every event counts, so the newest that did not run says most
            newest = next((row for row in reversed(wanted) if _is_left_out(row, spec)), newest)
            replay = f"replay {newest.id} --consumer {name}"
        result = newest.results.get(spec.name)
        if result is None and newest.timers_of(spec.name):
            return Line(name, UP_TO_DATE, f"{_named(newest)} has set its timer.", None, newest.id)
        if result is None:
            return Line(
                name, "not given", f"It did not take {_named(newest)} when that came.", replay, newest.id
            )
        remark = result.note or (result.by and f"by {result.by}")
        text = f"{_named(newest)}: {result.outcome} at {moment(result.at)}{f', {remark}' if remark else ''}."
        is_left_out = _is_left_out(newest, spec)
        return Line(
            name,
            result.outcome if is_left_out else UP_TO_DATE,
            text,
            replay if is_left_out and not newest.erased else None,
            newest.id,
        )

    def _mirrored(self, spec: Spec, lane: Lane) -> Line:
        copy, at = lane.copy, lane.copy.checked_at
        if not copy.is_mirror or copy.was_never_given:
            is_beyond_sync = (found := self.at_sursa()) and found.state in (NOT_FOUND, OUT_OF_SCOPE)
            command = None if is_beyond_sync else f"sync {spec.label}"
            return Line(spec.label, "not given", "It has never had this object.", command)
        if copy.fingerprint is None or at is None:
            return Line(
                spec.label,
                "unknown",
                "Its last call for this object did not succeed.",
                f"sync {spec.label} --changed",
            )
        if not copy.is_held:
            why = (
                "its collection or tags are outside the scope"
                if copy.left_by_scope
                else "it is gone, or hidden from the endpoint"
            )
            return Line(spec.label, "removed", f"It was told at {moment(at)} that {why}.")
        return Line(spec.label, UP_TO_DATE, f"It has the object as Sursa showed it at {moment(at)}.")

    def not_handed_over(self) -> Iterator[Line]:
        inbox = self.stack.inbox
        rows = [
            row
            for row in self.rows
            if row.state in (State.WITHHELD, State.UNREADABLE) and row.source is not Source.SYNC
        ]
        progress, ledger = inbox.setup.progress.read() if rows else None, wiring.ledger(inbox)
        for row in rows[-MOST_JUDGED:]:
            if row.state is State.UNREADABLE:
                yield Line(
                    INBOX,
                    "unreadable",
                    f"{row.id} could not be read: {row.reason}.",
                    f"show {row.id}",
                    row.id,
                )
            elif progress:
                answer = ANSWERS[ledger.of_withheld(row, progress)]
                yield _lacking(row.id, Trace(answer, None, row.type, row.created_at))

    def feed(self, found: Lacking | str) -> Iterator[Line]:
        if isinstance(found, str):
            yield Line(SURSA, "not asked", found)
            return
        yield from (_lacking(event_id, trace) for event_id, trace in found.newest.items())
        since = found.searched_since
        is_whole = since is not None and since <= clock.now() - FEED_KEEPS
        span = (
            "in its 30 days"
            if is_whole
            else f"since {moment(since)}"
            if since
            else "in the part that could be read quickly"
        )
        text = f"Its feed has {count(found.listed, 'event')} of this object {span}"
        text += f", of which the inbox has no record of {found.total:,}." if found.total else "."
        yield Line(SURSA, "feed searched", text, None if is_whole else f"why {self.argument} --since 30d")


def _is_left_out(event: StoredEvent, spec: Spec) -> bool:
    result = event.results.get(spec.name)
    return result.outcome in (Outcome.SKIPPED, Outcome.EXPIRED) if result else not event.timers_of(spec.name)


def _named(event: StoredEvent) -> str:
    return f"{event.id} ({event.type}, created at {moment(event.created_at)})"


def _lacking(event_id: str, trace: Trace) -> Line:
    reason, command = REASONS[trace.answer]
    created = f", created at {moment(trace.created_at)}" if trace.created_at else ""
    delivery = f" Its delivery is {trace.delivery}." if trace.delivery else ""
    return Line(
        SURSA,
        trace.answer.replace("_", " "),
        f"{event_id} ({trace.type}{created}) {reason}.{delivery}",
        command,
        event_id,
    )


def _ask(stack: Stack, inquiry: Inquiry) -> Lacking | str:
    """What the feed has and the inbox lacks, or why Sursa cannot be asked. The rest is shown either way."""
    try:
        stack.check_version()
        if stack.access.own_admin_key:
            return inquire(wiring.auditor(stack.inbox, stack.access), inquiry)
        return from_payload(Lacking, stack.invoke("Reconciler", {"why": to_payload(inquiry)}))
    except (InboxError, *AWS_ERRORS) as error:
        return str(error)


def _read_at_sursa(stack: Stack, subject: tuple[str, str]) -> Line | None:
    """Whether an object with no stored event exists. The feed cannot tell, if it has not changed for 30 days."""
    connection = stack.inbox.setup.connection.read()
    try:
        if not (connection and (reader := stack.access.reader(connection))):
            return None
        place = replies.location(reader.read(*subject))
    except SursaRefused as refusal:
        text = (
            "The reader key gets a 404 for it: the id is wrong, or it is deleted or hidden from the endpoint."
        )
        return Line(SURSA, NOT_FOUND, text) if refusal.not_found else Line(SURSA, "not read", str(refusal))
    except (InboxError, *AWS_ERRORS) as error:
        return None if is_access_denied(error) else Line(SURSA, "not read", str(error))
    if connection.current_scope.excludes(subject[0], place):
        return Line(SURSA, OUT_OF_SCOPE, "It exists, outside the endpoint's collections or tags.", "doctor")
    return Line(
        SURSA,
        "exists",
        "The reader key can read it. Only a change sends an event, and only a mirror can be synced.",
    )
