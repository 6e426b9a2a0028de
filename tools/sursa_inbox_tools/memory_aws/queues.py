"""One SQS queue, FIFO or standard."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from heapq import merge
from itertools import count, islice, takewhile
from math import inf
from typing import Any


@dataclass(eq=False)
class Message:
    group: str | None
    body: str
    sent_at: float
    visible_at: float
    number: int = 0  # in the order of arrival
    receives: int = 0

    @property
    def handle(self) -> str:
        return f"{self.number}-{self.receives}"


class Messages:
    """In the order of arrival, and by group. A message without a group makes one of its own."""

    def __init__(self) -> None:
        self.by_number: OrderedDict[int, Message] = OrderedDict()
        self.groups: OrderedDict[str | int, list[Message]] = OrderedDict()
        self._numbers = count(1)

    def __iter__(self) -> Iterator[Message]:
        return iter(self.by_number.values())

    def __len__(self) -> int:
        return len(self.by_number)

    def append(self, message: Message) -> None:
        message.number = next(self._numbers)
        self.by_number[message.number] = message
        self.groups.setdefault(message.group or message.number, []).append(message)

    def remove(self, message: Message) -> None:
        if self.by_number.pop(message.number, None):
            self.groups[key := message.group or message.number].remove(message)
            if self.groups[key]:
                self.groups.move_to_end(key)  # so that a busy group starves no other
            else:
                del self.groups[key]


class Queue:
    def __init__(self, now: Callable[[], float], name: str, fifo: bool, visibility: int) -> None:
        self.now, self.fifo, self.visibility = now, fifo, visibility
        self.arn = f"arn:aws:sqs:us-east-1:123456789012:{name}"
        self.messages, self.retention = Messages(), inf
        # Gets the time from which there may be more to receive.
        self.on_change: Callable[[float], object] = lambda _: None

    def receive(self, most: int, visibility: int | None = None) -> list[Message]:
        """From a FIFO queue, nothing of a group that has a message in flight."""
        now = self.now()
        self._expire()
        free = islice((group for group in self.messages.groups.values() if group[0].visible_at <= now), most)
        visible = [takewhile(lambda each: each.visible_at <= now, group) for group in free]
        batch = list(islice(merge(*visible, key=lambda each: each.number), most))
        for message in batch:
            message.visible_at = now + (self.visibility if visibility is None else visibility)
            message.receives += 1
        if batch:
            self.on_change(batch[0].visible_at)
        return batch

    def next_visible_at(self) -> float:
        return min((group[0].visible_at for group in self.messages.groups.values()), default=inf)

    def delete(self, batch: list[Message]) -> None:
        for message in batch:
            self.messages.remove(message)
        if self.fifo and batch:
            self.on_change(self.now())

    def delete_by_handle(self, handle: str) -> bool:
        """False if it is refused. Only the latest receive's handle deletes, and from a FIFO queue only in time."""
        message = self.messages.by_number.get(int(handle.partition("-")[0]))
        if not message:
            return True
        if message.handle != handle or (self.fifo and message.visible_at <= self.now()):
            return not self.fifo
        self.delete([message])
        return True

    def take(self, hidden_too: bool) -> list[Message]:
        self._expire()
        self.delete(taken := [each for each in self.messages if hidden_too or each.visible_at <= self.now()])
        return taken

    def _expire(self) -> None:
        oldest = self.now() - self.retention
        for message in list(takewhile(lambda each: each.sent_at < oldest, self.messages)):
            self.messages.remove(message)


def attributes(message: Message) -> dict[str, str]:
    group = {"MessageGroupId": message.group} if message.group else {}
    return group | {
        "ApproximateReceiveCount": str(message.receives),
        "SentTimestamp": str(int(message.sent_at * 1000)),
    }


def lambda_event(queue: Queue, batch: list[Message]) -> dict[str, Any]:
    """What Lambda passes to a function for a batch that it has just received."""
    records = [
        {
            "eventSource": "aws:sqs",
            "eventSourceARN": queue.arn,
            "messageId": str(message.number),
            "receiptHandle": message.handle,
            "attributes": attributes(message),
            "body": message.body,
        }
        for message in batch
    ]
    return {"Records": records}
