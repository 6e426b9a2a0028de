"""CloudWatch alarms."""

import re
from dataclasses import dataclass
from datetime import datetime

from sursa_inbox.aws.clients import Clients


@dataclass(frozen=True)
class Alarm:
    name: str  # its logical id, without "Alarm"
    ringing: bool
    since: datetime
    description: str


def of_stack(clients: Clients, stack: str) -> list[Alarm]:
    """CloudFormation names each STACK-LOGICALID-RANDOM. The prefix alone would match `STACK-staging` too."""
    own = re.compile(rf"{re.escape(stack)}-([A-Za-z]+)Alarm-[A-Za-z0-9]+")
    pages = clients["cloudwatch"].get_paginator("describe_alarms").paginate(AlarmNamePrefix=f"{stack}-")
    return [
        Alarm(
            match[1],
            each["StateValue"] == "ALARM",
            each["StateUpdatedTimestamp"],
            each.get("AlarmDescription", ""),
        )
        for each in pages.search("MetricAlarms[]")
        if (match := own.fullmatch(each["AlarmName"]))
    ]
