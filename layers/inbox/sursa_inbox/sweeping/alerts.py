"""Tells the alarm topic which consumer is in trouble.

An alarm's text is fixed when the stack is deployed, and one that rings already says nothing of a second consumer.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.aws.topic import Topic
from sursa_inbox.storage.table import FORMAT, Table
from sursa_inbox.sweeping.metrics import ConsumerBacklog
from sursa_inbox.telemetry import cause, logger

KEY = ("inbox", "alerts")
UNFINISHED_FOR = timedelta(minutes=15)  # as for the Unfinished alarm
TROUBLES = {"parked": "has given up on an event", "unfinished": "has had work unfinished for 15 minutes"}


@dataclass(frozen=True)
class Alerts:
    table: Table
    topic: Topic
    stack: str

    def send(self, backlogs: Iterable[ConsumerBacklog]) -> None:
        """Once when a trouble starts. It is noted after it is sent, so a crash repeats it and never loses it."""
        current = {
            f"{each.consumer} {trouble}": (each.label, trouble)
            for each in backlogs
            for trouble in _troubles(each)
        }
        noted = set((self.table.get(KEY) or {}).get("sent", ()))
        sent = noted.intersection(current)
        try:
            for alert in sorted(current.keys() - noted):
                self._publish(*current[alert])
                sent.add(alert)
        except AWS_ERRORS as error:  # the next sweep tries again, and the alarms ring regardless
            logger.error("alert_failed", cause=cause(error))
        if sent != noted:
            self.table.update(KEY, {"sent": sent, "format": FORMAT})

    def _publish(self, consumer: str, trouble: str) -> None:
        """In JSON, like the alarms' own messages, which a subscriber may parse."""
        text = f"{consumer} {TROUBLES[trouble]}"
        message = {
            "stack": self.stack,
            "consumer": consumer,
            "trouble": trouble,
            "description": f"The consumer {text}.",
            "next": f"sursa-inbox lanes --consumer {consumer} --stack-name {self.stack}",
        }
        self.topic.publish(f"Consumer {text} ({self.stack})", json.dumps(message, indent=2))


def _troubles(backlog: ConsumerBacklog) -> list[str]:
    found = {"parked": backlog.parked > 0, "unfinished": backlog.age >= UNFINISHED_FOR}
    return [trouble for trouble, holds in found.items() if holds]
