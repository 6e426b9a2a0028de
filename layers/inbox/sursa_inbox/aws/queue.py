"""The FIFO queue of notices, and what it has in common with the standard queue."""

from collections.abc import Iterable, Sequence
from secrets import token_hex

from sursa_inbox import clock
from sursa_inbox.aws.clients import Clients
from sursa_inbox.errors import InboxError
from sursa_inbox.model.keys import digest
from sursa_inbox.model.messages import Notice, Received, WakeUp, read_message

LONGEST_GROUP_ID = 128
BATCH_TRIES = 4
HIDDEN_FOR_SECONDS = 30  # a message that a processor has received itself, in case it dies


class ProcessorQueue:
    def __init__(self, clients: Clients, url: str) -> None:
        self._clients = clients
        self._url = url

    def receive(self, seconds: int) -> tuple[Received, ...]:
        reply = self._clients["sqs"].receive_message(
            QueueUrl=self._url,
            MaxNumberOfMessages=10,
            WaitTimeSeconds=seconds,
            VisibilityTimeout=HIDDEN_FOR_SECONDS,
        )
        return tuple(
            Received(read_message(each["Body"]), each["ReceiptHandle"]) for each in reply.get("Messages", ())
        )

    def count(self) -> int:
        name = "ApproximateNumberOfMessages"
        return int(
            self._clients["sqs"].get_queue_attributes(QueueUrl=self._url, AttributeNames=[name])[
                "Attributes"
            ][name]
        )

    def delete(self, receipts: Sequence[str]) -> None:
        """A message that fails to go may block its FIFO group for a while. The sweeper's reminders pass that."""
        entries = [{"Id": str(number), "ReceiptHandle": receipt} for number, receipt in enumerate(receipts)]
        self._clients["sqs"].delete_message_batch(QueueUrl=self._url, Entries=entries)

    def send_all(self, unsent: Iterable[Notice | WakeUp]) -> None:
        messages = list(map(self._entry, unsent))
        for start in range(0, len(messages), 10):
            entries = [
                {"Id": str(number), **message} for number, message in enumerate(messages[start : start + 10])
            ]
            for attempt in range(BATCH_TRIES):
                reply = self._clients["sqs"].send_message_batch(QueueUrl=self._url, Entries=entries)
                failed = {entry["Id"] for entry in reply.get("Failed", ())}
                if not (entries := [entry for entry in entries if entry["Id"] in failed]):
                    break
                clock.sleep(0.05 * 2**attempt)
            else:
                raise InboxError("SQS keeps refusing some notices. The sweeper will send them again.")

    def _entry(self, message: Notice | WakeUp) -> dict[str, str]:
        return {"MessageBody": message.body}


class Queue(ProcessorQueue):
    def notify(self, partition: str) -> None:
        self._clients["sqs"].send_message(QueueUrl=self._url, **self._entry(Notice(partition)))

    def notify_all(self, partitions: Iterable[str]) -> None:
        self.send_all(map(Notice, dict.fromkeys(partitions)))

    def _entry(self, message: Notice | WakeUp) -> dict[str, str]:
        group = message.partition if isinstance(message, Notice) else f"consumer#{message.consumer}"
        return {
            "MessageBody": message.body,
            "MessageGroupId": group if len(group) <= LONGEST_GROUP_ID else digest(group),
            # With a reused id, SQS would drop a notice sent within 5 minutes of one that is long handled.
            "MessageDeduplicationId": token_hex(16),
        }
