"""One round of planning: the time, what is to be done, and when to plan again."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from sursa_inbox.scheduler.instructions import Instruction

LONG_AGO = datetime.min.replace(tzinfo=UTC)


@dataclass(slots=True)
class Moment:
    now: datetime
    instructions: list[Instruction] = field(default_factory=list)
    again_at: datetime | None = None

    def do(self, instruction: Instruction) -> None:
        self.instructions.append(instruction)

    def has_come(self, time: datetime) -> bool:
        """Whether that time has come. If not, it sets `again_at`, so that no rule can wait without a timer."""
        if time <= self.now:
            return True
        if self.again_at is None or time < self.again_at:
            self.again_at = time
        return False
