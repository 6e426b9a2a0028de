"""Reading and writing lanes. A lane is one JSON document, beside the attributes that the indexes need."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.model.events.object_facts import ObjectFacts
from sursa_inbox.model.events.stored_event import UNLOADED
from sursa_inbox.model.keys import stamp
from sursa_inbox.model.lanes.attempts import BlockReason
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.retry import IMPORT_RETRY
from sursa_inbox.model.lanes.work import HORIZON
from sursa_inbox.storage import flags, formats, objects, work_index
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.flags import ConsumerFlags
from sursa_inbox.storage.legacy.lanes import converted
from sursa_inbox.storage.legacy.leases import replace_unless_in_old_use
from sursa_inbox.storage.table import (
    FORMAT,
    Item,
    Key,
    Table,
    compare_and_swap,
    new_version,
)

PREFIX = "lane#"
MIRRORED = "mirror#"  # lists a mirror's objects in the index by id. No event's id has a "#".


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

    def named_with_facts(
        self, partitions: Sequence[str], consumers: Sequence[str]
    ) -> dict[str, tuple[dict[str, Lane], ObjectFacts]]:
        """As `with_facts`, for several objects in one call."""
        sorts = [*(PREFIX + name for name in consumers), objects.SORT]
        items = self._table.get_many([(partition, sort) for partition in partitions for sort in sorts])
        found = {
            each: (dict[str, Lane](), objects.from_item(items.pop((each, objects.SORT), {})))
            for each in partitions
        }
        for lane in map(from_item, items.values()):
            found[lane.partition][0][lane.consumer] = lane
        return found

    def of_consumer(self, consumer: str, partitions: Sequence[str]) -> list[Lane]:
        """A lane for each partition, whether it is stored or not."""
        keys = [(partition, PREFIX + consumer) for partition in partitions]
        items = self._table.get_many(keys)
        return [_stored_or_empty(items.get(key), key[0], consumer) for key in keys]

    def with_flags(self, consumer: str, partitions: Sequence[str]) -> tuple[list[Lane], ConsumerFlags]:
        """As `of_consumer`, with the flags from the same call."""
        keys = [(partition, PREFIX + consumer) for partition in partitions]
        items = self._table.get_many([*keys, flags.KEY])
        lanes = [_stored_or_empty(items.get(key), key[0], consumer) for key in keys]
        return lanes, ConsumerFlags(items.get(flags.KEY, {}))

    def containing(self, text: str, start: Key | None) -> tuple[list[Lane], Key | None]:
        """A page of a scan for the lanes whose JSON has this text, and the key to go on from."""
        items, cursor = self._table.scan("contains(#lane, :text)", start, text=text)
        return [from_item(item) for item in items], cursor

    def get(self, partition: str, consumer: str) -> Lane:
        return _stored_or_empty(self._table.get((partition, PREFIX + consumer)), partition, consumer)

    def get_many(self, keys: list[Key]) -> list[Lane]:
        items = self._table.get_many(keys)
        return [from_item(items[key]) for key in keys if key in items]

    def mirrored(self, mirror: str, after: str | None = None) -> Iterator[str]:
        """The partitions of the objects that a mirror has been called for."""
        start = {"id": MIRRORED + mirror, "pk": after, "sk": PREFIX + mirror} if after else None
        items = self._table.query(
            "#id = :id", index="by-id", consistent=False, page=1000, after=start, id=MIRRORED + mirror
        )
        return (item["pk"] for item in items)

    def change(self, lane: Lane, step: Callable[[Lane], Lane], *, force: bool = False) -> Lane:
        """Write `step` of the lane with its due time. `force` writes even if the lane is unchanged."""

        def parse(item: Item | None) -> Lane:
            return _stored_or_empty(item, lane.partition, lane.consumer)

        return compare_and_swap(lane, step, self._write, parse, force=force)

    def _write(self, read: Lane, changed: Lane) -> Lane:
        changed = replace(changed, version=new_version())
        item = _to_item(changed, clock.now())
        replace_unless_in_old_use(self._table, item, read, read.version, changed.version)
        return changed


def _to_item(lane: Lane, now: datetime) -> Item:
    document = formats.processing.LANE.dump(lane)
    item: Item = {
        "pk": lane.partition,
        "sk": PREFIX + lane.consumer,
        "version": lane.version,
        "lane": document,
    }
    item |= {"id": MIRRORED + lane.consumer} if lane.copy.is_mirror else {}
    if (work := lane.work(now)) is None:
        return item
    kind, due = work
    # Waiting for the feed is no cause for an alarm.
    confirming = lane.block and lane.block.reason is BlockReason.CONFIRMING
    planned = lane.planned_until
    since = planned or (due if confirming else min(lane.stuck_since or now, now))
    since = min(since, lane.timers.stranded_since or since)
    item["since"] = stamp(since)
    if lane.consumer == UNLOADED:
        return item | {"agenda": DueCategory.UNLOADED, "due_at": stamp(now + IMPORT_RETRY)}
    # `notices` is the one number that the index carries, so a lane puts its count of events there.
    item |= {"notices": lane.queued_to_run} if lane.queued_to_run > 1 else {}
    sort_key = work_index.distant_key if planned and since > now + HORIZON else work_index.sort_key
    return item | {"agenda": DueCategory.WORK, "due_at": sort_key(lane.consumer, kind, due)}


def _stored_or_empty(item: Item | None, partition: str, consumer: str) -> Lane:
    return from_item(item) if item else Lane(partition, consumer)


def from_item(item: Item) -> Lane:
    text = item["lane"] if item["format"] == FORMAT else converted(item["lane"], item["format"])
    return replace(formats.processing.LANE.load(text), version=item["version"])
