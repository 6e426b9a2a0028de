"""What is unfinished, from the indexes."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, islice, pairwise

from sursa_inbox import clock
from sursa_inbox.errors import InboxError
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.events.stored_event import UNLOADED
from sursa_inbox.model.lanes.attempts import BlockReason
from sursa_inbox.model.lanes.lane import PLANNED, Lane, WorkKind
from sursa_inbox.model.lanes.work import Work
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.lanes import PREFIX
from sursa_inbox.storage.legacy.lanes import FORMAT_1_CATEGORIES
from sursa_inbox.storage.legacy.migrate import is_migrated
from sursa_inbox.storage.table import Key
from sursa_inbox_tools.operations.waiting import CATCHING_UP, Waits
from sursa_inbox_tools.overlap import batches, begin, overlapped, unique
from sursa_inbox_tools.wording import count

MOST_LISTED = 5000
MOST_READ_TO_COUNT = 300  # of each consumer and kind
KEYS_IN_A_PAGE = 1000
KINDS = (WorkKind.PARKED, WorkKind.COMMAND, WorkKind.RETRY, WorkKind.TIMER, WorkKind.LIVE, WorkKind.BULK)
# The kind alone gives such a lane's state, so it is counted without being read.
UNREAD_KINDS = (WorkKind.PARKED, WorkKind.TIMER, WorkKind.LIVE, WorkKind.BULK)


@dataclass
class Survey:
    """For one command: it finds out once which consumers have work."""

    inbox: Inbox
    _listed: dict[str, list[Work]] = field(default_factory=dict)

    @cached_property
    def heads(self) -> list[Work]:
        """The first lane of each consumer and kind. The index is read in parallel, split at the known names."""
        known = []
        with suppress(InboxError):  # a newer version's row, which must not keep anyone from looking
            known = list(deployment.specs) if (deployment := self.inbox.deployments.read()) else []
        # First, so that a lane which the sweeper moves meanwhile is seen in one place or the other.
        _ = self._format_1
        stretches = pairwise(["!", *sorted(known), "~"])
        return list(chain(*overlapped(lambda ends: list(self.inbox.work_index.heads(*ends)), stretches)))

    @cached_property
    def distant(self) -> list[Work]:
        """The first of the lanes whose debounce or timer is beyond the horizon."""
        return list(islice(self.inbox.work_index.distant(page=MOST_LISTED), MOST_LISTED))

    @cached_property
    def consumers(self) -> list[str]:
        """Those that have work."""
        names = {head.consumer for head in (*self.heads, *self.distant)}
        names.update(key[1].removeprefix(PREFIX) for key in self._format_1)
        if next(self.inbox.due_index.list(DueCategory.UNLOADED, page=1), None):
            names.add(UNLOADED)
        return sorted(names)

    def lanes(
        self, consumer: str | None = None, kinds: Collection[WorkKind] = KINDS, *, planned: bool = False
    ) -> Iterator[Lane]:
        """The lanes that have work, parked ones first. Those of format 1 have no kind, and always come.

        With `planned`, those that only wait for a debounce or a timer come too.
        """
        names = [name for name in self.consumers if name.lower() == (consumer or name).lower()]
        distant = (
            (work.partition, PREFIX + work.consumer)
            for work in (self.inbox.work_index.distant() if planned and self.distant else ())
            if work.consumer.lower() == (consumer or work.consumer).lower()
        )
        return self._read(chain(self._keys(names, kinds), distant), planned=planned)

    def of_object(self, partition: str, consumer: str | None) -> Iterator[Lane]:
        """Its lanes that have events or commands waiting, or a call running. A debounced event counts."""
        for name, lane in sorted(self.inbox.lanes.of(partition).items()):
            if (lane.backlog or lane.commands or lane.call(clock.now())) and name.lower() == (
                consumer or name
            ).lower():
                yield lane

    def listed(self, consumer: str, *, planned: bool = False) -> list[Work]:
        """What the index says of the consumer's first lanes of each kind, without reading them."""
        if consumer not in self._listed:
            lists = overlapped(lambda kind: self._first(consumer, kind, MOST_LISTED), self._kinds(consumer))
            self._listed[consumer] = list(chain(*lists))
        now = clock.now()
        return [
            work
            for work in self._listed[consumer]
            if (work.kind in PLANNED and (work.since or now) > now) == planned
        ]

    def is_cut_short(self, consumer: str) -> bool:
        """Whether more may wait on purpose than `distant` and `listed` have."""
        return MOST_LISTED in (len(self.distant), len(self.listed(consumer, planned=True)))

    def count(self, consumer: str, kind: WorkKind) -> int:
        return (
            self.inbox.work_index.count(consumer, kind, clock.now()) if kind in self._kinds(consumer) else 0
        )

    def count_states(self, consumer: str, waits: Waits) -> Counter[str]:
        """How many lanes `waits` counts as each state. Most are counted in the index, without being read."""
        kinds = self._kinds(consumer)
        totals = {kind: begin(partial(self.count, consumer, kind)) for kind in kinds}
        sampled = [kind for kind in kinds if kind not in UNREAD_KINDS]
        firsts = list(
            chain(*overlapped(lambda kind: self._first(consumer, kind, MOST_READ_TO_COUNT), sampled))
        )
        keys = [(work.partition, PREFIX + consumer) for work in firsts]
        states = Counter(map(waits.counted_as, self._read([*keys, *self._keys([consumer], ())])))
        unblocked = waits.counted_as(Lane("", consumer))
        for kind in kinds:
            if kind in UNREAD_KINDS:
                states[BlockReason.PARKED.value if kind is WorkKind.PARKED else unblocked] += totals[kind]()
            elif (unread := totals[kind]() - MOST_READ_TO_COUNT) > 0:
                states[BlockReason.RETRYING.value if kind is WorkKind.RETRY else CATCHING_UP] += unread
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
        if is_migrated(self.inbox.flags.last_read):
            return {}
        lists = overlapped(
            lambda category: list(self.inbox.due_index.list(category, page=MOST_LISTED)), FORMAT_1_CATEGORIES
        )
        return {entry.key: entry.category for entry in chain(*lists)}

    def _kinds(self, consumer: str) -> list[WorkKind]:
        return [head.kind for head in self.heads if head.consumer == consumer]

    def _first(self, consumer: str, kind: WorkKind, most: int) -> list[Work]:
        return list(islice(self.inbox.work_index.list(consumer, kind, page=most), most))

    def _keys(self, names: list[str], kinds: Collection[WorkKind]) -> Iterator[Key]:
        old = [key for key in self._format_1 if key[1].removeprefix(PREFIX) in names]
        yield from (key for key in old if self._format_1[key] is DueCategory.PARKED)
        present = [
            (name, kind) for kind in KINDS if kind in kinds for name in names if kind in self._kinds(name)
        ]
        for listing in overlapped(lambda pair: self._begin_listing(*pair), present):
            yield from ((work.partition, PREFIX + work.consumer) for work in listing)
        yield from old
        if UNLOADED in names:
            yield from (entry.key for entry in self.inbox.due_index.list(DueCategory.UNLOADED))

    def _begin_listing(self, consumer: str, kind: WorkKind) -> Iterator[Work]:
        """With its first page read."""
        listing = self.inbox.work_index.list(consumer, kind, page=KEYS_IN_A_PAGE)
        return chain(list(islice(listing, 1)), listing)

    def _read(self, keys: Iterable[Key], *, planned: bool = False) -> Iterator[Lane]:
        # A lane that moves to a later kind during the listing is listed twice.
        for lanes in overlapped(self.inbox.lanes.get_many, batches(unique(keys)), width=6):
            yield from (lane for lane in lanes if _has_work(lane) and (planned or not _is_planned(lane)))


def _has_work(lane: Lane) -> bool:
    return bool(lane.backlog or lane.commands or lane.timers)


def _is_planned(lane: Lane) -> bool:
    until = lane.planned_until
    return until is not None and until > clock.now() and not lane.timers.stranded_since
