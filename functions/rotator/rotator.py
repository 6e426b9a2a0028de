"""The rotation's state machine calls this for each step. All that goes in or out is in its history."""

from dataclasses import asdict
from datetime import timedelta
from functools import cache
from typing import Any

from sursa_inbox import wiring
from sursa_inbox.endpoint.rotate import DEFAULT_OVERLAP_HOURS
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.endpoint.rotation import Retirement


@cache
def inbox() -> Inbox:
    return Inbox.from_environment()


def handle(task: dict[str, Any], _context: object) -> Any:
    request = task["request"]
    if task["step"] == "retire":
        return wiring.rotator(inbox()).retire(Retirement(tuple(request["fingerprints"])))
    if "fingerprints" in request:  # the command has rotated, with a key that is not in AWS
        return request
    every = timedelta(days=request["every_days"]) if "every_days" in request else None
    overlap_hours = request.get("overlap_hours", DEFAULT_OVERLAP_HOURS)
    return asdict(wiring.rotator(inbox()).rotate(task["execution"], overlap_hours, every))
