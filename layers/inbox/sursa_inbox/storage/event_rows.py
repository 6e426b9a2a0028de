"""The stored form of an event."""

import json
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from sursa_inbox.model.events.stored_event import (
    CallTime,
    Failure,
    Outcome,
    Result,
    Source,
    State,
    StoredEvent,
    TimerState,
)
from sursa_inbox.model.keys import stamp
from sursa_inbox.model.lanes.retry import NOTICE_GRACE
from sursa_inbox.storage.compression import compressed, decompressed
from sursa_inbox.storage.legacy.events import PLAIN_BODY
from sursa_inbox.storage.table import Item

TIMELINE = "events"
NO_BODY = {"zlib_body": None, PLAIN_BODY: None}

# Every write of a row is charged by its whole size, so past this S3 is cheaper.
LARGEST_COMPRESSED_BODY = 5 * 1024
LARGEST_WORTH_COMPRESSING = 32 * 1024  # text past this would not fit anyway
HANDLED_SOON = timedelta(seconds=10)
MESSAGE_BYTES = 8 * 1024  # shared by the error messages of all consumers


class DueCategory(StrEnum):
    """The partitions of the index by due time: the values of `agenda`."""

    EVENTS = "events"  # new events, by due time
    WORK = "work"  # lanes with work, by consumer, kind and due time
    UNLOADED = "unloaded"  # the lanes that keep events for modules that do not import, by due time
    # Format 1 listed lanes in these three. The sweeper moves them to the two above.
    LANES = "lanes"
    PARKED = "parked"
    PAUSED = "paused"
    HELD = "held"  # events from the feed, by the number of their window, then oldest first
    WITHHELD = "withheld"  # this and the next two, by the time at which they expire
    UNREADABLE = "unreadable"
    LARGE = "large"  # closed events with a body in S3
    HANDLED = "handled"  # events that got a result long after they came, by when. It is for `RecentCalls`.
    SCRUB = "scrub"  # erased events whose body a late writer may have put into S3 again, by when to look
    STEPS = "steps"  # the results of timers' steps, by when to look whether the timer has ended


def open_key(state: State, created_at: datetime) -> str:
    """Held events are listed among the new ones, since one must run ahead of a newer event of its object."""
    return f"{'wait' if state is State.WAIT else 'new'}#{stamp(created_at)}"


def to_item(record: StoredEvent, version: str, retention: timedelta, window: int = 0) -> Item:
    """If the item says `in_s3`, the body does not fit, and the caller must put it there."""
    item: Item = {
        "pk": record.partition,
        "sk": record.sort,
        "id": record.id,
        "type": record.type,
        "created_at": stamp(record.created_at),
        "received_at": stamp(record.received_at),
        "timeline": None if record.source is Source.SYNC else TIMELINE,
        "source": record.source,
        "rank": record.rank or None,
        "reason": record.reason,
        "trace": record.trace,
        "window": window if record.state is State.WITHHELD else None,
        "version": version,
    }
    item |= _body_fields(record.body, item)
    if item["in_s3"]:
        record = replace(record, in_s3=True)
    return item | progress(record) | filing(record, record.received_at, retention, window)


def _body_fields(body: bytes | None, item: Item) -> Item:
    if body is None:
        return {"in_s3": None}
    if len(body) <= LARGEST_WORTH_COMPRESSING:
        packed = compressed(body, item)
        if len(packed) <= LARGEST_COMPRESSED_BODY:
            return {"in_s3": None, "zlib_body": packed}
    return {"in_s3": True}


def progress(record: StoredEvent) -> Item:
    """The attributes that a transition may change, apart from the state."""
    return {
        "sequence": record.sequence,
        "object_version": record.object_version,
        "delivered": record.delivered or None,
        "erased": record.erased or None,
        "offered": record.offered or None,
        "waiting": record.waiting,
        "results": _results_text(record.results) if record.results else None,
        "reruns": record.reruns or None,
    } | ({"timers": _timers_text(record.timers)} if record.timers else {})


def filing(record: StoredEvent, now: datetime, retention: timedelta, window: int = 0) -> Item:
    """The attributes that put a row of this state into the right indexes, and take it out of the others."""
    item: Item = dict.fromkeys(("open_key", "agenda", "due_at", "since", "notices", "expires_at"))
    item["state"] = record.state
    listed = {"open_key": open_key(record.state, record.created_at)}
    expiry = now + retention
    match record.state:
        case State.NEW:
            return item | listed | due_as_new(now)
        case State.HELD:
            rank = f"{window_key(window)}#{stamp(record.created_at)}#{record.rank + 10**11:012}"
            return item | listed | {"agenda": DueCategory.HELD, "due_at": rank}
        case State.WAIT:
            return item | listed
        case State.WITHHELD | State.UNREADABLE:
            item |= {"agenda": DueCategory(record.state), "due_at": stamp(expiry)}
        case _ if record.is_kept_for_a_timer:
            return item
        case _ if record.in_s3:
            item |= {"agenda": DueCategory.LARGE, "due_at": stamp(expiry)}
    # DynamoDB's own expiry would leave a body in S3 behind, so the sweeper removes such a row.
    return item if record.in_s3 else item | {"expires_at": int(expiry.timestamp()) + 1}


def as_handled(read: StoredEvent, changed: StoredEvent, now: datetime) -> Item:
    """The attributes that list a row as HANDLED, if it has a new result that its time of arrival does not lead to."""
    if changed.state not in (State.WAIT, State.CLOSED) or (changed.in_s3 and not changed.is_unfinished):
        return {}  # it is listed otherwise
    if changed.source is not Source.SYNC and now - changed.received_at <= HANDLED_SOON:
        return {}
    has_new_result = {each.at for _, each in changed.all_results} - {each.at for _, each in read.all_results}
    return {"agenda": DueCategory.HANDLED, "due_at": stamp(now)} if has_new_result else {}


def due_as_new(now: datetime) -> Item:
    return {
        "agenda": DueCategory.EVENTS,
        "due_at": stamp(now + NOTICE_GRACE),
        "since": stamp(now),
    }


def window_key(window: int) -> str:
    return f"{window:012}"


def from_item(item: Item) -> StoredEvent:
    return StoredEvent(
        partition=item["pk"],
        sort=item["sk"],
        id=item["id"],
        type=item["type"],
        created_at=datetime.fromisoformat(item["created_at"]),
        received_at=datetime.fromisoformat(item["received_at"]),
        source=Source(item["source"]),
        state=State(item["state"]),
        body=decompressed(item["zlib_body"], item) if "zlib_body" in item else item.get(PLAIN_BODY),
        in_s3=item.get("in_s3", False),
        sequence=item.get("sequence"),
        object_version=item.get("object_version"),
        rank=item.get("rank", 0),
        delivered=item.get("delivered", False),
        reason=item.get("reason"),
        trace=item.get("trace"),
        erased=item.get("erased", False),
        offered=item.get("offered", False),
        waiting=frozenset(item.get("waiting", ())),
        results={name: _result(fields) for name, fields in json.loads(item.get("results", "{}")).items()},
        reruns=item.get("reruns", {}),
        version=item["version"],
        timers=_timers(item["timers"]) if "timers" in item else {},
    )


def _results_text(results: dict[str, Result]) -> str:
    """However many consumers fail, and in whatever script, the row stays far below DynamoDB's 400 KB."""
    share = _share(run for result in results.values() for run in result.runs)
    return _json({name: _result_fields(result, share) for name, result in results.items()})


def _timers_text(timers: dict[tuple[str, str], TimerState]) -> str:
    share = _share(each.result for each in timers.values() if each.result)
    return _json(
        [
            {"consumer": consumer, "name": name, "due": stamp(each.due), "set_at": stamp(each.set_at)}
            | ({"result": _result_fields(each.result, share)} if each.result else {})
            for (consumer, name), each in timers.items()
        ]
    )


def _timers(text: str) -> dict[tuple[str, str], TimerState]:
    return {
        (each["consumer"], each["name"]): TimerState(
            datetime.fromisoformat(each["due"]),
            datetime.fromisoformat(each["set_at"]),
            _result(each["result"]) if "result" in each else None,
        )
        for each in json.loads(text)
    }


def _share(results: Iterable[Result]) -> int:
    """The bytes for one message, or for one result's names of steps."""
    return MESSAGE_BYTES // max(sum(len(each.failures) + bool(each.steps) for each in results), 1)


def _json(fields: object) -> str:
    text = json.dumps(fields, separators=(",", ":"), ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()  # half a surrogate pair becomes JSON's escape


def _shortened(message: str, most_bytes: int) -> str:
    encoded = message.encode(errors="backslashreplace")
    if len(encoded) <= most_bytes:
        return message
    return encoded[: max(most_bytes - 3, 0)].decode(errors="ignore") + "..."


def _result_fields(result: Result, message_bytes: int) -> dict[str, Any]:
    fields = {
        "outcome": result.outcome,
        "at": stamp(result.at),
        "attempts": result.attempts,
        "order": result.order,
        "note": result.note,
        "rerun": result.rerun,
        "by": result.by,
        "steps": result.steps and _shortened("\n".join(result.steps), message_bytes),
        "failures": [
            {"at": stamp(each.at), "message": _shortened(each.message, message_bytes)}
            | ({"ms": _time_fields(each.time)} if each.time else {})
            for each in result.failures
        ],
        "ms": result.time and _time_fields(result.time),
        "run": result.earlier and result.run,
        "earlier": [_result_fields(each, message_bytes) for each in result.earlier],
    }
    return {name: value for name, value in fields.items() if value}


def _time_fields(time: CallTime) -> list[int]:
    fields = [time.waited, time.ran, time.for_process, time.events]
    return fields[:2] if fields[2:] == [0, 1] else fields


def _time(fields: dict[str, Any]) -> CallTime | None:
    return CallTime(*fields["ms"]) if "ms" in fields else None


def _result(fields: dict[str, Any]) -> Result:
    run, earlier = fields.get("run", 1), fields.get("earlier", ())
    return Result(
        outcome=Outcome(fields["outcome"]),
        at=datetime.fromisoformat(fields["at"]),
        attempts=fields.get("attempts", 0),
        order=fields.get("order"),
        note=fields.get("note"),
        rerun=fields.get("rerun"),
        by=fields.get("by"),
        steps=tuple(fields.get("steps", "").splitlines()),
        failures=tuple(
            Failure(datetime.fromisoformat(each["at"]), each["message"], _time(each))
            for each in fields.get("failures", ())
        ),
        time=_time(fields),
        run=run,
        earlier=tuple(
            replace(_result(each), run=number) for number, each in enumerate(earlier, run - len(earlier))
        ),
    )
