"""Brings format 1's lanes up to date, a part with each sweep. All of them can be read meanwhile.

Format 2's rows need no such pass. The end is marked on the flags row, which is read anyway.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from itertools import islice

from sursa_inbox import clock
from sursa_inbox.errors import Busy
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.storage.documents import Document
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.flags import ConsumerFlags, FlagsRow
from sursa_inbox.storage.lanes import Lanes
from sursa_inbox.storage.legacy.lanes import FORMAT_1_CATEGORIES
from sursa_inbox.storage.legacy.migration import Migration

MIGRATED = "migrated"
OLD_CODE_ENDS_WITHIN = timedelta(minutes=5)  # that of 0.1.0
TIME_PER_STEP = timedelta(seconds=20)


def is_migrated(flags: ConsumerFlags) -> bool:
    return MIGRATED in flags.item


@dataclass(frozen=True)
class Migrator:
    flags: FlagsRow
    index: DueIndex
    lanes: Lanes
    state: Document[Migration]

    def advance(self) -> None:
        if is_migrated(self.flags.last_read) or is_migrated(self.flags.read()):
            return
        state = self.state.change(lambda found: found or Migration(clock.now() + OLD_CODE_ENDS_WITHIN))
        found_lanes = self._index_by_consumer()
        # The scan began after the old code had ended, so the index that was just read can gain no more.
        if state and state.done and not found_lanes:
            self.flags.update({MIGRATED: True})
        else:
            self._remove_old_messages(state)

    def _index_by_consumer(self) -> bool:
        """Writing a lane again files it as it is filed now. Returns whether any was still listed the old way."""
        until, found = clock.now() + TIME_PER_STEP, False
        for category in FORMAT_1_CATEGORIES:
            keys = (entry.key for entry in self.index.list(category))
            while clock.now() < until and (portion := list(islice(keys, 100))):
                found = True
                for lane in self.lanes.get_many(portion):
                    with suppress(Busy):  # the old code is still at work on it
                        self.lanes.change(lane, lambda same: same, force=True)
        return found or clock.now() >= until

    def _remove_old_messages(self, state: Migration | None) -> None:
        """Format 1 kept a finished event's error messages on its lane too, where they outlive the event."""
        until = clock.now() + TIME_PER_STEP
        with suppress(Busy):  # the next sweep takes that page again
            while state and not state.done and state.not_before <= clock.now() < until:
                page, cursor = self.lanes.containing('"failures"', state.cursor)
                for lane in page:
                    self.lanes.change(lane, Lane.without_finished_messages)
                state = self.state.update(partial(replace, cursor=cursor, done=cursor is None))
