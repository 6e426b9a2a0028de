"""Notices. Each says only "look at this object"; the table says what to do there."""

import json
from collections.abc import Iterable, Mapping, Sequence
from secrets import token_hex

from sursa_inbox import clock
from sursa_inbox.aws.clients import Clients
from sursa_inbox.errors import InboxError
from sursa_inbox.model.keys import digest

LONGEST_GROUP_ID = 128
BATCH_TRIES = 4


class Queue:
    def __init__(self, clients: Clients, url: str) -> None:
        self._clients = clients
        self._url = url

    def notify(self, partition: str) -> None:
        self.send(notice(partition), group=partition)

    def send(self, body: str, *, group: str) -> None:
        self._clients["sqs"].send_message(QueueUrl=self._url, **_message(body, group))

    def notify_all(self, partitions: Iterable[str]) -> None:
        send_all(
            self._clients,
            self._url,
            [_message(notice(partition), partition) for partition in dict.fromkeys(partitions)],
        )


def send_all(clients: Clients, url: str, messages: Sequence[Mapping[str, object]]) -> None:
    for start in range(0, len(messages), 10):
        entries = [
            {"Id": str(number), **message} for number, message in enumerate(messages[start : start + 10])
        ]
        for attempt in range(BATCH_TRIES):
            reply = clients["sqs"].send_message_batch(QueueUrl=url, Entries=entries)
            failed = {entry["Id"] for entry in reply.get("Failed", ())}
            if not (entries := [entry for entry in entries if entry["Id"] in failed]):
                break
            clock.sleep(0.05 * 2**attempt)
        else:
            raise InboxError("SQS keeps refusing some notices. The sweeper will send them again.")


def notice(partition: str) -> str:
    return json.dumps({"v": 1, "object": partition})


def _message(body: str, group: str) -> dict[str, str]:
    return {
        "MessageBody": body,
        "MessageGroupId": group if len(group) <= LONGEST_GROUP_ID else digest(group),
        # With a reused id, SQS would drop a notice sent within 5 minutes of one that is long handled.
        "MessageDeduplicationId": token_hex(16),
    }
