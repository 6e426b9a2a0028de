"""The processor's messages. Each says only where to look; the table says what to do there."""

import json
from dataclasses import dataclass
from enum import Enum, auto

MOST_LANES = 100  # in one wake-up. The index lists the rest.


class Slot(Enum):
    """The queue that has invoked a processor. Each queue may have only a few invocations at a time."""

    NOTICES = auto()
    WAKE_UPS = auto()


@dataclass(frozen=True)
class Notice:
    partition: str
    hops: int = 0  # how many invocations of the processor have led to this message

    @property
    def body(self) -> str:
        return json.dumps({"v": 1, "object": self.partition} | ({"hops": self.hops} if self.hops else {}))


@dataclass(frozen=True)
class WakeUp:
    consumer: str
    lanes: tuple[str, ...] = ()  # their partitions, since the index lags
    hops: int = 0

    @property
    def body(self) -> str:
        return json.dumps(
            {"v": 2, "consumer": self.consumer, "lanes": self.lanes[:MOST_LANES], "hops": self.hops}
        )


@dataclass(frozen=True)
class Received:
    message: Notice | WakeUp | None  # None if it cannot be read
    receipt: str | None = None


def read_message(body: str) -> Notice | WakeUp | None:
    """A message from either queue."""
    try:
        fields = json.loads(body)
    except ValueError:
        return None
    match fields:
        case {"consumer": str(consumer), "lanes": list(lanes), "hops": int(hops)}:
            return WakeUp(consumer, tuple(map(str, lanes)), hops)
        case {"object": str(partition), "hops": int(hops)}:
            return Notice(partition, hops)
        case {"object": str(partition)}:
            return Notice(partition)
    return None
