"""What is unfinished, from the indexes."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from sursa_inbox.inbox import Inbox
from sursa_inbox.model.lane import Lane, WorkKind
from sursa_inbox.model.stored_event import UNLOADED
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.lanes import FORMAT_1_CATEGORIES, PREFIX
from sursa_inbox.storage.table import Key
from sursa_inbox.storage.work_index import Work
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.wording import count

MOST_LISTED = 5000
KINDS = (WorkKind.PARKED, WorkKind.COMMAND, WorkKind.RETRY, WorkKind.LIVE, WorkKind.BULK)
UNREAD_KINDS = (WorkKind.PARKED, WorkKind.LIVE, WorkKind.BULK)  # the kind alone gives such a lane's state


@dataclass
class Survey:
    """For one command: it finds out once which consumers have work."""

    inbox: Inbox

    @cached_property
    def heads(self) -> list[Work]:
        return list(self.inbox.work_index.heads())

    @cached_property
    def consumers(self) -> list[str]:
        """Those that have work."""
        # Format 1 first, so that a lane which the sweeper moves meanwhile is seen in one place or the other.
        names = {key[1].removeprefix(PREFIX) for key in self._format_1}
        names.update(head.consumer for head in self.heads)
        if next(self.inbox.due_index.list(DueCategory.UNLOADED, page=1), None):
            names.add(UNLOADED)
        return sorted(names)

    def lanes(self, consumer: str | None = None, kinds: Collection[WorkKind] = KINDS) -> Iterator[Lane]:
        """The lanes that have work, parked ones first. Those of format 1 have no kind, and always come."""
        names = [name for name in self.consumers if name.lower() == (consumer or name).lower()]
        return self._read(self._keys(names, kinds))

    def listed(self, consumer: str) -> list[Work]:
        """What the index says of the consumer's first lanes of each kind, without reading them."""
        kinds = (head.kind for head in self.heads if head.consumer == consumer)
        lists = (self.inbox.work_index.list(consumer, kind, page=MOST_LISTED) for kind in kinds)
        return [lane for each in lists for lane in islice(each, MOST_LISTED)]

    def count(self, consumer: str, kind: WorkKind) -> int:
        has_any = any((head.consumer, head.kind) == (consumer, kind) for head in self.heads)
        return self.inbox.work_index.count(consumer, kind) if has_any else 0

    def count_states(self, consumer: str, waits: Waits) -> Counter[str]:
        """How many lanes `waits` counts as each state. Most are counted in the index, without being read."""
        read = self._read(self._keys([consumer], set(KINDS) - set(UNREAD_KINDS)))
        states = Counter(map(waits.counted_as, read))
        for head in self.heads:
            if head.consumer == consumer and head.kind in UNREAD_KINDS:
                unblocked = waits.counted_as(Lane(head.partition, consumer))
                state = "parked" if head.kind is WorkKind.PARKED else unblocked
                states[state] += self.inbox.work_index.count(consumer, head.kind)
        return states

    def in_words(self) -> str:
        new, held = (
            self.inbox.due_index.count(category) for category in (DueCategory.EVENTS, DueCategory.HELD)
        )
        waits = Waits(self.inbox)
        states = sum((self.count_states(name, waits) for name in self.consumers), Counter[str]())
        counts = {"new event": new, "held event": held, "job": len(self.inbox.jobs.running())}
        counts |= {f"{state} lane": number for state, number in states.items()}
        return ", ".join(count(number, noun) for noun, number in counts.items() if number) or "nothing"

    @cached_property
    def _format_1(self) -> dict[Key, DueCategory]:
        """The lanes that the sweeper has not moved to the work index yet."""
        index = self.inbox.due_index
        return {each.key: category for category in FORMAT_1_CATEGORIES for each in index.list(category)}

    def _keys(self, names: list[str], kinds: Collection[WorkKind]) -> Iterator[Key]:
        old = [key for key in self._format_1 if key[1].removeprefix(PREFIX) in names]
        yield from (key for key in old if self._format_1[key] is DueCategory.PARKED)
        indexed = sorted({head.consumer for head in self.heads}.intersection(names))
        for kind in sorted(kinds, key=KINDS.index):
            for name in indexed:
                yield from (
                    (each.partition, PREFIX + name) for each in self.inbox.work_index.list(name, kind)
                )
        yield from old
        if UNLOADED in names:
            yield from (each.key for each in self.inbox.due_index.list(DueCategory.UNLOADED))

    def _read(self, keys: Iterable[Key]) -> Iterator[Lane]:
        seen: set[Key] = set()  # a lane may move to a later kind while these are read
        keys = iter(keys)
        while batch := dict.fromkeys(islice(keys, 100)):
            lanes = self.inbox.lanes.get_many([key for key in batch if key not in seen])
            yield from (lane for lane in lanes if lane.backlog_from or lane.commands)
            seen.update(batch)
