"""Reading and writing events: their rows, and the bodies that are too large for a row."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import groupby
from typing import cast

from botocore.exceptions import ClientError

from sursa_inbox import clock, traces
from sursa_inbox.aws.clients import Clients, error_code
from sursa_inbox.model.events.order import OrderKey
from sursa_inbox.model.events.stored_event import (
    RELEASE_FROM,
    RELEASE_TO,
    Source,
    State,
    StoredEvent,
    event_sort,
)
from sursa_inbox.model.keys import digest, object_name, stamp
from sursa_inbox.storage import event_rows as rows
from sursa_inbox.storage.due_index import STILL_DUE
from sursa_inbox.storage.objects import Objects
from sursa_inbox.storage.table import (
    ABSENT,
    UNCHANGED_SINCE_READ,
    ConditionFailed,
    Item,
    Key,
    Table,
    compare_and_swap,
    new_version,
)
from sursa_inbox.telemetry import logger

SCRUB_AFTER = timedelta(minutes=15)  # no function runs longer
SCRUB_PREFIX = "erased#"

OPEN_RANGE = "#pk = :partition AND #open_key BETWEEN :first AND :last"
STILL_IN_STATE = "#state = :state"


@dataclass(frozen=True)
class OpenEvent:
    """An open event as its object's index lists it."""

    order_key: OrderKey
    type: str
    rank: int
    state: State
    waiting: frozenset[str]

    @property
    def is_sync_request(self) -> bool:
        return self.order_key.id.startswith("sync-") and self.type.endswith(".sync")


@dataclass(frozen=True)
class StoredSummary:
    completable: bool  # it is withheld, and may be replaced by the whole event
    version: str
    window: int  # the last in which a withheld event was checked


class Events:
    def __init__(self, table: Table, clients: Clients, bucket: str, retention: timedelta) -> None:
        self._table = table
        self._clients = clients
        self._bucket = bucket
        self._retention = retention

    def get(self, key: Key) -> StoredEvent | None:
        item = self._table.get(key)
        return rows.from_item(item) if item else None

    def summaries(self, keys: list[Key]) -> dict[Key, StoredSummary]:
        """Which of these are stored. The read may lag, at half the price: what follows is conditional."""
        items = self._table.get_many(keys, "#pk, #sk, #state, #erased, #version, #window", consistent=False)
        return {
            key: StoredSummary(
                item["state"] == State.WITHHELD and "erased" not in item,
                item["version"],
                item.get("window", 0),
            )
            for key, item in items.items()
        }

    def add(self, record: StoredEvent, window: int = 0) -> StoredEvent | None:
        """Store an event unless its id is there. Returns the row that was there, if any."""
        # The processor erases any other event that falls under an erasure, but it never sees these.
        unseen = record.state in (State.UNREADABLE, State.TEST)
        if unseen and Objects(self._table).facts(record.partition).erases(record, self._retention):
            record = record.without_content()
        record, item = self._stored_form(record, window)
        if record.in_s3:
            # The body goes ahead of its row. Look first, or a duplicate would bring back an erased one.
            if found := self.get(record.key):
                if found.erased or not (found.in_s3 or found.state is State.WITHHELD):
                    self.delete_body(record.key)  # an earlier try may have died between the two writes
                return found
            self._put_body(record)
        elif record.erased:  # an earlier try may have left a body in S3, and Sursa may not try again
            self._schedule_scrub({"pk": record.partition, "sk": SCRUB_PREFIX + record.sort})
        try:
            self._table.put(item, ABSENT)
        except ConditionFailed as failure:
            assert failure.found is not None
            self._withdraw_body(record, failure)
            return rows.from_item(failure.found)
        return None

    def complete(self, withheld_version: str, whole: StoredEvent, window: int = 0) -> StoredEvent:
        """Put the whole event in the place of a withheld one."""
        whole, item = self._stored_form(whole, window)
        if whole.in_s3:
            self._put_body(whole)
        try:
            self._table.replace(item, withheld_version, whole.version)
        except ConditionFailed as failure:
            self._withdraw_body(whole, failure)
            raise
        return whole

    def save(self, read: StoredEvent, changed: StoredEvent) -> StoredEvent:
        """Write a transition, on condition that the row is still as read."""
        if read.state is State.WITHHELD and changed.state is not State.WITHHELD:
            return self.complete(read.version, changed)
        version = new_version()
        changes = rows.progress(changed) | {"version": version} | (rows.NO_BODY if changed.erased else {})
        is_kept_anew = (
            changed.state is State.CLOSED and changed.is_kept_for_a_timer != read.is_kept_for_a_timer
        )
        if changed.state is not read.state or is_kept_anew:
            changes |= rows.filing(changed, clock.now(), self._retention)
        changes |= rows.as_handled(read, changed, clock.now())
        self._table.update(
            read.key, changes, UNCHANGED_SINCE_READ, return_row=False, read=read.version, version=version
        )
        return replace(changed, version=version)

    def change(self, event: StoredEvent, step: Callable[[StoredEvent], StoredEvent]) -> StoredEvent | None:
        """Save `step` of the event. None if its row is gone."""
        return compare_and_swap(
            cast(StoredEvent | None, event),
            lambda found: found and step(found),
            lambda read, changed: read and changed and self.save(read, changed),
            lambda item: rows.from_item(item) if item else None,
        )

    def still_withheld(self, key: Key, window: int) -> None:
        with suppress(ConditionFailed):
            self._table.update(
                key, {"window": window}, STILL_IN_STATE, return_row=False, state=State.WITHHELD
            )

    def release(self, key: Key) -> bool:
        """Make a held event new. False if it is no longer held."""
        changes = rows.due_as_new(clock.now()) | {"state": RELEASE_TO, "version": new_version()}
        try:
            self._table.update(key, changes, STILL_IN_STATE, return_row=False, state=RELEASE_FROM)
        except ConditionFailed:
            return False
        return True

    def open(
        self, partition: str, state: State, start: datetime | None = None, *, newest_first: bool = False
    ) -> Iterator[OpenEvent]:
        """An object's waiting events, or its new and held ones, by `created_at`. Reads are consistent."""
        first = rows.open_key(state, start) if start else f"{state}#"
        items = self._table.query(
            OPEN_RANGE,
            index="open-events",
            newest_first=newest_first,
            partition=partition,
            first=first,
            last=f"{state}#~",
        )
        for _, instant in groupby(map(_entry, items), lambda each: each.order_key.created_at):
            yield from self._with_versions(partition, list(instant))

    def _with_versions(self, partition: str, tie: list[OpenEvent]) -> list[OpenEvent]:
        """The index lacks them, so they are read, but only for a tie that its sequences do not order."""
        if len(tie) < 2 or all(each.order_key.sequence is not None for each in tie):
            return tie
        keys = [(partition, event_sort(each.order_key.id)) for each in tie]
        items = self._table.get_many(keys, "#pk, #sk, #object_version")
        versions = (items.get(key, {}).get("object_version") for key in keys)
        return [
            replace(each, order_key=replace(each.order_key, version=version))
            for each, version in zip(tie, versions, strict=True)
        ]

    def body(self, record: StoredEvent) -> bytes | None:
        """None if it was withheld or erased, or is missing from S3, as after a restore of the table."""
        if record.erased or not record.in_s3 or record.body is not None:
            return record.body
        return self.read_body(record.key)

    def read_body(self, key: Key) -> bytes | None:
        try:
            reply = self._clients["s3"].get_object(Bucket=self._bucket, Key=_s3_key(key))
        except ClientError as error:
            if error_code(error) != "NoSuchKey":  # which S3 says only to a role with s3:ListBucket
                raise
            return None
        return bytes(reply["Body"].read())

    def with_body(self, event: StoredEvent) -> StoredEvent:
        """The event with its body loaded. One whose body is missing is marked as erased."""
        if event.erased or not event.in_s3:
            return event
        if (body := self.body(event)) is not None:
            return replace(event, body=body)
        logger.warning("body_missing", event_id=event.id, object=object_name(event.partition))
        erased = self.change(event.origin or event, StoredEvent.without_content)
        return erased if erased and not event.origin else event.without_content()

    def erase(self, event: StoredEvent) -> None:
        """Remove the body and the error messages."""
        # Before the feed brought an event, a delivery of it may have died with only its body stored.
        may_be_in_s3 = event.in_s3 or event.source is Source.FEED
        if may_be_in_s3:  # this, or a writer that races it, may die with the body still there
            self._schedule_scrub({"pk": event.partition, "sk": SCRUB_PREFIX + event.sort})
        self.change(event, StoredEvent.without_content)
        if may_be_in_s3:
            self.delete_body(event.key)

    @contextmanager
    def scrubbing(self, keys: list[Key]) -> Iterator[None]:
        """If the block does not end well, the bodies of those that are erased or gone are deleted later."""
        note = {"pk": "expiry", "sk": SCRUB_PREFIX + new_version(), "events": [list(key) for key in keys]}
        self._schedule_scrub(note)
        yield
        self._table.delete(("expiry", str(note["sk"])))

    def scrub(self, key: Key) -> None:
        """Finish an erasure or an expiry, once no writer that began before it can be running."""
        note = self._table.get(key) or {}
        for partition, sort in note.get("events", [(key[0], key[1].removeprefix(SCRUB_PREFIX))]):
            if (event := self.get((partition, sort))) is None or event.erased:
                self.delete_body((partition, sort))
        self._table.delete(key)

    def expire(self, key: Key, category: str, due: str) -> None:
        """Remove an unreadable row past its retention, with its body. After a crash it is still listed."""
        with suppress(ConditionFailed):
            changes = {"erased": True, "version": new_version()}
            if self._table.update(key, changes, STILL_DUE, category=category, due=due).get("in_s3"):
                self.delete_body(key)
            self._table.delete(key, STILL_DUE, category=category, due=due)

    def _schedule_scrub(self, note: Item) -> None:
        self._table.put(note | {"agenda": rows.DueCategory.SCRUB, "due_at": stamp(clock.now() + SCRUB_AFTER)})

    def _withdraw_body(self, written: StoredEvent, failure: ConditionFailed) -> None:
        """The body went to S3 ahead of its row, and an erasure came in between."""
        if written.in_s3 and failure.found and failure.found.get("erased"):
            self.delete_body(written.key)

    def delete_body(self, key: Key) -> None:
        self._clients["s3"].delete_object(Bucket=self._bucket, Key=_s3_key(key))

    def _put_body(self, record: StoredEvent) -> None:
        self._clients["s3"].put_object(Bucket=self._bucket, Key=_s3_key(record.key), Body=record.body)

    def _stored_form(self, record: StoredEvent, window: int) -> tuple[StoredEvent, Item]:
        record = replace(record, trace=traces.current())
        item = rows.to_item(record, new_version(), self._retention, window)
        return replace(record, in_s3=bool(item["in_s3"]), version=item["version"]), item


def _s3_key(key: Key) -> str:
    return f"bodies/{digest(' '.join(key))}"


def _entry(item: Item) -> OpenEvent:
    created_at = datetime.fromisoformat(item["open_key"].partition("#")[2])
    place = OrderKey(item["sk"].partition("#")[2], created_at, item.get("sequence"))
    waiting = frozenset(item.get("waiting", ()))
    return OpenEvent(place, item["type"], item.get("rank", 0), State(item["state"]), waiting)
