"""Brings format 1's rows up to date, a part with each sweep. All of them can be read meanwhile."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

from sursa_inbox import clock
from sursa_inbox.model.lane import Lane
from sursa_inbox.model.migration import Migration
from sursa_inbox.storage.lanes import Lanes
from sursa_inbox.storage.setup import Setup

OLD_CODE_ENDS_WITHIN = timedelta(minutes=5)
TIME_PER_SWEEP = timedelta(seconds=10)


def remove_old_messages(setup: Setup, lanes: Lanes) -> None:
    """Format 1 kept a finished event's error messages on its lane too, where they outlive the event."""
    until = clock.now() + TIME_PER_SWEEP
    state = setup.migration.change(lambda found: found or Migration(clock.now() + OLD_CODE_ENDS_WITHIN))
    while state and not state.done and state.not_before <= clock.now() < until:
        page, cursor = lanes.scan_for_messages(state.cursor)
        for lane in page:
            lanes.change(lane, Lane.without_finished_messages)
        state = setup.migration.update(partial(replace, cursor=cursor, done=cursor is None))
