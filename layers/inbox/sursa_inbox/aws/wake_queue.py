"""The standard queue: wake-ups for consumers, and reminders of objects, which pass a blocked FIFO group."""

from collections.abc import Iterable
from datetime import datetime
from math import ceil

from sursa_inbox import clock
from sursa_inbox.aws.queue import ProcessorQueue
from sursa_inbox.model.messages import Notice, WakeUp


class WakeQueue(ProcessorQueue):
    def send(self, message: Notice | WakeUp, at: datetime | None = None) -> None:
        delay = max(ceil((at - clock.now()).total_seconds()), 0) if at else 0
        self._clients["sqs"].send_message(QueueUrl=self._url, MessageBody=message.body, DelaySeconds=delay)

    def wake(self, consumer: str, lanes: Iterable[str] = (), *, at: datetime | None = None) -> None:
        self.send(WakeUp(consumer, tuple(lanes)), at)

    def remind(self, partitions: Iterable[str]) -> None:
        self.send_all(map(Notice, dict.fromkeys(partitions)))
