"""An operator's command. It waits on the lane until the processor carries it out."""

from dataclasses import dataclass
from enum import StrEnum


class Action(StrEnum):
    RETRY = "retry"
    SKIP = "skip"
    REPLAY = "replay"
    RETIRE = "retire"
    ERASE = "erase"
    SYNC = "sync"


@dataclass(frozen=True)
class Command:
    id: str
    action: Action
    events: tuple[str, ...] = ()  # it names its events, so that it cannot strike another one later

    @property
    def name(self) -> str:
        """The same for all the commands of one job."""
        return self.id.partition("/")[0]
