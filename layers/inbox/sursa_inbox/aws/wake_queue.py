"""The standard queue: wake-ups for consumers, and reminders of objects, which pass a blocked FIFO group."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from math import ceil

from sursa_inbox import clock
from sursa_inbox.aws.clients import Clients
from sursa_inbox.aws.queue import send_all

MOST_LANES = 100  # in one wake-up. The index lists the rest.


@dataclass(frozen=True)
class Notice:
    partition: str
    hops: int | None = None  # None on the FIFO queue


@dataclass(frozen=True)
class WakeUp:
    consumer: str
    lanes: tuple[str, ...] = ()  # their partitions, since the index lags
    hops: int = 0  # how many invocations of the processor have led to this one


class WakeQueue:
    def __init__(self, clients: Clients, url: str) -> None:
        self._clients = clients
        self._url = url

    def wake(
        self, consumer: str, lanes: Iterable[str] = (), *, at: datetime | None = None, hops: int = 0
    ) -> None:
        body = wake_up(consumer, lanes, hops)
        delay = max(ceil((at - clock.now()).total_seconds()), 0) if at else 0
        self._clients["sqs"].send_message(QueueUrl=self._url, MessageBody=body, DelaySeconds=delay)

    def remind(self, partitions: Iterable[str], hops: int = 0) -> None:
        bodies = (json.dumps({"v": 1, "object": each, "hops": hops}) for each in dict.fromkeys(partitions))
        send_all(self._clients, self._url, [{"MessageBody": body} for body in bodies])


def wake_up(consumer: str, lanes: Iterable[str], hops: int) -> str:
    return json.dumps({"v": 2, "consumer": consumer, "lanes": list(lanes)[:MOST_LANES], "hops": hops})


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
