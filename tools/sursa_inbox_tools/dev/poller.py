"""Stands in for Lambda's event source mapping: reads one queue, and keeps several invocations going."""

from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread
from typing import Any

from sursa_inbox.aws.clients import AWS_ERRORS

POLL_SECONDS = 0.25  # for a delayed message. A new one is seen at once.


class Poller:
    def __init__(
        self, sqs: Any, url: str, concurrency: int, invoke: Callable[[dict[str, Any]], None]
    ) -> None:
        self._sqs = sqs
        self._url = url
        self._arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"][
            "QueueArn"
        ]
        self._concurrency = concurrency
        self._invoke = invoke
        self.invocations: list[Thread] = []
        self.news = Event()

    def poll(self) -> None:
        # No long poll, which would keep `dev` from stopping at once.
        self.news.wait(POLL_SECONDS)
        self.news.clear()
        self.invocations = [thread for thread in self.invocations if thread.is_alive()]
        if len(self.invocations) >= self._concurrency:
            return
        if messages := self._sqs.receive_message(QueueUrl=self._url, MaxNumberOfMessages=10).get("Messages"):
            thread = Thread(target=self._deliver, args=(messages,), daemon=True)
            thread.start()
            self.invocations.append(thread)
            self.news.set()

    def _deliver(self, messages: list[dict[str, Any]]) -> None:
        source = {"eventSource": "aws:sqs", "eventSourceARN": self._arn}
        records = [
            source | {"body": each["Body"], "receiptHandle": each["ReceiptHandle"]} for each in messages
        ]
        self._invoke({"Records": records})
        receipts = [{"Id": each["MessageId"], "ReceiptHandle": each["ReceiptHandle"]} for each in messages]
        with suppress(*AWS_ERRORS):  # `dev` is stopping
            self._sqs.delete_message_batch(QueueUrl=self._url, Entries=receipts)
        self.news.set()  # the next of a FIFO group can now be received
