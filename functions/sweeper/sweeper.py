"""A schedule calls this every minute."""

from datetime import timedelta
from functools import cache
from typing import Any

from sursa_inbox import clock, wiring
from sursa_inbox.inbox import Inbox

JOB_SECONDS = 57  # while a job runs, each sweep paces it until about the next


@cache
def inbox() -> Inbox:
    return Inbox.from_environment()


def handle(schedule: dict[str, Any], _context: object) -> dict[str, int]:
    until = clock.now() + timedelta(seconds=schedule.get("job_seconds", JOB_SECONDS))
    return {"notices": wiring.sweeper(inbox()).sweep(until)}
