"""What is unfinished, from the indexes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from sursa_inbox.inbox import Inbox
from sursa_inbox.model.lane import BlockReason, Lane
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.lanes import FORMAT_1_CATEGORIES, PREFIX
from sursa_inbox_tools.wording import count

LANE_CATEGORIES = (*FORMAT_1_CATEGORIES, DueCategory.WORK, DueCategory.UNLOADED)


def state_of(lane: Lane) -> str:
    return lane.block.reason.value if lane.block and not lane.commands else "catching-up"


def reported_state(lane: Lane) -> str:
    """For counts and filters. A lane behind an open circuit breaker waits for a retry too, so it is retrying."""
    state = state_of(lane)
    return BlockReason.RETRYING.value if state == BlockReason.BREAKER_OPEN else state


@dataclass
class Survey:
    inbox: Inbox

    def lanes(self, consumer: str | None = None) -> Iterator[Lane]:
        """The lanes that have work, parked ones first."""
        seen = set()  # one may move to a later category while these are read
        for category in LANE_CATEGORIES:
            keys = (each.key for each in self.inbox.due_index.list(category))
            wanted = (key for key in keys if consumer is None or key[1].lower() == PREFIX + consumer.lower())
            while batch := list(islice(wanted, 100)):
                for lane in self.inbox.lanes.get_many([key for key in batch if key not in seen]):
                    if lane.backlog_from or lane.commands:
                        yield lane
                seen.update(batch)

    def in_words(self) -> str:
        new, held = (
            self.inbox.due_index.count(category) for category in (DueCategory.EVENTS, DueCategory.HELD)
        )
        states = Counter(map(state_of, self.lanes()))
        counts = {"new event": new, "held event": held, "job": len(self.inbox.jobs.running())}
        counts |= {f"{state} lane": number for state, number in states.items()}
        return ", ".join(count(number, noun) for noun, number in counts.items() if number) or "nothing"
