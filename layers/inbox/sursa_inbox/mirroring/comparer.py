"""Comparing one mirror with Sursa's list, a step at a time. It changes nothing."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from sursa_inbox import clock
from sursa_inbox.errors import SursaRefused
from sursa_inbox.model.keys import object_key, object_of
from sursa_inbox.model.lanes.job import Task
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.mirrors import differences
from sursa_inbox.model.mirrors.differences import ListedItem
from sursa_inbox.model.mirrors.mirror_comparison import NEED_A_READ, Difference, Method, MirrorComparison
from sursa_inbox.model.mirrors.reader_view import ReaderView
from sursa_inbox.storage.comparisons import ListedIds, short_id
from sursa_inbox.storage.lanes import Lanes
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import Reader

# Each step is saved, so these set how many AWS calls an object costs.
ITEMS_IN_A_STEP, LANES_IN_A_STEP = 800, 5000
LANES_AT_ONCE = 100
NO_LIST = (403, 404, 405)  # to the first page, these mean that the type cannot be listed


@dataclass(frozen=True)
class Step:
    reached: MirrorComparison
    ids: list[bytes]
    tasks: list[Task]


_Found = tuple[str, Difference | None, str]  # a partition, how it differs, and its item's mark


@dataclass(frozen=True)
class MirrorComparer:
    lanes: Lanes
    reader: Reader
    mirror: str
    view: ReaderView
    listed: ListedIds  # by the steps so far

    def step(self, comparison: MirrorComparison, until: datetime) -> Step:
        if comparison.stage == "lanes":
            return self._look_up_lanes(comparison)
        if self.view.key_is_outdated:  # its list would show what the endpoint has lost. Each read says so.
            return Step(replace(comparison, stage="lanes", method=Method.OUTDATED_KEY), [], [])
        return self._look_up_items(comparison, until)

    def _look_up_items(self, comparison: MirrorComparison, until: datetime) -> Step:
        basis, items = comparison.basis, list[ListedItem]()
        while True:
            try:
                page = self.reader.page(basis.object_type, comparison.cursor)
            except SursaRefused as refusal:
                if comparison.cursor or refusal.status not in NO_LIST:
                    raise
                return Step(replace(comparison, stage="lanes", method=Method.UNLISTABLE), [], [])
            for item in page.items:
                partition = object_key(basis.object_type, replies.object_id(item))
                items.append(ListedItem.of(partition, item, replies.location(item), basis))
            comparison = replace(
                comparison,
                stage="list" if page.next_cursor else "lanes",
                cursor=page.next_cursor,
                trail=replies.followed(comparison.trail, page),
                listed=comparison.listed + len(page.items),
            )
            if comparison.stage != "list" or len(items) >= ITEMS_IN_A_STEP or clock.now() >= until:
                break
        # A page that has shifted may repeat an item.
        fresh = {item.partition: item for item in items if item.partition not in self.listed}
        self.listed.add(ids := list(map(short_id, fresh)))
        found = (
            (lane.partition, differences.of_listed(item, lane, basis, self.view), item.mark)
            for lane in self._read_lanes(list(fresh))
            for item in [fresh[lane.partition]]
        )
        return _step(comparison, ids, found)

    def _look_up_lanes(self, comparison: MirrorComparison) -> Step:
        basis, own = comparison.basis, object_key(comparison.basis.object_type, "")
        scanned, unlisted, cursor = 0, list[str](), None
        for cursor in islice(self.lanes.mirrored(self.mirror, after=comparison.cursor), LANES_IN_A_STEP):
            scanned += 1
            unlisted += [cursor] if cursor.startswith(own) and cursor not in self.listed else []
        mark = differences.mark_of(None, basis)
        found = (
            (lane.partition, differences.of_unlisted(lane, comparison, self.view), mark)
            for lane in self._read_lanes(unlisted)
        )
        if scanned < LANES_IN_A_STEP:
            return _step(replace(comparison, stage="done", cursor=None), [], found)
        return _step(replace(comparison, cursor=cursor), [], found)

    def _read_lanes(self, partitions: list[str]) -> Iterable[Lane]:
        """An object with an id too long for a key cannot be read by its lane alone, and is left to its events."""
        readable = filter(object_of, partitions)
        while portion := list(islice(readable, LANES_AT_ONCE)):
            yield from self.lanes.of_consumer(self.mirror, portion)


def _step(comparison: MirrorComparison, ids: list[bytes], found: Iterable[_Found]) -> Step:
    counts, tasks = Counter(comparison.found), []
    for partition, difference, mark in found:
        counts.update([difference] if difference else [])
        if difference in NEED_A_READ:
            unlisted = difference is Difference.UNLISTED and comparison.method is Method.LIST
            tasks.append(Task(partition, mark=mark, unlisted=unlisted))
    return Step(replace(comparison, found=dict(counts)), ids, tasks)
