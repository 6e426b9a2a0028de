"""One SQS queue, FIFO or standard."""

from dataclasses import dataclass
from itertools import islice
from math import inf


@dataclass(eq=False)
class Message:
    group: str | None
    body: str
    sent_at: float
    visible_at: float


class Queue:
    def __init__(self, now, fifo, visibility):
        self.now, self.fifo, self.visibility = now, fifo, visibility
        self.messages, self.retention = [], inf

    def receive(self, most):
        """As Lambda's poller gets them: from a FIFO queue, nothing of a group that has a message in flight."""
        now = self.now()
        self._expire()
        blocked = {each.group for each in self.messages if each.visible_at > now} if self.fifo else ()
        visible = (each for each in self.messages if each.visible_at <= now and each.group not in blocked)
        batch = list(islice(visible, most))
        for message in batch:
            message.visible_at = now + self.visibility
        return batch

    def delete(self, batch):
        gone = set(batch)
        self.messages = [message for message in self.messages if message not in gone]

    def take(self, hidden_too):
        self._expire()
        self.delete(taken := [each for each in self.messages if hidden_too or each.visible_at <= self.now()])
        return taken

    def _expire(self):
        if self.messages and self.messages[0].sent_at < (oldest := self.now() - self.retention):
            self.messages = [message for message in self.messages if message.sent_at >= oldest]
