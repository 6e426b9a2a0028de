"""Reading and writing lanes. A lane is one JSON document, beside the attributes that the indexes need."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from sursa_inbox import clock
from sursa_inbox.errors import Busy
from sursa_inbox.model.keys import stamp
from sursa_inbox.model.lane import DIED, BlockReason, Lane
from sursa_inbox.model.object_facts import ObjectFacts
from sursa_inbox.model.retry import IMPORT_RETRY
from sursa_inbox.model.stored_event import UNLOADED
from sursa_inbox.storage import formats, objects, work_index
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.table import (
    Item,
    Key,
    Table,
    compare_and_swap,
    new_version,
)

PREFIX = "lane#"
MIRRORED = "mirror#"  # lists a mirror's objects in the index by id. No event's id has a "#".
FORMAT_1_OWNER = "format-1"
FORMAT_1_LONGEST_RUN = timedelta(seconds=125)
FORMAT_1_CATEGORIES = (DueCategory.LANES, DueCategory.PAUSED, DueCategory.PARKED)


class Lanes:
    def __init__(self, table: Table) -> None:
        self._table = table

    def of(self, partition: str) -> dict[str, Lane]:
        return self.with_facts(partition)[0]

    def with_facts(self, partition: str) -> tuple[dict[str, Lane], ObjectFacts]:
        rows = self._table.query(
            "#pk = :pk AND #sk BETWEEN :first AND :last", pk=partition, first=PREFIX, last=objects.SORT
        )
        items = {item["sk"]: item for item in rows}
        facts = objects.from_item(items.pop(objects.SORT, {}))
        return {lane.consumer: lane for lane in map(from_item, items.values())}, facts

    def scan_for_messages(self, start: Key | None) -> tuple[list[Lane], Key | None]:
        """A page of the lanes that hold error messages, and the key to go on from."""
        items, cursor = self._table.scan("contains(#lane, :failures)", start, failures='"failures"')
        return [from_item(item) for item in items], cursor

    def get(self, partition: str, consumer: str) -> Lane:
        item = self._table.get((partition, PREFIX + consumer))
        return from_item(item) if item else Lane(partition, consumer)

    def get_many(self, keys: list[Key]) -> list[Lane]:
        items = self._table.get_many(keys)
        return [from_item(items[key]) for key in keys if key in items]

    def mirrored(self, mirror: str) -> Iterator[str]:
        """The partitions of the objects that a mirror has been called for."""
        items = self._table.query(
            "#id = :id", index="by-id", consistent=False, page=1000, id=MIRRORED + mirror
        )
        return (item["pk"] for item in items)

    def change(self, lane: Lane, step: Callable[[Lane], Lane], *, force: bool = False) -> Lane:
        """Write `step` of the lane with its due time. `force` writes even if the lane is unchanged."""

        def parse(item: Item | None) -> Lane:
            return from_item(item) if item else Lane(lane.partition, lane.consumer)

        return compare_and_swap(lane, step, self._write, parse, force=force)

    def _write(self, read: Lane, changed: Lane) -> Lane:
        now = clock.now()
        if read.lease_owner == FORMAT_1_OWNER and read.is_leased(now):
            # That code cannot read this format, so it would lose its result, and the event would run twice.
            raise Busy(f"The version before the deploy is still running {read.consumer} on this object.")
        changed = replace(changed, version=new_version())
        self._table.replace(_to_item(changed, now), read.version, changed.version)
        return changed


def _to_item(lane: Lane, now: datetime) -> Item:
    document = formats.processing.LANE.dump(lane)
    item: Item = {
        "pk": lane.partition,
        "sk": PREFIX + lane.consumer,
        "version": lane.version,
        "lane": document,
    }
    item |= {"id": MIRRORED + lane.consumer} if lane.mirror else {}
    if (work := lane.work(now)) is None:
        return item
    kind, due = work
    # Waiting for the feed is no cause for an alarm.
    confirming = lane.block and lane.block.reason is BlockReason.CONFIRMING
    item["since"] = stamp(due if confirming else lane.stuck_since or now)
    if lane.consumer == UNLOADED:
        return item | {"agenda": DueCategory.UNLOADED, "due_at": stamp(now + IMPORT_RETRY)}
    item |= {"notices": lane.queued} if lane.queued > 1 else {}  # the one number that the index carries
    return item | {"agenda": DueCategory.WORK, "due_at": work_index.sort_key(lane.consumer, kind, due)}


def from_item(item: Item) -> Lane:
    lane = replace(formats.processing.LANE.load(item["lane"]), version=item["version"])
    return _from_format_1(lane) if item["format"] == 1 else lane


def _from_format_1(lane: Lane) -> Lane:
    if lane.block and lane.block.reason in (
        BlockReason.PAUSED,
        BlockReason.BREAKER_OPEN,
        BlockReason.POSTPONED,
    ):
        lane = replace(lane, block=None)
    # It had no lease. An attempt that is still stored as a crash may be under way.
    last_failures = (each.failures[-1] for each in lane.attempts.values() if each.failures)
    if started := max((each.at for each in last_failures if each.message == DIED), default=None):
        return lane.leased(FORMAT_1_OWNER, started + FORMAT_1_LONGEST_RUN)
    return lane
