"""Converts the stored JSON of a format-1 or format-2 lane as it is read. Its next write stores the result.

The keys here are stored names, so no change to the model can alter what an old row means.
"""

import json
from datetime import datetime, timedelta
from typing import Any

from sursa_inbox.storage.event_rows import DueCategory

LaneJson = dict[str, Any]

# Format 1 listed all consumers' lanes together, in these parts of the index by due time.
FORMAT_1_CATEGORIES = (DueCategory.LANES, DueCategory.PAUSED, DueCategory.PARKED)
FORMAT_1_LONGEST_RUN = timedelta(seconds=125)
FORMAT_1_DIED = "The processor died, or lost its connection to the table, during this attempt."
FORMAT_2_BACKLOG = {
    "backlog_from": "start",
    "backlog_to": "end",
    "stuck_since": "since",
    "ready_at": "ready_at",
    "queued": "events",
    "bulk": "bulk",
    "batch_limit": "batch_limit",
}


def converted(text: str, stored_format: int) -> str:
    lane: LaneJson = json.loads(text)
    if stored_format < 2:
        lane = _format_1_to_2(lane)
    return json.dumps(_format_2_to_3(lane))


def _format_2_to_3(lane: LaneJson) -> LaneJson:
    """Every older lane passes through here. It must keep its lease, which protects a call of the old code."""
    copy: LaneJson = {name: lane.pop(name) for name in ("gone", "sighting", "synced_at") if name in lane}
    copy["is_mirror"] = lane.pop("mirror", False)
    copy["left_by_scope"] = bool(lane.pop("found_outside", None) and copy.get("sighting"))
    # What a mirror holds was not recorded. After a failed attempt, it may even hold what it was told is gone.
    if copy["is_mirror"] and copy.get("gone") and not lane.get("trials"):
        copy["fingerprint"] = "gone"
    for attempts in lane.get("trials", {}).values():
        if since := attempts.pop("absent_since", None):
            attempts["absence"] = {"since": since}
    backlog = {new: lane.pop(old) for old, new in FORMAT_2_BACKLOG.items() if old in lane}
    return lane | {"copy": copy} | ({"backlog": backlog} if backlog.get("start") else {})


def _format_1_to_2(lane: LaneJson) -> LaneJson:
    if lane.get("block", {}).get("why") in ("paused", "resting", "postponed"):  # now the consumer's state
        del lane["block"]
    # It had no lease. An attempt that is still stored as a crash may be under way.
    last = (each["failures"][-1] for each in lane.get("trials", {}).values() if each.get("failures"))
    if starts := [datetime.fromisoformat(each["at"]) for each in last if each["message"] == FORMAT_1_DIED]:
        lane |= {"lease_owner": "format-1", "lease_ends": (max(starts) + FORMAT_1_LONGEST_RUN).isoformat()}
    return lane
