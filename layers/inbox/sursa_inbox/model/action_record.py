"""The record of one change by an operator."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

ACTIONS_KEPT = timedelta(days=400)  # or as long as events are, if that is longer

Face = Literal["command", "console"]
# A record stays `started` while the change runs, and for good if the process was killed.
Ending = Literal["started", "completed", "failed", "interrupted"]


@dataclass(frozen=True)
class ActionRecord:
    id: str
    at: datetime
    who: str  # the caller's ARN
    face: Face
    what: str  # the command's name
    summary: str
    reason: str | None = None
    consumer: str | None = None  # its stored name
    events: tuple[str, ...] = ()  # those that the operator named
    counts: dict[str, int] = field(default_factory=dict)
    work: str | None = None  # the id of the job, or of the command on a lane
    outcome: Ending = "started"
