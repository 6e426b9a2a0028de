"""Who changed what: recording an operator's change before it is made, and reading the records."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from secrets import token_hex
from typing import Any

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.errors import InboxError
from sursa_inbox.model.action_record import ActionRecord, Ending, Face
from sursa_inbox.model.events.stored_event import RETIRED, Outcome, StoredEvent
from sursa_inbox.model.keys import stamp
from sursa_inbox.storage.action_records import ActionRecords
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.outcomes import Refused
from sursa_inbox_tools.overlap import overlapped
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import moment

LONGEST_REASON = 500
LONGEST_SUMMARY = 2000
MOST_NAMED_EVENTS = 10  # each takes a row
SIGNING_SECRET = r"whsec_\S+"
CONCEALED = "[removed]"


@dataclass(frozen=True)
class Intent:
    """What a plan says of itself, for the command and the console alike."""

    what: str  # the command's name
    summary: str
    consumer: str | None = None
    events: Sequence[str] = ()
    counts: Mapping[str, int] = field(default_factory=dict)


@dataclass
class _Recording:
    records: ActionRecords
    record: ActionRecord

    def save(self, **changes: Any) -> None:
        self.record = replace(self.record, **changes)
        self.records.put(self.record, _subjects(self.record))

    def end(self, outcome: Ending) -> None:
        # A failure here must neither hide the change's own error, nor make someone repeat a change that worked.
        with suppress(*AWS_ERRORS):
            self.save(outcome=outcome)


_current: ContextVar[_Recording | None] = ContextVar("recording", default=None)


def read_reason(text: str) -> str:
    """On one line. Raises ValueError."""
    reason = " ".join(text.split()).encode(errors="replace").decode()
    if len(reason) > LONGEST_REASON:
        raise ValueError(f"a reason has at most {LONGEST_REASON} characters, and this has {len(reason):,}")
    return reason


@contextmanager
def recording(
    stack: Stack,
    intent: Intent,
    *,
    reason: str | None = None,
    face: Face = "command",
    conceal: str | None = None,
) -> Iterator[None]:
    """Record the change that the block makes. If that cannot be done, the block does not run.

    `conceal` is text that must not be kept even if the reason quotes it, such as what an erasure searches for.
    """
    stack.check_version()
    try:
        reason = read_reason(reason or "")
    except ValueError as error:
        raise InboxError(f"Nothing was changed: {error}.") from None
    private = (conceal or "", stack.own_key("ADMIN"), stack.own_key("READER"))
    record = ActionRecord(
        token_hex(4),
        clock.now(),
        stack.caller(),
        face,
        intent.what,
        _concealed(intent.summary, private)[:LONGEST_SUMMARY],
        _concealed(reason, private) or None,
        intent.consumer,
        tuple(dict.fromkeys(intent.events))[:MOST_NAMED_EVENTS],
        dict(intent.counts),
    )
    current = _Recording(_records(stack), record)
    current.save()
    token = _current.set(current)
    try:
        yield
    except Refused:
        with suppress(*AWS_ERRORS):
            current.records.remove(current.record, _subjects(current.record))
        raise
    except BaseException as error:
        current.end("interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
        raise
    else:
        current.end("completed")
    finally:
        _current.reset(token)


def current_record() -> ActionRecord:
    """The record of the change that is being made, with any secret taken out of its reason."""
    recording = _current.get()
    assert recording is not None
    return recording.record


def correct(intent: Intent) -> None:
    """Record what the change really did, where that has turned out otherwise than planned."""
    if current := _current.get():
        current.record = replace(current.record, summary=intent.summary, counts=dict(intent.counts))


def note_work(work_id: str) -> None:
    """Tie a job or a lane's command to the change that is being recorded. A replayed event bears that id."""
    if (current := _current.get()) and current.record.work is None:
        current.record = replace(current.record, work=work_id)


def listed(
    stack: Stack, since: datetime | None = None, until: datetime | None = None
) -> Iterator[dict[str, Any]]:
    """Newest first."""
    return _views(stack, _records(stack).between(since, until))


def page(stack: Stack, after: str | None, size: int) -> tuple[list[dict[str, Any]], str | None]:
    """The records, and the `after` of the next page. Raises ValueError for a damaged one."""

    def place(record: ActionRecord) -> str:
        return f"{stamp(record.at)}_{record.id}"

    records = _records(stack).between(
        None, datetime.fromisoformat(after.partition("_")[0]) if after else None
    )
    found = list(islice((each for each in records if not after or place(each) < after), size + 1))
    return list(_views(stack, found[:size])), place(found[size - 1]) if found[size:] else None


def was_completed(stack: Stack, what: str, event_id: str) -> bool:
    return any(
        (each.what, each.outcome) == (what, "completed")
        for each in _records(stack).about(f"event {event_id}")
    )


def _views(stack: Stack, records: Iterable[ActionRecord]) -> Iterator[dict[str, Any]]:
    def with_event(record: ActionRecord) -> tuple[ActionRecord, StoredEvent | None]:
        is_a_skip = record.what == "skip" and record.events
        return record, next(iter(stack.inbox.history.with_id(record.events[0])), None) if is_a_skip else None

    names = Names(stack)
    return (_view(record, names, event) for record, event in overlapped(with_event, records))


def _came_too_late(record: ActionRecord, event: StoredEvent) -> bool:
    """A skip stops no call. The run that it was meant for is the first that ended after it."""
    result = event.results.get(record.consumer or "") if record.what == "skip" else None
    runs = result.runs if result and not event.timers_of(record.consumer or "") else ()
    run = next((each for each in runs if each.at >= record.at), None)
    if run is None or (run is runs[0] and run.run > 1):  # the one that it was meant for may not be kept
        return False
    return run.outcome is Outcome.DONE


def of_event(stack: Stack, names: Names, event: StoredEvent) -> list[dict[str, Any]]:
    """Oldest first: the changes that named it, its replays, and a retirement that closed it."""
    records = _records(stack)
    found = list(records.about(f"event {event.id}"))
    for rerun in {*event.reruns.values(), *(result.rerun for _, result in event.all_results)} - {None}:
        found += records.about(f"work {rerun}")
    for consumer, result in event.results.items():
        if result.outcome is Outcome.SKIPPED and result.note == RETIRED:
            found += [each for each in records.about(f"retire {consumer}") if each.at <= result.at][:1]
    unique = {record.id: record for record in found}.values()
    return [_view(record, names, event) for record in sorted(unique, key=lambda record: record.at)]


def _records(stack: Stack) -> ActionRecords:
    return ActionRecords(stack.inbox.table, stack.inbox.retention)


def _subjects(record: ActionRecord) -> list[str]:
    subjects = [f"event {event}" for event in record.events]
    if record.what == "replay" and record.work:
        subjects.append(f"work {record.work}")
    if record.what == "retire":
        subjects.append(f"retire {record.consumer}")
    return subjects


def _concealed(text: str, private: Iterable[str]) -> str:
    patterns = (r"\s+".join(map(re.escape, each.split())) for each in private)
    return re.sub("|".join([SIGNING_SECRET, *filter(None, patterns)]), CONCEALED, text, flags=re.IGNORECASE)


def _view(record: ActionRecord, names: Names, event: StoredEvent | None) -> dict[str, Any]:
    is_too_late = record.outcome == "completed" and event is not None and _came_too_late(record, event)
    return {
        "id": record.id,
        "at": moment(record.at),
        "who": record.who,
        "face": record.face,
        "what": record.what,
        "summary": record.summary,
        "reason": record.reason,
        "consumer": record.consumer and names.label(record.consumer),
        "events": list(record.events),
        "counts": record.counts,
        "work": record.work,
        "outcome": "too-late" if is_too_late else record.outcome,
    }
