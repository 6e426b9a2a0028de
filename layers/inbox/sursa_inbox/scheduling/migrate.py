"""Brings format 1's rows up to date, a part with each sweep. All of them can be read meanwhile."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import islice

from sursa_inbox import clock
from sursa_inbox.errors import Busy
from sursa_inbox.model.lane import Lane
from sursa_inbox.model.migration import Migration
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.lanes import FORMAT_1_CATEGORIES, Lanes
from sursa_inbox.storage.setup import Setup

OLD_CODE_ENDS_WITHIN = timedelta(minutes=5)
TIME_PER_SWEEP = timedelta(seconds=20)


def index_by_consumer(index: DueIndex, lanes: Lanes) -> None:
    """Format 1 listed all consumers' lanes together. Writing a lane again files it as it is filed now."""
    until = clock.now() + TIME_PER_SWEEP
    for category in FORMAT_1_CATEGORIES:
        keys = (entry.key for entry in index.list(category))
        while clock.now() < until and (portion := list(islice(keys, 100))):
            for lane in lanes.get_many(portion):
                with suppress(Busy):  # the old code is still at work on it
                    lanes.change(lane, lambda found: found, force=True)


def remove_old_messages(setup: Setup, lanes: Lanes) -> None:
    """Format 1 kept a finished event's error messages on its lane too, where they outlive the event."""
    until = clock.now() + TIME_PER_SWEEP
    state = setup.migration.change(lambda found: found or Migration(clock.now() + OLD_CODE_ENDS_WITHIN))
    while state and not state.done and state.not_before <= clock.now() < until:
        page, cursor = lanes.scan_for_messages(state.cursor)
        for lane in page:
            with suppress(Busy):
                lanes.change(lane, Lane.without_finished_messages)
        state = setup.migration.update(partial(replace, cursor=cursor, done=cursor is None))
