"""An operator's command. It waits on the lane until the processor carries it out."""

from dataclasses import dataclass
from enum import StrEnum
from secrets import token_hex


class Action(StrEnum):
    RETRY = "retry"
    ACCEPT = "accept"  # a retry that believes Sursa if it still says that the object is gone
    SKIP = "skip"
    REPLAY = "replay"
    RETIRE = "retire"
    ERASE = "erase"
    SYNC = "sync"


def new_id(action: Action) -> str:
    return f"{action}-{token_hex(4)}"


@dataclass(frozen=True)
class Command:
    id: str
    action: Action
    events: tuple[str, ...] = ()  # it names its events, so that it cannot strike another one later

    @property
    def is_of_a_job(self) -> bool:
        return "/" in self.id

    @property
    def name(self) -> str:
        """The same for all the commands of one job."""
        return self.id.partition("/")[0]
